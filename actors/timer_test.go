package actors_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestTimersAreKeyed(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, func(ctx context.Context) error {
			return errors.Join(
				actors.After(ctx, "x", time.Second, record(&seen, "replaced")),
				actors.After(ctx, "x", 2500*time.Millisecond, record(&seen, "once")),
				actors.Every(ctx, "y", time.Second, record(&seen, "tick")),
			)
		})
		synctest.Sleep(3 * time.Second)
		mustTell(t, a, func(ctx context.Context) error { return actors.Cancel(ctx, "y") })
		synctest.Sleep(time.Hour)
		wantNew(t, &seen, "tick", "tick", "once", "tick")
	})
}

func TestATimerThatIsCancelledWhenAlreadyDueNeverComes(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		mustAsk(t, a, func(ctx context.Context) error {
			err := actors.After(ctx, "x", time.Second, record(&seen, "never"))
			time.Sleep(time.Minute)
			return errors.Join(err, actors.Cancel(ctx, "x"))
		})
		wantNew(t, &seen)
	})
}

func TestTicksNeitherPileUpNorStarveTheMailbox(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		mustAsk(t, a, func(ctx context.Context) error {
			err := actors.Every(ctx, "x", time.Second, record(&seen, "tick"))
			time.Sleep(time.Minute)
			return err
		})
		wantNew(t, &seen, "tick")

		// From here on a tick is always due, yet an ask waits for no more than the tick in hand and the next.
		mustAsk(t, a, func(ctx context.Context) error { return actors.Every(ctx, "x", time.Millisecond, busyFor(time.Second)) })
		synctest.Sleep(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		check.NoError(t, ask(ctx, a, doNothing))
	})
}

func TestTimersEndWithTheirInstance(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		startTicking := func(ctx context.Context) error { return actors.Every(ctx, "tick", time.Minute, record(&seen, "never")) }

		mustTell(t, a, func(ctx context.Context) error { return actors.After(ctx, "crash", time.Second, job(panicBoom)) })
		mustTell(t, a, startTicking)
		synctest.Sleep(time.Hour)
		wantDeadLetters(t, rt, 1, "a", errBoom)

		mustTell(t, a, startTicking)
		mustDo(t, a.Stop)
		synctest.Sleep(time.Hour)
		wantNew(t, &seen)
	})
}

func TestTimersStandStillInAPause(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		addAndStart(t, rt, "a", hooks{
			start: func(ctx context.Context) error { return actors.After(ctx, "x", 10*time.Second, record(&seen, "x")) },
			pause: func(ctx context.Context) error { return actors.After(ctx, "y", 8*time.Second, record(&seen, "y")) },
		}.produce)
		synctest.Sleep(4 * time.Second)
		mustDo(t, rt.Pause)
		synctest.Sleep(time.Hour)
		mustDo(t, rt.Resume)
		synctest.Sleep(6*time.Second - time.Nanosecond)
		wantNew(t, &seen)
		synctest.Sleep(time.Nanosecond)
		wantNew(t, &seen, "x")
		synctest.Sleep(2 * time.Second)
		wantNew(t, &seen, "y")
	})
}

func TestTimersThatAreDueTogetherFireInTheOrderInWhichTheyWereSet(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		for _, key := range []string{"y", "z", "x"} {
			mustTell(t, a, func(ctx context.Context) error { return actors.After(ctx, key, time.Second, record(&seen, key)) })
		}
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "y", "z", "x")
	})
}
