package runtime_test

import (
	"context"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func TestThreeStopsTakeAsLongAsTheirOrderAsks(t *testing.T) {
	same := func(p phases.Phase) func(int) []runtime.ComponentOption {
		return func(int) []runtime.ComponentOption { return []runtime.ComponentOption{runtime.Phase(p)} }
	}
	for _, c := range []struct {
		name string
		opts func(i int) []runtime.ComponentOption
		want time.Duration
	}{
		{"one phase", same(1), 300 * ms},
		{"three phases", func(i int) []runtime.ComponentOption { return same(phases.Phase(i))(i) }, 900 * ms},
		{"no phase", func(int) []runtime.ComponentOption { return nil }, 900 * ms},
		{"the default phase by name", same(phases.Default), 300 * ms},
		{"a serial phase", same(7), 900 * ms},
	} {
		t.Run(c.name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				for i, name := range []string{"a", "b", "c"} {
					r.add(name, does{"stop": takes(300 * ms)}, c.opts(i)...)
				}
				r.given(r.Start)
				check.NoError(r.t, r.timed(c.want, r.Close))
				if c.want == 900*ms {
					r.saw("stop c, stop b, stop a")
				}
			}, runtime.WithSerialStop(7))
		})
	}
}

func TestMembersOfAPhaseStartOneByOneAndAreSentStopInReverse(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		for _, name := range []string{"a", "b", "c"} {
			r.add(name, does{"start": takes(100 * ms)}, runtime.Phase(1))
		}
		check.NoError(r.t, r.timed(300*ms, r.Start))
		r.saw("start a, start b, start c")
		began, sent := events[phases.CallBegan](r), ""
		r.do(r.Stop)
		for _, e := range began() {
			sent += e.Component
		}
		check.Equal(r.t, "the order of the requests", sent, "cba")
	})
}

func TestConcurrentStartWaitsOnlyForDependencies(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("slow", does{"start": takes(300 * ms)}, runtime.Phase(1))
		r.add("user", does{"start": takes(250 * ms)}, runtime.Phase(1), runtime.DependsOn("quick"))
		r.add("quick", does{"start": takes(100 * ms)}, runtime.Phase(1))
		check.NoError(r.t, r.timed(350*ms, r.Start))
	}, runtime.WithConcurrentStart(1))
}

func TestAConcurrentStartThatFailsCancelsItsSiblings(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("waiting", does{"start": untilCancelled}, runtime.Phase(1))
		r.add("failing", does{"start": fails}, runtime.Phase(1))
		r.add("later", nil, runtime.Phase(2))
		check.ErrorIs(r.t, r.timed(0, r.Start), errBoom)
		check.Equal(r.t, "calls", len(r.calls.take()), 2)
	}, runtime.WithConcurrentStart(1))
}

func TestADependencyIsStoppedWhenItsDependentsHaveRepliedOrRunOutOfTime(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("db", does{"stop": takes(900 * ms)}, runtime.Phase(1))
		r.add("slow", does{"stop": takes(500 * ms)}, runtime.Phase(1), runtime.DependsOn("db"))
		r.add("hung", does{"stop": r.hangs}, runtime.Phase(1), runtime.DependsOn("db"))
		r.given(r.Start)
		check.Equal(r.t, "the error", r.timed(1900*ms, r.Close).Error(), `stop "hung" (phase 1): still running after 1s`)
	}, runtime.WithStopTimeout(time.Second))
}

func TestADependencyThatStartsAnUnphasedComponentEarlyBringsThoseBeforeIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.add("b", nil)
		r.add("c", nil)
		r.add("early", nil, runtime.Phase(1), runtime.DependsOn("b"))
		r.do(r.Start)
		r.saw("start a, start b, start early, start c")
	})
}

func TestAComponentPulledIntoAnotherWaveIsTimedThere(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("high", nil, runtime.Phase(9))
		r.add("low", does{"stop": r.hangs}, runtime.Phase(1), runtime.DependsOn("high"))
		r.given(r.Start)
		err := r.timed(2*time.Second, r.Close)
		check.ErrorContains(r.t, err, `stop "low" (phase 9 storage)`)
		check.Equal(r.t, "phase", failureIn(r.t, err).Phase, 9)
		r.saw("stop low, stop high")
	}, runtime.WithPhaseTimeout(9, 2*time.Second), runtime.WithPhaseName(9, "storage"))
}

func TestInitAndDestroySurroundEveryRun(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("a", r.managed("a", nil), runtime.DependsOn("b"))
		r.Add("b", r.managed("b", nil))
		r.Add("db", runtime.Resource(r.noted("db", "open", nil), r.noted("db", "close", nil)))
		r.do(r.Start)
		r.saw("init b, init a, open db, after-init a, after-init b, start b, start a")
		r.running("a", "b")
		r.do(r.Pause, r.Resume, r.Stop, r.Start)
		r.saw("stop a, stop b, start b, start a, stop a, stop b, start b, start a")
		r.do(r.Close)
		r.saw("stop a, stop b, close db, destroy a, destroy b")
	})
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func TestACloserIsClosedEvenIfNothingStarts(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("db", runtime.Closer(closerFunc(func() error { return errBoom })))
		r.Add("never", r.managed("never", nil))
		check.Equal(r.t, "the error", r.Close(r.ctx).Error(), `destroy "db": boom`)
		r.saw("")
	})
}

// A server has defaults of its own.
type server struct{ runtime.Hooks }

func (server) Phase() phases.Phase { return phases.Ingress }
func (server) Pauseable() bool     { return false }

func TestAComponentsOwnDefaultsApplyUnlessAnOptionOverridesThem(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("api", server{r.hooks("api", nil)})
		r.add("app", nil)
		r.Add("admin", server{r.hooks("admin", nil)}, runtime.Phase(1))
		r.do(r.Start, r.Pause, r.Resume, r.Close)
		r.saw("start admin, start app, start api, stop app, start app, stop api, stop app, stop admin")
	})
}

func TestAManualComponentThatNeverRanIsNeitherStartedNorStopped(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("manual", nil, runtime.Manual())
		r.add("user", nil, runtime.DependsOn("manual"))
		warnings := events[phases.IdleDependency](r)
		r.do(r.Start, r.Close)
		r.saw("start user, stop user")
		if got := warnings(); len(got) != 1 || got[0] != (phases.IdleDependency{Component: "user", Dependency: "manual"}) {
			r.t.Errorf("the warnings are %v", got)
		}
	})
}

func TestStartOrderIsKeptThroughAPause(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.add("b", nil, runtime.NotPauseable())
		r.given(r.Start, r.Pause, r.Resume, r.Restart)
		r.do(r.Close)
		r.saw("stop b, stop a")
	})
}

func TestInsideAComponentAStopGoesTasksStopActorsContext(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var run, task context.Context
		r.add("a", does{
			"start": func(ctx context.Context) error {
				run = ctx
				child, err := actors.Spawn(ctx, "child", func() actors.Actor[hook] {
					return closingWorker{runHook, func(context.Context) error { r.calls.add("child ended"); return run.Err() }}
				})
				check.NoError(r.t, err)
				return scope.Go(ctx, "task", func(ctx context.Context) error {
					task = ctx
					<-ctx.Done()
					time.Sleep(time.Second)
					r.calls.add("task ended")
					return child.Tell(scope.Grace(ctx), r.noted("child", "mail for", nil))
				})
			},
			"stop": func(context.Context) error { check.ErrorIs(r.t, task.Err(), context.Canceled); return nil },
		})
		r.given(r.Start)
		r.do(r.Stop)
		r.saw("stop a, task ended, mail for child, child ended")
		check.ErrorIs(r.t, run.Err(), context.Canceled)
	})
}

func TestAStopCanFinishThroughACallback(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"stop": runtime.Callback(func(_ context.Context, done func(error)) {
			time.AfterFunc(300*ms, func() { done(errBoom); done(nil) })
		})})
		r.given(r.Start)
		check.ErrorIs(r.t, r.timed(300*ms, r.Close), errBoom)
	})
}
