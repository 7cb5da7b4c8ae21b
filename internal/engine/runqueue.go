package engine

import (
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
)

// fairness is how many turns in a row may jump the line.
const fairness = 32

// A runQueue holds the cells that want a turn. It has one rule: while it is
// not empty, a spare goroutine is on its way. So a handler that blocks holds up
// nobody, and one that does not hands its goroutine on to the actor that it woke.
type runQueue struct {
	// next is the cell that jumps the line, or else noCell. It is nil if no spare
	// is on its way, so one atomic write both queues a cell and hires a spare.
	next   atomic.Pointer[Cell]
	lined  atomic.Bool // the line is not empty
	number int
	worker func() // q.work, bound once so that "go" allocates nothing

	mu          sync.Mutex
	first, last *Cell
	_           [80]byte // no two processors' queues share a cache line
}

// noCell is in [runQueue.next] while a spare is on its way and no cell jumps the line.
var noCell = new(Cell)

func newRunQueue(number int) *runQueue {
	q := &runQueue{number: number}
	q.worker = q.work
	return q
}

// schedule gives a turn to a cell that has just been made active.
func (c *Cell) schedule() {
	h := c.Host()
	if h == nil {
		go c.queue.turn(stopwatch{})
		return
	}
	// A sync.Pool hands each processor its own queue.
	q := h.Engine.queues.Get().(*runQueue)
	h.Engine.queues.Put(q)
	switch was := q.next.Load(); {
	case was != nil && was != noCell || !q.next.CompareAndSwap(was, c):
		q.join(c)
		q.hire()
	case was == nil:
		go q.worker()
	}
}

// hire sends a spare on its way, unless one is.
func (q *runQueue) hire() {
	if q.next.Load() == nil && q.next.CompareAndSwap(nil, noCell) {
		go q.worker()
	}
}

// work is the life of a spare.
func (q *runQueue) work() {
	var labelled *Host
	for turns, c := 2, q.arrive(); c != nil; turns++ {
		if q.lined.Load() {
			q.hire()
		}
		deep := c.has(DeepStack)
		labelled = c.takeTurn(q.number, labelled)
		if c = q.take(turns%fairness == 0); c == nil && deep {
			c = q.linger()
		}
	}
}

// arrive says that the spare is no longer on its way, and returns its first cell or nil.
func (q *runQueue) arrive() *Cell {
	if c := q.next.Swap(nil); c != noCell {
		return c
	}
	return q.leave()
}

// linger has a goroutine whose stack has grown be the spare, while the others
// that are ready run. A new goroutine would have to grow its stack again.
func (q *runQueue) linger() *Cell {
	if !q.next.CompareAndSwap(nil, noCell) {
		return nil
	}
	runtime.Gosched()
	return q.arrive()
}

// takeTurn gives c its turn on this goroutine. lane picks where its meter counts.
// labelled is the host whose label the goroutine has, and the result is the one that it has now.
func (c *Cell) takeTurn(lane int, labelled *Host) *Host {
	h, watch := c.Host(), stopwatch{}
	if h.Engine.meters.on.Load() {
		watch = c.startStopwatch(lane)
	}
	if h != labelled {
		pprof.SetGoroutineLabels(h.labels)
	}
	c.queue.turn(watch)
	return h
}

func (q *runQueue) take(lineFirst bool) *Cell {
	if lineFirst {
		if c := q.leave(); c != nil {
			return c
		}
	}
	if c := q.next.Load(); c != nil && c != noCell && q.next.CompareAndSwap(c, noCell) {
		return c
	}
	return q.leave()
}

func (q *runQueue) join(c *Cell) {
	q.mu.Lock()
	if q.first == nil {
		q.first = c
		q.lined.Store(true)
	} else {
		q.last.queued = c
	}
	q.last = c
	q.mu.Unlock()
}

func (q *runQueue) leave() *Cell {
	if !q.lined.Load() {
		return nil
	}
	q.mu.Lock()
	c := q.first
	if c != nil {
		if q.first, c.queued = c.queued, nil; q.first == nil {
			q.last = nil
			q.lined.Store(false)
		}
	}
	q.mu.Unlock()
	return c
}
