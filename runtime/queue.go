package runtime

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// An operation is one entry of the queue.
type operation struct {
	trigger   string
	component string
	do        func(*operation) error
	// awaits reports whether it may wait for a member's tasks, actors or requests.
	awaits func(*phases.Member) bool
	// cancellable makes the caller's cancellation abandon its starts.
	cancellable bool
	// resumes marks what cutsResume cuts short.
	resumes, cutsResume bool
	budget              time.Duration

	ctx, halted context.Context
	cancel      context.CancelCauseFunc
	halt        context.CancelCauseFunc
	end         time.Time
	wait        *engine.Wait // of the actor that called it
	done        chan struct{}
	err         error
}

func anyone(*phases.Member) bool      { return true }
func pauseable(m *phases.Member) bool { return m.Pauseable }

var errInterrupted = fmt.Errorf("cut short by a later operation: %w", context.Canceled)

// check refuses a call that could only end in a nil dereference.
func (r *Runtime) check(ctx context.Context) error {
	switch {
	case r.tree == nil:
		return errors.New("the runtime was not made by runtime.New")
	case ctx == nil:
		return errors.New("the context is nil")
	}
	return nil
}

// prepare gives op its contexts. A deadline that is still ahead becomes its budget.
func (op *operation) prepare(ctx context.Context) {
	op.ctx, op.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	op.halted, op.halt = context.WithCancelCause(context.Background())
	op.done = make(chan struct{})
	now := time.Now()
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && deadline.After(now) {
		if left := deadline.Sub(now); op.budget == 0 || left < op.budget {
			op.budget = left
		}
	}
	if op.budget > 0 {
		op.end = now.Add(op.budget)
	}
}

// submit queues an operation, and waits for it unless it would wait for the caller.
func (r *Runtime) submit(ctx context.Context, op *operation) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	caller, inCall := r.tree.Caller(ctx)
	r.mu.Lock()
	if r.facts.closing {
		r.mu.Unlock()
		return ErrClosed
	}
	pending := caller != nil && (inCall || op.waitsFor(caller) ||
		slices.ContainsFunc(r.queue, func(q *operation) bool { return q.waitsFor(caller) }))
	if caller != nil && !pending { // a start may be waiting on it by way of other actors
		var cycle error
		op.wait, cycle = engine.AwaitingOperation(ctx)
		pending = cycle != nil
	}
	if pending {
		ctx = context.WithoutCancel(ctx) // the caller is not there to wait
	}
	op.prepare(ctx)
	if op.cancellable {
		op.cancel(nil)
		op.ctx, op.cancel = context.WithCancelCause(ctx)
	}
	for _, q := range r.queue {
		if q.resumes && op.cutsResume {
			q.cancel(errInterrupted)
		}
	}
	r.enqueue(op)
	r.mu.Unlock()
	if pending {
		return ErrPending
	}
	defer op.unlink()
	return r.await(ctx, op)
}

func (op *operation) unlink() {
	if op.wait != nil {
		op.wait.Unlink()
	}
}

func (op *operation) waitsFor(m *phases.Member) bool { return op.awaits != nil && op.awaits(m) }

// await lets a caller go early only while its operation is still in the queue.
func (r *Runtime) await(ctx context.Context, op *operation) error {
	var impatient <-chan struct{}
	if _, ok := ctx.Deadline(); op.cancellable || ok && ctx.Err() == nil {
		impatient = ctx.Done()
	}
	select {
	case <-op.done:
	case <-impatient:
		r.mu.Lock()
		stuck := slices.Index(r.queue, op) > 0
		r.mu.Unlock()
		if stuck && (op.cancellable || errors.Is(ctx.Err(), context.DeadlineExceeded)) {
			return fmt.Errorf("an earlier operation is still running: %w", ctx.Err())
		}
		<-op.done
	}
	return op.err
}

// enqueue needs the lock.
func (r *Runtime) enqueue(op *operation) {
	if r.queue = append(r.queue, op); len(r.queue) == 1 {
		go r.work(op)
	}
}

func (r *Runtime) work(op *operation) {
	pprof.SetGoroutineLabels(context.Background()) // or it would pass for the component that called
	for op != nil {
		op.err = op.do(op)
		op.unlink()
		op.cancel(nil)
		op.halt(nil)
		finished := op
		r.mu.Lock()
		r.queue[0], r.queue, op = nil, r.queue[1:], nil
		if len(r.queue) > 0 {
			op = r.queue[0]
		}
		r.mu.Unlock()
		close(finished.done)
	}
}

// perform does one traced operation. doing is the state meanwhile, if it changes.
func (r *Runtime) perform(op *operation, kind phases.Kind, doing phases.State, do func(*phases.Job) error) error {
	j := &phases.Job{Context: context.WithValue(op.ctx, runtimeKey{}, r), Halt: op.halted, Operation: phases.Operation{
		Kind: kind, Component: op.component, Trigger: op.trigger, Caller: trace.SpanContextFromContext(op.ctx), Began: time.Now(),
	}}
	if !op.cancellable && kind != phases.KindResume { // a start's deadline must not hurry its undoing
		j.Budget, j.End = op.budget, op.end
		if op.budget > 0 && !op.end.After(j.Began) { // it has waited its whole budget for its turn
			j.End = j.Began.Add(op.budget)
		}
	}
	for _, h := range r.holds.List() {
		j.Holds = append(j.Holds, h.Reason)
	}
	r.transition(func(f *facts) { f.doing = doing })
	r.emit(phases.OperationBegan{Operation: &j.Operation})
	r.awaitObservers(j)
	err := do(j)
	r.emit(phases.OperationEnded{Operation: &j.Operation, Outcome: phases.Outcome{Took: time.Since(j.Began), Err: err}})
	r.transition(func(f *facts) { f.doing = "" })
	r.awaitObservers(j)
	return err
}
