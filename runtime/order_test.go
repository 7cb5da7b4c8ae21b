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
	const serialPhase = 7
	for _, c := range []struct {
		name     string
		phases   []phases.Phase // of a, b and c; nil if they are added with no phase
		oneByOne bool
	}{
		{"one phase", []phases.Phase{1, 1, 1}, false},
		{"three phases", []phases.Phase{0, 1, 2}, true},
		{"no phase", nil, true},
		{"the default phase by name", []phases.Phase{phases.Default, phases.Default, phases.Default}, false},
		{"a serial phase", []phases.Phase{serialPhase, serialPhase, serialPhase}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				for i, name := range []string{"a", "b", "c"} {
					var opts []runtime.ComponentOption
					if c.phases != nil {
						opts = append(opts, runtime.Phase(c.phases[i]))
					}
					rt.add(name, hooks{"stop": sleeps(300 * ms)}, opts...)
				}
				rt.setUp(rt.Start)
				if c.oneByOne {
					rt.mustTake(900*ms, rt.Close)
					rt.expectCalls("stop c, stop b, stop a")
				} else {
					rt.mustTake(300*ms, rt.Close)
				}
			}, runtime.WithSerialStop(serialPhase))
		})
	}
}

func TestComponentsOfAPhaseStartOneByOneAndAreSentStopInReverse(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		for _, name := range []string{"a", "b", "c"} {
			rt.add(name, hooks{"start": sleeps(100 * ms)}, runtime.Phase(1))
		}
		rt.mustTake(300*ms, rt.Start)
		rt.expectCalls("start a, start b, start c")
		began, sent := collectEvents[phases.CallBegan](rt), ""
		rt.mustRun(rt.Stop)
		for _, e := range began() {
			sent += e.Component
		}
		check.Equal(rt.t, "the order of the requests", sent, "cba")
	})
}

func TestConcurrentStartWaitsOnlyForDependencies(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("slow", hooks{"start": sleeps(300 * ms)}, runtime.Phase(1))
		rt.add("user", hooks{"start": sleeps(250 * ms)}, runtime.Phase(1), runtime.DependsOn("quick"))
		rt.add("quick", hooks{"start": sleeps(100 * ms)}, runtime.Phase(1))
		rt.mustTake(350*ms, rt.Start)
	}, runtime.WithConcurrentStart(1))
}

func TestAConcurrentStartThatFailsCancelsItsSiblings(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("waiting", hooks{"start": waitsForCancel}, runtime.Phase(1))
		rt.add("failing", hooks{"start": fails}, runtime.Phase(1))
		rt.add("later", nil, runtime.Phase(2))
		check.ErrorIs(rt.t, rt.runTaking(0, rt.Start), errBoom)
		rt.expectCallsInAnyOrder("start waiting", "start failing")
	}, runtime.WithConcurrentStart(1))
}

func TestADependencyIsStoppedWhenItsDependentsHaveRepliedOrRunOutOfTime(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", hooks{"stop": sleeps(900 * ms)}, runtime.Phase(1))
		rt.add("slow", hooks{"stop": sleeps(500 * ms)}, runtime.Phase(1), runtime.DependsOn("db"))
		rt.add("hung", hooks{"stop": rt.hangs}, runtime.Phase(1), runtime.DependsOn("db"))
		rt.setUp(rt.Start)
		check.Equal(rt.t, "the error", rt.runTaking(1900*ms, rt.Close).Error(), `stop "hung" (phase 1): still running after 1s`)
	}, runtime.WithStopTimeout(time.Second))
}

func TestADependencyThatStartsAnUnphasedComponentEarlyBringsThoseBeforeIt(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.add("b", nil)
		rt.add("c", nil)
		rt.add("early", nil, runtime.Phase(1), runtime.DependsOn("b"))
		rt.mustRun(rt.Start)
		rt.expectCalls("start a, start b, start early, start c")
	})
}

func TestAComponentPulledIntoAnotherWaveIsTimedThere(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("high", nil, runtime.Phase(9))
		rt.add("low", hooks{"stop": rt.hangs}, runtime.Phase(1), runtime.DependsOn("high"))
		rt.setUp(rt.Start)
		err := rt.runTaking(2*time.Second, rt.Close)
		check.ErrorContains(rt.t, err, `stop "low" (phase 9 storage)`)
		check.Equal(rt.t, "phase", asPhasesError(rt.t, err).Phase, 9)
		rt.expectCalls("stop low, stop high")
	}, runtime.WithPhaseTimeout(9, 2*time.Second), runtime.WithPhaseName(9, "storage"))
}

func TestInitAndDestroySurroundEveryRun(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", rt.newManaged("a", nil), runtime.DependsOn("b"))
		rt.Add("b", rt.newManaged("b", nil))
		rt.Add("db", runtime.Resource(rt.records("open db"), rt.records("close db")))
		rt.mustRun(rt.Start)
		rt.expectCalls("init b, init a, open db, after-init a, after-init b, start b, start a")
		rt.expectRunning("a", "b")
		rt.mustRun(rt.Pause, rt.Resume, rt.Stop, rt.Start)
		rt.expectCalls("stop a, stop b, start b, start a, stop a, stop b, start b, start a")
		rt.mustRun(rt.Close)
		rt.expectCalls("stop a, stop b, close db, destroy a, destroy b")
	})
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func TestACloserIsClosedEvenIfNothingStarts(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("db", runtime.Closer(closerFunc(func() error { return errBoom })))
		rt.Add("never", rt.newManaged("never", nil))
		check.Equal(rt.t, "the error", rt.Close(rt.ctx).Error(), `destroy "db": boom`)
		rt.expectCalls("")
	})
}

// An ingressServer is a component that chooses its own phase, and declines to be paused.
type ingressServer struct{ runtime.Hooks }

func (ingressServer) Phase() phases.Phase { return phases.Ingress }
func (ingressServer) Pauseable() bool     { return false }

func TestAComponentsOwnDefaultsApplyUnlessAnOptionOverridesThem(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("api", ingressServer{rt.newComponent("api", nil)})
		rt.add("app", nil)
		rt.Add("admin", ingressServer{rt.newComponent("admin", nil)}, runtime.Phase(1))
		rt.mustRun(rt.Start, rt.Pause, rt.Resume, rt.Close)
		rt.expectCalls("start admin, start app, start api, stop app, start app, stop api, stop app, stop admin")
	})
}

func TestAManualComponentThatNeverRanIsNeitherStartedNorStopped(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("manual", nil, runtime.Manual())
		rt.add("user", nil, runtime.DependsOn("manual"))
		warnings := collectEvents[phases.IdleDependency](rt)
		rt.mustRun(rt.Start, rt.Close)
		rt.expectCalls("start user, stop user")
		if got := warnings(); len(got) != 1 || got[0] != (phases.IdleDependency{Component: "user", Dependency: "manual"}) {
			rt.t.Errorf("the warnings are %v", got)
		}
	})
}

func TestStartOrderIsKeptThroughAPause(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.add("b", nil, runtime.NotPauseable())
		rt.setUp(rt.Start, rt.Pause, rt.Resume, rt.Restart)
		rt.mustRun(rt.Close)
		rt.expectCalls("stop b, stop a")
	})
}

func TestAStopCancelsTasksThenCallsStopThenEndsActorsThenEndsTheContext(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var run, task context.Context
		rt.add("a", hooks{
			"start": func(ctx context.Context) error {
				run = ctx
				child, err := actors.Spawn(ctx, "child", func() actors.Actor[hook] {
					return workerWithStop{runHook, func(context.Context) error { rt.calls.add("child ended"); return run.Err() }}
				})
				check.NoError(rt.t, err)
				return scope.Go(ctx, "task", func(ctx context.Context) error {
					task = ctx
					<-ctx.Done()
					time.Sleep(time.Second)
					rt.calls.add("task ended")
					return child.Tell(scope.Grace(ctx), rt.records("handle child"))
				})
			},
			"stop": func(context.Context) error { check.ErrorIs(rt.t, task.Err(), context.Canceled); return nil },
		})
		rt.setUp(rt.Start)
		rt.mustRun(rt.Stop)
		rt.expectCalls("stop a, task ended, handle child, child ended")
		check.ErrorIs(rt.t, run.Err(), context.Canceled)
	})
}

func TestAStopCanFinishThroughACallback(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"stop": runtime.Callback(func(_ context.Context, done func(error)) {
			time.AfterFunc(300*ms, func() { done(errBoom); done(nil) })
		})})
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.runTaking(300*ms, rt.Close), errBoom)
	})
}
