package engine

import (
	"slices"
	"time"
)

// This file has the one meaning of busy.
//
// A cell works while it has a message in hand or queued, or a task that a
// message began. It owes while it has a stash or an unanswered ask. Background
// is neither: the tasks that a hook began, ticks, and what ticks begin.
//
// Passivation and the idleness of a runtime go by those answers. A drain or a
// pause also waits for background that is under way, since it must not run a
// hook beside it.

// working needs the lock.
func (c *Cell) working() bool {
	if r := c.rare.Load(); r != nil && r.workTasks > 0 || c.stoppingChildren > 0 {
		return true
	}
	s := c.State()
	return !c.IsHost() && (s == Starting || s == Restarting || s == Retrying || s != Unstarted && c.queue.hasWork())
}

// Working reports whether c works, leaving its descendants aside.
func (c *Cell) Working() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.working()
}

// owes needs the lock.
func (c *Cell) owes() bool {
	if r := c.rare.Load(); r != nil {
		for n := len(r.promises); n > 0; n-- {
			if r.promises[n-1].Open() {
				return true
			}
			r.promises[n-1], r.promises = debt{}, r.promises[:n-1]
		}
	}
	return !c.IsHost() && c.queue.hasStash()
}

// A debt is a promise that a cell has yet to keep.
type debt struct {
	Promise
	forwarded bool // the cell was not the one that was asked, and may have passed it on in turn
}

// Owe records that c has handled an ask, or a message that an ask was forwarded
// in, and has yet to answer it.
func (c *Cell) Owe(p Promise, forwarded bool) {
	if !p.Open() {
		return
	}
	c.mu.Lock()
	ended := c.HasEnded()
	if r := c.more(); !ended {
		r.promises = appendPruned(r.promises, debt{p, forwarded}, func(d debt) bool { return !d.Open() })
	}
	c.mu.Unlock()
	if ended && !forwarded {
		p.Fail(ErrStopped)
	}
}

// BreakPromises fails the asks of c that it has handled and not answered, as [Stopped].
func (c *Cell) BreakPromises(reason error) {
	r := c.rare.Load()
	if r == nil {
		return
	}
	c.mu.Lock()
	debts := r.promises
	r.promises = nil
	c.mu.Unlock()
	for _, d := range debts {
		if !d.forwarded {
			d.Fail(Stopped(reason))
		}
	}
}

// appendPruned appends to a list whose items go stale. It drops those when the
// list is full, and grows to twice what is left, which keeps the cost linear.
func appendPruned[T any](items []T, item T, stale func(T) bool) []T {
	if len(items) == cap(items) {
		items = slices.DeleteFunc(items, stale)
		items = slices.Grow(items, len(items)+1)
	}
	return append(items, item)
}

// busyIn returns the count of busy cells that c belongs in now, or nil. It needs the lock.
func (c *Cell) busyIn() *tally {
	g, s := c.cohort.Load(), c.State()
	running := c.active || c.stoppingChildren > 0
	switch {
	case s == Abandoned:
		if running || c.tasks > 0 {
			return &c.Host().abandoned
		}
	case g == nil:
	case running:
		return &g.tally
	case g.drain != nil && (c.tasks > 0 || s == Retrying && (c.queue.waiting() > 0 || c.hooks&HookStop != 0)):
		return &g.tally
	}
	return nil
}

// recount keeps c in the right count, and with the watchdog. It needs the lock.
func (c *Cell) recount() {
	if was, is := c.countedIn, c.busyIn(); is != was {
		c.countedIn = is
		c.record().setBusy(is != nil)
		is.add(c, 1)
		was.add(c, -1)
	}
	if !c.watched && c.needsWatching() {
		c.watch()
	}
}

// SetIdleTimeout has a new cell's actor passivated when it has been idle for d.
func (c *Cell) SetIdleTimeout(d time.Duration) {
	c.more().idleTimeout = d
	c.traits.Or(timed)
}

// clock is the time by which c's idleness is measured. It reads zero while c
// is suspended, and lastWork is shifted to match, so that idle time stands still.
func (c *Cell) clock() time.Duration {
	if c.State() == Suspended {
		return 0
	}
	return now()
}

func (c *Cell) idleFor() time.Duration { return c.clock() - c.lastWork }

// noteWork starts c's idle time afresh. It needs the lock.
func (c *Cell) noteWork() {
	if c.has(timed) {
		c.lastWork = c.clock()
	}
}

// StartIdleTime starts the idle time of a cell that has an idle timeout of its own.
func (c *Cell) StartIdleTime() {
	if r := c.rare.Load(); r != nil && r.idleTimeout > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.noteWork()
	}
}

// setClocksRunning needs the lock.
func (c *Cell) setClocksRunning(running bool) {
	if c.has(timed) && running {
		c.lastWork += now()
	} else if c.has(timed) {
		c.lastWork -= now()
	}
	if r := c.rare.Load(); r != nil && r.timers != nil {
		r.timers.setRunning(running)
	}
}

// watchIdleness needs the lock.
func (c *Cell) watchIdleness() {
	if r := c.rare.Load(); r != nil && r.idleTimeout > 0 {
		c.setAlarm(r.idleTimeout - c.idleFor())
	}
}

// CheckIdleness passivates c, on its turn, if neither it nor a descendant has
// worked for its idle timeout, owes anything or waits for a timer that a sent message set.
func (c *Cell) CheckIdleness() {
	timeout := c.more().idleTimeout
	idle := timeout
	c.Walk(func(c *Cell) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.working() || c.owes() || c.awaitsTimer() {
			idle = 0
		}
		idle = min(idle, c.idleFor())
		return idle > 0
	})
	c.mu.Lock()
	passivate := false
	switch s := c.State(); {
	case s != Running && s != Dormant: // the way back to those sets the alarm again
	case c.cohort.Load() != nil || c.Paused():
		c.setAlarm(timeout)
	case idle < timeout:
		c.setAlarm(timeout - idle)
	case c.queue.waiting() > 0: // background, which is soon handled
		c.setAlarm(timeout / 100)
	default:
		passivate = true
	}
	c.mu.Unlock()
	if passivate {
		c.actor().Passivate()
	}
}

// BeginWork keeps [Engine.Working] true until end is called. e may be nil.
func (e *Engine) BeginWork() (end func()) {
	if e == nil {
		return func() {}
	}
	e.work.Add(1)
	return func() { e.work.Add(-1) }
}

// Working reports whether any actor that is not paused works, or a call of
// [Engine.BeginWork] has not ended.
func (e *Engine) Working() bool { return e.work.Load() > 0 || e.watchdog.sweep(nil) }
