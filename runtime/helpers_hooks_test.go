package runtime_test

import (
	"context"
	"errors"
	goruntime "runtime"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases/scope"
)

const ms = time.Millisecond

var errBoom = errors.New("boom")

// A hook is what a component does in one call. Operations such as Runtime.Start have the same type,
// and so have the messages of the test actors.
type hook = func(context.Context) error

// hooks says what a component does for each verb: "init", "after-init", "start", "pause", "resume",
// "stop" or "destroy". A verb with no hook succeeds at once.
type hooks map[string]hook

// sleeps returns a hook that sleeps for d, and ignores its context.
func sleeps(d time.Duration) hook { return func(context.Context) error { time.Sleep(d); return nil } }

// fails is a hook that returns errBoom.
func fails(context.Context) error { return errBoom }

// panics is a hook that panics with errBoom.
func panics(context.Context) error { panic(errBoom) }

// callsGoexit is a hook that ends its goroutine, as t.Fatal would.
func callsGoexit(context.Context) error { goruntime.Goexit(); return nil }

// failsAfter returns a hook that returns errBoom after d, or nil if its context ends sooner.
func failsAfter(d time.Duration) hook {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return errBoom
		case <-ctx.Done():
			return nil
		}
	}
}

// waitsForCancel is a hook that waits for its context to end, and returns the context's error.
func waitsForCancel(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// inSequence returns a hook whose nth call runs the nth hook of the sequence. A call succeeds at once
// if its hook is nil, or if the sequence is used up.
func inSequence(sequence ...hook) hook {
	return func(ctx context.Context) error {
		if len(sequence) == 0 {
			return nil
		}
		next := sequence[0]
		sequence = sequence[1:]
		if next == nil {
			return nil
		}
		return next(ctx)
	}
}

// savesContext returns a hook that stores its context for the test to look at.
func savesContext(into *context.Context) hook {
	return func(ctx context.Context) error { *into = ctx; return nil }
}

// startsTask returns a hook that starts a task with scope.Go.
func startsTask(task hook) hook {
	return func(ctx context.Context) error { return scope.Go(ctx, "task", task) }
}

// startsFailingTask returns a hook whose first call starts a task that fails after a second. Further
// calls run the later hooks in sequence.
func startsFailingTask(later ...hook) hook {
	first := startsTask(failsAfter(time.Second))
	return inSequence(append([]hook{first}, later...)...)
}

// asks returns a hook that asks an actor, and waits for the reply.
func asks(ref *actors.Ref[hook]) hook {
	return func(ctx context.Context) error {
		_, err := actors.Ask(ctx, ref, func(reply actors.Reply[int]) hook {
			return func(context.Context) error { reply.Send(1); return nil }
		})
		return err
	}
}

// hangs is a hook that ignores its context, and blocks until endHangs is called.
func (rt *testRuntime) hangs(context.Context) error {
	<-rt.hangsEnded
	return nil
}

// records returns a hook that only writes an entry in the journal of calls.
func (rt *testRuntime) records(entry string) hook { return rt.recordsThen(entry, nil) }

// recordsThen returns a hook that writes an entry in the journal of calls, and then calls next,
// which may be nil.
func (rt *testRuntime) recordsThen(entry string, next hook) hook {
	return func(ctx context.Context) error {
		rt.calls.add(entry)
		if next == nil {
			return nil
		}
		return next(ctx)
	}
}
