package actors

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// This file begins and ends instances. All of it runs on the node's turn, but
// for the methods of [engine.Life], and for a spawn that needs no turn.

// Wake gives the node an instance that can take a message, or tries to.
func (n *node[M]) Wake() {
	switch {
	case n.instance == nil:
		n.restart()
	case n.more().unsaved:
		n.passivate()
	default:
		if err := n.box.RunResumeHook(n.scope.Load()); err != nil {
			n.fail(err, inBackground, trace.SpanContext{})
		} else {
			n.box.Enter(engine.Running)
		}
	}
}

func (n *node[M]) makeInstance() (Actor[M], error) {
	instance := n.produce()
	if isNil(instance) {
		return nil, errors.New("the function that produces the actor returned nil")
	}
	if proxy.GuardOf(instance) != nil || proxy.AliasOf(instance) != nil {
		r := n.locked()
		defer r.mu.Unlock()
		r.wrapper = instance
	}
	return instance, nil
}

// startInstance starts the instance given, or else a new one, as part of a
// trace. If wanted ends meanwhile, so does the instance's context. If the start
// fails, the caller says which state comes next.
func (n *node[M]) startInstance(wanted context.Context, instance Actor[M], cause engine.Trace) error {
	if n.box.HasEnded() {
		return ErrStopped
	}
	first := n.box.State() == engine.Unstarted
	n.box.Enter(engine.Starting)
	s := n.newScope(n.box.Parent())
	n.scope.Store(s)
	ctx, done := cause.Opening(s)
	n.catchUp()
	if wanted.Done() != nil {
		defer context.AfterFunc(wanted, func() { s.End(context.Cause(wanted)) })()
	}
	err := guard.Try(func() (err error) {
		defer done()
		if instance == nil {
			instance, err = n.makeInstance()
		}
		if s, ok := instance.(Starter); ok {
			err = guard.Failure(s.OnStart(ctx), false)
		}
		return err
	})
	if err != nil {
		return errors.Join(err, n.endInstance(err))
	}
	n.install(instance)
	if r := n.rare.Load(); r != nil {
		r.tries = tries{}
		n.setFailure(nil)
	}
	if first { // a restart is no work, since a tick may have caused it
		n.box.StartIdleTime()
	}
	n.box.Enter(engine.Running)
	return nil
}

// newScope returns a context for an instance, beneath that of the node's owner.
func (n *node[M]) newScope(owner *engine.Cell) *scopes.Scope {
	s := new(scopes.Scope)
	s.Init(contextForChildren(owner), &n.box.Cell)
	return s
}

// contextForChildren returns the context from which those of an owner's children derive.
func contextForChildren(owner *engine.Cell) context.Context {
	if owner.IsHost() {
		return owner.ContextForChildren()
	}
	return owner.Life().(anyNode).context()
}

// catchUp gives a new scope the news that came before it existed.
func (n *node[M]) catchUp() {
	if n.box.Draining() != nil {
		n.Interrupt(scope.ErrStopping)
	}
	if n.box.HasEnded() {
		n.Cancel(scope.ErrStopping)
	}
}

// install makes an instance that has started the present one.
func (n *node[M]) install(instance Actor[M]) {
	if n.instance = instance; n.behaviour == nil { // else OnStart has called Become
		n.behaviour = instance
	}
	n.behave(n.behaviour)
	var hooks engine.Hook
	if _, ok := instance.(Stopper); ok {
		hooks |= engine.HookStop
	}
	if _, ok := instance.(Pauser); ok {
		hooks |= engine.HookPause
	}
	if hooks != 0 {
		n.box.SetHooks(hooks)
	}
}

// Hook calls a hook of the present instance.
func (n *node[M]) Hook(ctx context.Context, h engine.Hook) error {
	switch h {
	case engine.HookPause:
		return n.callHook(ctx, n.instance.(Pauser).OnPause)
	case engine.HookResume:
		return n.callHook(ctx, n.instance.(Pauser).OnResume)
	}
	onStop := func() error { return n.callHook(ctx, n.instance.(Stopper).OnStop) }
	switch {
	case n.cfg.role != member:
		return guard.Failure(onStop(), true)
	case n.more().unsaved: // even a cancellation means that it has not saved
		return onStop()
	}
	err := n.saveAtStop(ctx, onStop)
	if n.more().unattended.Load() && !n.box.HasHook(engine.HookStop) {
		n.reportLostState(err)
	}
	return err
}

func (n *node[M]) callHook(ctx context.Context, hook func(context.Context) error) error {
	return guard.Failure(guard.Try(func() error { return hook(scopes.Join(ctx, n.scope.Load())) }), false)
}

// endInstance ends the present instance, and keeps the messages for the next.
// failure is nil if the instance has not failed.
func (n *node[M]) endInstance(failure error) error {
	if failure != nil {
		n.setFailure(failure)
	}
	trouble, unsaved := n.endTasksAndChildren(), n.runStopHook()
	n.reportLostState(unsaved)
	n.dropInstance()
	return errors.Join(trouble, unsaved)
}

func (n *node[M]) endTasksAndChildren() (err error) {
	if n.cfg.role == keyedRoot && n.instance == nil { // a pool could not start, and its workers keep their messages
		return nil
	}
	defer n.box.BeginRestart()()
	n.Interrupt(scope.ErrStopping)
	n.cancelPipes()
	if n.box.HasTasks() {
		if late := n.inTime(n.box.AwaitTasks); late != nil {
			err = fmt.Errorf("a task is still running after %v: %w", n.box.Host().Timeout(), late)
		}
	}
	return errors.Join(err, n.box.RetireChildren(scope.ErrStopping).Wait(context.Background()))
}

func (n *node[M]) runStopHook() error {
	if !n.box.HasHook(engine.HookStop) {
		return nil
	}
	return n.inTime(n.box.RunStopHook)
}

// inTime gives a step of an instance's end the component's timeout.
func (n *node[M]) inTime(step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), n.box.Host().Timeout())
	defer cancel()
	return step(ctx)
}

var errRestarted = fmt.Errorf("%w: the instance that was asked has ended", ErrStopped)

// dropInstance lets go of an instance whose stop hook is over, and of all that belonged to it.
func (n *node[M]) dropInstance() {
	n.Cancel(scope.ErrStopping)
	n.instance, n.behaviour = nil, nil
	n.box.SetHooks(0)
	n.endWatches()
	reason := errors.Join(errRestarted, n.failure())
	for _, msg := range n.box.OneShots() { // a reply may be waiting in one
		for _, p := range engine.Promises(msg) {
			p.Fail(engine.Stopped(reason))
		}
	}
	n.box.CancelTimers()
	n.box.BreakPromises(reason)
	n.box.Unstash()
}

// Interrupt cancels the present instance's tasks.
func (n *node[M]) Interrupt(cause error) {
	if s := n.scope.Load(); s != nil {
		s.Interrupt(cause)
	}
}

// Cancel cancels the present instance's context.
func (n *node[M]) Cancel(cause error) {
	if s := n.scope.Load(); s != nil {
		s.End(cause)
	}
}

// Preempt cancels the present instance's context. The instance cannot go on
// without that, so it gets another that is only good for its end.
func (n *node[M]) Preempt(cause error) {
	old := n.scope.Load()
	if old == nil {
		return
	}
	next := n.newScope(n.box.Parent())
	replaced := n.scope.CompareAndSwap(old, next)
	if old.End(cause); !replaced || n.cfg.role == keyedRoot { // keyed actors restart by themselves
		return
	}
	n.catchUp()
	n.box.DoUnpaused(func() {
		if n.scope.Load() == next && n.isUp() && n.box.State() < engine.Stopping {
			n.report(n.endInstance(nil), phases.ActionRestart, 0)
			n.box.Enter(engine.Waking)
		}
	})
}

// Wrapper returns the present instance, if it has a guard or an alias.
func (n *node[M]) Wrapper() any {
	r := n.locked()
	defer r.mu.Unlock()
	return r.wrapper
}
