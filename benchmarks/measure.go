package main

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// quantile returns the sample that a fraction q of the samples lie below.
func quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

// timeEach runs work, which does n operations, and returns the time for each in the given unit.
func timeEach(n int, unit time.Duration, work func()) float64 {
	began := time.Now()
	work()
	return float64(time.Since(began)) / float64(unit) / float64(n)
}

// liveBytes returns the memory in use, stacks included. The second collection frees what
// each sync.Pool held.
func liveBytes() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// mallocs returns how many heap objects the process has allocated.
func mallocs() float64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.Mallocs)
}

// allocations returns the heap allocations for each of the n operations that work does.
func allocations(n int, work func()) float64 {
	before := mallocs()
	work()
	return (mallocs() - before) / float64(n)
}

// A tally counts handled messages, and checks their sum.
type tally struct {
	left, sum, want int
	done            *sync.WaitGroup
	_               [96]byte // a cache line of its own
}

// newTally adds one to done, and takes the one away when count messages have come.
func newTally(done *sync.WaitGroup, count, sum int) *tally {
	done.Add(1)
	return &tally{left: count, want: sum, done: done}
}

func (t *tally) add(n int) {
	t.sum += n
	if t.left--; t.left == 0 {
		expect("sum of the messages", t.sum, t.want)
		t.done.Done()
	}
}

// sumBelow returns 0 + 1 + … + (n-1).
func sumBelow(n int) int { return n * (n - 1) / 2 }

// inParallel calls do with each number below n, each on its own goroutine, and waits for all.
func inParallel(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}
