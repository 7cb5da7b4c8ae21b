package runtime_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func TestStopsThatFailCostNoWaitingAndCancelNoSibling(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("low", nil, runtime.Phase(0))
		for name, stop := range map[string]hook{
			"fails": fails, "panics": panics, "exits": callsGoexit,
			"healthy": func(ctx context.Context) error { time.Sleep(300 * ms); check.NoError(rt.t, ctx.Err()); return nil },
		} {
			rt.Add(name, runtime.Hooks{OnStop: stop}, runtime.Phase(1))
		}
		rt.setUp(rt.Start)
		check.ErrorContains(rt.t, rt.runTaking(300*ms, rt.Close),
			`stop "fails" (phase 1): boom`, `stop "panics" (phase 1): panic: boom`, `stop "exits" (phase 1): runtime.Goexit`)
		rt.expectCalls("stop low")
	})
}

func TestAFirstStartThatFailsUndoesAllAndCloses(t *testing.T) {
	for verb, want := range map[string]string{
		"init":       "init a, init b, destroy a",
		"after-init": "init a, init b, init c, after-init a, after-init b, destroy c, destroy b, destroy a",
		"start":      "init a, init b, init c, after-init a, after-init b, after-init c, start a, start b, stop a, destroy c, destroy b, destroy a",
	} {
		t.Run(verb, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.Add("a", rt.newManaged("a", nil))
				rt.Add("b", rt.newManaged("b", hooks{verb: panics}))
				rt.Add("c", rt.newManaged("c", nil))
				err := rt.Start(rt.ctx)
				check.Equal(rt.t, "state", rt.State(), phases.StateClosed)
				check.ErrorIs(rt.t, err, errBoom, rt.Err())
				check.Equal(rt.t, "the stack names the culprit", strings.Contains(asPhasesError(rt.t, err).Stack, "runtime_test.panics"), true)
				rt.expectCalls(want)
			})
		})
	}
}

func TestAStartThatTimesOutStopsTheOthersWithLiveContexts(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		live := func(ctx context.Context) error { check.Equal(rt.t, "Stop's context", ctx.Err(), nil); return nil }
		rt.add("a", hooks{"start": sleeps(900 * ms), "stop": live})
		rt.add("b", hooks{"start": sleeps(900 * ms), "stop": live})
		rt.add("c", hooks{"start": waitsForCancel})
		err := rt.runTaking(2800*ms, rt.Start)
		check.ErrorIs(rt.t, err, context.DeadlineExceeded)
		check.ErrorContains(rt.t, err, `start "c" (phase default): not done after 1s`)
		rt.expectCalls("start a, start b, start c, stop b, stop a")
	}, runtime.WithStartTimeout(time.Second))
}

func TestAnAbandonedStartThatSucceedsInTimeIsStoppedFirst(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.add("b", hooks{"start": sleeps(5 * time.Second)})
		check.ErrorIs(rt.t, rt.runTaking(5*time.Second, rt.Start), context.DeadlineExceeded)
		rt.expectCalls("start a, start b, stop b, stop a")
	}, runtime.WithStartTimeout(time.Second))
}

func TestAnAbandonedStartIsUndoneHoweverLate(t *testing.T) {
	for verb, undo := range map[string]string{"start": "stop", "init": "destroy"} {
		t.Run(verb, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.Add("a", rt.newManaged("a", hooks{verb: rt.hangs, undo: func(ctx context.Context) error {
					check.Equal(rt.t, "the context's error", ctx.Err(), nil)
					return nil
				}}))
				check.ErrorContains(rt.t, rt.runTaking(11*time.Second, rt.Start), "still running")
				rt.forgetCalls()
				time.Sleep(time.Hour)
				rt.endHangs()
				rt.expectCalls(undo + " a")
			}, runtime.WithStartTimeout(time.Second))
		})
	}
}

func TestCloseReportsWhatGoesWrongInAStartThatItCutShort(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": rt.hangs})
		rt.inBackground(rt.Start)
		check.ErrorIs(rt.t, rt.runTaking(10*time.Second, rt.Close), context.DeadlineExceeded)
	})
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": func(ctx context.Context) error { <-ctx.Done(); return errBoom }})
		rt.inBackground(rt.Start)
		check.ErrorIs(rt.t, rt.Close(rt.ctx), errBoom)
	})
}

func TestAStartThatFailsLeavesNoTaskBehind(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": func(ctx context.Context) error {
			check.NoError(rt.t, scope.Go(ctx, "task", func(ctx context.Context) error { <-ctx.Done(); return sleeps(time.Second)(ctx) }))
			return errBoom
		}})
		check.ErrorIs(rt.t, rt.runTaking(time.Second, rt.Start), errBoom)
		rt.expectCalls("start a")
	})
}

func TestTheTasksOfAnAbandonedStartFailThatStartAndNoLaterStop(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": inSequence(func(ctx context.Context) error {
			check.NoError(rt.t, scope.Go(ctx, "task", func(ctx context.Context) error { <-ctx.Done(); return errBoom }))
			time.Sleep(2 * time.Second)
			return ctx.Err()
		})}, runtime.Manual())
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.StartAll(rt.withTimeout(time.Second)), errBoom)
		rt.mustRun(rt.StartAll, rt.Stop)
	})
}

func TestAFailureWhileRunningClosesTheRuntimeWithItsCause(t *testing.T) {
	for name, run := range map[string]hook{
		"boom": failsAfter(0), "panic: boom": panics, "runtime.Goexit was called": callsGoexit,
		"context canceled": func(context.Context) error { return context.Canceled }, // a failure, since nobody asked the Func to stop
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.add("a", nil)
				rt.addFunc("f", func(ctx context.Context) error { time.Sleep(time.Second); return run(ctx) })
				rt.setUp(rt.Start)
				check.Equal(rt.t, "Err while it runs", rt.Err(), nil)
				<-rt.Done()
				check.Equal(rt.t, "Err", rt.Err().Error(), `run "f" (phase default): `+name)
				check.Equal(rt.t, "Close", rt.Close(rt.ctx), rt.Err())
				rt.expectCalls("stop a")
			})
		})
	}
}

func TestAFuncThatReturnsNilHasFinished(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("once", nil)
		rt.setUp(rt.Start)
		rt.expectRunning()
		check.Equal(rt.t, "IsRunning", rt.IsRunning(), true)
		rt.mustRun(rt.Pause, rt.Resume)
		rt.expectCalls("")
		rt.mustRun(rt.Start)
		rt.expectCalls("run once")
	})
}

func TestOnlyCancellationIsNoFailureInAComponentThatWasAskedToStop(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("err", waitsForCancel)
		rt.addFunc("cause", func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) })
		rt.add("hooks", hooks{"stop": func(context.Context) error { return context.Canceled }})
		rt.addFunc("boom", func(ctx context.Context) error { <-ctx.Done(); return errBoom })
		rt.setUp(rt.Start)
		check.Equal(rt.t, "the error", rt.Close(rt.ctx).Error(), `stop "boom" (phase default): boom`)
	})
}

// A selfEndingComponent tells the runtime through IsRunning whether it still runs.
type selfEndingComponent struct {
	runtime.Hooks
	running *bool
}

func (s selfEndingComponent) IsRunning() bool { return *s.running }

func TestAComponentThatEndedByItselfGetsNoStopAndCanStartAgain(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var running bool
		rt.Add("a", selfEndingComponent{rt.newComponent("a", hooks{"start": func(context.Context) error { running = true; return nil }}), &running})
		rt.mustRun(rt.Start, rt.Start)
		rt.expectCalls("start a")
		running = false
		rt.expectRunning()
		rt.mustRun(rt.Start)
		running = false
		rt.mustRun(rt.Close)
		rt.expectCalls("start a")
	})
}

func TestRestartsBackOffAndThenEscalate(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("f", failsAfter(time.Second), runtime.Supervise(phases.Policy{MaxRestarts: 3, MinBackoff: time.Second}))
		failures := collectEvents[phases.Failed](rt)
		began := time.Now()
		rt.mustRun(rt.Start)
		<-rt.Done()
		check.ErrorIs(rt.t, rt.Err(), errBoom)
		rt.expectCalls("run f, run f, run f, run f")
		want := 4 * time.Second
		for i, f := range failures()[:3] {
			most := time.Second << i
			check.Equal(rt.t, "a restart after a doubled back-off", f.Action == phases.ActionRestart && f.Backoff <= most && f.Backoff >= most*3/4, true)
			want += f.Backoff
		}
		check.Equal(rt.t, "the last action", failures()[3].Action, phases.ActionEscalate)
		check.Equal(rt.t, "the time", time.Since(began), want)
	})
}

func TestAStrategySaysWhoRestarts(t *testing.T) {
	for strategy, want := range map[phases.Strategy]string{
		phases.OneForOne:  "stop b, start b",
		phases.RestForOne: "stop c, stop b, start b, start c",
		phases.OneForAll:  "stop c, stop b, stop a, start a, start b, start c",
	} {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("other", nil, runtime.Phase(1))
			rt.add("a", nil)
			rt.add("b", hooks{"start": startsFailingTask()}, runtime.Supervise(phases.Policy{Strategy: strategy}))
			rt.add("c", nil)
			rt.setUp(rt.Start)
			time.Sleep(time.Minute)
			rt.expectCalls(want)
			rt.mustRun(rt.Close)
			rt.expectCalls("stop c, stop b, stop a, stop other")
		})
	}
}

func TestThePolicyToStopEndsOnlyTheComponentThatFailed(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.add("b", hooks{"start": startsFailingTask()}, runtime.Supervise(phases.Policy{Action: phases.ActionStop}))
		rt.setUp(rt.Start)
		time.Sleep(time.Minute)
		rt.expectCalls("stop b")
		rt.mustRun(rt.Pause, rt.Resume)
		rt.expectRunning("a")
		rt.mustRun(rt.Close)
	})
}

func TestARestartThatCannotStartIsTheNextFailure(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": startsFailingTask(fails, panics)}, runtime.Supervise(phases.Policy{MaxRestarts: 2}))
		rt.setUp(rt.Start)
		<-rt.Done()
		rt.expectCalls("stop a, start a, start a")
		check.ErrorContains(rt.t, rt.Err(), `start "a" (phase default): panic`)
	})
}

func TestNoOperationWaitsOutABackoff(t *testing.T) {
	duringBackoff := func(test func(rt *testRuntime)) {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("a", hooks{"start": startsFailingTask()}, runtime.Supervise(phases.Policy{MinBackoff: time.Minute}))
			rt.mustRun(rt.Start)
			synctest.Sleep(time.Second)
			rt.expectCalls("start a, stop a")
			test(rt)
		})
	}
	expectNoRestartAfter := func(rt *testRuntime, op hook) {
		rt.mustTake(0, op)
		time.Sleep(time.Hour)
		rt.expectCalls("")
	}
	duringBackoff(func(rt *testRuntime) { expectNoRestartAfter(rt, rt.Close) })
	duringBackoff(func(rt *testRuntime) { expectNoRestartAfter(rt, rt.Stop) })
	duringBackoff(func(rt *testRuntime) { expectNoRestartAfter(rt, withName(rt.StopComponent, "a")) })
	duringBackoff(func(rt *testRuntime) {
		expectNoRestartAfter(rt, rt.Pause)
		rt.mustRun(rt.Resume)
		rt.expectCalls("start a")
	})
}

func TestAFailureOfInitsTaskClosesTheRuntimeWhateverThePolicy(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", rt.newManaged("a", hooks{"init": startsFailingTask()}), runtime.Supervise(phases.Policy{}))
		rt.mustRun(rt.Start)
		<-rt.Done()
		check.ErrorIs(rt.t, rt.Err(), errBoom)
	})
}

func TestAStartCancelledWithACauseReportsIt(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		ctx, cancel := context.WithCancelCause(rt.ctx)
		rt.add("a", hooks{"start": func(ctx context.Context) error { cancel(errBoom); return waitsForCancel(ctx) }})
		check.ErrorIs(rt.t, rt.Start(ctx), context.Canceled, errBoom)
		check.Equal(rt.t, "state", rt.State(), phases.StateClosed)
	})
}

func TestAbandonedStartsAreUndoneLatestFirst(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("later", hooks{"start": sleeps(3 * time.Second)}, runtime.Phase(1))
		rt.add("sooner", hooks{"start": sleeps(2 * time.Second)}, runtime.Phase(1))
		rt.add("failing", hooks{"start": func(context.Context) error { time.Sleep(time.Second); return errBoom }}, runtime.Phase(1))
		started := rt.inBackground(rt.Start)
		rt.calls.take()
		check.ErrorIs(rt.t, started(), errBoom)
		rt.expectCalls("stop later, stop sooner")
	}, runtime.WithConcurrentStart(1))
}

func TestTheUndoingOfALateStartAbandonsItsHungActors(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		letters := collectEvents[phases.DeadLetter](rt)
		child := newWorker()
		rt.add("a", hooks{"start": func(ctx context.Context) error {
			defer time.Sleep(time.Minute)
			return errors.Join(child.Start(ctx), child.Tell(ctx, rt.hangs), child.Tell(ctx, fails))
		}})
		check.ErrorIs(rt.t, rt.Start(rt.withTimeout(time.Second)), context.DeadlineExceeded)
		time.Sleep(2 * time.Minute)
		check.Equal(rt.t, "dead letters", len(letters()), 1)
	})
}
