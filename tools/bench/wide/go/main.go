// Go's scheduler: a goroutine for each task, or a contended sync.Mutex. `goroutines NAME ROUNDS`.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
)

func large(ns int64)
func small(ns int64)
func serial(ns int64)
func locked(ns int64)

var halved = os.Getenv("HALVE")

func ns(name string, ms float64) int64 {
	if halved == name {
		ms /= 2
	}
	return int64(ms * 1e6)
}

func each(count int, task func(int)) {
	var group sync.WaitGroup
	group.Add(count)
	for i := range count {
		go func() {
			task(i)
			group.Done()
		}()
	}
	group.Wait()
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[2])
	if os.Args[1] == "mutex" {
		var mutex sync.Mutex
		each(runtime.NumCPU(), func(int) {
			for range 64 * rounds / runtime.NumCPU() {
				small(ns("small", 5))
				mutex.Lock()
				locked(ns("locked", 1))
				mutex.Unlock()
			}
		})
		return
	}
	for range rounds {
		serial(ns("serial", 6))
		each(128, func(task int) {
			if task%8 == 2 {
				large(ns("large", 9))
			} else {
				small(ns("small", 2.5))
			}
		})
	}
}
