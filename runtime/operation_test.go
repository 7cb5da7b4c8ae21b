package runtime_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// named is an operation on one name.
func named(op func(context.Context, string) error, name string) hook {
	return func(ctx context.Context) error { return op(ctx, name) }
}

func (r *rig) hold(opts ...pause.Option) hook {
	return func(ctx context.Context) error { return r.Hold(ctx, "test", opts...) }
}

func TestAHoldsDeadlineDoesNotHurryWhatItResumes(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": takes(2 * time.Second)})
		r.add("b", nil)
		r.given(r.Start, r.hold())
		check.NoError(r.t, r.hold(pause.Only("b"))(r.within(time.Second)))
		r.running("a")
	}, runtime.WithStartTimeout(time.Minute))
}

func TestOperationsRunOneAtATime(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": takes(time.Second), "stop": takes(time.Second)})
		started, stopped := r.begin(r.Start), r.begin(r.Stop)
		check.NoError(r.t, errors.Join(r.timed(3*time.Second, r.Start), started(), stopped()))
		r.saw("start a, stop a, start a")
	})
}

func TestACallerWithADeadlineDoesNotWaitForeverForItsTurn(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"start": r.hangs})
		r.begin(r.Start)
		r.ctx = r.within(time.Second)
		check.ErrorIs(r.t, r.timed(time.Second, r.Stop), context.DeadlineExceeded)
		r.release()
		r.saw("start a, stop a")
	})
}

func TestCloseCutsShortAStartAndRefusesWhatWaitsBehindIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.add("b", does{"start": untilCancelled})
		r.add("c", nil)
		started, paused := r.begin(r.Start), r.begin(r.Pause)
		check.NoError(r.t, r.timed(0, r.Close))
		check.ErrorIs(r.t, started(), context.Canceled)
		check.ErrorIs(r.t, paused(), runtime.ErrClosed)
		r.saw("start a, start b, stop a")
	})
}

func TestPauseHoldAndStopCutShortAResume(t *testing.T) {
	for i := range 3 {
		onFakeTime(t, func(r *rig) {
			r.add("a", nil)
			r.add("b", does{"start": inTurn(nil, untilCancelled)})
			r.given(r.Start, r.Pause)
			resumed := r.begin(r.Resume)
			check.NoError(r.t, r.timed(0, []hook{r.Pause, r.hold(), r.Stop}[i]))
			check.ErrorIs(r.t, resumed(), context.Canceled)
			r.saw("start a, start b, stop a")
			r.running()
		})
	}
}

func TestAResumeOrReleaseThatFailsLeavesAllPaused(t *testing.T) {
	for i := range 2 {
		onFakeTime(t, func(r *rig) {
			down, up := []hook{r.Pause, r.hold()}[i], []hook{r.Resume, named(r.Release, "test")}[i]
			r.add("a", nil)
			r.Add("p", r.pauser("p", nil))
			r.add("b", does{"start": inTurn(nil, fails)})
			r.given(r.Start, down)
			check.ErrorIs(r.t, up(r.ctx), errBoom)
			r.saw("start a, resume p, start b, pause p, stop a")
			check.Equal(r.t, "state", r.State(), phases.StatePaused)
			check.Equal(r.t, "holds", len(r.Holds()), 0)
			r.do(up)
			r.running("a", "b", "p")
		})
	}
}

func TestResumeBringsBackAManualComponentAndRestartDoesNot(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("manual", nil, runtime.Manual())
		r.add("stopped", nil)
		r.do(r.StartAll, named(r.StopComponent, "stopped"), r.Pause, r.Resume)
		r.running("manual")
		r.do(r.Restart, r.Pause, r.Resume)
		r.running("stopped")
	})
}

func TestEveryCloseHasTheOneResult(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", does{"stop": failsAfter(time.Second)})
		r.given(r.Start)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				err := r.timed(time.Second, r.Close)
				check.ErrorIs(r.t, err, errBoom)
				check.Equal(r.t, "the result", err, r.Err())
			})
		}
		wg.Wait()
		r.saw("stop a")
	})
}

func TestAbortWaitsForNoOneButStillAsksEach(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("a", r.managed("a", does{"stop": func(ctx context.Context) error {
			check.ErrorIs(r.t, ctx.Err(), context.Canceled)
			return nil
		}}))
		r.add("hung", does{"stop": r.hangs})
		r.given(r.Start)
		closed := r.begin(r.Close)
		_ = r.timed(0, func(context.Context) error { r.Abort(); return nil })
		check.ErrorIs(r.t, closed(), runtime.ErrAborted)
		check.ErrorContains(r.t, r.Err(), `stop "hung"`)
		r.saw("stop hung, stop a, destroy a")
	})
}

func TestAnOperationThatWouldWaitForItsCallerIsPending(t *testing.T) {
	closing := func(r *rig) hook {
		return func(ctx context.Context) error {
			err := r.Close(ctx)
			check.ErrorIs(r.t, err, runtime.ErrPending)
			return err
		}
	}
	for name, set := range map[string]func(r *rig){
		"Start": func(r *rig) { r.add("caller", does{"start": closing(r)}) },
		"Func":  func(r *rig) { r.addFunc("caller", closing(r)) },
		"Stop":  func(r *rig) { r.add("caller", does{"stop": closing(r)}); r.addFunc("stopper", r.Stop) },
		"Receive": func(r *rig) {
			w := worker()
			r.Add("caller", w)
			check.NoError(r.t, w.Tell(r.ctx, closing(r)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				set(r)
				check.NoError(r.t, r.timed(0, func(ctx context.Context) error {
					_ = r.Start(ctx) // it may be cut short
					<-r.Done()
					return r.Err()
				}))
			})
		})
	}
}

func TestThePendingCallersDeadlineIsNoBudget(t *testing.T) {
	for i := range 2 {
		onFakeTime(t, func(r *rig) {
			var handler context.Context
			r.add("a", does{"start": keeps(&handler), "stop": takes(5 * time.Second)})
			ended := events[phases.CallEnded](r)
			r.given(r.Start)
			request, cancel := context.WithTimeout(handler, time.Second)
			defer cancel()
			check.ErrorIs(r.t, []hook{r.Stop, r.Close}[i](request), runtime.ErrPending)
			time.Sleep(time.Minute)
			check.Equal(r.t, "the stop", ended()[1].Outcome, phases.Outcome{Took: 5 * time.Second})
		})
	}
}

func TestAnOperationThatNeedNotWaitForItsCallerIsAwaited(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.addFunc("admin", func(ctx context.Context) error {
			time.Sleep(time.Second)
			check.NoError(r.t, r.Pause(ctx))
			r.running("admin")
			return nil
		}, runtime.NotPauseable())
		r.given(r.Start)
		time.Sleep(time.Minute)
		r.saw("stop a")
	})
}

func TestTwoCopiesNeverRunAtOnce(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.addFunc("f", r.hangs)
		r.given(r.Start)
		check.ErrorIs(r.t, r.Stop(r.ctx), context.DeadlineExceeded)
		check.Equal(r.t, "state", r.Components(0)[0].State, phases.StateStopping)
		check.ErrorContains(r.t, r.timed(10*time.Second, r.Start), `start "f"`, "still stopping")
		r.saw("")
		r.release()
		r.do(r.Start)
		r.saw("run f")
	})
}

func TestAHoldSetBeforeStartKeepsThePauseableBack(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.add("admin", nil, runtime.NotPauseable())
		r.do(r.hold(), r.Start)
		r.saw("start admin")
		r.do(named(r.Release, "test"))
		r.saw("start a")
	})
}

func TestOneComponentStartsAfterWhatItNeedsAndStopsAfterWhatNeedsIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("db", nil, runtime.Manual())
		r.add("user", nil, runtime.Manual(), runtime.DependsOn("db"))
		r.add("other", nil)
		r.given(r.Start)
		r.do(named(r.StartComponent, "user"), named(r.StopComponent, "db"))
		r.saw("start db, start user, stop user, stop db")
	})
}

func TestAnAttachedComponentJoinsTheRuntimeAsItStands(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		attach := func(name string, opts ...runtime.ComponentOption) hook {
			return func(ctx context.Context) error { return r.Attach(ctx, name, r.managed(name, nil), opts...) }
		}
		r.do(attach("early"))
		r.saw("")
		r.given(r.Start)
		r.do(attach("live", runtime.DependsOn("early")))
		r.saw("init live, after-init live, start live")
		check.ErrorContains(r.t, r.Remove(r.ctx, "early"), `"live" depends on it`)
		r.do(named(r.Remove, "live"))
		r.saw("stop live, destroy live")
		r.do(r.Pause, attach("paused"))
		r.saw("stop early, init paused, after-init paused")
		r.do(r.Resume, r.Stop, attach("stopped"))
		r.saw("start early, start paused, stop paused, stop early, init stopped, after-init stopped")
		r.do(r.Close)
		r.saw("destroy stopped, destroy paused, destroy early")
	})
}

func TestAnAttachThatFailsIsTakenOutAgain(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.given(r.Start)
		check.ErrorIs(r.t, r.Attach(r.ctx, "a", r.managed("a", does{"start": fails})), errBoom)
		r.saw("init a, after-init a, start a, destroy a")
		check.ErrorContains(r.t, r.Attach(r.ctx, "a", r.managed("a", nil), runtime.DependsOn("nobody")), `unknown dependency "nobody"`)
		check.ErrorContains(r.t, r.Attach(r.ctx, "a", r.managed("a", nil), runtime.DependsOn("a")), "cycle")
		check.NoError(r.t, r.Attach(r.ctx, "a", r.hooks("a", nil)))
		r.do(r.Close)
		r.saw("start a, stop a")
	})
}

func TestATaskCanAttachAComponentLazily(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var lazy context.Context
		r.addFunc("f", func(ctx context.Context) error {
			return r.Attach(scope.Grace(ctx), "lazy", r.hooks("lazy", does{"start": keeps(&lazy)}))
		})
		r.given(r.Start)
		r.do(named(r.Remove, "f"))
		r.running("lazy")
		check.NoError(r.t, lazy.Err())
	})
}

func TestARemovedStragglerKeepsItsNameUntilItHasStopped(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		f := runtime.Func(r.hangs)
		r.Add("f", f)
		r.given(r.Start)
		check.ErrorIs(r.t, r.Remove(r.ctx, "f"), context.DeadlineExceeded)
		check.ErrorContains(r.t, r.Attach(r.ctx, "f", f), "still stopping")
		r.release()
		r.given()
		check.NoError(r.t, r.Attach(r.ctx, "f", f))
	})
}
