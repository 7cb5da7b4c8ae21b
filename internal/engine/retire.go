package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Retirement is a drain of actors that stop apart from their component. It
// keeps its own time, which is the component's timeout.
type Retirement struct {
	drain *Drain
	done  chan struct{}
}

// Retire begins to stop siblings. Their parent is busy until they have ended.
// It returns nil if they already have.
func Retire(cause error, siblings ...*Cell) *Retirement { return retire(cause, false, siblings) }

// RetireChildren is [Retire] for all the children of a cell whose instance is
// ending. Any work that this cancels is lost.
func (c *Cell) RetireChildren(cause error) *Retirement { return retire(cause, true, c.Children()) }

func retire(cause error, forRestart bool, siblings []*Cell) *Retirement {
	if len(siblings) == 0 || len(siblings) == 1 && siblings[0].endWithoutHook(cause) {
		return nil
	}
	parent := siblings[0].Parent()
	parent.addStoppingChildren(1)
	d := NewDrain(cause)
	r := &Retirement{d, make(chan struct{})}
	d.forRestart, d.keepsAccounts = forRestart, false
	d.released.Store(true)
	paused := false
	for _, c := range siblings {
		c.mu.Lock()
		paused = paused || c.Paused()
		earlier := c.retirement()
		if earlier == nil {
			c.more().retiring = r
			c.join(&d.cohort)
		}
		c.commit()
		if earlier != nil && len(siblings) == 1 {
			parent.addStoppingChildren(-1)
			return earlier
		}
	}
	d.Begin(siblings...)
	for _, c := range siblings {
		c.showWaitsToPause()
	}
	go func() {
		defer parent.addStoppingChildren(-1)
		defer close(r.done)
		r.run(siblings[0].Host().Timeout(), paused)
	}()
	return r
}

// retirement returns the one of which c is a root, or nil. It needs the lock.
func (c *Cell) retirement() *Retirement {
	if r := c.rare.Load(); r != nil {
		return r.retiring
	}
	return nil
}

// AwaitRetirement waits until c is not being retired, unless that would be a deadlock.
func (c *Cell) AwaitRetirement(ctx context.Context) {
	c.mu.Lock()
	r := c.retirement()
	c.mu.Unlock()
	if r == nil {
		return
	}
	if w, err := AwaitingEnd(ctx, c); err == nil {
		defer w.Unlink()
		_ = r.Wait(ctx) // the outcome is for whoever stopped c
	}
}

func (r *Retirement) isOver() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (c *Cell) addStoppingChildren(n int32) {
	c.mu.Lock()
	defer c.commit()
	c.stoppingChildren += n
}

// run gives the drain its time, and abandons whatever outlasts that.
func (r *Retirement) run(timeout time.Duration, paused bool) {
	d := r.drain
	late := fmt.Errorf("%w: out of time: %w", d.cause, context.DeadlineExceeded)
	finished := TimedStop{
		Attempt: func() bool {
			ctx, cancel := r.limit(timeout, paused)
			defer cancel()
			for _, root := range slices.Backward(d.trees()) {
				if d.finish(ctx, root) != nil {
					return false
				}
			}
			return true
		},
		Group: func() Group { return d },
		Overdue: func(stuck []*Cell, _ bool) bool {
			d.blame(d.trees()[0], fmt.Errorf("still running after %v: %s: %w", timeout, Describe(stuck), context.DeadlineExceeded))
			return true
		},
	}.Run(late)
	if !finished {
		for _, root := range d.trees() {
			root.Abandon(late)
		}
	}
}

// limit returns the context of one attempt. In a pause, the time does not run
// while the drain waits for an actor that is paused, as it is then not stuck.
func (r *Retirement) limit(timeout time.Duration, paused bool) (context.Context, context.CancelFunc) {
	if !paused {
		return context.WithTimeout(context.Background(), timeout)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for stalled := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(timeout):
			}
			wasStalled := stalled
			stalled = false
			r.drain.each(func(c *Cell) { stalled = stalled || slices.ContainsFunc(c.edges(nil, true), edge.stalled) })
			if !stalled && !wasStalled {
				return
			}
		}
	}()
	return ctx, cancel
}

// Wait waits for the end of a retirement, which may be nil, and says what went wrong.
func (r *Retirement) Wait(ctx context.Context) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	d := r.drain
	return errors.Join(d.Faults(d.trees()[0].Host()), Lost(int(d.lost.Load())))
}

// Lost is the error of a stop during which n messages became dead letters.
func Lost(n int) error {
	if n == 0 {
		return nil
	}
	return fmt.Errorf("%d message(s) became dead letters", n)
}
