package lifecycle

import (
	"context"
	"errors"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
)

// A run is a component from Start to Stop, or from Init to Destroy: its context,
// its tasks and its actors. It is the [engine.Life] of the cell above those.
//
// The component actor begins and ends a run. Others may only cancel it, and do
// that directly, because a component that is blocked reads no message.
type run struct {
	member     *member
	generation int64 // the member's, when the run began
	cell       engine.Cell
	scope      scopes.Scope

	cause     atomic.Pointer[error] // why it was first cancelled; a task's error is then no failure to supervise
	failed    atomic.Bool           // a task or an actor has failed, and the supervisor has been told
	finished  atomic.Bool           // the component's IsRunning has said no, so it gets no Stop
	preempted atomic.Bool           // a strict hold has cut its work short, so it is owed a pause
	revoked   atomic.Bool           // a strict hold has also cancelled its context, so it can only stop

	// resuming is what Resume gets. It can be cancelled without the run, and
	// is kept until then, so that cycles add nothing to the context tree.
	resuming     context.Context
	cancelResume context.CancelCauseFunc
}

// newRun begins a run that has the request's values, but not its cancellation or its span.
func newRun(c *component, request context.Context) *run {
	m := c.member
	r := &run{member: m, generation: m.generation.Load()}
	r.cell.InitHost(&m.host, r)
	r.scope.Init(scopes.Join(c.parent, &inherited{Context: request}), &r.cell)
	return r
}

// live returns r, or nil if it has ended.
func live(r *run) *run {
	if r == nil || r.cell.HasEnded() {
		return nil
	}
	return r
}

// endedByItself reports whether the component finished without being cancelled by a strict hold.
func (r *run) endedByItself() bool { return r.finished.Load() && !r.revoked.Load() }

// Interrupt cancels the run's tasks.
func (r *run) Interrupt(cause error) {
	r.cause.CompareAndSwap(nil, &cause)
	r.scope.Interrupt(cause)
}

// End cancels the run's context.
func (r *run) End(cause error) {
	if r.cause.Load() == nil {
		r.cause.CompareAndSwap(nil, new(cause))
	}
	r.scope.End(cause)
}

// Fail tells the supervisor of the run's first failure, and leaves any other for its stop to report.
func (r *run) Fail(err error) {
	m := r.member
	if r.cause.Load() != nil || r.failed.Swap(true) {
		m.faults.add(err)
		return
	}
	tell(m.supervisor.Load(), &failure{
		member: m, generation: r.generation, err: m.errorOf(phases.VerbRun, err),
		fatal: r == m.component.initRun.Load(),
	})
}

func (r *run) resumeContext() (context.Context, context.CancelCauseFunc) {
	if r.resuming == nil || r.resuming.Err() != nil {
		r.resuming, r.cancelResume = context.WithCancelCause(&r.scope)
	}
	return r.resuming, r.cancelResume
}

// endIfIdle ends the run of a start that failed, unless it has a task or an
// actor. It then returns its tasks' errors, as no stop will come to report them.
func (r *run) endIfIdle() error {
	if !r.cell.EndIfIdle(errStopping) {
		return nil
	}
	return r.member.faults.take()
}

// finishStop follows the component's Stop or Destroy, however that ended.
func (r *run) finishStop(ctx *stopContext) (err error) {
	if r.cell.AwaitTasks(ctx) == nil && !r.cell.EndIfIdle(*r.cause.Load()) {
		err = ctx.unexpected(r.drain().Stop(ctx, &r.cell))
	}
	if ctx.release() { // no wave is timing this stop, so none will abandon what is left
		r.cell.Abandon(errOutOfTime)
	}
	return err
}

// drain returns the drain that the run's actors share with their peers, or else one of their own.
func (r *run) drain() *engine.Drain {
	if group := r.cell.Draining(); group != nil {
		return group
	}
	return engine.NewDrain(*r.cause.Load())
}

// pauseActors pauses the run's actors, with their peers or else as a group of
// their own. Whoever sent the request ends the group.
func (r *run) pauseActors(ctx context.Context) error {
	if r.cell.Draining() != nil { // the request was held up, and a stop has overtaken it
		return nil
	}
	group := r.cell.Pausing()
	if group == nil {
		group = engine.NewPause()
	}
	return group.Pause(ctx, &r.cell)
}

// A stopContext is what Stop, Pause and Destroy get: the request's deadline,
// span and values, with the run as the caller.
type stopContext struct {
	context.Context
	run    *run
	cancel context.CancelFunc // set if it keeps its own time
}

// stopContext also labels the calling goroutine as the component's. A request
// that ran out of time in the mailbox gets a new timeout, as the user's method
// must begin with a live context. Only Abort's requests, which are cancelled, do not.
func (r *run) stopContext(request context.Context) *stopContext {
	ctx := &stopContext{Context: request, run: r}
	if isOutOfTime(request) {
		ctx.Context, ctx.cancel = context.WithTimeout(context.WithoutCancel(request), r.member.Timeout())
	}
	pprof.SetGoroutineLabels(&r.scope)
	return ctx
}

// isOutOfTime reads the clock too, since a request is cancelled only some time
// after its deadline, once its straggler has been explained.
func isOutOfTime(request context.Context) bool {
	if err := request.Err(); err != nil {
		return errors.Is(err, context.DeadlineExceeded)
	}
	deadline, ok := request.Deadline()
	return ok && !time.Now().Before(deadline)
}

// release ends a context that keeps its own time, and reports whether it did.
func (ctx *stopContext) release() bool {
	if ctx.cancel != nil {
		ctx.cancel()
	}
	return ctx.cancel != nil
}

// AfterFunc spares each context derived from ctx a goroutine.
func (ctx *stopContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(ctx.Context, f)
}

func (ctx *stopContext) Value(key any) any {
	if v := ctx.run.cell.Value(key); v != nil {
		return v
	}
	if v := ctx.Context.Value(key); v != nil {
		return v
	}
	return context.WithoutCancel(&ctx.run.scope).Value(key)
}

// suspendable reports whether a pause keeps the member's run, in place of stopping it.
func (m *member) suspendable() bool { return m.Pause != nil || m.rootActor != nil }

// askIsRunning calls the component's IsRunning. One that panics counts as running.
func (m *member) askIsRunning() (alive bool, err error) {
	if m.Func {
		return m.IsRunning(), nil
	}
	alive = true
	err = guard.Try(func() error { alive = m.IsRunning(); return nil })
	return alive, err
}
