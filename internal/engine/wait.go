package engine

import (
	"context"
	"sync/atomic"
)

// A Wait is one party blocked on a cell: for a reply, for room, for a job or
// for its end. It is settled once for each ticket, so it can be used again
// while late replies are about.
//
// A wait that holds up an actor, one of its tasks or a start is linked: it is
// in the list of the cell that waits, where the search for cycles finds it.
type Wait struct {
	state   atomic.Uint64 // the ticket; one more once it has been claimed
	ticket  uint64        // of its present use
	done    chan struct{}
	err     error
	settled func(error) // if set, it is called in place of waking a waiter
	sender  any         // for a wait for room, its *sender[M]

	version atomic.Uint32 // odd while it is linked; it changes with any of the fields below
	from    atomic.Pointer[Cell]
	// These are guarded by from's lock.
	to     *Cell
	kind   waitKind
	byTask bool // it holds up one of from's tasks, and not from's turn
	place  link[Wait]
}

// A waitKind says what must happen for a wait to end.
type waitKind uint8

const (
	onMessage          waitKind = iota // to must handle a request
	onRoom                             // to must make room
	onPromise                          // to has kept the request, and anyone may answer
	onTurn                             // to must take a turn, serving or not
	onTurnUnlessNeeded                 // likewise, but the waiter gives way in a cycle
	onSubtree                          // to and all beneath it must end
	onChildren                         // to's tasks and all beneath it must end
	onOperation                        // the starts under way in to's runtime must end
)

// NewWait returns a wait with ticket 0.
func NewWait() *Wait { return &Wait{done: make(chan struct{}, 1)} }

// Ticket is what settles the wait this time round.
func (w *Wait) Ticket() uint64 { return w.ticket }

// Renew readies a wait that has been claimed for another use.
func (w *Wait) Renew() { w.ticket++ }

// Open reports whether the ticket can still settle the wait.
func (w *Wait) Open(ticket uint64) bool { return w.state.Load() == ticket }

// Claim wins the right to call Finish.
func (w *Wait) Claim(ticket uint64) bool { return w.state.CompareAndSwap(ticket, ticket+1) }

// Finish wakes the waiter.
func (w *Wait) Finish(err error) {
	if w.settled != nil {
		w.Unlink()
		w.settled(err)
		return
	}
	w.err = err
	w.done <- struct{}{}
}

// Settle claims and finishes, and reports whether it was the first.
func (w *Wait) Settle(ticket uint64, err error) bool {
	ok := w.Claim(ticket)
	if ok {
		w.Finish(err)
	}
	return ok
}

// Await returns what the wait was settled with, or ctx's error.
func (w *Wait) Await(ctx context.Context) error {
	if cancelled := ctx.Done(); cancelled == nil {
		<-w.done
	} else {
		select {
		case <-w.done:
		case <-cancelled:
			w.Settle(w.Ticket(), ctx.Err())
			<-w.done
		}
	}
	w.Unlink()
	return w.err
}

// AwaitingEnd records that ctx's owner waits for c and all beneath it to end.
func AwaitingEnd(ctx context.Context, c *Cell) (*Wait, error) {
	w := new(Wait)
	if from, _ := CallerOf(ctx); from.under(c) {
		return w, ErrDeadlock
	}
	return w, w.link(ctx, c, onSubtree)
}

// AwaitingOperation records that ctx's owner waits for an operation of its
// runtime. Operations take turns, so that waits for any start under way.
func AwaitingOperation(ctx context.Context) (*Wait, error) {
	w := new(Wait)
	from, _ := CallerOf(ctx)
	return w, w.link(ctx, from, onOperation)
}

// BeginRestart enters [Restarting], from c's turn, and records until done is
// called that c waits for its tasks and all beneath it to end. It cannot back
// out, so any wait that this would deadlock is failed.
func (c *Cell) BeginRestart() (done func()) {
	c.mu.Lock()
	c.transition(Restarting)
	alone := c.tasks == 0 && c.childless()
	c.commit()
	if alone {
		return func() {}
	}
	w := new(Wait)
	if e, ok := w.publish(c, c, onChildren, false); ok {
		e.insist()
	}
	c.showWaitsToPause()
	return w.Unlink
}

// link records that ctx's owner waits on a cell. It fails if the wait could never end.
func (w *Wait) link(ctx context.Context, to *Cell, kind waitKind) error {
	from, isTask := CallerOf(ctx)
	if from == nil || from.IsHost() && (isTask || from.State() != Starting) {
		return nil // no actor waits for this caller
	}
	e, ok := w.publish(from, to, kind, isTask)
	if !ok {
		return nil
	}
	if err := e.check(); err != nil {
		return err
	}
	e.showToPause()
	if w.settled != nil && !e.open() { // its listener was told before there was a link to undo
		w.Unlink()
	}
	return nil
}

// publish links the wait. One that names a turn which is not being taken is
// made by a goroutine that has outlived its message, and holds up no actor.
func (w *Wait) publish(from, to *Cell, kind waitKind, byTask bool) (edge, bool) {
	if from.IsHost() {
		starters.add(from, w)
	}
	from.mu.Lock()
	defer from.mu.Unlock()
	if !byTask && !from.IsHost() && !from.active {
		return edge{}, false
	}
	if w.from.Load() != from {
		w.from.Store(from)
	}
	w.to, w.kind, w.byTask = to, kind, byTask
	if byTask {
		from.more().waits.push(&w.place, w)
	} else {
		from.more().waits.pushFront(&w.place, w)
	}
	from.waits.Add(1)
	w.version.Add(1)
	if !byTask && !from.IsHost() && from.queue.waiting() > 0 && !from.attention.Load() {
		from.attention.Store(true) // so that the turn drops the wait before its next message
	}
	return w.edge(), true
}

func (w *Wait) linked() bool { return w.version.Load()&1 == 1 }

// Unlink says that the wait holds no one up any more.
func (w *Wait) Unlink() {
	if !w.linked() {
		return
	}
	from := w.from.Load()
	from.mu.Lock()
	from.dropWait(w)
	from.mu.Unlock()
	if from.IsHost() {
		starters.remove(w)
	}
}

// dropWait needs the lock.
func (c *Cell) dropWait(w *Wait) {
	if c.more().waits.remove(&w.place) {
		c.waits.Add(-1)
		w.version.Add(1)
		w.to = nil
	}
}

// dropTurnWaits unlinks the waits that the message in hand has left to other
// goroutines. It needs the lock.
func (c *Cell) dropTurnWaits() {
	for k := c.more().waits.first; k != nil && !k.item.byTask; k = c.more().waits.first {
		c.dropWait(k.item)
	}
}

// Defer records that the request has been handled and not answered. From now
// on anyone may answer, so the wait is no part of a cycle.
func (w *Wait) Defer() { w.changeKind(onMessage, onPromise) }

func (w *Wait) changeKind(old, next waitKind) {
	if !w.linked() {
		return
	}
	from := w.from.Load()
	from.mu.Lock()
	changed := w.linked() && w.kind == old
	if changed {
		w.kind = next
		w.version.Add(2)
	}
	e := w.edge()
	from.mu.Unlock()
	if changed {
		e.showToPause()
	}
}

// An edge is a linked wait as it stood at one moment.
type edge struct {
	wait     *Wait
	ticket   uint64
	version  uint32
	from, to *Cell
	kind     waitKind
	byTask   bool
}

// edge needs the lock of the cell that waits.
func (w *Wait) edge() edge {
	return edge{w, w.Ticket(), w.version.Load(), w.from.Load(), w.to, w.kind, w.byTask}
}

// snapshot returns the wait's edge, if it is linked.
func (w *Wait) snapshot() (edge, bool) {
	from := w.from.Load()
	if from == nil {
		return edge{}, false
	}
	from.mu.Lock()
	defer from.mu.Unlock()
	for other := range from.more().waits.all() { // w may have been used again since, by another cell
		if other == w {
			return w.edge(), true
		}
	}
	return edge{}, false
}

// open reports whether the edge still stands.
func (e edge) open() bool { return e.wait.version.Load() == e.version && e.wait.Open(e.ticket) }

// edges appends the open edges of c's turn, and of its tasks if they are wanted.
func (c *Cell) edges(to []edge, tasksToo bool) []edge {
	if c.waits.Load() == 0 {
		return to
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for k := c.more().waits.first; k != nil && (tasksToo || !k.item.byTask); k = k.next {
		if e := k.item.edge(); e.open() {
			to = append(to, e)
		}
	}
	return to
}
