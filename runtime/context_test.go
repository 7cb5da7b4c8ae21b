package runtime_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// key is the key of a value that a caller puts in its context.
type key struct{}

func TestContextsKeepTheCallersValuesButNotItsCancellation(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var initCtx, run, stop context.Context
		rt.Add("a", rt.newManaged("a", hooks{"init": savesContext(&initCtx), "start": savesContext(&run), "stop": savesContext(&stop)}))
		ctx, cancel := context.WithCancel(context.WithValue(rt.ctx, key{}, "first"))
		check.NoError(rt.t, rt.Start(ctx))
		cancel()
		check.NoError(rt.t, initCtx.Err(), run.Err())
		check.Equal(rt.t, "Init's value", initCtx.Value(key{}), "first")
		check.Equal(rt.t, "the runtime", runtime.FromContext(run), rt.Runtime)

		first := run
		check.NoError(rt.t, rt.Restart(context.WithValue(rt.ctx, key{}, "second")))
		check.Equal(rt.t, "Stop's value", stop.Value(key{}), "second")
		check.Equal(rt.t, "the new run's value", run.Value(key{}), "second")
		check.ErrorIs(rt.t, first.Err(), context.Canceled)
		check.NoError(rt.t, run.Err())

		rt.mustRun(rt.Restart)
		check.Equal(rt.t, "the value where the caller has none", run.Value(key{}), "first")
	})
}

func TestEachContextEndsAtItsOwnMoment(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		began, ended := time.Now(), map[string]chan time.Duration{}
		want := map[string]time.Duration{
			"func": time.Second, "task": time.Second,
			"start": 2 * time.Second, "grace": 2 * time.Second, "receive": 2 * time.Second,
			"init": 3 * time.Second, "after-init": 3 * time.Second,
		}
		for name := range want {
			ended[name] = make(chan time.Duration, 1)
		}
		watch := func(name string) hook {
			return func(ctx context.Context) error {
				context.AfterFunc(ctx, func() {
					check.ErrorIs(rt.t, context.Cause(ctx), scope.ErrStopping, context.Canceled)
					ended[name] <- time.Since(began)
				})
				return nil
			}
		}
		rt.add("high", hooks{"stop": sleeps(time.Second)}, runtime.Phase(2))
		rt.addFunc("func", func(ctx context.Context) error { return errors.Join(watch("func")(ctx), waitsForCancel(ctx)) }, runtime.Phase(1))
		rt.Add("a", rt.newManaged("a", hooks{
			"init": watch("init"), "after-init": watch("after-init"), "stop": sleeps(time.Second), "destroy": sleeps(time.Second),
			"start": func(ctx context.Context) error {
				return errors.Join(watch("start")(ctx), scope.Go(ctx, "task", func(ctx context.Context) error {
					return errors.Join(watch("task")(ctx), watch("grace")(scope.Grace(ctx)))
				}))
			},
		}), runtime.Phase(1))
		w := newWorkerWithStop(sleeps(time.Second))
		rt.Add("actor", w, runtime.Phase(1))
		check.NoError(rt.t, w.Tell(rt.ctx, watch("receive")))
		rt.setUp(rt.Start)
		rt.mustRun(rt.Close)
		for name, at := range want {
			check.Equal(rt.t, "the end of the context of "+name, <-ended[name], at)
		}
	})
}

func TestAPauseCancelsWithItsOwnCause(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var run, task context.Context
		rt.add("a", hooks{"start": savesContext(&run)})
		rt.addFunc("f", func(ctx context.Context) error { task = ctx; return waitsForCancel(ctx) })
		rt.setUp(rt.Start)
		rt.mustRun(rt.Pause)
		check.Equal(rt.t, "the run's cause", context.Cause(run), scope.ErrPaused)
		check.Equal(rt.t, "the Func's cause", context.Cause(task), scope.ErrPaused)
	})
}

func TestAPauserKeepsItsContextAndTasksThroughAPause(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var run, resumed context.Context
		rt.Add("p", rt.newPauser("p", hooks{"resume": savesContext(&resumed), "start": func(ctx context.Context) error {
			run = ctx
			return scope.Go(ctx, "task", func(ctx context.Context) error { <-ctx.Done(); rt.calls.add("task ended"); return nil })
		}}))
		rt.mustRun(rt.Start, rt.Pause, rt.Resume, rt.Pause)
		rt.expectCalls("start p, pause p, resume p, pause p")
		check.NoError(rt.t, run.Err(), resumed.Err())
		rt.mustRun(rt.Stop)
		rt.expectCallsInAnyOrder("stop p", "task ended")
		check.Equal(rt.t, "Resume's cause", context.Cause(resumed), scope.ErrStopping)
	})
}

func TestStopPauseAndDestroyBeginLiveAndEndWhenTheirTimeIsUp(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		waitsForDeadline := func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			check.Equal(rt.t, "the time left", time.Until(deadline), time.Second)
			check.Equal(rt.t, "the error at first", ctx.Err(), nil)
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			check.Equal(rt.t, "the error at last", waitsForCancel(derived), context.DeadlineExceeded)
			return ctx.Err()
		}
		rt.Add("db", runtime.Resource(nil, waitsForDeadline))
		rt.Add("p", rt.newPauser("p", hooks{"pause": waitsForDeadline, "stop": waitsForDeadline}))
		rt.setUp(rt.Start)
		done, cancel := context.WithDeadline(rt.ctx, time.Now())
		cancel()
		rt.ctx = done
		check.ErrorContains(rt.t, rt.runTaking(time.Second, rt.Pause), `pause "p"`)
		check.ErrorContains(rt.t, rt.runTaking(2*time.Second, rt.Close), `stop "p"`, `destroy "db"`)
	}, runtime.WithStopTimeout(time.Second))
}

func TestCancellingTheCallerDoesNotCutAShutdownShort(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"stop": func(ctx context.Context) error { time.Sleep(time.Second); return context.Cause(ctx) }})
		for _, op := range []hook{rt.Stop, rt.Close} {
			rt.setUp(rt.Start)
			check.NoError(rt.t, rt.runTaking(time.Second, func(ctx context.Context) error {
				ctx, cancel := context.WithCancel(ctx)
				time.AfterFunc(100*ms, cancel)
				return op(ctx)
			}))
		}
	})
}

func TestAnAbandonedStartCancelsItsContext(t *testing.T) {
	for _, verb := range []string{"init", "after-init", "start"} {
		t.Run(verb, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.Add("a", rt.newManaged("a", hooks{verb: waitsForCancel}))
				rt.ctx = rt.withTimeout(time.Second)
				err := rt.runTaking(time.Second, rt.Start)
				check.ErrorIs(rt.t, err, context.DeadlineExceeded)
				check.ErrorContains(rt.t, err, verb+` "a"`)
			})
		})
	}
}

func TestATaskOfInitLastsUntilDestroy(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("db", runtime.Resource(func(ctx context.Context) error {
			return scope.Go(ctx, "pinger", func(ctx context.Context) error { <-ctx.Done(); return sleeps(time.Second)(ctx) })
		}, nil))
		rt.setUp(rt.Start)
		rt.mustTake(0, rt.Stop)
		rt.mustTake(time.Second, rt.Close)
	})
}

func TestAStopsContextEndsOnceItHasReplied(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var stopping context.Context
		rt.add("a", hooks{"stop": savesContext(&stopping)})
		rt.setUp(rt.Start, rt.Stop)
		check.ErrorIs(rt.t, stopping.Err(), context.Canceled)
	})
}

func TestCloseEndsInitsActorsThoughAStragglerGetsNoDestroy(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		child := newWorker()
		rt.Add("a", rt.newManaged("a", hooks{"init": child.Start, "stop": rt.hangs}))
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Close(rt.ctx), context.DeadlineExceeded)
		rt.expectCalls("stop a")
		check.ErrorIs(rt.t, child.Tell(rt.ctx, sleeps(0)), actors.ErrStopped)
	})
}

func TestAResumeThatIsCutShortHasItsContextCancelled(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", rt.newPauser("a", hooks{"resume": waitsForCancel}))
		rt.setUp(rt.Start, rt.Pause)
		resumed := rt.inBackground(rt.Resume)
		rt.mustTake(0, rt.Pause)
		check.ErrorIs(rt.t, resumed(), context.Canceled)
	})
}
