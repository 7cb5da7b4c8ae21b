package engine

import (
	"runtime/pprof"
	"sync"
)

// A runQueue holds the cells that want a turn. It has one rule: while it is
// not empty, a spare goroutine is on its way. So a handler that blocks holds up
// nobody, and one that does not hands its goroutine on to the actor that it woke.
type runQueue struct {
	mu          sync.Mutex
	first, last *Cell
	spare       bool
	worker      func() // q.work, bound once so that "go" allocates nothing
}

func newRunQueue() *runQueue {
	q := new(runQueue)
	q.worker = q.work
	return q
}

// schedule gives a turn to a cell that has just been made active.
func (c *Cell) schedule() {
	h := c.Host()
	if h == nil {
		go c.box.turn()
		return
	}
	// A sync.Pool hands each processor its own queue.
	q := h.Engine.queues.Get().(*runQueue)
	h.Engine.queues.Put(q)
	q.mu.Lock()
	if q.first == nil {
		q.first = c
	} else {
		q.last.queued = c
	}
	q.last = c
	q.unlock()
}

func (q *runQueue) work() {
	q.mu.Lock()
	q.spare = false
	for q.first != nil {
		c := q.first
		if q.first, c.queued = c.queued, nil; q.first == nil {
			q.last = nil
		}
		q.unlock()
		pprof.SetGoroutineLabels(c.Host().labels)
		c.box.turn()
		q.mu.Lock()
	}
	q.mu.Unlock()
}

// unlock keeps the rule.
func (q *runQueue) unlock() {
	hire := q.first != nil && !q.spare
	q.spare = q.spare || hire
	q.mu.Unlock()
	if hire {
		go q.worker()
	}
}
