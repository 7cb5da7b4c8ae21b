package servertest

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/testenv"
)

// CompareTime reports the median ratio of the time that ours takes to the time that bare takes. Each
// iteration makes 256 calls of bare, spread over the goroutines, and then 256 calls of ours.
func CompareTime(b *testing.B, goroutines int, bare, ours func()) {
	timed := func(call func()) float64 {
		var callers sync.WaitGroup
		began := time.Now()
		for range goroutines {
			callers.Go(func() {
				for range 256 / goroutines {
					call()
				}
			})
		}
		callers.Wait()
		return float64(time.Since(began))
	}
	var ratios []float64
	for b.Loop() {
		base := timed(bare)
		ratios = append(ratios, timed(ours)/base)
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "ours/bare")
}

// HeapPerCall calls f n times, and returns how many bytes each call leaves in use on average.
func HeapPerCall(n int, f func()) int {
	f() // what only the first call allocates does not count
	before := testenv.LiveHeap()
	for range n {
		f()
	}
	return (testenv.LiveHeap() - before) / n
}
