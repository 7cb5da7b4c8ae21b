package actors_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAtTheDeadlineTheBacklogIsDeadLettersAndTheStopHookRunsInItsTurn(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var handled, saved, savedBeforeTheDatabaseClosed atomic.Int32
		db := runtime.Hooks{OnStop: func(context.Context) error {
			savedBeforeTheDatabaseClosed.Store(saved.Load())
			return nil
		}}
		store := actors.New(handler(func(_ context.Context, balance int32) error {
			saved.Add(balance)
			return nil
		}))
		accounts := actors.NewGroup(func(int) actors.Actor[int] {
			var balance int32
			return script[int]{
				receive: func(context.Context, int) error {
					time.Sleep(5 * time.Millisecond)
					balance++
					handled.Add(1)
					return nil
				},
				stop: func(ctx context.Context) error { return store.Tell(ctx, balance) },
			}
		})
		rt.Add("db", db)
		rt.Add("store", store)
		rt.Add("accounts", accounts)
		check.NoError(t, rt.Start(t.Context()))
		for range 3000 { // Each account gets 15 s of work, and the stop timeout is 10 s.
			check.NoError(t, accounts.Ref(1).Tell(t.Context(), 1), accounts.Ref(2).Tell(t.Context(), 1))
		}
		time.Sleep(time.Millisecond)
		wantError(t, rt.ExpectFailure(), context.DeadlineExceeded)
		equal(t, savedBeforeTheDatabaseClosed.Load(), handled.Load())
		for range 6000 - handled.Load() {
			wantError(t, rt.ExpectDeadLetter().Reason, actors.ErrStopped)
		}
	})
}

func TestAnActorThatIsCancelledAtTheDeadlineGetsItsStopHookBeforeLowerPhasesStop(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var order list[string]
		rt.Add("db", runtime.Hooks{OnStop: record(&order, "db")})
		a := actors.New(script[int]{
			receive: func(ctx context.Context, _ int) error {
				<-ctx.Done()
				time.Sleep(time.Second)
				return nil
			},
			stop: func(ctx context.Context) error {
				order.add("saved")
				return ctx.Err()
			},
		}.produce)
		rt.Add("a", a)
		check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), 0))
		wantError(t, rt.ExpectFailure(), context.DeadlineExceeded)
		wantItems(t, &order, "saved", "db")
	})
}

func TestAHungActorIsAbandonedAndItsPeersStillGetTheirHooks(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		addActor(rt, "first", hooks{stop: record(&seen, "stop first")}.produce)
		a := addActor(rt, "a", hooks{start: spawnInto(&child, "child", jobRunner), stop: record(&seen, "stop a")}.produce)
		last := addAndStart(t, rt, "last", hooks{stop: record(&seen, "stop last")}.produce)

		// The child hangs, with three tells and an ask from "last" in its mailbox.
		mustAsk(t, last, func(ctx context.Context) error { return child.Tell(ctx, busyFor(time.Hour)) })
		for range 3 {
			mustTell(t, child, doNothing)
		}
		mustAsk(t, a, doNothing)
		mustTell(t, last, func(ctx context.Context) error {
			wantError(t, ask(ctx, child, doNothing), actors.ErrStopped)
			return nil
		})

		began := time.Now()
		err := rt.ExpectFailure()
		equal(t, time.Since(began), 10*time.Second)
		wantError(t, err, context.DeadlineExceeded, `stop "a"`, `actor "a/child" is handling a actors_test.job, with 4 in its mailbox`)
		straggler, _ := errors.AsType[*phases.Error](err)
		if straggler.Component != "a" || !strings.Contains(straggler.Stack, "time.Sleep") || strings.Contains(err.Error(), `"last"`) {
			t.Errorf("the error blames the wrong actor: %v\n%s", err, straggler.Stack)
		}
		wantDeadLetters(t, rt, 3, "a/child", actors.ErrStopped)
		wantNew(t, &seen, "stop last", "stop a", "stop first")
	})
}

func TestAChildsOwnStopHasItsPhasesTimeout(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child, leaf ref
		childHooks := hooks{start: spawnInto(&leaf, "leaf", jobRunner), stop: record(&seen, "stop child")}
		addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", childHooks.produce)}.produce)
		mustTell(t, leaf, func(ctx context.Context) error {
			<-ctx.Done()
			seen.add("cancelled")
			time.Sleep(time.Hour)
			return nil
		})
		wantError(t, child.Stop(t.Context()), context.DeadlineExceeded, `"a/child/leaf" is handling`)
		wantNewInAnyOrder(t, &seen, "cancelled", "stop child")
	})
}

func TestAMemberStuckInItsFirstMessageIsReportedWithThatMessage(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := actors.NewGroup(func(string) actors.Actor[job] { return jobRunner() })
		rt.Add("g", g)
		mustDo(t, rt.Start)
		mustTell(t, g.Ref("x"), busyFor(time.Hour))
		wantError(t, rt.ExpectFailure(), context.DeadlineExceeded, `actor "g/x" is handling a actors_test.job`)
	})
}

func TestAnAbandonedActorGetsItsStopHookWhenItsCodeReturns(t *testing.T) {
	for name, c := range map[string]struct {
		abort          bool
		wantContextErr error
	}{
		"after a timeout, with a live context":  {false, nil},
		"after Abort, with a cancelled context": {true, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var contextErrs list[error]
				a := addAndStart(t, rt, "a", hooks{stop: func(ctx context.Context) error {
					contextErrs.add(ctx.Err())
					return nil
				}}.produce)
				mustTell(t, a, busyFor(time.Minute))
				if c.abort {
					rt.Abort()
				}
				_ = rt.ExpectFailure() // Other tests check what the error says.
				wantItems(t, &contextErrs)
				synctest.Sleep(time.Minute)
				wantItems(t, &contextErrs, c.wantContextErr)
			})
		})
	}
}

func TestAnAbandonedMemberSavesBeforeItsKeyHasANewMember(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := addGroup(rt, "g", func(int) hooks { return hooks{start: record(&seen, "load"), stop: record(&seen, "save")} })
		check.NoError(t, rt.Start(t.Context()), g.Ref(1).Tell(t.Context(), busyFor(time.Minute)))
		wantError(t, g.Ref(1).Stop(t.Context()), context.DeadlineExceeded)
		wantError(t, g.Ref(1).Tell(t.Context(), doNothing), actors.ErrStopped)
		time.Sleep(time.Minute)
		mustTell(t, g.Ref(1), doNothing)
		wantNew(t, &seen, "load", "save", "load")
	})
}

func TestAnAbandonedActorCannotStartUntilItsCodeHasReturned(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		owned := actors.New(jobRunner)
		mustAsk(t, a, owned.Start)
		mustTell(t, owned, busyFor(time.Hour))
		wantError(t, owned.Stop(t.Context()), context.DeadlineExceeded)
		check.ErrorContains(t, ask(t.Context(), a, owned.Start), "already running")
		synctest.Sleep(time.Hour)
		mustAsk(t, a, owned.Start)
		mustAsk(t, owned, doNothing)
	})
}
