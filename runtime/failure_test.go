package runtime_test

import (
	"context"
	"errors"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func panics(context.Context) error { panic(errBoom) }
func exits(context.Context) error  { goruntime.Goexit(); return nil }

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

func TestStopsThatFailCostNoWaitingAndCancelNoSibling(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("low", nil, runtime.Phase(0))
		for name, stop := range map[string]hook{
			"fails": fails, "panics": panics, "exits": exits,
			"healthy": func(ctx context.Context) error { time.Sleep(300 * ms); check.NoError(r.t, ctx.Err()); return nil },
		} {
			r.Add(name, runtime.Hooks{OnStop: stop}, runtime.Phase(1))
		}
		r.given(r.Start)
		check.ErrorContains(r.t, r.timed(300*ms, r.Close),
			`stop "fails" (phase 1): boom`, `stop "panics" (phase 1): panic: boom`, `stop "exits" (phase 1): runtime.Goexit`)
		r.saw("stop low")
	})
}

func TestAFirstStartThatFailsUndoesAllAndCloses(t *testing.T) {
	for verb, want := range map[string]string{
		"init":       "init a, init b, destroy a",
		"after-init": "init a, init b, init c, after-init a, after-init b, destroy c, destroy b, destroy a",
		"start":      "init a, init b, init c, after-init a, after-init b, after-init c, start a, start b, stop a, destroy c, destroy b, destroy a",
	} {
		t.Run(verb, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.Add("a", r.managed("a", nil))
				r.Add("b", r.managed("b", does{verb: panics}))
				r.Add("c", r.managed("c", nil))
				err := r.Start(r.ctx)
				check.Equal(r.t, "state", r.State(), phases.StateClosed)
				check.ErrorIs(r.t, err, errBoom, r.Err())
				check.Equal(r.t, "the stack names the culprit", strings.Contains(failureIn(r.t, err).Stack, "runtime_test.panics"), true)
				r.saw(want)
			})
		})
	}
}

func TestAStartThatTimesOutStopsTheOthersWithLiveContexts(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		live := func(ctx context.Context) error { check.Equal(r.t, "Stop's context", ctx.Err(), nil); return nil }
		r.add("a", does{"start": takes(900 * ms), "stop": live})
		r.add("b", does{"start": takes(900 * ms), "stop": live})
		r.add("c", does{"start": untilCancelled})
		err := r.timed(2800*ms, r.Start)
		check.ErrorIs(r.t, err, context.DeadlineExceeded)
		check.ErrorContains(r.t, err, `start "c" (phase default): not done after 1s`)
		r.saw("start a, start b, start c, stop b, stop a")
	}, runtime.WithStartTimeout(time.Second))
}

func TestAnAbandonedStartThatSucceedsInTimeIsStoppedFirst(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.add("b", does{"start": takes(5 * time.Second)})
		check.ErrorIs(r.t, r.timed(5*time.Second, r.Start), context.DeadlineExceeded)
		r.saw("start a, start b, stop b, stop a")
	}, runtime.WithStartTimeout(time.Second))
}

func TestAnAbandonedStartIsUndoneHoweverLate(t *testing.T) {
	for verb, undo := range map[string]string{"start": "stop", "init": "destroy"} {
		t.Run(verb, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.Add("a", r.managed("a", does{verb: r.hangs, undo: func(ctx context.Context) error {
					check.Equal(r.t, "the context's error", ctx.Err(), nil)
					return nil
				}}))
				check.ErrorContains(r.t, r.timed(11*time.Second, r.Start), "still running")
				r.given()
				time.Sleep(time.Hour)
				r.release()
				r.saw(undo + " a")
			}, runtime.WithStartTimeout(time.Second))
		})
	}
}

func TestCloseReportsWhatGoesWrongInAStartThatItCutShort(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": r.hangs})
		r.begin(r.Start)
		check.ErrorIs(r.t, r.timed(10*time.Second, r.Close), context.DeadlineExceeded)
	})
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": func(ctx context.Context) error { <-ctx.Done(); return errBoom }})
		r.begin(r.Start)
		check.ErrorIs(r.t, r.Close(r.ctx), errBoom)
	})
}

func TestAStartThatFailsLeavesNoTaskBehind(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": func(ctx context.Context) error {
			check.NoError(r.t, scope.Go(ctx, "task", func(ctx context.Context) error { <-ctx.Done(); return takes(time.Second)(ctx) }))
			return errBoom
		}})
		check.ErrorIs(r.t, r.timed(time.Second, r.Start), errBoom)
		r.saw("start a")
	})
}

func TestTheTasksOfAnAbandonedStartFailThatStartAndNoLaterStop(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": inTurn(func(ctx context.Context) error {
			check.NoError(r.t, scope.Go(ctx, "task", func(ctx context.Context) error { <-ctx.Done(); return errBoom }))
			time.Sleep(2 * time.Second)
			return ctx.Err()
		})}, runtime.Manual())
		r.given(r.Start)
		check.ErrorIs(r.t, r.StartAll(r.within(time.Second)), errBoom)
		r.do(r.StartAll, r.Stop)
	})
}

func TestAFailureWhileRunningClosesTheRuntimeWithItsCause(t *testing.T) {
	for name, run := range map[string]hook{
		"boom": failsAfter(0), "panic: boom": panics, "runtime.Goexit was called": exits,
		"context canceled": func(context.Context) error { return context.Canceled }, // nobody asked it to stop
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.add("a", nil)
				r.addFunc("f", func(ctx context.Context) error { time.Sleep(time.Second); return run(ctx) })
				r.given(r.Start)
				check.Equal(r.t, "Err while it runs", r.Err(), nil)
				<-r.Done()
				check.Equal(r.t, "Err", r.Err().Error(), `run "f" (phase default): `+name)
				check.Equal(r.t, "Close", r.Close(r.ctx), r.Err())
				r.saw("stop a")
			})
		})
	}
}

func TestAFuncThatReturnsNilHasFinished(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.addFunc("once", nil)
		r.given(r.Start)
		r.running()
		check.Equal(r.t, "IsRunning", r.IsRunning(), true)
		r.do(r.Pause, r.Resume)
		r.saw("")
		r.do(r.Start)
		r.saw("run once")
	})
}

func TestOnlyCancellationIsNoFailureInOneThatWasAskedToStop(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.addFunc("err", untilCancelled)
		r.addFunc("cause", func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) })
		r.add("hooks", does{"stop": func(context.Context) error { return context.Canceled }})
		r.addFunc("boom", func(ctx context.Context) error { <-ctx.Done(); return errBoom })
		r.given(r.Start)
		check.Equal(r.t, "the error", r.Close(r.ctx).Error(), `stop "boom" (phase default): boom`)
	})
}

type selfEnding struct {
	runtime.Hooks
	running *bool
}

func (s selfEnding) IsRunning() bool { return *s.running }

func TestOneThatEndedByItselfGetsNoStopAndCanStartAgain(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var running bool
		r.Add("a", selfEnding{r.hooks("a", does{"start": func(context.Context) error { running = true; return nil }}), &running})
		r.do(r.Start, r.Start)
		r.saw("start a")
		running = false
		r.running()
		r.do(r.Start)
		running = false
		r.do(r.Close)
		r.saw("start a")
	})
}

func TestRestartsBackOffAndThenEscalate(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.addFunc("f", failsAfter(time.Second), runtime.Supervise(phases.Policy{MaxRestarts: 3, MinBackoff: time.Second}))
		failures, began := events[phases.Failed](r), time.Now()
		r.do(r.Start)
		<-r.Done()
		check.ErrorIs(r.t, r.Err(), errBoom)
		r.saw("run f, run f, run f, run f")
		want := 4 * time.Second
		for i, f := range failures()[:3] {
			most := time.Second << i
			check.Equal(r.t, "a restart after a doubled back-off", f.Action == phases.ActionRestart && f.Backoff <= most && f.Backoff >= most*3/4, true)
			want += f.Backoff
		}
		check.Equal(r.t, "the last action", failures()[3].Action, phases.ActionEscalate)
		check.Equal(r.t, "the time", time.Since(began), want)
	})
}

// crashesOnce is a Start whose first run fails after a second.
func crashesOnce(later ...hook) hook {
	first := func(ctx context.Context) error { return scope.Go(ctx, "task", failsAfter(time.Second)) }
	return inTurn(append([]hook{first}, later...)...)
}

func TestAStrategySaysWhoRestarts(t *testing.T) {
	for strategy, want := range map[phases.Strategy]string{
		phases.OneForOne:  "stop b, start b",
		phases.RestForOne: "stop c, stop b, start b, start c",
		phases.OneForAll:  "stop c, stop b, stop a, start a, start b, start c",
	} {
		onFakeTime(t, func(r *rig) {
			r.add("other", nil, runtime.Phase(1))
			r.add("a", nil)
			r.add("b", does{"start": crashesOnce()}, runtime.Supervise(phases.Policy{Strategy: strategy}))
			r.add("c", nil)
			r.given(r.Start)
			time.Sleep(time.Minute)
			r.saw(want)
			r.do(r.Close)
			r.saw("stop c, stop b, stop a, stop other")
		})
	}
}

func TestThePolicyToStopEndsOneAndTheRestGoOn(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.add("b", does{"start": crashesOnce()}, runtime.Supervise(phases.Policy{Action: phases.ActionStop}))
		r.given(r.Start)
		time.Sleep(time.Minute)
		r.saw("stop b")
		r.do(r.Pause, r.Resume)
		r.running("a")
		r.do(r.Close)
	})
}

func TestARestartThatCannotStartIsTheNextFailure(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": crashesOnce(fails, panics)}, runtime.Supervise(phases.Policy{MaxRestarts: 2}))
		r.given(r.Start)
		<-r.Done()
		r.saw("stop a, start a, start a")
		check.ErrorContains(r.t, r.Err(), `start "a" (phase default): panic`)
	})
}

func TestNoOperationWaitsOutABackoff(t *testing.T) {
	backingOff := func(test func(r *rig)) {
		onFakeTime(t, func(r *rig) {
			r.add("a", does{"start": crashesOnce()}, runtime.Supervise(phases.Policy{MinBackoff: time.Minute}))
			r.do(r.Start)
			time.Sleep(time.Second)
			synctest.Wait()
			r.saw("start a, stop a")
			test(r)
		})
	}
	staysDown := func(r *rig, op hook) {
		check.NoError(r.t, r.timed(0, op))
		time.Sleep(time.Hour)
		r.saw("")
	}
	backingOff(func(r *rig) { staysDown(r, r.Close) })
	backingOff(func(r *rig) { staysDown(r, r.Stop) })
	backingOff(func(r *rig) { staysDown(r, named(r.StopComponent, "a")) })
	backingOff(func(r *rig) {
		staysDown(r, r.Pause)
		r.do(r.Resume)
		r.saw("start a")
	})
}

func TestAFailureOfInitsTaskIsBeyondAnyRestart(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("a", r.managed("a", does{"init": crashesOnce()}), runtime.Supervise(phases.Policy{}))
		r.do(r.Start)
		<-r.Done()
		check.ErrorIs(r.t, r.Err(), errBoom)
	})
}

func TestAStartCancelledWithACauseReportsIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		ctx, cancel := context.WithCancelCause(r.ctx)
		r.add("a", does{"start": func(ctx context.Context) error { cancel(errBoom); return untilCancelled(ctx) }})
		check.ErrorIs(r.t, r.Start(ctx), context.Canceled, errBoom)
		check.Equal(r.t, "state", r.State(), phases.StateClosed)
	})
}

func TestAbandonedStartsAreUndoneLatestFirst(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("later", does{"start": takes(3 * time.Second)}, runtime.Phase(1))
		r.add("sooner", does{"start": takes(2 * time.Second)}, runtime.Phase(1))
		r.add("failing", does{"start": func(context.Context) error { time.Sleep(time.Second); return errBoom }}, runtime.Phase(1))
		started := r.begin(r.Start)
		r.calls.take()
		check.ErrorIs(r.t, started(), errBoom)
		r.saw("stop later, stop sooner")
	}, runtime.WithConcurrentStart(1))
}

func TestTheUndoingOfALateStartCutsOffItsHungActors(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		letters, child := events[phases.DeadLetter](r), worker()
		r.add("a", does{"start": func(ctx context.Context) error {
			defer time.Sleep(time.Minute)
			return errors.Join(child.Start(ctx), child.Tell(ctx, r.hangs), child.Tell(ctx, fails))
		}})
		check.ErrorIs(r.t, r.Start(r.within(time.Second)), context.DeadlineExceeded)
		time.Sleep(2 * time.Minute)
		check.Equal(r.t, "dead letters", len(letters()), 1)
	})
}
