package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/restart"
	"github.com/curtain/curtain/phases"
)

// A member loads its state when it starts, and saves it when it stops. This file
// sees that a short outage of its store loses neither messages nor state.

const (
	// retryFor is how long a start or a save that keeps failing is tried.
	retryFor = time.Minute
	// askerPatience is how long an ask waits for an actor that cannot start.
	askerPatience = time.Second
	// triesAtStop is how often a save is tried in a stop, where there is little time.
	triesAtStop = 3
)

// tries is the record of a start or a save that keeps failing.
type tries struct {
	count int
	spent time.Duration // in the tries and between them, but not in a pause
}

// nextTry returns how long to wait for another try, if there is time for one.
func (n *node[M]) nextTry() (wait time.Duration, ok bool) {
	t := &n.more().tries
	t.count++
	wait = restart.Backoff(t.count, minBackoff, maxBackoff)
	if d := n.box.Draining(); d != nil && d.Age()+wait > n.box.Host().Timeout()/2 {
		return 0, false // the rest of the drain's time is for the other actors' hooks
	}
	return wait, t.spent < retryFor && n.box.State() < engine.Stopping
}

// retryStart has a member that could not start keep its messages and try again.
func (n *node[M]) retryStart(cause error, span trace.SpanContext) {
	wait, ok := n.nextTry()
	if !ok {
		n.reportIn(span, cause, phases.ActionStop, 0)
		n.box.Shut(cause)
		n.box.Finish(cause)
		return
	}
	n.reportIn(span, cause, phases.ActionRestart, wait)
	n.failAskersIfLong(cause, wait)
	if !n.box.EndIfIdle(cause) {
		n.box.EnterFor(engine.Retrying, wait)
	}
}

// failAskersIfLong gives the start's error to those who wait for an answer,
// unless the next try is soon enough.
func (n *node[M]) failAskersIfLong(cause error, wait time.Duration) {
	t := &n.more().tries
	t.spent += wait
	if t.spent <= askerPatience {
		return
	}
	n.box.DismissSenders(engine.Stopped(cause), awaitsAnswer)
	n.box.Discard(engine.Stopped(cause), awaitsAnswer)
}

// passivation is the state of a member or a worker that is saving.
type passivation[M any] struct {
	unsaved  bool // its tasks and children have ended, and its stop hook has yet to succeed
	admitted bool // the gate of its group or pool has let it through
	eviction *eviction[M]
}

var errPassivated = fmt.Errorf("%w: it was idle", ErrStopped)

// Passivate ends an idle actor. If many members fall idle together, they take turns to save.
func (n *node[M]) Passivate() {
	r := n.more()
	switch {
	case r.slot == nil:
		n.stopSoon()
	case r.admitted || !n.box.HasHook(engine.HookStop):
		n.passivate()
	default:
		r.slot.gate().enter(&n.box.Cell, func() {
			r.admitted = true
			n.box.CheckIdleness() // again, since it may have had to wait
			r.admitted = false
		})
	}
}

// passivate ends a member or a worker. Its mailbox stays open through its stop
// hook, so a message that comes meanwhile starts the next instance.
func (n *node[M]) passivate() {
	r := n.more()
	if r.eviction != nil {
		n.abandonTimers()
	}
	var unsaved error
	if n.instance != nil {
		var retrying bool
		if retrying, unsaved = n.save(); retrying {
			return
		}
	}
	if r.eviction != nil {
		n.finishEviction(unsaved)
	} else if !n.box.EndIfIdle(errPassivated) {
		n.box.Enter(engine.Dormant)
	}
}

// save ends the instance, unless its stop hook fails and is to be tried again.
func (n *node[M]) save() (retrying bool, err error) {
	r := n.more()
	if !r.unsaved {
		r.unsaved = true
		n.report(n.endTasksAndChildren(), phases.ActionStop, 0)
	}
	n.box.Enter(engine.Restarting)
	began := time.Now()
	if err = n.runStopHook(); err != nil && !isPanic(err) {
		r.tries.spent += time.Since(began)
		if wait, ok := n.nextTry(); ok {
			r.tries.spent += wait
			n.report(err, phases.ActionRestart, wait)
			n.box.SetHooks(engine.HookStop)
			n.box.EnterFor(engine.Retrying, wait)
			return true, nil
		}
	}
	r.unsaved, r.tries = false, tries{}
	n.report(err, phases.ActionStop, 0)
	n.reportLostState(err)
	n.dropInstance()
	return false, err
}

// saveAtStop calls a member's stop hook, a few times if need be. If it runs out
// of time in a drain, the hook is still owed, for the drain's second timeout.
func (n *node[M]) saveAtStop(ctx context.Context, onStop func() error) error {
	for try := 1; ; try++ {
		err := onStop()
		switch {
		case err == nil || isPanic(err):
			return err
		case ctx.Err() != nil:
			n.box.SetHooks(engine.HookStop)
			return err
		case try == triesAtStop:
			return err
		}
		time.Sleep(restart.Backoff(try, minBackoff, maxBackoff))
	}
}

func isPanic(err error) bool {
	_, is := errors.AsType[*guard.Panic](err)
	return is
}

// reportLostState makes the failed save of a member or a worker, which no
// caller is waiting for, part of the result of the stop of its group or pool.
func (n *node[M]) reportLostState(err error) {
	if err != nil && n.more().slot != nil {
		n.box.Parent().AddFault(n.box.Attribute(fmt.Errorf("its state was lost: %w", err)))
	}
}
