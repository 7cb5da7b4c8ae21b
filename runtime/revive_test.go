package runtime_test

import (
	"context"
	"errors"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestWhatAPauseStoppedGetsNoFurtherCall(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("db", nil)
		r.Add("actor with nothing to do", worker())
		r.given(r.Start, r.Pause)
		r.do(r.Close)
		r.saw("")
	})
}

func TestWhatASuspendedMemberNeedsIsStartedForItsStop(t *testing.T) {
	for want, suspended := range map[string]func(r *rig) runtime.Component{
		"stop x": func(r *rig) runtime.Component { return r.pauser("x", nil) },
		"hook x": func(r *rig) runtime.Component { return workerWith(r.noted("x", "hook", nil)) },
	} {
		for i := range 4 {
			onFakeTime(t, func(r *rig) {
				r.add("low", nil, runtime.Phase(1))
				r.addFunc("poller", untilCancelled)
				r.add("db", nil)
				r.Add("x", suspended(r))
				r.add("before", nil)
				r.given(r.Start, []hook{r.Pause, r.hold()}[i%2])
				r.do([]hook{r.Stop, r.Close}[i/2])
				r.saw("start low, start db, " + want + ", stop db, stop low")
			})
		}
	}
}

// pausedWithMail is a paused runtime of a db, and an actor that has a message for it.
func pausedWithMail(r *rig, db does, pausing hook) {
	w := worker()
	r.add("db", db)
	r.Add("x", w)
	r.given(r.Start, pausing)
	check.NoError(r.t, w.Tell(r.ctx, r.noted("x", "mail", nil)))
}

func TestAPausedActorsMailIsHandledAtClose(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		pausedWithMail(r, does{"start": takes(time.Second)}, r.Pause)
		check.NoError(r.t, r.timed(time.Second, r.Close))
		r.saw("start db, mail x, stop db")
	})
}

func TestAPausedActorAnswersOneThatStopsBeforeIt(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		w := worker()
		r.add("db", nil)
		r.Add("x", w)
		r.add("api", does{"stop": func(ctx context.Context) error {
			_, err := actors.Ask(ctx, w, func(reply actors.Reply[int]) hook {
				return func(context.Context) error { reply.Send(1); return nil }
			})
			return err
		}}, runtime.NotPauseable())
		r.given(r.Start, r.Pause)
		check.NoError(r.t, r.timed(0, r.Close))
		r.saw("stop api, start db, stop db")
	})
}

func TestMailThatCannotBeServedBecomesDeadLetters(t *testing.T) {
	lose := func(r *rig, takes time.Duration, calls string) {
		letters := events[phases.DeadLetter](r)
		check.ErrorContains(r.t, r.timed(takes, r.Close), "1 message(s) became dead letters")
		check.Equal(r.t, "dead letters", len(letters()), 1)
		r.saw(calls)
	}
	onFakeTime(t, func(r *rig) {
		pausedWithMail(r, nil, r.hold(pause.Strict()))
		lose(r, 0, "")
	})
	onFakeTime(t, func(r *rig) {
		pausedWithMail(r, does{"start": inTurn(nil, fails)}, r.Pause)
		lose(r, 0, "start db")
	})
	onFakeTime(t, func(r *rig) {
		pausedWithMail(r, does{"start": inTurn(nil, r.hangs)}, r.Pause)
		lose(r, 10*time.Second, "start db")
	})
}

func TestWhatIsStartedForOneComponentsStopIsPausedAgainWithinTheBudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("db", r.pauser("db", does{"pause": takes(500 * ms)}))
		r.Add("x", r.pauser("x", does{"stop": r.hangs}))
		r.given(r.Start, r.Pause)
		check.Equal(r.t, "the error", r.StopComponent(r.within(5*time.Second), "x").Error(), `stop "x" (phase default): still running after 4s`)
		r.do(r.Resume)
		r.saw("resume db, stop x, pause db, resume db")
	})
	onFakeTime(t, func(r *rig) {
		r.add("db", does{"stop": inTurn(nil, r.hangs)})
		r.Add("x", managedPauser{r.managed("x", does{"destroy": takes(500 * ms)}), takes(0), takes(0)})
		r.given(r.Start, r.Pause)
		check.Equal(r.t, "the error", r.Remove(r.within(5*time.Second), "x").Error(), `stop "db" (phase default): still running after 4s`)
		r.saw("start db, stop x, stop db, destroy x")
	})
}

func TestAbortDoesNotWaitForAStragglerThatADrainNeeds(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("db", does{"stop": r.hangs})
		r.Add("x", r.pauser("x", nil))
		r.given(r.Start)
		check.ErrorIs(r.t, r.Pause(r.ctx), context.DeadlineExceeded)
		closed := r.begin(r.Close)
		check.NoError(r.t, r.timed(0, func(context.Context) error { r.Abort(); return nil }))
		check.ErrorIs(r.t, closed(), runtime.ErrAborted)
	})
}

func TestACloseThatCutsAStopShortStillKnowsWhoWasPaused(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("db", nil)
		r.Add("x", r.pauser("x", nil))
		r.add("stuck", does{"stop": r.hangs}, runtime.NotPauseable())
		r.given(r.Start, r.Pause)
		stopped := r.begin(r.Stop)
		check.NoError(r.t, r.Close(r.within(5*time.Second)))
		check.ErrorIs(r.t, stopped(), context.DeadlineExceeded)
		r.saw("stop stuck, start db, stop x, stop db")
	})
}

func TestWhatIsStartedForADrainKeepsItsShareOfTheBudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("db", does{"stop": takes(500 * ms)})
		r.Add("x", r.pauser("x", does{"stop": r.hangs}))
		r.given(r.Start, r.Pause)
		check.Equal(r.t, "the error", r.Close(r.within(5*time.Second)).Error(), `stop "x" (phase default): still running after 4s`)
	})
}

func TestALaterHoldDoesNotSoftenAStrictOne(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		ledger := worker()
		r.Add("ledger", ledger)
		r.given(r.Start)
		check.NoError(r.t, errors.Join(r.Hold(r.ctx, "follower", pause.Strict()), r.Hold(r.ctx, "idle"), ledger.Tell(r.ctx, r.noted("ledger", "mail", nil))))
		check.ErrorContains(r.t, r.Close(r.ctx), "1 message(s) became dead letters")
		r.saw("")
	})
}

// onSpan is called as each span starts, on the goroutine that starts it.
type onSpan struct {
	*tracetest.SpanRecorder
	do func(name string)
}

func (p *onSpan) OnStart(_ context.Context, s sdktrace.ReadWriteSpan) { p.do(s.Name()) }

// An actor's stop span starts after its mailbox was found empty, and before it is sealed.
func TestMailThatComesJustBeforeTheSealStillHasWhatItNeeds(t *testing.T) {
	spans := &onSpan{SpanRecorder: tracetest.NewSpanRecorder()}
	onFakeTime(t, func(r *rig) {
		ledger := worker()
		spans.do = func(name string) {
			if name == "stop ledger" {
				check.Equal(r.t, "the send's error", ledger.Tell(r.ctx, r.noted("ledger", "mail", nil)), nil)
			}
		}
		r.add("db", does{"start": func(context.Context) error { time.Sleep(time.Second); r.calls.add("db is up"); return nil }})
		r.Add("ledger", ledger)
		r.given(r.Start, r.Pause)
		r.do(r.Close)
		r.saw("start db, db is up, mail ledger, stop db")
	}, runtime.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
}
