package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
)

// An operation is one change of a runtime. Operations wait in a queue, and one
// goroutine carries them out in turn.
type operation struct {
	// Whoever submits it sets these.
	trigger   string
	component string // set if it is about one component
	do        func(*operation) error
	// awaits reports whether it may wait for a member's tasks, actors or requests.
	awaits func(*member) bool
	// cancellable makes the caller's cancellation abandon its starts.
	cancellable bool
	// resumes marks an operation that a later one with cutsResume cuts short.
	resumes, cutsResume bool
	timeLimit           time.Duration

	// The queue sets these.
	lifecycle *Lifecycle
	ctx       context.Context // has the caller's values; its end abandons a start, and nothing else
	cancel    context.CancelCauseFunc
	halted    context.Context // its end, at Abort or when a close can wait no longer, ends all waiting
	halt      context.CancelCauseFunc
	deadline  time.Time
	wait      *engine.Wait // of the actor that called it
	done      chan struct{}
	err       error

	// renewed ends if the operation gets a new budget, since it waited too long for its turn.
	renewed     context.Context
	markRenewed context.CancelFunc

	// See [operation.reporting].
	notCutShort  context.Context
	endReporting context.CancelFunc
	closesBudget atomic.Pointer[budget]

	// perform sets these.
	event       *phases.Operation
	values      context.Context // what the contexts of its calls derive from
	budget      *budget
	finalBudget *budget // for reporting, once the work is over
	profiler    *profiler
}

var errInterrupted = fmt.Errorf("cut short by a later operation: %w", context.Canceled)

// submit queues an operation, and waits for it unless it would wait for the caller.
func (l *Lifecycle) submit(ctx context.Context, op *operation) error {
	caller, inCall := l.callerOf(ctx)
	awaitsCaller := func(op *operation) bool { return op.awaits != nil && op.awaits(caller) }
	l.mu.Lock()
	if l.facts.closing {
		l.mu.Unlock()
		return ErrClosed
	}
	pending := caller != nil && (inCall || awaitsCaller(op) || slices.ContainsFunc(l.queue, awaitsCaller))
	if caller != nil && !pending { // a start may be waiting on the caller by way of other actors
		var cycle error
		op.wait, cycle = engine.AwaitingOperation(ctx)
		pending = cycle != nil
	}
	if pending {
		ctx = context.WithoutCancel(ctx) // the caller is not there to wait
	}
	for _, earlier := range l.queue {
		if earlier.resumes && op.cutsResume {
			earlier.cancel(errInterrupted)
		}
	}
	l.enqueue(ctx, op)
	l.mu.Unlock()
	if pending {
		return guard.ErrPending
	}
	defer op.unlink()
	return l.await(ctx, op)
}

// later queues an operation that no one waits for.
func (l *Lifecycle) later(op *operation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.facts.closing {
		l.enqueue(context.Background(), op)
	}
}

// enqueue needs the lock. A deadline of ctx that is still ahead becomes the operation's budget.
func (l *Lifecycle) enqueue(ctx context.Context, op *operation) {
	now := time.Now()
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && deadline.After(now) {
		if left := deadline.Sub(now); op.timeLimit == 0 || left < op.timeLimit {
			op.timeLimit = left
		}
	}
	if !op.cancellable {
		ctx = context.WithoutCancel(ctx)
	}
	op.lifecycle, op.deadline, op.done = l, now.Add(op.timeLimit), make(chan struct{})
	op.ctx, op.cancel = context.WithCancelCause(ctx)
	op.halted, op.halt = context.WithCancelCause(context.Background())
	op.notCutShort, op.endReporting = context.WithCancel(context.Background())
	op.renewed, op.markRenewed = context.WithCancel(context.Background())
	if l.queue = append(l.queue, op); len(l.queue) == 1 {
		go l.work(op)
	}
}

// await lets a caller go early only if earlier operations have taken its time.
func (l *Lifecycle) await(ctx context.Context, op *operation) error {
	var impatient <-chan struct{}
	if _, ok := ctx.Deadline(); op.cancellable || ok && ctx.Err() == nil {
		impatient = ctx.Done()
	}
	select {
	case <-op.done:
		return op.err
	case <-impatient:
	}
	l.mu.Lock()
	queued := slices.Index(l.queue, op) > 0
	l.mu.Unlock()
	var renewed <-chan struct{}
	if op.cancellable || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		if queued {
			return fmt.Errorf("an earlier operation is still running: %w", ctx.Err())
		}
		renewed = op.renewed.Done()
	}
	select {
	case <-op.done:
		return op.err
	case <-renewed:
		return fmt.Errorf("it began late, after an earlier operation, and is still running: %w", ctx.Err())
	}
}

func (op *operation) unlink() {
	if op.wait != nil {
		op.wait.Unlink()
	}
}

// work carries out operations until the queue is empty.
func (l *Lifecycle) work(op *operation) {
	pprof.SetGoroutineLabels(context.Background()) // or it would pass for the component that called
	for op != nil {
		cool := l.pool.Warm()
		op.err = op.do(op)
		cool()
		op.unlink()
		op.cancel(nil)
		op.halt(nil)
		op.endReporting()
		finished := op
		l.mu.Lock()
		l.queue[0], l.queue, op = nil, l.queue[1:], nil
		if len(l.queue) > 0 {
			op = l.queue[0]
		}
		l.mu.Unlock()
		close(finished.done)
	}
}

// perform does the work of an operation between its two events, and so as one
// trace. If state is not "", it is the runtime's meanwhile.
func (op *operation) perform(kind phases.Kind, state phases.State, work func() error) error {
	l, now := op.lifecycle, time.Now()
	op.budget = new(budget)
	if op.timeLimit > 0 && !op.cancellable && kind != phases.KindResume { // a start's deadline must not hurry its undoing
		if newBudget(op.timeLimit, op.deadline).spent() { // it ran out while the operation waited for its turn
			op.deadline = now.Add(op.timeLimit)
			op.markRenewed()
		}
		op.budget = newBudget(op.timeLimit, op.deadline)
	}
	op.profiler, op.values = &profiler{until: op.budget.stepsEnd}, op.callerValues()
	op.event = &phases.Operation{
		Kind: kind, Component: op.component, Trigger: op.trigger,
		Budget: op.budget.total, Caller: trace.SpanContextFromContext(op.ctx), Began: now,
	}
	for _, h := range l.holds.List() {
		op.event.Holds = append(op.event.Holds, h.Reason)
	}

	l.transition(func(f *facts) { f.doing = state })
	l.events.Emit(phases.OperationBegan{Operation: op.event})
	op.catchUp(op.budget)
	err := work()
	op.finalBudget = op.budget.afterSteps()
	l.events.Emit(phases.OperationEnded{Operation: op.event, Took: time.Since(now), Err: err})
	l.transition(func(f *facts) { f.doing = "" })
	if kind != phases.KindClose { // a close flushes the trace first
		op.catchUp(op.finalBudget)
	}
	return err
}

// callerValues returns a context that never ends, with the values of the
// operation's caller and then those of the first start's.
func (op *operation) callerValues() context.Context {
	l, caller := op.lifecycle, scopes.ValuesOf(op.ctx)
	if c, _ := engine.CallerOf(caller); c != nil && c.Host().Engine == l.engine {
		caller = context.Background() // or each run would keep the one before it
	}
	return &inherited{caller, l.firstValues}
}

// inherited has the values of a context, and then of a fallback if there is one,
// but neither their span nor their scope.
type inherited struct {
	context.Context
	fallback context.Context
}

func (i *inherited) Value(key any) any {
	v := i.Context.Value(key)
	if v == nil && i.fallback != nil {
		v = i.fallback.Value(key)
	}
	switch v.(type) {
	case trace.Span, *scopes.Scope:
		return nil
	}
	return v
}
