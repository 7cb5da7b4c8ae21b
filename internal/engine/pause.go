package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
)

// A Pause pauses trees of cells as one. Each cell finishes the message in hand,
// and takes another only while the pause needs it to (see needs.go).
type Pause struct {
	cohort
	demand
	engine   atomic.Pointer[Engine] // set while it is under way
	woken    atomic.Bool            // a cell has been resumed or started since the last hooks ran
	finished []*Cell                // the roots whose hooks have run; guarded by mu
}

// NewPause returns an empty pause.
func NewPause() *Pause {
	p := new(Pause)
	p.pause, p.keepsAccounts = p, true
	return p
}

// Paused reports whether c has been paused, and not resumed.
func (c *Cell) Paused() bool { return c.paused.Load() }

// Begin enlists the trees, which must share an engine.
func (p *Pause) Begin(roots ...*Cell) {
	if len(roots) == 0 {
		return
	}
	if e := roots[0].Host().Engine; p.engine.CompareAndSwap(nil, e) {
		e.pauses.Add(1)
	}
	p.enlist(roots, func(*Cell) {})
	for _, root := range roots {
		root.showWaitsToPause()
	}
}

// Pause lets the pause come to rest, and runs the pause hooks of the tree at
// root, children first. The tree stays paused even if ctx runs out.
func (p *Pause) Pause(ctx context.Context, root *Cell) error {
	if root.Pausing() != p {
		p.Begin(root)
	}
	errs := p.suspend(ctx, root)
	// Those hooks may have woken cells that had paused already. They pause
	// again once only, since two hooks could wake each other for ever.
	p.mu.Lock()
	p.finished = append(p.finished, root)
	finished := p.finished
	p.mu.Unlock()
	if p.woken.Swap(false) {
		for _, root := range finished {
			errs = append(errs, p.suspend(ctx, root)...)
		}
	}
	return errors.Join(errs...)
}

// suspend runs the pause hooks of a tree, and then stops the clocks of its other cells.
func (p *Pause) suspend(ctx context.Context, root *Cell) (errs []error) {
	for _, round := range root.rounds(HookPause) {
		if p.awaitRest(ctx) != nil {
			break
		}
		errs = append(errs, together(round, func(c *Cell) error {
			if c.Pausing() != p { // it was stuck, so it will pause when it can, too late to report
				c.Do(func() { _ = c.runPauseHook(context.WithoutCancel(ctx)) })
				return nil
			}
			return c.Call(ctx, func() error { return c.runPauseHook(ctx) })
		})...)
	}
	_ = p.awaitRest(ctx) // the caller sees that ctx has ended
	root.Walk(func(c *Cell) bool {
		c.mu.Lock()
		defer c.commit()
		if !c.IsHost() && c.State() == Running && c.hooks&HookPause == 0 && c.Draining() == nil {
			c.transition(Suspended)
		}
		return c.Draining() == nil
	})
	return errs
}

// rounds returns the cells of a tree that are owed a hook, in the order of a
// pause: children first, youngest first. The cells of one round go together.
func (c *Cell) rounds(h Hook) (rounds [][]*Cell) {
	var place func(c *Cell, first int) (next int)
	place = func(c *Cell, first int) (next int) {
		if c.Draining() != nil {
			return first
		}
		c.mu.Lock()
		children, unordered, owed := c.children(), c.has(Unordered), c.hooks&h != 0
		c.mu.Unlock()
		next = first
		for _, child := range slices.Backward(children) {
			if unordered {
				next = max(next, place(child, first))
			} else {
				next = place(child, next)
			}
		}
		if !owed {
			return next
		}
		if next == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[next] = append(rounds[next], c)
		return next + 1
	}
	place(c, 0)
	return rounds
}

// runPauseHook runs on c's turn.
func (c *Cell) runPauseHook(ctx context.Context) error {
	c.mu.Lock()
	s := c.State()
	owed := c.hooks&HookPause != 0 && c.Paused() && (s == Running || s == Suspended)
	if owed {
		c.hooks ^= HookPause | HookResume
		c.transition(Suspended)
	}
	c.commit()
	if !owed {
		return nil
	}
	return c.Attribute(c.timeHook(func() error { return c.actor().Hook(ctx, HookPause) }))
}

// RunResumeHook calls the resume hook, if that is owed, on c's turn.
func (c *Cell) RunResumeHook(ctx context.Context) error {
	if !c.HasHook(HookResume) || c.HasEnded() {
		return nil
	}
	if err := c.actor().Hook(ctx, HookResume); err != nil {
		return c.Attribute(err)
	}
	c.mu.Lock()
	defer c.commit()
	c.hooks ^= HookPause | HookResume
	return nil
}

// Expire lets the pause go on without the cells that are stuck. It kills nothing.
func (p *Pause) Expire(stuck []*Cell, reason error) {
	for _, c := range stuck {
		c.noteFailure(reason)
		p.leave(c)
	}
}

func (p *Pause) leave(c *Cell) {
	c.mu.Lock()
	defer c.commit()
	if c.Pausing() == p {
		c.closeRecord()
		c.join(nil)
	}
}

// End ends a pause, which may be nil. Its cells stay paused. Each of its
// components may call it, and only the first call costs anything.
func (p *Pause) End() {
	if p == nil {
		return
	}
	p.each(p.leave)
	p.mu.Lock()
	p.roots = nil
	p.mu.Unlock()
	if e := p.engine.Swap(nil); e != nil {
		e.pauses.Add(-1)
		e.watchdog.sweep(nil) // or its last look would wake a process that has paused
	}
}

// Resume runs the resume hooks of the tree at c, parents first, and then lets
// it serve. If a hook fails, the tree stays paused.
func (c *Cell) Resume(ctx context.Context) error {
	for _, round := range slices.Backward(c.rounds(HookResume)) {
		errs := together(round, func(c *Cell) error {
			return c.Call(ctx, func() error { return c.RunResumeHook(ctx) })
		})
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
	}
	c.setTreePaused(false)
	return nil
}

func (c *Cell) setTreePaused(paused bool) {
	c.Walk(func(c *Cell) bool {
		c.mu.Lock()
		defer c.commit()
		c.paused.Store(paused)
		return true
	})
}

// Preempt cancels at once whatever the actors of the tree at c are doing: their
// messages in hand, their tasks and their pipes. They are paused, with no hook,
// and keep their other messages.
func (c *Cell) Preempt(cause error) {
	c.setTreePaused(true)
	c.preempt(cause, false)
}

// usesContext reports whether code that has the instance's context is running.
// A turn that is only coming or going is not that. It needs the lock.
func (c *Cell) usesContext() bool {
	_, _, handling := c.queue.inHand()
	return handling || c.tasks > 0 || c.active && c.State() != Running && c.State() != Suspended
}

func (c *Cell) preempt(cause error, parentWas bool) {
	c.mu.Lock()
	needed := !c.IsHost() && !c.HasEnded() && (parentWas || c.usesContext()) // a child's context ends with its parent's
	c.mu.Unlock()
	if needed {
		c.actor().Preempt(cause)
	}
	for _, child := range c.Children() {
		child.preempt(cause, needed)
	}
}
