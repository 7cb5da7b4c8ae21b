// Package park gives a benchmark's process the stacks that any real program has.
package park

import "runtime"

// Goroutines parks 100 goroutines on 2 KiB frames. Go sizes a new stack from the
// average, so without these a library that starts many goroutines would be timed
// mostly on growing stacks.
func Goroutines() {
	never := make(chan int)
	for range 100 {
		go func() {
			var frame [2048]byte
			frame[<-never]++
			runtime.KeepAlive(frame)
		}()
	}
}
