package lifecycle

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/internal/stacks"
	"github.com/curtain/curtain/phases"
)

// A wave is one stage of a pass being carried out: one phase's stop, for
// instance. Its own goroutine decides what each member is asked, and records the
// outcome (turn.go). The waiting is done by an errgroup, with a goroutine for each call.
type wave struct {
	phases.Wave
	pass    *pass
	index   int // of its stage in the pass
	stage   *stage
	calls   []call // one for each step
	replies *replies

	timers   []context.CancelFunc // of the limits of the calls in flight
	failed   []*call              // in the order in which they ended
	reminder chan struct{}        // stops the Waiting events; nil until the first call has begun
}

func newWave(p *pass, index int) *wave {
	config, s := &p.op.lifecycle.config, &p.stages[index]
	w := &wave{pass: p, index: index, stage: s, calls: make([]call, len(s.Steps))}
	w.Wave = phases.Wave{Operation: p.op.event, Verb: p.verb, Phase: s.Phase, Label: config.label(s.Phase), Timeout: p.op.lifecycle.timeout(s.Phase)}
	if s.Phase == plan.Outside {
		w.Label = string(p.verb)
	}
	if starts(p.verb) && !p.forDrain {
		w.Timeout = config.StartTimeout
	}
	for i := range w.calls {
		w.calls[i] = call{wave: w, step: i, member: s.Steps[i].Member}
	}
	return w
}

// run makes each step's call when the steps before it have ended, in a reply or
// at their deadline. It returns the errors of all the calls.
func (w *wave) run() error {
	// A stop goes on whatever fails, until its operation is halted. Starts are
	// cut short by the first that fails, or by their operation's cancellation.
	group, cutShort := new(errgroup.Group), w.pass.op.halted
	if starts(w.Verb) {
		group, cutShort = errgroup.WithContext(w.pass.ctx)
	}
	if w.Verb == phases.VerbStart && w.pass.op.lifecycle.config.concurrent(w.Phase) {
		defer w.announceStarts()()
	}
	w.replies = newReplies(w.calls)
	defer w.replies.release()

	walk, ended, inFlight := w.stage.Walk(), make(chan *call, len(w.calls)), 0
	for {
		calls := w.beginReady(walk)
		limit := w.limit(cutShort, calls)
		inFlight += len(calls)
		for _, c := range calls {
			if starts(w.Verb) && inFlight == 1 { // a start with none beside it needs no goroutine
				_ = c.do(limit)
				ended <- c
				continue
			}
			group.Go(func() error {
				stacks.Grow()
				defer func() { ended <- c }()
				return c.do(limit)
			})
		}
		if inFlight == 0 {
			return w.end(group.Wait())
		}
		c := w.awaitCall(ended)
		if inFlight--; inFlight == 0 {
			w.stopTimers()
		}
		w.finishTurn(c)
		walk.Finish(c.step)
	}
}

// limit returns the context that ends when calls that are sent together are out of time.
func (w *wave) limit(cutShort context.Context, calls []*call) context.Context {
	if len(calls) == 0 || calls[0].timeout == 0 {
		return cutShort
	}
	limit, cancel := context.WithTimeout(cutShort, calls[0].timeout)
	w.timers = append(w.timers, cancel)
	return limit
}

func (w *wave) stopTimers() {
	for _, cancel := range w.timers {
		cancel()
	}
	w.timers = w.timers[:0]
}

// awaitCall returns the next call that ends. Meanwhile the pass's reviver, if it
// has one, sees to any message that comes for a paused actor.
func (w *wave) awaitCall(ended <-chan *call) *call {
	for w.pass.reviver != nil {
		select {
		case c := <-ended:
			return c
		case <-w.pass.op.lifecycle.engine.Arrivals:
			w.pass.reviver.reviveForMessages()
		}
	}
	return <-ended
}

// beginReady begins the calls of the steps that are ready, which share a timeout.
func (w *wave) beginReady(walk *plan.Walk[*member]) (calls []*call) {
	for len(walk.Ready) > 0 {
		if c := &w.calls[walk.Take()]; w.takeTurn(c) {
			calls = append(calls, c)
		} else {
			walk.Finish(c.step)
		}
	}
	if len(calls) == 0 {
		return nil
	}
	timeout := w.allowance()
	for _, c := range calls {
		w.begin(c, timeout)
		w.beginGroup(c, timeout)
	}
	w.awaitSpans()
	timeout = min(timeout, w.allowance()) // the budget ran on while the tracer or a reviver worked
	for _, c := range calls {
		c.timeout = timeout
	}
	return calls
}

// allowance is how long a call that is sent now has. Zero is no limit.
func (w *wave) allowance() time.Duration {
	if starts(w.Verb) {
		return w.pass.op.budget.allow(w.Timeout, false)
	}
	return w.pass.op.budget.allowStop(w.Timeout)
}

func (w *wave) awaitSpans() {
	op := w.pass.op
	op.lifecycle.events.AwaitSpans(op.halted, op.budget.allow(op.budget.patience(), false))
}

func (w *wave) emit(e phases.Event) { w.pass.op.lifecycle.events.Emit(e) }

// begin emits a call's first event, and the wave's before its first call.
func (w *wave) begin(c *call, timeout time.Duration) {
	if c.Wave != nil { // it began with its peers
		return
	}
	c.Wave, c.Component, c.Began, c.Timeout = &w.Wave, c.member.Name, time.Now(), timeout
	if w.Verb == verbReap {
		return
	}
	if w.reminder == nil {
		w.Began = c.Began
		w.emit(phases.PhaseBegan{Wave: &w.Wave})
		w.reminder = make(chan struct{})
		go w.remind(w.reminder)
	}
	c.open.Store(true)
	w.emit(phases.CallBegan{Call: &c.Call})
}

// remind names the members that have not replied, ever less often, until it is sent a token.
func (w *wave) remind(stop <-chan struct{}) {
	timer := time.NewTimer(min(time.Second, max(w.pass.op.lifecycle.timeout(w.Phase)/2, time.Millisecond)))
	defer timer.Stop()
	for {
		select {
		case <-stop:
			return
		case <-timer.C:
		}
		event := phases.Waiting{Wave: &w.Wave, For: time.Since(w.Began)}
		for i := range w.calls {
			if c := &w.calls[i]; c.open.Load() {
				event.Components = append(event.Components, c.Component)
			}
		}
		if len(event.Components) > 0 {
			w.emit(event)
		}
		timer.Reset(min(event.For, time.Minute))
	}
}

// end emits the wave's last event. An errgroup keeps only its first error, so
// those of the other calls are joined to it.
func (w *wave) end(first error) error {
	errs := []error{first}
	for _, c := range w.failed {
		if c.err != first { //nolint:errorlint // the very same error, and not one like it
			errs = append(errs, c.err)
		}
	}
	for i := range w.calls {
		c := &w.calls[i]
		c.endPause()
		_ = c.end(nil) // for one that began with its peers, and was then left out
	}
	err := errors.Join(errs...)
	if w.reminder != nil {
		w.reminder <- struct{}{}
		w.emit(phases.PhaseEnded{Wave: &w.Wave, Took: time.Since(w.Began), Err: err, HeldUpBy: w.heldUpBy()})
	}
	return err
}

// heldUpBy names the member that took longest. The calls of a drain group end together, so
// there it goes by how long each member's actors were at work.
func (w *wave) heldUpBy() (name string) {
	longest := time.Duration(-1)
	for i := range w.calls {
		c := &w.calls[i]
		took := c.took
		if c.peers != nil && c.overdue == nil {
			took = min(took, c.member.host.Worked())
		}
		if c.Wave != nil && took > longest {
			name, longest = c.Component, took
		}
	}
	return name
}
