package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// The requests that complete the protocol of package phases. The first two are
// answered with *phases.Started, and the others with *phases.Stopped.
type (
	initialise struct{ Context context.Context }
	afterInit  struct{ Context context.Context }
	destroy    struct{ Context context.Context }
	// reap stops a component only if it has ended by itself, so that it can start again.
	reap struct{ Context context.Context }
)

// state is where a component actor stands.
//
//	uninitialised → initialising → stopped → destroying → destroyed
//	                                ↓   ↑
//	                         starting   stopping ←────────┐
//	                                ↓   ↑                 │
//	                               running → pausing → paused
//	                                  ↑                   │
//	                                  └──── resuming ←────┘
//
// An Init, a Start or a Resume that fails leads back to the state before it.
type state = int32

const (
	uninitialised state = iota
	initialising
	stopped
	starting
	running
	pausing
	paused
	resuming
	stopping
	destroying
	destroyed
)

// A component is the actor that calls the user's methods. Its mailbox keeps
// those calls from overlapping, however late one returns, and its state decides
// which are owed: a Stop that follows a failed Start does not reach the user.
type component struct {
	member  *member
	mailbox mailbox
	parent  context.Context // its supervisor's, from which its runs derive

	// Only Receive writes these.
	state       atomic.Int32
	run         atomic.Pointer[run] // the latest from Start to Stop
	initRun     atomic.Pointer[run] // the one from Init to Destroy
	cancelStart atomic.Pointer[func(error)]
}

// A reply answers the request in hand. The user's code may end its goroutine
// with runtime.Goexit, so what follows it is a function for [guard.Call] to defer.
type reply func(error)

// Receive takes one request at a time, and answers each exactly once.
func (c *component) Receive(ctx actor.Context) {
	answerStarted := func(err error) { ctx.Respond(&phases.Started{Err: err}) }
	answerStopped := func(err error) { ctx.Respond(&phases.Stopped{Err: err}) }

	switch msg := ctx.Message().(type) {
	case *initialise:
		c.initialise(msg.Context, c.member.Init, answerStarted)
	case *afterInit:
		c.initialise(msg.Context, c.member.AfterInit, answerStarted)
	case *phases.Start:
		if c.is(paused) {
			c.resume(msg.Context, answerStarted)
		} else {
			c.start(msg.Context, answerStarted)
		}
	case *phases.Pause:
		c.pause(msg.Context, answerStopped)
	case *phases.Stop:
		c.stop(msg.Context, scope.ErrStopping, answerStopped)
	case *reap:
		c.reap(msg.Context, answerStopped)
	case *destroy:
		c.destroy(msg.Context, answerStopped)
	case actor.SystemMessage, actor.AutoReceiveMessage:
	default:
		c.member.DeadLetter(c.member.Name, msg, fmt.Errorf("a component takes requests only from its supervisor, not a %T", msg), trace.SpanContext{})
	}
}

// become is the one way in which the state changes. It returns the state before.
func (c *component) become(next state) state { return c.state.Swap(next) }

func (c *component) is(states ...state) bool { return slices.Contains(states, c.state.Load()) }

func (c *component) isInitialised() bool { return !c.is(uninitialised, destroying, destroyed) }

// initialise calls Init or AfterInit.
func (c *component) initialise(request context.Context, method func(context.Context) error, reply reply) {
	r, before := c.lastingRun(request), c.become(initialising)
	c.callStart(request, &r.scope, r, r.End, method, func(err error) {
		if err != nil && before == uninitialised {
			c.become(uninitialised)
			reply(join(err, r.endIfIdle()))
			return
		}
		c.become(stopped)
		reply(err)
	})
}

// lastingRun returns the run that lasts until Destroy. The first request that needs it begins it.
func (c *component) lastingRun(request context.Context) *run {
	if c.initRun.Load() == nil {
		c.initRun.Store(newRun(c, request))
	}
	return c.initRun.Load()
}

func (c *component) start(request context.Context, reply reply) {
	r := newRun(c, request)
	c.run.Store(r)
	c.become(starting)
	c.member.enforceStrictHold() // one that came since the wave looked found no run to cancel
	c.callStart(request, &r.scope, r, r.End, c.member.Component.Start, func(err error) {
		if err != nil {
			c.become(stopped)
			reply(join(err, r.endIfIdle())) // a run with tasks or actors is left for a Stop
			return
		}
		c.become(running)
		reply(nil)
	})
}

// resume calls the component's Resume, and then resumes its actors.
func (c *component) resume(request context.Context, reply reply) {
	r, after := c.run.Load(), paused
	c.become(resuming)
	r.preempted.Store(false)
	if c.member.enforceStrictHold(); r.preempted.Load() {
		c.become(paused)
		reply(scope.ErrPaused)
		return
	}
	ctx, cancel := r.resumeContext()
	c.callStart(request, ctx, r, cancel, func(ctx context.Context) error {
		if err := guard.Failure(callIf(ctx, true, c.member.Resume), false); err != nil {
			return err
		}
		after = running // if an actor now fails to resume, the component is owed a Pause
		return r.cell.Resume(ctx)
	}, func(err error) {
		c.become(after)
		c.member.enforceStrictHold() // one that came meanwhile has just been undone for the actors
		reply(err)
	})
}

// pause suspends a component that can be suspended, and stops any other.
func (c *component) pause(request context.Context, reply reply) {
	m, r := c.member, c.run.Load()
	if c.noticeEnd(); !c.is(running, paused) || r.finished.Load() || !m.suspendable() {
		c.stop(request, scope.ErrPaused, reply)
		return
	}
	owed := c.become(pausing) == running
	ctx := r.stopContext(request)
	guard.Call(func() error { return callIf(ctx, owed, m.Pause) }, func(err error) {
		err = join(ctx.unexpected(err), ctx.unexpected(r.pauseActors(ctx)))
		ctx.release()
		c.become(paused)
		reply(join(err, m.faults.take()))
	})
}

// stop cancels the run's tasks, calls the component's Stop if that is owed,
// awaits the tasks, drains the actors, and ends the run's context. If time ran
// out before all that was done, another Stop goes on from there.
func (c *component) stop(request context.Context, cause error, reply reply) {
	m, r := c.member, c.run.Load()
	if r == nil {
		reply(nil)
		return
	}
	c.noticeEnd()
	owed := c.is(running, paused) && !r.finished.Load()
	c.become(stopping)
	r.Interrupt(cause)
	if m.rootActor != nil && r.cell.Draining() == nil { // it is in no drain group, and its own Stop needs a drain
		r.drain().Begin(&r.cell)
	}
	ctx := r.stopContext(request)
	guard.Call(func() error { return callIf(ctx, owed, m.Component.Stop) }, func(err error) {
		err = join(ctx.unexpected(err), r.finishStop(ctx))
		c.become(stopped)
		reply(join(err, m.faults.take()))
	})
}

func (c *component) reap(request context.Context, reply reply) {
	if c.noticeEnd(); c.run.Load().endedByItself() {
		c.stop(request, scope.ErrStopping, reply)
	} else {
		reply(c.member.faults.take())
	}
}

// destroy is to the run that Init began what stop is to the one that Start did.
func (c *component) destroy(request context.Context, reply reply) {
	m, r, owed := c.member, c.lastingRun(request), c.isInitialised()
	c.become(destroying)
	r.Interrupt(scope.ErrStopping)
	ctx := r.stopContext(request)
	guard.Call(func() error { return callIf(ctx, owed, m.Destroy) }, func(err error) {
		err = join(ctx.unexpected(err), r.finishStop(ctx))
		c.become(destroyed)
		reply(join(err, m.faults.take()))
	})
}

// noticeEnd asks a running component whether it has ended by itself.
func (c *component) noticeEnd() {
	if r := c.run.Load(); c.is(running) && !r.finished.Load() && c.member.IsRunning != nil {
		pprof.SetGoroutineLabels(&r.scope)
		alive, err := c.member.askIsRunning()
		c.member.faults.add(err)
		r.finished.Store(!alive)
	}
}

// callStart calls a method that brings the component up, with a context that
// outlives the request. Until the method returns, [component.abandonStart] calls cancel.
func (c *component) callStart(request, ctx context.Context, r *run, cancel func(error), method func(context.Context) error, reply reply) {
	c.cancelStart.Store(&cancel)
	if request.Err() != nil { // it was abandoned before there was anything to cancel
		cancel(context.Cause(request))
	}
	ctx, leaveSpan := engine.Opening(ctx, trace.SpanFromContext(request))
	r.cell.Enter(engine.Starting)
	pprof.SetGoroutineLabels(&r.scope)
	guard.Call(func() error { return method(ctx) }, func(err error) {
		r.cell.Enter(engine.Running)
		leaveSpan()
		c.cancelStart.Store(nil)
		reply(guard.Failure(err, false))
	})
}

// abandonStart cancels the context of the start under way. It is called
// directly, because a component that is blocked reads no message.
func (c *component) abandonStart(cause error) {
	if cancel := c.cancelStart.Load(); cancel != nil {
		(*cancel)(cause)
	}
}

func callIf(ctx context.Context, owed bool, method func(context.Context) error) error {
	if !owed || method == nil {
		return nil
	}
	return method(ctx)
}

// unexpected returns the error of a Stop, a Pause or a Destroy, unless it only
// says that the call was cancelled or ran out of time, which the wave knows.
func (ctx *stopContext) unexpected(err error) error {
	if ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return guard.Failure(err, true)
}
