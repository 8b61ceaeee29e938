// Keeps a tree alive, and makes garbage beside it.
package main

type tree struct{ left, right *tree }

func build(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{build(depth - 1), build(depth - 1)}
}

var kept, latest *tree

func main() {
	kept = build(19)
	for i := 0; i < 100; i++ {
		latest = build(16)
	}
}
