package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestMessagesAreKeptUntilTheStartAndHandledInOrder(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addActor(rt, "a", recordingHooks(&seen, "a").produce)
		mustTell(t, a, record(&seen, "1"))
		mustTell(t, a, record(&seen, "2"))
		wantNew(t, &seen)
		mustDo(t, rt.Start)
		mustTell(t, a, record(&seen, "3"))
		wantNew(t, &seen, "start a", "1", "2", "3")
	})
}

func TestMessagesForAnActorThatNeverStartsAreDeadLetters(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := actors.New(jobRunner)
		rt.Add("a", a, runtime.Manual())
		mustDo(t, rt.Start)
		mustTell(t, a, doNothing)
		asked := inBackground(func(ctx context.Context) error { return ask(ctx, a, doNothing) })
		check.ErrorContains(t, rt.ExpectFailure(), "1 message(s) became dead letters")
		wantError(t, <-asked, actors.ErrStopped, "before it was started")
		wantDeadLetters(t, rt, 1, "a", actors.ErrStopped)
	})
}

func TestTellWithADoneContextIsRefused(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		expired, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		wantError(t, a.Tell(expired, record(&seen, "handled")), context.DeadlineExceeded)
		wantNew(t, &seen)
	})
}

func TestAMailboxIsBoundedByDefault(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, busyFor(time.Second))
		for range 4096 {
			check.NoError(t, a.TryTell(t.Context(), doNothing))
		}
		wantError(t, a.TryTell(t.Context(), doNothing), actors.ErrFull)
	})
}

func TestAFullMailboxMakesSendersWaitInTurn(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(10))
		for range 1 + 10 { // The actor handles the first message, and the others fill its mailbox.
			mustTell(t, a, busyFor(time.Second))
		}
		first := inBackground(func(ctx context.Context) error { return a.Tell(ctx, record(&seen, "1")) })
		impatient := inBackground(func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
			defer cancel()
			return a.Tell(ctx, record(&seen, "never"))
		})
		second := inBackground(func(ctx context.Context) error { return a.Tell(ctx, record(&seen, "2")) })

		began := time.Now()
		check.NoError(t, <-first)
		equal(t, time.Since(began), time.Second)
		check.NoError(t, <-second)
		equal(t, time.Since(began), 2*time.Second)
		wantError(t, <-impatient, context.DeadlineExceeded)
		mustAsk(t, a, doNothing)
		wantNew(t, &seen, "1", "2")
	})
}

func TestRefuseTurnsTheNewestMessageAway(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(1), actors.WhenFull(actors.Refuse))
		mustTell(t, a, busyFor(time.Second))
		mustTell(t, a, record(&seen, "1"))
		wantError(t, a.Tell(t.Context(), record(&seen, "2")), actors.ErrFull)
		wantError(t, ask(t.Context(), a, record(&seen, "3")), actors.ErrFull)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "1")
	})
}

func TestEveryDropIsADeadLetterOrItsAskersError(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(2), actors.WhenFull(actors.DropOldest))
		mustTell(t, a, busyFor(time.Second))
		asked := inBackground(func(ctx context.Context) error { return ask(ctx, a, record(&seen, "0")) })
		mustTell(t, a, record(&seen, "1"))
		mustTell(t, a, record(&seen, "2"))
		mustTell(t, a, record(&seen, "3"))
		check.NoError(t, a.TryTell(t.Context(), record(&seen, "4")))
		wantError(t, <-asked, actors.ErrFull)
		wantDeadLetters(t, rt, 2, "a", actors.ErrFull)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "3", "4")
	})
}

func TestAnAskThatIsDroppedAfterItsAskerHasLeftIsADeadLetter(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(1), actors.WhenFull(actors.DropOldest))
		mustTell(t, a, busyFor(2*time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, ask(ctx, a, doNothing), context.DeadlineExceeded)
		mustTell(t, a, doNothing)
		wantDeadLetters(t, rt, 1, "a", actors.ErrFull)
	})
}

func TestAnErrorFailsOneMessageAndKeepsTheInstance(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", recordingHooks(&seen, "a").produce)
		mustTell(t, a, returnBoom)
		wantDeadLetters(t, rt, 1, "a", errBoom)
		wantError(t, ask(t.Context(), a, returnBoom), errBoom)
		mustTell(t, a, record(&seen, "next"))
		wantNew(t, &seen, "start a", "next")
	})
}
