package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// A Drain stops trees of cells as one. It refuses outsiders, lets its cells
// finish the work among them, and then ends them one by one.
type Drain struct {
	cohort
	cause      error
	began      time.Duration
	forRestart bool // it stops the children of an instance that is ending

	rejecting atomic.Bool // outsiders are refused
	released  atomic.Bool // paused cells serve again
	anonymous atomic.Bool // some of its cells send by PID
	overdue   atomic.Bool // its time has run out, and it has not come to rest since
	lost      atomic.Int32

	watchesStashes atomic.Bool

	faults map[*Host][]error // guarded by mu
}

// NewDrain returns an empty drain, which will cancel tasks with cause.
func NewDrain(cause error) *Drain {
	d := &Drain{cause: cause, began: now()}
	d.drain, d.keepsAccounts = d, true
	return d
}

// Age is how long ago the drain began.
func (d *Drain) Age() time.Duration { return now() - d.began }

// Begin enlists the trees, makes them refuse outsiders and cancels their tasks.
// Those that are paused stay so until [Drain.Stop].
func (d *Drain) Begin(roots ...*Cell) {
	var all, occupied []*Cell
	var calls []func(*Drain)
	d.enlist(roots, func(c *Cell) {
		if all = append(all, c); !c.IsHost() && (c.queue.waiting() > 0 || c.queue.holding()) { // so senders may be waiting
			occupied = append(occupied, c)
		}
		if !c.IsHost() && c.queue.hasStash() {
			d.watchStashes(c.Host().Timeout())
		}
		if r := c.rare.Load(); r != nil {
			calls = slices.AppendSeq(calls, maps.Values(r.beforeDrain))
		}
	})
	for _, call := range calls {
		call(d)
	}
	d.rejecting.Store(true)
	for _, c := range occupied {
		c.screen()
	}
	for _, c := range all {
		c.life.Interrupt(d.cause)
	}
}

// screen turns away the senders that wait for room at c, and would be refused now.
func (c *Cell) screen() {
	if !c.IsHost() {
		c.mu.Lock()
		c.queue.screenSenders()
		c.commit()
	}
}

// BeforeDrain has call made at the beginning of each drain of c, before any
// sender is refused. It replaces the call with that key, and nil removes it.
func (c *Cell) BeforeDrain(key any, call func(*Drain)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.more()
	if delete(r.beforeDrain, key); call == nil {
		return
	}
	if r.beforeDrain == nil {
		r.beforeDrain = map[any]func(*Drain){}
	}
	r.beforeDrain[key] = call
}

// Hold keeps the drain from ending any cell until release is called.
func (d *Drain) Hold() (release func()) {
	d.busy.Add(1)
	return func() {
		d.busy.Add(-1)
		d.changed.Notify()
	}
}

// accepts reports whether c, which is in the drain, takes a message from a sender.
func (d *Drain) accepts(c, from *Cell, isTask bool, mode Mode, meta *Meta) bool {
	switch {
	case !d.rejecting.Load():
		return true
	case d.overdue.Load() && !meta.isAsk(): // or a cycle of tells would use up the time that is left for hooks
		return false
	case mode == Unnamed:
		return d.anonymous.Load() && d.busy.Load() > 0
	case from == c && !isTask && !meta.IsRouted(): // or an actor that keeps itself going would never drain
		return false
	}
	// One that is stopping on its own still counts as part of its ancestors' drain.
	for from != nil && from.Draining() != d {
		from = from.Parent()
	}
	return from != nil
}

// letsTimerFire reports whether a timer of c, which owes, may fire. It needs c's lock.
//
// Timers that could go on for ever must not keep the drain alive. So unless
// another actor is blocked on what c owes, those fire only in the first quarter
// of the drain's time.
func (d *Drain) letsTimerFire(c *Cell, t *timer) bool {
	return t.finite || d.Age() < c.Host().Timeout()/4 || c.queue.awaited()
}

func (d *Drain) blame(c *Cell, err error) {
	if err == nil {
		return
	}
	c.noteFailure(err)
	err = c.Attribute(err)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults == nil {
		d.faults = map[*Host][]error{}
	}
	d.faults[c.Host()] = append(d.faults[c.Host()], err)
}

// CountLost counts the dead letters of a cell whose owner d ends. Those of a cell
// that is itself in d have been counted already. d may be nil.
func (d *Drain) CountLost(of *Cell, n int) {
	if d != nil && of.Draining() != d {
		d.lost.Add(int32(n))
	}
}

// Faults returns the errors of h's hooks and tasks.
func (d *Drain) Faults(h *Host) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(d.faults[h]...)
}

// Stop lets the drain come to rest, and ends the tree at root: children first,
// youngest first, coming to rest again before each. It returns only ctx's
// error, and can then be called again.
func (d *Drain) Stop(ctx context.Context, root *Cell) error {
	first := !d.released.Swap(true)
	root.mu.Lock()
	outside := root.Draining() != d && !root.HasEnded() && root.retirement() == nil
	root.mu.Unlock()
	if outside {
		d.Begin(root)
	} else if first {
		d.each(func(c *Cell) {
			if c.Paused() || c.State() != Running { // the rest have been serving all along
				c.kick()
			}
		})
	}
	defer root.Host().Engine.watchdog.sweep(nil)
	return d.finish(ctx, root)
}

// finish ends the tree at root in rounds.
func (d *Drain) finish(ctx context.Context, root *Cell) error {
	if own := root.Draining(); own != nil {
		d = own
	}
	for at, due := root, []*Cell(nil); ; {
		if err := d.awaitRest(ctx); err != nil {
			return err
		}
		d.overdue.Store(false)
		if due = at.nextToEnd(due[:0]); due[0] == root && root.endWithoutHook(d.cause) {
			return nil
		}
		if len(due) == 1 && due[0] != root { // go on from there, and not down a deep tree again
			at = due[0].Parent()
		}
		// A host takes no turns: if it could not end, it has been given more to do.
		due = slices.DeleteFunc(due, func(c *Cell) bool { return c.IsHost() || c != root && c.endWithoutHook(d.cause) })
		if errs := together(due, func(c *Cell) error { return d.endOnTurn(ctx, c) }); len(errs) > 0 {
			return errs[0]
		}
	}
}

// nextToEnd adds the leaves whose turn it is to end: the youngest, or beneath
// an [Unordered] cell one for each child.
func (c *Cell) nextToEnd(due []*Cell) []*Cell {
	var next []*Cell
	c.mu.Lock()
	if c.has(Unordered) {
		next = c.children()
	} else if c.awaitsChildren() {
		next = []*Cell{c.more().children.last.item}
	}
	c.mu.Unlock()
	if next == nil {
		return append(due, c)
	}
	for _, child := range next {
		due = child.nextToEnd(due)
	}
	return due
}

// endOnTurn runs c's stop hook and ends it, unless it has been given more to do.
func (d *Drain) endOnTurn(ctx context.Context, c *Cell) error {
	if own := c.Draining(); own != nil && own != d { // it is stopping on its own
		return own.finish(ctx, c)
	}
	return c.Call(ctx, func() error {
		if ctx.Err() != nil || c.HasEnded() || !c.closeIfIdle(true) {
			return nil
		}
		if err := c.RunStopHook(ctx); ctx.Err() == nil { // else the timeout's error says it
			d.blame(c, err)
		}
		if !c.HasHook(HookStop) { // else it ran out of time, and wants another try
			c.Finish(d.cause)
		}
		return nil
	})
}

// noteBusy records, in a drain, that c's turn has gone on to something new. It needs the lock.
func (c *Cell) noteBusy() {
	if d := c.Draining(); d != nil {
		c.more().busySince = d.Age()
	}
}

// Expire lets a drain whose time has run out go on to its stop hooks. Every
// backlog becomes dead letters. A stuck cell that has been at one thing for
// half the time is hung: its context is cancelled, and it is abandoned.
//
// Abandoning comes half as long again later for the other stuck cells, which
// may only be slow, and for one with a stop hook. That hook is best run in its
// turn, while what it needs is still there.
func (d *Drain) Expire(stuck []*Cell, reason error) {
	d.overdue.Store(true)
	half := d.Age() / 2
	for _, c := range stuck {
		c.noteFailure(reason)
		c.mu.Lock()
		hung := !c.active || c.more().busySince <= half
		hooked := c.hooks&HookStop != 0
		c.mu.Unlock()
		switch {
		case hung && !hooked:
			c.End(reason)
			continue
		case hung:
			c.Shut(reason)
			c.actor().Cancel(reason)
		}
		c.abandonUnlessItMoves(half, reason)
	}
	awaited := func(m *Meta) bool { return m.Promise().holdsUpAnActor() } // it is part of a message in hand
	d.each(func(c *Cell) {
		if !c.IsHost() {
			c.screen()
			c.queue.discard(Stopped(reason), awaited)
		}
	})
}

func (c *Cell) abandonUnlessItMoves(within time.Duration, reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, before := c.Draining(), c.queue.progress()
	time.AfterFunc(within, func() {
		c.mu.Lock()
		stuck := c.Draining() == d && !c.HasEnded() && (c.tasks > 0 || c.active && c.queue.progress() == before)
		c.mu.Unlock()
		if stuck {
			c.End(reason)
		}
	})
}
