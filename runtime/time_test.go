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
	onFakeTime(t, func(r *rig) {
		var run context.Context
		r.Add("low", r.managed("low", nil), runtime.Phase(1))
		r.Add("ledger", r.managed("ledger", does{"start": keeps(&run), "stop": r.hangs}), runtime.Phase(100))
		r.given(r.Start)
		err := r.timed(time.Second, r.Close)
		check.Equal(r.t, "the error", err.Error(), `stop "ledger" (phase 100): still running after 1s`)
		check.ErrorIs(r.t, err, context.DeadlineExceeded)
		check.Equal(r.t, "straggler", failureIn(r.t, err).Straggler, true)
		check.ErrorIs(r.t, context.Cause(run), scope.ErrStopping)
		r.saw("stop ledger, stop low, destroy low")
	}, runtime.WithStopTimeout(time.Second))
}

func TestTheDefaultTimeoutIsTenSeconds(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.addFunc("a", r.hangs)
		r.given(r.Start)
		check.ErrorIs(r.t, r.timed(10*time.Second, r.Close), context.DeadlineExceeded)
	})
}

func TestAMemberThatWaitedItsTurnStillHasItsWholeTimeout(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		for _, name := range []string{"a", "b", "c"} {
			r.add(name, does{"stop": takes(900 * ms)})
		}
		r.given(r.Start)
		check.NoError(r.t, r.timed(2700*ms, r.Close))
	}, runtime.WithStopTimeout(time.Second))
}

func stuckInLedger(hung chan struct{}) { <-hung }
func stuckInHelper(hung chan struct{}) { <-hung }
func stuckInOther(hung chan struct{})  { <-hung }

type explaining struct {
	runtime.Hooks
	explain func() string
}

func (e explaining) Explain() string { return e.explain() }

func TestAStragglerIsExplainedWithItsOwnGoroutinesOnly(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.add("other", does{"start": func(context.Context) error { go stuckInOther(r.hung); return nil }})
		r.Add("ledger", explaining{r.hooks("ledger", does{
			"start": func(context.Context) error { go stuckInHelper(r.hung); return nil },
			"stop":  func(context.Context) error { stuckInLedger(r.hung); return nil },
		}), func() string { return "3 writes pending" }})
		r.given(r.Start)
		err := r.Close(r.ctx)
		check.ErrorContains(r.t, err, "still running after 10s: 3 writes pending")
		for _, text := range []string{failureIn(r.t, err).Stack, strings.Join(log.take(), "\n")} {
			if !strings.Contains(text, "stuckInLedger") || !strings.Contains(text, "stuckInHelper") || strings.Contains(text, "stuckInOther") {
				r.t.Errorf("the stacks are wrong in:\n%s", text)
			}
		}
	}, logger)
}

func TestAnExplainThatHangsOrPanicsHoldsNothingUp(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("a", explaining{runtime.Hooks{OnStop: r.hangs}, func() string { <-r.hung; return "" }}, runtime.Phase(1))
		r.Add("b", explaining{runtime.Hooks{OnStop: r.hangs}, func() string { panic("no") }}, runtime.Phase(1))
		r.given(r.Start)
		check.ErrorContains(r.t, r.timed(10*time.Second+100*ms, r.Close), `"a"`, `"b"`)
	})
}

func TestAHungActorIsCutOffAndItsPeersStillGetTheirHooks(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		hung := worker()
		r.Add("hung", hung, runtime.Phase(1))
		r.Add("healthy", workerWith(r.noted("healthy", "hook", does{"hook": takes(900 * ms)})), runtime.Phase(1))
		check.NoError(r.t, hung.Tell(r.ctx, r.hangs))
		r.given(r.Start)
		err := r.timed(1900*ms, r.Close)
		check.ErrorContains(r.t, err, `stop "hung" (phase 1): still running after 1s`)
		check.Equal(r.t, "blames the healthy one", strings.Contains(err.Error(), "healthy"), false)
		r.saw("hook healthy")
	}, runtime.WithStopTimeout(time.Second))
}

func TestAPauseThatRunsOutOfTimeKillsNothing(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var run context.Context
		r.Add("p", r.pauser("p", does{"start": keeps(&run), "pause": takes(1500 * ms)}))
		r.given(r.Start)
		check.ErrorIs(r.t, r.timed(time.Second, r.Pause), context.DeadlineExceeded)
		check.NoError(r.t, r.timed(500*ms, r.Resume))
		check.NoError(r.t, run.Err())
		r.saw("pause p, resume p")
	}, runtime.WithStopTimeout(time.Second))
}

func TestABudgetLeavesTimeForTheLastPhase(t *testing.T) {
	for name, opts := range map[string][]runtime.Option{"option": {runtime.WithShutdownBudget(5 * time.Second)}, "deadline": nil} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.add("file", does{"stop": func(ctx context.Context) error {
					time.Sleep(100 * ms)
					r.calls.add("flushed")
					return context.Cause(ctx)
				}}, runtime.Phase(0))
				for i, name := range []string{"a", "b", "c"} {
					r.add(name, does{"stop": r.hangs}, runtime.Phase(phases.Phase(i+1)))
				}
				r.given(r.Start)
				if opts == nil {
					r.ctx = r.within(5 * time.Second)
				}
				check.Equal(r.t, "the error", r.timed(4850*ms, r.Close).Error(), `stop "c" (phase 3): still running after 4s
stop "b" (phase 2): still running after 500ms
stop "a" (phase 1): still running after 250ms`)
				r.saw("stop c, stop b, stop a, stop file, flushed")
			}, opts...)
		})
	}
}

func TestTheLastStepMayUseTheWholeBudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("last", does{"stop": takes(4900 * ms)})
		r.add("first", nil)
		r.given(r.Start)
		check.NoError(r.t, r.timed(4900*ms, r.Close))
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestABudgetKeepsTimeForDestroy(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("db", runtime.Resource(nil, takes(900*ms)))
		r.add("hung", does{"stop": r.hangs})
		r.given(r.Start)
		check.Equal(r.t, "the error", r.timed(4900*ms, r.Close).Error(), `stop "hung" (phase default): still running after 4s`)
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestABudgetCoversTheOperationThatCloseFindsRunning(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("up", does{"stop": takes(500 * ms)})
		r.add("hung", does{"start": r.hangs})
		started := r.begin(r.Start)
		check.ErrorContains(r.t, r.timed(4500*ms, r.Close), `start "hung"`, "still running after 4s")
		check.ErrorIs(r.t, started(), context.DeadlineExceeded)
		r.saw("start up, start hung, stop up")
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestALateReplyIsRecordedAndCountsForNoLaterOperation(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"stop": inTurn(func(context.Context) error { time.Sleep(1500 * ms); return errBoom }, takes(900*ms))})
		late := events[phases.LateReply](r)
		r.given(r.Start)
		check.ErrorIs(r.t, r.Stop(r.ctx), context.DeadlineExceeded)
		check.NoError(r.t, r.timed(500*ms, r.Start))
		check.NoError(r.t, r.timed(900*ms, r.Stop))
		check.Equal(r.t, "late replies", len(late()), 1)
		check.Equal(r.t, "the outcome", late()[0].Outcome, phases.Outcome{Took: 1500 * ms, Err: errBoom})
	}, runtime.WithStopTimeout(time.Second))
}

func TestALatePauseAndTheStopBehindItKeepTheirOwnErrors(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("p", r.pauser("p", does{
			"pause": func(context.Context) error { time.Sleep(1500 * ms); return errBoom },
			"stop":  func(context.Context) error { return errStop },
		}))
		late := events[phases.LateReply](r)
		r.given(r.Start)
		check.ErrorIs(r.t, r.Pause(r.ctx), context.DeadlineExceeded)
		err := r.Close(r.ctx)
		check.Equal(r.t, "Close's error", failureIn(r.t, err).Err, errStop)
		check.Equal(r.t, "the late error", late()[0].Err, errBoom)
	}, runtime.WithStopTimeout(time.Second))
}

func TestTheEnvironmentWinsOverTheCode(t *testing.T) {
	for _, name := range []string{"CURTAIN_STOP_TIMEOUT", "CURTAIN_SHUTDOWN_BUDGET"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "3s")
			onFakeTime(t, func(r *rig) {
				r.add("a", does{"stop": r.hangs})
				r.given(r.Start)
				check.ErrorIs(r.t, r.timed(3*time.Second, r.Close), context.DeadlineExceeded)
			}, runtime.WithStopTimeout(time.Minute), runtime.WithShutdownBudget(time.Minute))
			for _, value := range []string{"30", "0", "-1s", "soon"} {
				t.Setenv(name, value)
				check.ErrorContains(t, quietRuntime().Start(t.Context()), name+`="`+value+`"`, "such as 30s")
			}
		})
	}
}

func TestAPhaseOfManyBlockedStopsCostsOneTimeout(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		for i := range 500 {
			r.add(strconv.Itoa(i), does{"stop": r.hangs}, runtime.Phase(1))
		}
		r.given(r.Start)
		check.Equal(r.t, "stragglers", strings.Count(r.timed(10*time.Second, r.Close).Error(), "still running"), 500)
		check.Equal(r.t, "stops", len(r.calls.take()), 500)
	})
}

func TestALaterDeadlineDoesNotStretchTheBudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"stop": r.hangs})
		r.given(r.Start)
		check.ErrorIs(r.t, r.timed(5*time.Second, func(context.Context) error { return r.Close(r.within(time.Hour)) }), context.DeadlineExceeded)
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestAStopThatWaitedOutItsBudgetInTheQueueGetsItAfresh(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": takes(6 * time.Second), "stop": takes(time.Second)})
		started := r.begin(r.Start)
		check.NoError(r.t, r.timed(7*time.Second, r.Stop))
		check.NoError(r.t, started())
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestNoStopHookBeginsOnceAHungPeerHasSpentTheBudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		a := workerWith(r.noted("a", "stop", nil))
		r.Add("a", a)
		r.given(r.Start)
		child := worker()
		check.NoError(r.t, a.Tell(r.ctx, func(ctx context.Context) error { return errors.Join(child.Start(ctx), child.Tell(ctx, r.hangs)) }))
		r.given()
		check.ErrorIs(r.t, r.timed(5*time.Second, r.Close), context.DeadlineExceeded)
		r.saw("")
	}, runtime.WithShutdownBudget(5*time.Second))
}
