package runtime_test

import (
	"context"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// The tests in this file stop a runtime, or one component, during a pause. A paused component that
// still has work to do needs the components beneath it, so the runtime starts those again first.

func TestWhatAPauseStoppedGetsNoFurtherCall(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", nil)
		rt.Add("actor with nothing to do", newWorker())
		rt.setUp(rt.Start, rt.Pause)
		rt.mustRun(rt.Close)
		rt.expectCalls("")
	})
}

func TestWhatAPausedComponentNeedsIsStartedForItsStop(t *testing.T) {
	for wantCall, newPaused := range map[string]func(rt *testRuntime) runtime.Component{
		"stop x": func(rt *testRuntime) runtime.Component { return rt.newPauser("x", nil) },
		"hook x": func(rt *testRuntime) runtime.Component { return newWorkerWithStop(rt.records("hook x")) },
	} {
		for _, c := range []struct{ pause, stop string }{{"Pause", "Stop"}, {"Hold", "Stop"}, {"Pause", "Close"}, {"Hold", "Close"}} {
			t.Run(wantCall+" after "+c.pause+" and "+c.stop, func(t *testing.T) {
				onFakeTime(t, func(rt *testRuntime) {
					rt.add("low", nil, runtime.Phase(1))
					rt.addFunc("poller", waitsForCancel)
					rt.add("db", nil)
					rt.Add("x", newPaused(rt))
					rt.add("before", nil)
					rt.setUp(rt.Start, rt.operation(c.pause))
					rt.mustRun(rt.operation(c.stop))
					rt.expectCalls("start low, start db, " + wantCall + ", stop db, stop low")
				})
			})
		}
	}
}

// pauseWithMessageWaiting starts a component "db" and an actor "x", pauses both with the given
// operation, and then sends the actor a message.
func pauseWithMessageWaiting(rt *testRuntime, db hooks, pausing hook) {
	w := newWorker()
	rt.add("db", db)
	rt.Add("x", w)
	rt.setUp(rt.Start, pausing)
	check.NoError(rt.t, w.Tell(rt.ctx, rt.records("handle x")))
}

func TestAPausedActorsMessagesAreHandledAtClose(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		pauseWithMessageWaiting(rt, hooks{"start": sleeps(time.Second)}, rt.Pause)
		rt.mustTake(time.Second, rt.Close)
		rt.expectCalls("start db, handle x, stop db")
	})
}

func TestAPausedActorAnswersAComponentThatStopsBeforeIt(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		w := newWorker()
		rt.add("db", nil)
		rt.Add("x", w)
		rt.add("api", hooks{"stop": asks(w)}, runtime.NotPauseable())
		rt.setUp(rt.Start, rt.Pause)
		rt.mustTake(0, rt.Close)
		rt.expectCalls("stop api, start db, stop db")
	})
}

func TestMessagesThatCannotBeHandledBecomeDeadLetters(t *testing.T) {
	closeLosesTheMessage := func(rt *testRuntime, wantTime time.Duration, wantCalls string) {
		letters := collectEvents[phases.DeadLetter](rt)
		check.ErrorContains(rt.t, rt.runTaking(wantTime, rt.Close), "1 message(s) became dead letters")
		check.Equal(rt.t, "dead letters", len(letters()), 1)
		rt.expectCalls(wantCalls)
	}
	onFakeTime(t, func(rt *testRuntime) {
		pauseWithMessageWaiting(rt, nil, rt.hold(pause.Strict()))
		closeLosesTheMessage(rt, 0, "")
	})
	onFakeTime(t, func(rt *testRuntime) {
		pauseWithMessageWaiting(rt, hooks{"start": inSequence(nil, fails)}, rt.Pause)
		closeLosesTheMessage(rt, 0, "start db")
	})
	onFakeTime(t, func(rt *testRuntime) {
		pauseWithMessageWaiting(rt, hooks{"start": inSequence(nil, rt.hangs)}, rt.Pause)
		closeLosesTheMessage(rt, 10*time.Second, "start db")
	})
}

func TestWhatIsStartedForOneComponentsStopIsPausedAgainWithinTheBudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("db", rt.newPauser("db", hooks{"pause": sleeps(500 * ms)}))
		rt.Add("x", rt.newPauser("x", hooks{"stop": rt.hangs}))
		rt.setUp(rt.Start, rt.Pause)
		check.Equal(rt.t, "the error", rt.StopComponent(rt.withTimeout(5*time.Second), "x").Error(), `stop "x" (phase default): still running after 4s`)
		rt.mustRun(rt.Resume)
		rt.expectCalls("resume db, stop x, pause db, resume db")
	})
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", hooks{"stop": inSequence(nil, rt.hangs)})
		rt.Add("x", managedPauser{rt.newManaged("x", hooks{"destroy": sleeps(500 * ms)}), sleeps(0), sleeps(0)})
		rt.setUp(rt.Start, rt.Pause)
		check.Equal(rt.t, "the error", rt.Remove(rt.withTimeout(5*time.Second), "x").Error(), `stop "db" (phase default): still running after 4s`)
		rt.expectCalls("start db, stop x, stop db, destroy x")
	})
}

func TestAbortDoesNotWaitForAStragglerThatADrainNeeds(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", hooks{"stop": rt.hangs})
		rt.Add("x", rt.newPauser("x", nil))
		rt.setUp(rt.Start)
		check.ErrorIs(rt.t, rt.Pause(rt.ctx), context.DeadlineExceeded)
		closed := rt.inBackground(rt.Close)
		rt.mustTake(0, rt.abort)
		check.ErrorIs(rt.t, closed(), runtime.ErrAborted)
	})
}

func TestACloseThatCutsAStopShortStillKnowsWhoWasPaused(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", nil)
		rt.Add("x", rt.newPauser("x", nil))
		rt.add("stuck", hooks{"stop": rt.hangs}, runtime.NotPauseable())
		rt.setUp(rt.Start, rt.Pause)
		stopped := rt.inBackground(rt.Stop)
		check.NoError(rt.t, rt.Close(rt.withTimeout(5*time.Second)))
		check.ErrorIs(rt.t, stopped(), context.DeadlineExceeded)
		rt.expectCalls("stop stuck, start db, stop x, stop db")
	})
}

func TestWhatIsStartedForADrainKeepsItsShareOfTheBudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("db", hooks{"stop": sleeps(500 * ms)})
		rt.Add("x", rt.newPauser("x", hooks{"stop": rt.hangs}))
		rt.setUp(rt.Start, rt.Pause)
		check.Equal(rt.t, "the error", rt.Close(rt.withTimeout(5*time.Second)).Error(), `stop "x" (phase default): still running after 4s`)
	})
}

func TestALaterHoldDoesNotSoftenAStrictOne(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		ledger := newWorker()
		rt.Add("ledger", ledger)
		rt.setUp(rt.Start)
		check.NoError(rt.t, rt.Hold(rt.ctx, "follower", pause.Strict()), rt.Hold(rt.ctx, "idle"), ledger.Tell(rt.ctx, rt.records("handle ledger")))
		check.ErrorContains(rt.t, rt.Close(rt.ctx), "1 message(s) became dead letters")
		rt.expectCalls("")
	})
}

// A spanStartHook is a span processor that calls onStart as each span starts, on the goroutine that
// starts the span.
type spanStartHook struct {
	*tracetest.SpanRecorder
	onStart func(name string)
}

func (p *spanStartHook) OnStart(_ context.Context, s sdktrace.ReadWriteSpan) { p.onStart(s.Name()) }

// An actor's stop span starts after its mailbox was found empty, and before the actor rejects messages
// from outside. The test sends a message at that moment.
func TestAMessageAcceptedAtTheLastMomentStillHasWhatItNeedsStarted(t *testing.T) {
	spans := &spanStartHook{SpanRecorder: tracetest.NewSpanRecorder()}
	onFakeTime(t, func(rt *testRuntime) {
		ledger := newWorker()
		spans.onStart = func(name string) {
			if name == "stop ledger" {
				check.Equal(rt.t, "the send's error", ledger.Tell(rt.ctx, rt.records("handle ledger")), nil)
			}
		}
		rt.add("db", hooks{"start": func(context.Context) error { time.Sleep(time.Second); rt.calls.add("db is up"); return nil }})
		rt.Add("ledger", ledger)
		rt.setUp(rt.Start, rt.Pause)
		rt.mustRun(rt.Close)
		rt.expectCalls("start db, db is up, handle ledger, stop db")
	}, runtime.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
}

func TestABudgetKeepsTimeForAHeldActorThatGetsAMessageDuringTheStop(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		held := newWorkerWithStop(rt.recordsThen("save", sleeps(100*ms)))
		rt.Add("held", held)
		rt.add("hung", hooks{"stop": func(ctx context.Context) error {
			check.NoError(rt.t, held.Tell(ctx, rt.records("handle")))
			return rt.hangs(ctx)
		}}, runtime.NotPauseable())
		rt.setUp(rt.hold(), rt.Start)

		check.Equal(rt.t, "the error", rt.runTaking(4100*ms, rt.Close).Error(), `stop "hung" (phase default): still running after 4s`)
		rt.expectCalls("stop hung, handle, save")
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestAHeldActorWhoseTurnHasPassedTakesNoneOfTheLastStepsTime(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("last", hooks{"stop": sleeps(4700 * ms)}, runtime.NotPauseable())
		rt.Add("held", newWorker())
		rt.setUp(rt.hold(), rt.Start)
		rt.mustTake(4700*ms, rt.Close)
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestAHeldActorThatIsStartedForItsMessagesCountsAsOneStepOfTheBudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		held := newWorker()
		rt.add("last", hooks{"stop": sleeps(100 * ms)}, runtime.NotPauseable())
		rt.add("hung", hooks{"stop": rt.hangs}, runtime.NotPauseable())
		rt.Add("held", held)
		rt.setUp(rt.hold(), rt.Start)
		check.NoError(rt.t, held.Tell(rt.ctx, rt.records("handle")))

		check.Equal(rt.t, "the error", rt.runTaking(4100*ms, rt.Close).Error(), `stop "hung" (phase default): still running after 4s`)
		rt.expectCalls("handle, stop hung, stop last")
	}, runtime.WithShutdownBudget(5*time.Second))
}
