package engine

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestHandlersThatBlockHoldUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const actors = 4 * fairness
		h, _ := newHost()
		release := make(chan struct{})
		defer close(release)
		var begun atomic.Int32
		for range actors {
			mustPost(t, newMailbox(h, 1, Block, func(int) { begun.Add(1); <-release }), 0)
		}
		synctest.Wait()
		if n := begun.Load(); n != actors {
			t.Errorf("%d of %d handlers have begun", n, actors)
		}
	})
}

// A fakeQueue runs the test's function as its cell's turn.
type fakeQueue struct {
	queue
	run func()
}

func (s fakeQueue) turn(stopwatch) { s.run() }

// runWithHog empties a run queue in which the cell "hog" keeps jumping the line, while the cells
// "first" and "second" wait. The spare goroutines do nothing, so the order of turns is certain.
func runWithHog(onTurn func(q *runQueue, name string)) {
	h, _ := newHost()
	q, jumps := newRunQueue(0), 0
	q.worker = func() {}
	cell := func(name string) *Cell {
		c := new(Cell)
		c.host.Store(h)
		c.queue = fakeQueue{run: func() {
			onTurn(q, name)
			q.next.CompareAndSwap(noCell, nil) // the spare has come and gone
			if name == "hog" && jumps < 4*fairness {
				jumps++
				q.next.Store(c)
			}
		}}
		return c
	}
	q.next.Store(cell("hog"))
	q.join(cell("first"))
	q.join(cell("second"))
	q.work()
}

func TestNoTurnBeginsWithOthersQueuedAndNoSpareOnItsWay(t *testing.T) {
	runWithHog(func(q *runQueue, name string) {
		if queued, spare := q.first != nil, q.next.Load() != nil; queued && !spare {
			t.Fatalf("on the turn of %s, others are queued and no spare is on its way", name)
		}
	})
}

func TestTheLineMovesInOrderHoweverOftenItIsJumped(t *testing.T) {
	var turns []string
	runWithHog(func(_ *runQueue, name string) { turns = append(turns, name) })
	first := slices.Index(turns, "first") + 1
	second := slices.Index(turns, "second") + 1
	if first != fairness || second != 2*fairness {
		t.Errorf("the two waiting cells had turns %d and %d, want %d and %d", first, second, fairness, 2*fairness)
	}
}
