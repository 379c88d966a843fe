// Goroutines with small, growing stacks, under the collector and the scheduler's own signals.
package main

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

var outside = func(n int) int { return n }

func fib(n int) int {
	if n < 2 {
		return n
	}
	return fib(n-1) + fib(n-2)
}

func work() (total int) {
	results := make([]int, 300)
	var group sync.WaitGroup
	for i := range results {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			// A fault that the runtime's handler turns into a panic.
			defer func() { recover() }()
			words := regexp.MustCompile(`\d+7`).FindAllString(strings.Repeat(fmt.Sprint(i*i, " "), 100), -1)
			results[i] = fib(21) + len(words) + outside(i)
			var missing *int
			results[i] += *missing
		}(i)
	}
	group.Wait()
	for _, result := range results {
		total += result
	}
	return total
}

func main() { fmt.Println(work()) }
