package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

var (
	errClosing = fmt.Errorf("cut short by Close: %w", context.Canceled)
	errBudget  = fmt.Errorf("the shutdown's budget is running out: %w", context.DeadlineExceeded)
)

// Close begins the close, and waits for it unless it would wait for the caller.
func (l *Lifecycle) Close(ctx context.Context) error {
	caller, _ := l.callerOf(ctx)
	if caller != nil {
		ctx = context.WithoutCancel(ctx) // the caller is not there to wait
	}
	l.BeginClose(ctx, "Close", nil)
	if caller != nil && !l.now().closed {
		return guard.ErrPending
	}
	<-l.done
	return l.Err()
}

// Abort closes, and waits for no component. It uses only ctx's values.
func (l *Lifecycle) Abort(ctx context.Context) {
	l.mu.Lock()
	l.enqueueClose(context.WithoutCancel(ctx), "Abort")
	for _, op := range l.queue {
		op.halt(ErrAborted)
	}
	l.mu.Unlock()
	<-l.done
}

// BeginClose begins the close, if it has not begun. A cause becomes part of its
// result, unless it is only what the close itself cut short.
func (l *Lifecycle) BeginClose(ctx context.Context, trigger string, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.facts.closing {
		cause = guard.Failure(cause, true)
	}
	if cause != nil {
		l.causes = append(l.causes, cause)
	}
	l.enqueueClose(ctx, trigger)
}

// enqueueClose needs the lock. It refuses the operations that wait, and cuts
// short the starts of the one that is running.
func (l *Lifecycle) enqueueClose(ctx context.Context, trigger string) {
	if l.facts.closing {
		return
	}
	l.transitionLocked(func(f *facts) { f.closing = true })
	for i, earlier := range l.queue {
		earlier.cancel(errClosing)
		if i > 0 {
			earlier.halt(errClosing)
			earlier.err = ErrClosed
			close(earlier.done)
		}
	}
	l.queue = slices.Clone(l.queue[:min(len(l.queue), 1)])
	op := &operation{trigger: trigger, timeLimit: l.config.Budget, do: (*operation).close}
	l.enqueue(ctx, op)
	if running := l.queue[0]; running != op && op.timeLimit > 0 { // it is the close's first step, and gets that share
		b := newBudget(op.timeLimit, op.deadline)
		timer := time.AfterFunc(time.Until(b.stepLimit(time.Now())), func() { running.cutShort(b) })
		context.AfterFunc(running.halted, func() { timer.Stop() })
	}
}

// close stops and destroys every component, ends the actors, and flushes the trace and the log.
func (op *operation) close() error {
	l := op.lifecycle
	err := op.perform(phases.KindClose, "", func() error {
		err := errors.Join(op.bringDown(), op.destroy(l.registry.all()))
		if op.halted.Err() != nil {
			err = errors.Join(err, ErrAborted)
		}
		return err
	})
	l.retireTree(op.halted.Err() == nil && l.registry.quiet())
	op.finishClose(err)
	return nil
}

// finishClose flushes the trace, publishes the result, and flushes the log.
func (op *operation) finishClose(err error) {
	l := op.lifecycle
	ctx, cancel := op.finalBudget.report(context.Background(), traceShare)
	defer cancel()
	if err := l.events.FlushTrace(ctx); err != nil {
		l.events.Log(slog.LevelWarn, "the trace may be incomplete", "error", err)
	}
	l.transition(func(f *facts) { f.closed, l.err = true, errors.Join(append(l.causes, err)...) })
	op.catchUp(op.finalBudget)

	ctx, cancel = op.finalBudget.report(op.halted, logShare)
	defer cancel()
	l.events.FlushLog(ctx)
	close(l.done)
}
