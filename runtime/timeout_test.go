package runtime_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func TestAHangCostsItsTimeoutAndTheShutdownGoesOn(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var run context.Context
		rt.Add("low", rt.newManaged("low", nil), runtime.Phase(1))
		rt.Add("ledger", rt.newManaged("ledger", hooks{"start": savesContext(&run), "stop": rt.hangs}), runtime.Phase(100))
		rt.setUp(rt.Start)
		err := rt.runTaking(time.Second, rt.Close)
		check.Equal(rt.t, "the error", err.Error(), `stop "ledger" (phase 100): still running after 1s`)
		check.ErrorIs(rt.t, err, context.DeadlineExceeded)
		check.Equal(rt.t, "straggler", asPhasesError(rt.t, err).Straggler, true)
		check.ErrorIs(rt.t, context.Cause(run), scope.ErrStopping)
		rt.expectCalls("stop ledger, stop low, destroy low")
	}, runtime.WithStopTimeout(time.Second))
}

func TestTheDefaultTimeoutIsTenSeconds(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("a", rt.hangs)
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.runTaking(10*time.Second, rt.Close), context.DeadlineExceeded)
	})
}

func TestAComponentThatWaitedForOthersStillHasItsWholeTimeout(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		for _, name := range []string{"a", "b", "c"} {
			rt.add(name, hooks{"stop": sleeps(900 * ms)})
		}
		rt.setUp(rt.Start)
		rt.mustTake(2700*ms, rt.Close)
	}, runtime.WithStopTimeout(time.Second))
}

// These three functions block under names that a test can find in a stack trace.
func stuckInLedger(hung chan struct{}) { <-hung }
func stuckInHelper(hung chan struct{}) { <-hung }
func stuckInOther(hung chan struct{})  { <-hung }

func TestAStragglerIsExplainedWithItsOwnGoroutinesOnly(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("other", hooks{"start": func(context.Context) error { go stuckInOther(rt.hangsEnded); return nil }})
		rt.Add("ledger", explainer{rt.newComponent("ledger", hooks{
			"start": func(context.Context) error { go stuckInHelper(rt.hangsEnded); return nil },
			"stop":  func(context.Context) error { stuckInLedger(rt.hangsEnded); return nil },
		}), func() string { return "3 writes pending" }})
		rt.setUp(rt.Start)
		err := rt.Close(rt.ctx)
		check.ErrorContains(rt.t, err, "still running after 10s: 3 writes pending")
		for _, text := range []string{asPhasesError(rt.t, err).Stack, strings.Join(log.take(), "\n")} {
			if !strings.Contains(text, "stuckInLedger") || !strings.Contains(text, "stuckInHelper") || strings.Contains(text, "stuckInOther") {
				rt.t.Errorf("the stacks are wrong in:\n%s", text)
			}
		}
	}, logger)
}

func TestAnExplainThatHangsOrPanicsHoldsNothingUp(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", explainer{runtime.Hooks{OnStop: rt.hangs}, func() string { <-rt.hangsEnded; return "" }}, runtime.Phase(1))
		rt.Add("b", explainer{runtime.Hooks{OnStop: rt.hangs}, func() string { panic("no") }}, runtime.Phase(1))
		rt.setUp(rt.Start)
		check.ErrorContains(rt.t, rt.runTaking(10*time.Second+100*ms, rt.Close), `"a"`, `"b"`)
	})
}

func TestAHungActorIsAbandonedAndItsDrainGroupStillGetsItsHooks(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		hung := newWorker()
		rt.Add("hung", hung, runtime.Phase(1))
		rt.Add("healthy", newWorkerWithStop(rt.recordsThen("hook healthy", sleeps(900*ms))), runtime.Phase(1))
		check.NoError(rt.t, hung.Tell(rt.ctx, rt.hangs))
		rt.setUp(rt.Start)
		err := rt.runTaking(1900*ms, rt.Close)
		check.ErrorContains(rt.t, err, `stop "hung" (phase 1): still running after 1s`)
		check.Equal(rt.t, "blames the healthy actor", strings.Contains(err.Error(), "healthy"), false)
		rt.expectCalls("hook healthy")
	}, runtime.WithStopTimeout(time.Second))
}

func TestAPauseThatRunsOutOfTimeKillsNothing(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var run context.Context
		rt.Add("p", rt.newPauser("p", hooks{"start": savesContext(&run), "pause": sleeps(1500 * ms)}))
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.runTaking(time.Second, rt.Pause), context.DeadlineExceeded)
		rt.mustTake(500*ms, rt.Resume)
		check.NoError(rt.t, run.Err())
		rt.expectCalls("pause p, resume p")
	}, runtime.WithStopTimeout(time.Second))
}

func TestABudgetLeavesTimeForTheLastPhase(t *testing.T) {
	for name, opts := range map[string][]runtime.Option{"option": {runtime.WithShutdownBudget(5 * time.Second)}, "deadline": nil} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.add("file", hooks{"stop": func(ctx context.Context) error {
					time.Sleep(100 * ms)
					rt.calls.add("flushed")
					return context.Cause(ctx)
				}}, runtime.Phase(0))
				for i, name := range []string{"a", "b", "c"} {
					rt.add(name, hooks{"stop": rt.hangs}, runtime.Phase(phases.Phase(i+1)))
				}
				rt.setUp(rt.Start)
				if opts == nil {
					rt.ctx = rt.withTimeout(5 * time.Second)
				}
				check.Equal(rt.t, "the error", rt.runTaking(4662500*time.Microsecond, rt.Close).Error(), `stop "c" (phase 3): still running after 4s
stop "b" (phase 2): still running after 375ms
stop "a" (phase 1): still running after 188ms`)
				rt.expectCalls("stop c, stop b, stop a, stop file, flushed")
			}, opts...)
		})
	}
}

func TestTheLastStepHasAllButTheTimeForReporting(t *testing.T) {
	for budget, want := range map[time.Duration]time.Duration{time.Second: 950 * ms, 5 * time.Second: 4750 * ms, 25 * time.Second: 24750 * ms} {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("last", hooks{"stop": inSequence(sleeps(want-ms), rt.hangs)})
			rt.add("first", nil)
			rt.setUp(rt.Start)
			rt.mustTake(want-ms, rt.Stop)
			rt.setUp(rt.Start)
			check.ErrorIs(rt.t, rt.runTaking(want, rt.Close), context.DeadlineExceeded)
		}, runtime.WithShutdownBudget(budget), runtime.WithStopTimeout(time.Minute))
	}
}

func TestABudgetKeepsTimeForDestroy(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("db", runtime.Resource(nil, sleeps(700*ms)))
		rt.add("hung", hooks{"stop": rt.hangs})
		rt.setUp(rt.Start)
		check.Equal(rt.t, "the error", rt.runTaking(4700*ms, rt.Close).Error(), `stop "hung" (phase default): still running after 4s`)
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestABudgetCoversTheOperationThatCloseFindsRunning(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("up", hooks{"stop": sleeps(500 * ms)})
		rt.add("hung", hooks{"start": rt.hangs})
		started := rt.inBackground(rt.Start)
		check.ErrorContains(rt.t, rt.runTaking(4500*ms, rt.Close), `start "hung"`, "still running after 4s")
		check.ErrorIs(rt.t, started(), context.DeadlineExceeded)
		rt.expectCalls("start up, start hung, stop up")
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestALateReplyIsRecordedAndCountsForNoLaterOperation(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"stop": inSequence(func(context.Context) error { time.Sleep(1500 * ms); return errBoom }, sleeps(900*ms))})
		late := collectEvents[phases.LateReply](rt)
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Stop(rt.ctx), context.DeadlineExceeded)
		rt.mustTake(500*ms, rt.Start)
		rt.mustTake(900*ms, rt.Stop)
		check.Equal(rt.t, "late replies", len(late()), 1)
		check.Equal(rt.t, "the outcome", late()[0].Outcome, phases.Outcome{Took: 1500 * ms, Err: errBoom})
	}, runtime.WithStopTimeout(time.Second))
}

func TestALatePauseAndTheStopBehindItKeepTheirOwnErrors(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("p", rt.newPauser("p", hooks{
			"pause": func(context.Context) error { time.Sleep(1500 * ms); return errBoom },
			"stop":  func(context.Context) error { return errStop },
		}))
		late := collectEvents[phases.LateReply](rt)
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Pause(rt.ctx), context.DeadlineExceeded)
		err := rt.Close(rt.ctx)
		check.Equal(rt.t, "Close's error", asPhasesError(rt.t, err).Err, errStop)
		check.Equal(rt.t, "the late error", late()[0].Err, errBoom)
	}, runtime.WithStopTimeout(time.Second))
}

// A call's context is cancelled only once its straggler has been explained, which takes time.
func TestAStopThatBeginsJustAfterItsDeadlineGetsANewTimeout(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		slowToPause := rt.newPauser("p", hooks{"pause": sleeps(2060 * ms), "stop": func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			check.Equal(rt.t, "the time that Stop has", time.Until(deadline), time.Second)
			return nil
		}})
		rt.Add("p", explainingPauser{slowToPause, func() string { time.Sleep(50 * ms); return "" }})
		rt.setUp(rt.Start)

		check.ErrorIs(rt.t, rt.Pause(rt.ctx), context.DeadlineExceeded)
		check.ErrorIs(rt.t, rt.Stop(rt.ctx), context.DeadlineExceeded)
		rt.expectCalls("pause p, stop p")
	}, runtime.WithStopTimeout(time.Second))
}

type explainingPauser struct {
	pauser
	explain func() string
}

func (p explainingPauser) Explain() string { return p.explain() }

func TestTheEnvironmentWinsOverTheCode(t *testing.T) {
	for name, want := range map[string]time.Duration{"CURTAIN_STOP_TIMEOUT": 3 * time.Second, "CURTAIN_SHUTDOWN_BUDGET": 2850 * ms} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "3s")
			onFakeTime(t, func(rt *testRuntime) {
				rt.add("a", hooks{"stop": rt.hangs})
				rt.setUp(rt.Start)
				check.ErrorIs(rt.t, rt.runTaking(want, rt.Close), context.DeadlineExceeded)
			}, runtime.WithStopTimeout(time.Minute), runtime.WithShutdownBudget(time.Minute))
			for _, value := range []string{"30", "0", "-1s", "soon"} {
				t.Setenv(name, value)
				check.ErrorContains(t, newQuietRuntime().Start(t.Context()), name+`="`+value+`"`, "such as 30s")
			}
		})
	}
}

func TestAPhaseOfManyBlockedStopsCostsOneTimeout(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		for i := range 500 {
			rt.add(strconv.Itoa(i), hooks{"stop": rt.hangs}, runtime.Phase(1))
		}
		rt.setUp(rt.Start)
		check.Equal(rt.t, "stragglers", strings.Count(rt.runTaking(10*time.Second, rt.Close).Error(), "still running"), 500)
		check.Equal(rt.t, "stops", len(rt.calls.take()), 500)
	})
}

func TestALaterDeadlineDoesNotStretchTheBudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"stop": rt.hangs})
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.runTaking(4750*ms, func(context.Context) error { return rt.Close(rt.withTimeout(time.Hour)) }), context.DeadlineExceeded)
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestAStopThatWaitedOutItsBudgetInTheQueueGetsItAfresh(t *testing.T) {
	for _, wait := range []time.Duration{4800 * ms, 6 * time.Second} { // the first leaves only the time for reporting
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("a", hooks{"start": sleeps(wait), "stop": sleeps(time.Second)})
			started := rt.inBackground(rt.Start)
			rt.mustTake(wait+time.Second, rt.Stop)
			check.NoError(rt.t, started())
		}, runtime.WithShutdownBudget(5*time.Second))
	}
}

func TestNoStopHookBeginsOnceAHungPeerHasSpentTheBudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		a := newWorkerWithStop(rt.records("stop a"))
		rt.Add("a", a)
		rt.setUp(rt.Start)
		child := newWorker()
		check.NoError(rt.t, a.Tell(rt.ctx, func(ctx context.Context) error { return errors.Join(child.Start(ctx), child.Tell(ctx, rt.hangs)) }))
		rt.forgetCalls()
		check.ErrorIs(rt.t, rt.runTaking(4750*ms, rt.Close), context.DeadlineExceeded)
		rt.expectCalls("")
	}, runtime.WithShutdownBudget(5*time.Second))
}
