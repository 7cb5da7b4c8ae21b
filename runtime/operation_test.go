package runtime_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func TestAHoldsDeadlineDoesNotHurryWhatItResumes(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": sleeps(2 * time.Second)})
		rt.add("b", nil)
		rt.setUp(rt.Start, rt.hold())
		check.NoError(rt.t, rt.Hold(rt.withTimeout(time.Second), "test", pause.Only("b")))
		rt.expectRunning("a")
	}, runtime.WithStartTimeout(time.Minute))
}

func TestOperationsRunOneAtATime(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": sleeps(time.Second), "stop": sleeps(time.Second)})
		started := rt.inBackground(rt.Start)
		stopped := rt.inBackground(rt.Stop)
		check.NoError(rt.t, rt.runTaking(3*time.Second, rt.Start), started(), stopped())
		rt.expectCalls("start a, stop a, start a")
	})
}

func TestACallerWithADeadlineDoesNotWaitForeverForItsTurn(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"start": rt.hangs})
		rt.inBackground(rt.Start)
		rt.ctx = rt.withTimeout(time.Second)
		check.ErrorIs(rt.t, rt.runTaking(time.Second, rt.Stop), context.DeadlineExceeded)
		rt.endHangs()
		rt.expectCalls("start a, stop a")
	})
}

func TestCloseCutsShortAStartAndRefusesWhatWaitsBehindIt(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.add("b", hooks{"start": waitsForCancel})
		rt.add("c", nil)
		started := rt.inBackground(rt.Start)
		paused := rt.inBackground(rt.Pause)
		rt.mustTake(0, rt.Close)
		check.ErrorIs(rt.t, started(), context.Canceled)
		check.ErrorIs(rt.t, paused(), runtime.ErrClosed)
		rt.expectCalls("start a, start b, stop a")
	})
}

func TestPauseHoldAndStopCutShortAResume(t *testing.T) {
	for _, name := range []string{"Pause", "Hold", "Stop"} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.add("a", nil)
				rt.add("b", hooks{"start": inSequence(nil, waitsForCancel)})
				rt.setUp(rt.Start, rt.Pause)
				resumed := rt.inBackground(rt.Resume)
				rt.mustTake(0, rt.operation(name))
				check.ErrorIs(rt.t, resumed(), context.Canceled)
				rt.expectCalls("start a, start b, stop a")
				rt.expectRunning()
			})
		})
	}
}

func TestAResumeOrReleaseThatFailsLeavesAllPaused(t *testing.T) {
	for _, c := range []struct{ pause, resume string }{{"Pause", "Resume"}, {"Hold", "Release"}} {
		t.Run(c.resume, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.add("a", nil)
				rt.Add("p", rt.newPauser("p", nil))
				rt.add("b", hooks{"start": inSequence(nil, fails)})
				rt.setUp(rt.Start, rt.operation(c.pause))
				check.ErrorIs(rt.t, rt.operation(c.resume)(rt.ctx), errBoom)
				rt.expectCalls("start a, resume p, start b, pause p, stop a")
				check.Equal(rt.t, "state", rt.State(), phases.StatePaused)
				check.Equal(rt.t, "holds", len(rt.Holds()), 0)
				rt.mustRun(rt.operation(c.resume))
				rt.expectRunning("a", "b", "p")
			})
		})
	}
}

func TestResumeBringsBackAManualComponentAndRestartDoesNot(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("manual", nil, runtime.Manual())
		rt.add("stopped", nil)
		rt.mustRun(rt.StartAll, withName(rt.StopComponent, "stopped"), rt.Pause, rt.Resume)
		rt.expectRunning("manual")
		rt.mustRun(rt.Restart, rt.Pause, rt.Resume)
		rt.expectRunning("stopped")
	})
}

func TestConcurrentClosesReturnTheSameResult(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"stop": failsAfter(time.Second)})
		rt.setUp(rt.Start)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				err := rt.runTaking(time.Second, rt.Close)
				check.ErrorIs(rt.t, err, errBoom)
				check.Equal(rt.t, "the result", err, rt.Err())
			})
		}
		wg.Wait()
		rt.expectCalls("stop a")
	})
}

func TestAbortWaitsForNoComponentButStillCallsEach(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", rt.newManaged("a", hooks{"stop": func(ctx context.Context) error {
			check.ErrorIs(rt.t, ctx.Err(), context.Canceled)
			return nil
		}}))
		rt.add("hung", hooks{"stop": rt.hangs})
		rt.setUp(rt.Start)
		closed := rt.inBackground(rt.Close)
		rt.mustTake(0, rt.abort)
		check.ErrorIs(rt.t, closed(), runtime.ErrAborted)
		check.ErrorContains(rt.t, rt.Err(), `stop "hung"`)
		rt.expectCalls("stop hung, stop a, destroy a")
	})
}

func TestAnOperationThatWouldWaitForItsCallerIsPending(t *testing.T) {
	callsClose := func(rt *testRuntime) hook {
		return func(ctx context.Context) error {
			err := rt.Close(ctx)
			check.ErrorIs(rt.t, err, runtime.ErrPending)
			return err
		}
	}
	for name, addCaller := range map[string]func(rt *testRuntime){
		"Start": func(rt *testRuntime) { rt.add("caller", hooks{"start": callsClose(rt)}) },
		"Func":  func(rt *testRuntime) { rt.addFunc("caller", callsClose(rt)) },
		"Stop":  func(rt *testRuntime) { rt.add("caller", hooks{"stop": callsClose(rt)}); rt.addFunc("stopper", rt.Stop) },
		"Receive": func(rt *testRuntime) {
			w := newWorker()
			rt.Add("caller", w)
			check.NoError(rt.t, w.Tell(rt.ctx, callsClose(rt)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				addCaller(rt)
				check.NoError(rt.t, rt.runTaking(0, func(ctx context.Context) error {
					_ = rt.Start(ctx) // the Close may cut the start short
					<-rt.Done()
					return rt.Err()
				}))
			})
		})
	}
}

func TestThePendingCallersDeadlineIsNoBudget(t *testing.T) {
	for _, name := range []string{"Stop", "Close"} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				var handler context.Context
				rt.add("a", hooks{"start": savesContext(&handler), "stop": sleeps(5 * time.Second)})
				ended := collectEvents[phases.CallEnded](rt)
				rt.setUp(rt.Start)
				request, cancel := context.WithTimeout(handler, time.Second)
				defer cancel()
				check.ErrorIs(rt.t, rt.operation(name)(request), runtime.ErrPending)
				time.Sleep(time.Minute)
				check.Equal(rt.t, "the stop", ended()[1].Outcome, phases.Outcome{Took: 5 * time.Second})
			})
		})
	}
}

func TestAnOperationThatNeedNotWaitForItsCallerIsAwaited(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.addFunc("admin", func(ctx context.Context) error {
			time.Sleep(time.Second)
			check.NoError(rt.t, rt.Pause(ctx))
			rt.expectRunning("admin")
			return nil
		}, runtime.NotPauseable())
		rt.setUp(rt.Start)
		time.Sleep(time.Minute)
		rt.expectCalls("stop a")
	})
}

func TestAStragglerCannotStartAgainUntilItHasStopped(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("f", rt.hangs)
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Stop(rt.ctx), context.DeadlineExceeded)
		check.Equal(rt.t, "state", rt.Components(0)[0].State, phases.StateStopping)
		check.ErrorContains(rt.t, rt.runTaking(10*time.Second, rt.Start), `start "f"`, "still stopping")
		rt.expectCalls("")
		rt.endHangs()
		rt.mustRun(rt.Start)
		rt.expectCalls("run f")
	})
}

func TestAHoldSetBeforeStartKeepsPauseableComponentsFromStarting(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.add("admin", nil, runtime.NotPauseable())
		rt.mustRun(rt.hold(), rt.Start)
		rt.expectCalls("start admin")
		rt.mustRun(withName(rt.Release, "test"))
		rt.expectCalls("start a")
	})
}

func TestOneComponentStartsAfterWhatItNeedsAndStopsAfterWhatNeedsIt(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", nil, runtime.Manual())
		rt.add("user", nil, runtime.Manual(), runtime.DependsOn("db"))
		rt.add("other", nil)
		rt.setUp(rt.Start)
		rt.mustRun(withName(rt.StartComponent, "user"), withName(rt.StopComponent, "db"))
		rt.expectCalls("start db, start user, stop user, stop db")
	})
}

func TestAnAttachedComponentJoinsTheRuntimeAsItStands(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		attach := func(name string, opts ...runtime.ComponentOption) hook {
			return func(ctx context.Context) error { return rt.Attach(ctx, name, rt.newManaged(name, nil), opts...) }
		}
		rt.mustRun(attach("early"))
		rt.expectCalls("")
		rt.setUp(rt.Start)
		rt.mustRun(attach("live", runtime.DependsOn("early")))
		rt.expectCalls("init live, after-init live, start live")
		check.ErrorContains(rt.t, rt.Remove(rt.ctx, "early"), `"live" depends on it`)
		rt.mustRun(withName(rt.Remove, "live"))
		rt.expectCalls("stop live, destroy live")
		rt.mustRun(rt.Pause, attach("paused"))
		rt.expectCalls("stop early, init paused, after-init paused")
		rt.mustRun(rt.Resume, rt.Stop, attach("stopped"))
		rt.expectCalls("start early, start paused, stop paused, stop early, init stopped, after-init stopped")
		rt.mustRun(rt.Close)
		rt.expectCalls("destroy stopped, destroy paused, destroy early")
	})
}

func TestAnAttachThatFailsIsTakenOutAgain(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Attach(rt.ctx, "a", rt.newManaged("a", hooks{"start": fails})), errBoom)
		rt.expectCalls("init a, after-init a, start a, destroy a")
		check.ErrorContains(rt.t, rt.Attach(rt.ctx, "a", rt.newManaged("a", nil), runtime.DependsOn("nobody")), `unknown dependency "nobody"`)
		check.ErrorContains(rt.t, rt.Attach(rt.ctx, "a", rt.newManaged("a", nil), runtime.DependsOn("a")), "cycle")
		check.NoError(rt.t, rt.Attach(rt.ctx, "a", rt.newComponent("a", nil)))
		rt.mustRun(rt.Close)
		rt.expectCalls("start a, stop a")
	})
}

func TestATaskCanAttachAComponentLazily(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var lazy context.Context
		rt.addFunc("f", func(ctx context.Context) error {
			return rt.Attach(scope.Grace(ctx), "lazy", rt.newComponent("lazy", hooks{"start": savesContext(&lazy)}))
		})
		rt.setUp(rt.Start)
		rt.mustRun(withName(rt.Remove, "f"))
		rt.expectRunning("lazy")
		check.NoError(rt.t, lazy.Err())
	})
}

func TestARemovedStragglerKeepsItsNameUntilItHasStopped(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		f := runtime.Func(rt.hangs)
		rt.Add("f", f)
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Remove(rt.ctx, "f"), context.DeadlineExceeded)
		check.ErrorContains(rt.t, rt.Attach(rt.ctx, "f", f), "still stopping")
		rt.endHangs()
		rt.forgetCalls()
		check.NoError(rt.t, rt.Attach(rt.ctx, "f", f))
	})
}
