package servertest

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/testenv"
)

// CompareTime reports how many times as long ours takes as bare, as the geometric mean of the
// iterations. Each makes 256 calls of both, spread over the goroutines. Which goes first is
// random, or the garbage collector's rhythm could fall on one of them more than the other.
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
	var logRatio float64
	for b.Loop() {
		if rand.N(2) == 0 {
			logRatio += -math.Log(timed(bare)) + math.Log(timed(ours))
		} else {
			logRatio += math.Log(timed(ours)) - math.Log(timed(bare))
		}
	}
	b.ReportMetric(math.Exp(logRatio/float64(b.N)), "ours/bare")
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
