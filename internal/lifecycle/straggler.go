package lifecycle

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/stacks"
	"github.com/curtain/curtain/phases"
)

// explainTime is how long a straggler's Explain may take.
const explainTime = 100 * time.Millisecond

// overdue is the error of a straggler.
type overdue struct {
	after  time.Duration
	doing  string
	reason error // why the operation was halted; nil if the call's own time ran out
}

func (o *overdue) Error() string {
	s := fmt.Sprintf("still running after %v", o.after.Round(max(min(time.Millisecond, o.after/100), 1)))
	if o.reason != nil {
		s += fmt.Sprintf(" (%v)", o.reason)
	}
	if o.doing != "" {
		s += ": " + o.doing
	}
	return s
}

func (o *overdue) Unwrap() []error {
	if o.reason == nil {
		return []error{context.DeadlineExceeded}
	}
	return []error{context.DeadlineExceeded, o.reason}
}

// blame marks the stragglers of a call that has run out of time. Those are the
// peers whose actors are stuck, and the call's own member unless it is
// innocent and gets another try.
func (c *call) blame(stuck []*engine.Cell, tryAgain bool) {
	stuckOf := map[*engine.Host][]*engine.Cell{}
	for _, cell := range stuck {
		stuckOf[cell.Host()] = append(stuckOf[cell.Host()], cell)
	}
	if own := stuckOf[&c.member.host]; c.overdue == nil && (own != nil || !tryAgain) {
		doing := c.explain()
		if doing == "" {
			doing = engine.Describe(own)
		}
		c.markOverdue(c.timeout, doing)
	}
	if len(stuck) == 0 {
		return
	}
	for _, peer := range c.peers {
		if cells := stuckOf[&peer.member.host]; cells != nil && peer.overdue == nil {
			peer.markOverdue(c.timeout, engine.Describe(cells))
		}
	}
}

func (c *call) markOverdue(timeout time.Duration, doing string) {
	o := &overdue{after: time.Since(c.Began), doing: doing, reason: context.Cause(c.wave.pass.op.halted)}
	if o.reason == nil {
		o.after = min(o.after, timeout)
	}
	c.overdue = o
	c.takeStacks(timeout)
}

// explain returns what the component says that it is doing, or "" if it does not say so in time.
func (c *call) explain() string {
	if c.member.Explain == nil {
		return ""
	}
	op := c.wave.pass.op
	ctx, b := op.reporting(op.budget)
	var doing string
	answer := make(chan string, 1)
	go guard.Call(func() error { doing = c.member.Explain(); return nil }, func(error) { answer <- doing })
	select {
	case text := <-answer:
		return text
	case <-time.After(b.explainPatience()):
	case <-ctx.Done():
	}
	return ""
}

// takeStacks records the stacks of the member's goroutines.
func (c *call) takeStacks(timeout time.Duration) {
	recent := time.Now().Add(-min(timeout/10, 100*time.Millisecond))
	c.stack = c.wave.pass.op.profiler.since(recent).Of(c.member.host.ID())
}

// A profiler shares goroutine profiles among the calls of an operation. One
// serves all that run out of time together, and one all that do so once the
// budget is spent, or profiling would overrun it.
type profiler struct {
	until time.Time // the end of the steps' time, or zero

	mu      sync.Mutex
	profile stacks.Profile
	taken   time.Time
}

func (p *profiler) since(t time.Time) stacks.Profile {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.profile == nil || p.taken.Before(t) && (p.until.IsZero() || p.taken.Before(p.until)) {
		p.profile, p.taken = stacks.Take(), time.Now()
	}
	return p.profile
}

// actorGroup returns the group with which the call's actors drain or pause, or nil.
func (c *call) actorGroup() engine.Group {
	r := c.target()
	if c.group != nil || r == nil {
		return c.group
	}
	if drain := r.cell.Draining(); drain != nil && c.ends() {
		return drain
	}
	if pause := r.cell.Pausing(); pause != nil && !c.ends() {
		return pause
	}
	return nil
}

// actorFaults returns the errors of the member's hooks and tasks during a drain.
func (c *call) actorFaults() error {
	if drain, ok := c.actorGroup().(*engine.Drain); ok {
		return drain.Faults(&c.member.host)
	}
	return nil
}

// endPause ends the group with which the call's actors paused. They stay paused.
func (c *call) endPause() {
	if c.Verb == phases.VerbPause || c.Verb == phases.VerbResume && c.overdue != nil {
		pause, _ := c.actorGroup().(*engine.Pause)
		pause.End()
	}
}
