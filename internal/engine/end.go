package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

// Shut makes c refuse messages, and turns those that wait into dead letters.
// Its stop hook still runs when it is drained.
func (c *Cell) Shut(reason error) {
	if c.IsHost() {
		return
	}
	c.mu.Lock()
	if c.State() < Stopping {
		c.more().refusal = Stopped(reason)
	}
	c.transition(Stopping)
	c.queue.screenSenders()
	c.commit()
	c.queue.discard(Stopped(reason), nil)
}

// closeIfIdle enters [Stopping] if c has nothing left to do, and reports
// whether it has. Off c's turn, a stop hook is something left to do.
func (c *Cell) closeIfIdle(onTurn bool) bool {
	c.mu.Lock()
	defer c.commit()
	if c.awaitsChildren() || !c.HasEnded() && c.hasMoreToDo(onTurn) {
		return false
	}
	c.transition(Stopping)
	return true
}

// hasMoreToDo needs the lock.
func (c *Cell) hasMoreToDo(onTurn bool) bool {
	r := c.rare.Load()
	switch {
	case c.tasks > 0, !onTurn && (c.active || c.hooks&HookStop != 0):
		return true
	case c.IsHost():
		return false
	case c.Draining() != nil: // a cell that was never started will not handle its messages
		return c.queue.waiting() > 0 && c.State() != Unstarted && c.State() != Stopping
	}
	// Only a drain counts what is lost, and lets in what is on its way.
	if c.queue.waiting() > 0 || c.queue.hasStash() {
		return true
	}
	return r != nil && (r.faults.count > 0 || !onTurn && (len(r.beforeDrain) > 0 || r.atEnd.anyPending()))
}

// endWithoutHook ends c, from outside, if it is idle and is owed no stop hook.
func (c *Cell) endWithoutHook(reason error) bool { return c.endIfIdle(reason, false) }

// EndIfIdle ends c, from its own turn, unless it has a message, a task or a child.
func (c *Cell) EndIfIdle(reason error) bool { return c.endIfIdle(reason, true) }

func (c *Cell) endIfIdle(reason error, onTurn bool) bool {
	idle := c.closeIfIdle(onTurn)
	if idle {
		c.Finish(reason)
	}
	return idle
}

// RunStopHook calls the stop hook, if that is owed, on c's turn.
func (c *Cell) RunStopHook(ctx context.Context) error {
	c.mu.Lock()
	owed := c.hooks&HookStop != 0
	c.hooks = 0
	c.mu.Unlock()
	if !owed {
		return nil
	}
	return c.timeHook(func() error { return c.actor().Hook(ctx, HookStop) })
}

// Finish ends c, which is idle or is on its own turn, and is owed no hook.
func (c *Cell) Finish(reason error) { c.end(Ended, reason) }

// End ends c at once. If its code is running or it is owed its stop hook, it is
// [Abandoned]: it gets the hook later, when its message and its tasks have returned.
func (c *Cell) End(reason error) { c.abandon(reason, nil) }

// abandon is End. If parent is not nil, its own stop hook waits for c's.
func (c *Cell) abandon(reason error, parent *Cell) {
	c.mu.Lock()
	unfinished := c.active || c.tasks > 0 || c.hooks&HookStop != 0 || c.stoppingChildren > 0
	unfinished = unfinished && c.Host() != nil && c.State() != Abandoned
	if unfinished {
		c.stoppingChildren++ // so that it counts as busy until its last job is in place
	}
	c.mu.Unlock()
	if !unfinished {
		c.end(Ended, reason)
		return
	}
	if parent != nil {
		parent.addStoppingChildren(1)
	}
	c.end(Abandoned, reason)
	c.mu.Lock()
	defer c.commit()
	if c.stoppingChildren--; c.IsHost() {
		return
	}
	earlier := c.more().last
	c.more().last = func() {
		c.runLateStopHook(reason)
		if parent != nil {
			parent.addStoppingChildren(-1)
		}
		if earlier != nil { // two can end it at once
			earlier()
		}
		c.actor().Gone()
	}
}

// runLateStopHook gives an abandoned cell's hook a timeout of its own if the
// cell ran out of time. Otherwise no one wanted to wait, and its context is done.
func (c *Cell) runLateStopHook(reason error) {
	if !c.HasHook(HookStop) {
		return
	}
	h := c.Host()
	h.Engine.lateHooks <- struct{}{}
	defer func() { <-h.Engine.lateHooks }()
	ctx, cancel := context.WithTimeout(context.Background(), h.Timeout())
	defer cancel()
	if !errors.Is(reason, context.DeadlineExceeded) {
		cancel()
	}
	if err := c.RunStopHook(ctx); err != nil {
		h.Failed(c.Path(), err, "stop", 0, trace.SpanContext{})
	}
	c.SetHooks(0)
}

// Abandon is [Cell.End] for c and all beneath it, children first.
func (c *Cell) Abandon(reason error) { c.abandonTree(reason, nil) }

// EndIfUnowned ends a tree that is waiting for its start and has no owner. It reports
// the tree's messages to h as dead letters, and returns how many there were.
func (c *Cell) EndIfUnowned(h *Host, reason error) (lost int) {
	c.mu.Lock()
	unowned := c.isUnowned()
	if unowned {
		c.transition(Stopping) // so that no one adopts it now
	}
	if c.commit(); !unowned {
		return 0
	}
	c.Bind(h)
	c.Walk(func(c *Cell) bool {
		lost += c.Waiting()
		return true
	})
	c.Abandon(reason)
	return lost
}

func (c *Cell) abandonTree(reason error, parent *Cell) {
	c.Enter(Stopping)
	for _, child := range slices.Backward(c.Children()) {
		child.abandonTree(reason, c)
	}
	c.abandon(reason, parent)
}

func (c *Cell) end(state State, reason error) {
	c.mu.Lock()
	first, leaf := !c.HasEnded(), c.childless()
	if state == Abandoned && (c.active || c.tasks > 0) {
		if s := c.record(); s != nil {
			s.Err = cmp.Or(s.Err, reason)
		}
	}
	c.closeRecord()
	c.transition(state)
	c.cancelTimers()
	var asked []Promise
	var hasMessages bool
	if !c.IsHost() {
		c.queue.screenSenders()
		hasMessages = c.queue.waiting() > 0 || c.queue.hasStash()
		if msg, meta, ok := c.queue.inHand(); ok && state == Abandoned {
			asked = append(Promises(msg), meta.Promise())
		}
	}
	var faults error
	if r := c.rare.Load(); r != nil {
		faults = r.faults.take()
	}
	c.commit()
	if d := c.Draining(); d != nil {
		d.blame(c, faults)
	}
	if hasMessages {
		c.queue.discard(Stopped(reason), nil)
		c.queue.discardStash(reason)
	}
	for _, p := range asked {
		p.Fail(Stopped(reason))
	}
	if r := c.rare.Load(); r != nil {
		r.atEnd.run(c.Draining())
	}
	if leaf {
		c.Detach()
	}
	if first {
		c.life.End(reason)
	}
}

// faults are errors that wait for a stop to report them. Only the first few are kept.
type faults struct {
	first []error
	count int
}

// AddFault makes err part of the result of the stop that ends c.
func (c *Cell) AddFault(err error) {
	const most = 10
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.more().faults
	if f.count++; f.count <= most {
		f.first = append(f.first, err)
	}
}

func (f *faults) take() error {
	errs := f.first
	if more := f.count - len(errs); more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	*f = faults{}
	return errors.Join(errs...)
}

// AbandonWithoutHooks is [Cell.Abandon] for a tree whose state must not be saved.
func (c *Cell) AbandonWithoutHooks(reason error) {
	c.Walk(func(c *Cell) bool {
		c.Enter(Stopping)
		c.SetHooks(0)
		return true
	})
	c.Abandon(reason)
}
