// Goroutines that parse, and one that writes what they made. The argument multiplies the work, and
// the environment variable HALVE names a function that loses half of its own.
package main

import (
	"fmt"
	"os"
	"strconv"
)

func steps(name string, count int) int {
	if os.Getenv("HALVE") == name {
		return count / 2
	}
	return count
}

//go:noinline
func parse(value uint64, count int) uint64 {
	for ; count > 0; count-- {
		value = (value^value>>29)*0x2545f4914f6cdd1d + 1 // hot line
	}
	return value
}

//go:noinline
func write(value uint64, count int) uint64 {
	for ; count > 0; count-- {
		value = (value^value>>31)*0x2545f4914f6cdd1d + 3
	}
	return value
}

var written int

//go:noinline
func count() { // like nearly every Go function, it begins with a stack check
	written += len(strconv.Itoa(written))
}

func worker(items int, results chan<- uint64) {
	count := steps("main.parse", 1500000)
	for i := 0; i < items; i++ {
		results <- parse(uint64(i), count)
	}
	close(results)
}

func main() {
	items, work, sum := 100, steps("main.write", 500000), uint64(0)
	if len(os.Args) > 1 {
		times, _ := strconv.Atoi(os.Args[1])
		items *= times
	}
	results := make(chan uint64, 4)
	go worker(items, results)
	for result := range results {
		sum += write(result, work)
		count()
	}
	fmt.Println(sum)
}
