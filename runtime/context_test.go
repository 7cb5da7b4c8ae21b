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

type key struct{}

func TestContextsKeepTheCallersValuesButNotItsCancellation(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var initCtx, run, stop context.Context
		r.Add("a", r.managed("a", does{"init": keeps(&initCtx), "start": keeps(&run), "stop": keeps(&stop)}))
		ctx, cancel := context.WithCancel(context.WithValue(r.ctx, key{}, "first"))
		check.NoError(r.t, r.Start(ctx))
		cancel()
		check.NoError(r.t, errors.Join(initCtx.Err(), run.Err()))
		check.Equal(r.t, "Init's value", initCtx.Value(key{}), "first")
		check.Equal(r.t, "the runtime", runtime.FromContext(run), r.Runtime)

		first := run
		check.NoError(r.t, r.Restart(context.WithValue(r.ctx, key{}, "second")))
		check.Equal(r.t, "Stop's value", stop.Value(key{}), "second")
		check.Equal(r.t, "the new run's value", run.Value(key{}), "second")
		check.ErrorIs(r.t, first.Err(), context.Canceled)
		check.NoError(r.t, run.Err())

		r.do(r.Restart)
		check.Equal(r.t, "the value where the caller has none", run.Value(key{}), "first")
	})
}

func TestEachContextEndsAtItsOwnMoment(t *testing.T) {
	onFakeTime(t, func(r *rig) {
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
					check.ErrorIs(r.t, context.Cause(ctx), scope.ErrStopping, context.Canceled)
					ended[name] <- time.Since(began)
				})
				return nil
			}
		}
		r.add("high", does{"stop": takes(time.Second)}, runtime.Phase(2))
		r.addFunc("func", func(ctx context.Context) error { return errors.Join(watch("func")(ctx), untilCancelled(ctx)) }, runtime.Phase(1))
		r.Add("a", r.managed("a", does{
			"init": watch("init"), "after-init": watch("after-init"), "stop": takes(time.Second), "destroy": takes(time.Second),
			"start": func(ctx context.Context) error {
				return errors.Join(watch("start")(ctx), scope.Go(ctx, "task", func(ctx context.Context) error {
					return errors.Join(watch("task")(ctx), watch("grace")(scope.Grace(ctx)))
				}))
			},
		}), runtime.Phase(1))
		w := workerWith(takes(time.Second))
		r.Add("actor", w, runtime.Phase(1))
		check.NoError(r.t, w.Tell(r.ctx, watch("receive")))
		r.given(r.Start)
		r.do(r.Close)
		for name, at := range want {
			check.Equal(r.t, "the end of the context of "+name, <-ended[name], at)
		}
	})
}

func TestAPauseCancelsWithItsOwnCause(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var run, task context.Context
		r.add("a", does{"start": keeps(&run)})
		r.addFunc("f", func(ctx context.Context) error { task = ctx; return untilCancelled(ctx) })
		r.given(r.Start)
		r.do(r.Pause)
		check.Equal(r.t, "the run's cause", context.Cause(run), scope.ErrPaused)
		check.Equal(r.t, "the Func's cause", context.Cause(task), scope.ErrPaused)
	})
}

func TestAPauserKeepsItsContextAndTasksThroughAPause(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var run, resumed context.Context
		r.Add("p", r.pauser("p", does{"resume": keeps(&resumed), "start": func(ctx context.Context) error {
			run = ctx
			return scope.Go(ctx, "task", func(ctx context.Context) error { <-ctx.Done(); r.calls.add("task ended"); return nil })
		}}))
		r.do(r.Start, r.Pause, r.Resume, r.Pause)
		r.saw("start p, pause p, resume p, pause p")
		check.NoError(r.t, errors.Join(run.Err(), resumed.Err()))
		r.do(r.Stop)
		check.Equal(r.t, "calls", len(r.calls.take()), 2)
		check.Equal(r.t, "Resume's cause", context.Cause(resumed), scope.ErrStopping)
	})
}

func TestStopPauseAndDestroyBeginLiveAndEndWhenTheirTimeIsUp(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		timed := func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			check.Equal(r.t, "the time left", time.Until(deadline), time.Second)
			check.Equal(r.t, "the error at first", ctx.Err(), nil)
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			check.Equal(r.t, "the error at last", untilCancelled(derived), context.DeadlineExceeded)
			return ctx.Err()
		}
		r.Add("db", runtime.Resource(nil, timed))
		r.Add("p", r.pauser("p", does{"pause": timed, "stop": timed}))
		r.given(r.Start)
		done, cancel := context.WithDeadline(r.ctx, time.Now())
		cancel()
		r.ctx = done
		check.ErrorContains(r.t, r.timed(time.Second, r.Pause), `pause "p"`)
		check.ErrorContains(r.t, r.timed(2*time.Second, r.Close), `stop "p"`, `destroy "db"`)
	}, runtime.WithStopTimeout(time.Second))
}

func TestCancellingTheCallerDoesNotCutAShutdownShort(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"stop": func(ctx context.Context) error { time.Sleep(time.Second); return context.Cause(ctx) }})
		for _, op := range []hook{r.Stop, r.Close} {
			r.given(r.Start)
			check.NoError(r.t, r.timed(time.Second, func(ctx context.Context) error {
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
			onFakeTime(t, func(r *rig) {
				r.Add("a", r.managed("a", does{verb: untilCancelled}))
				r.ctx = r.within(time.Second)
				err := r.timed(time.Second, r.Start)
				check.ErrorIs(r.t, err, context.DeadlineExceeded)
				check.ErrorContains(r.t, err, verb+` "a"`)
			})
		})
	}
}

func TestATaskOfInitLastsUntilDestroy(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("db", runtime.Resource(func(ctx context.Context) error {
			return scope.Go(ctx, "pinger", func(ctx context.Context) error { <-ctx.Done(); return takes(time.Second)(ctx) })
		}, nil))
		r.given(r.Start)
		check.NoError(r.t, r.timed(0, r.Stop))
		check.NoError(r.t, r.timed(time.Second, r.Close))
	})
}

func TestAStopsContextEndsOnceItHasReplied(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var stopping context.Context
		r.add("a", does{"stop": keeps(&stopping)})
		r.given(r.Start, r.Stop)
		check.ErrorIs(r.t, stopping.Err(), context.Canceled)
	})
}

func TestCloseEndsInitsActorsThoughAStragglerGetsNoDestroy(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		child := worker()
		r.Add("a", r.managed("a", does{"init": child.Start, "stop": r.hangs}))
		r.given(r.Start)
		check.ErrorIs(r.t, r.Close(r.ctx), context.DeadlineExceeded)
		r.saw("stop a")
		check.ErrorIs(r.t, child.Tell(r.ctx, takes(0)), actors.ErrStopped)
	})
}

func TestAResumeThatIsCutShortHasItsContextCancelled(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("a", r.pauser("a", does{"resume": untilCancelled}))
		r.given(r.Start, r.Pause)
		resumed := r.begin(r.Resume)
		check.NoError(r.t, r.timed(0, r.Pause))
		check.ErrorIs(r.t, resumed(), context.Canceled)
	})
}
