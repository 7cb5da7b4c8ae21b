package actors_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/idle"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAnIdleActorStops(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		ticking := hooks{
			start: func(ctx context.Context) error { return actors.Every(ctx, "tick", time.Second, job(doNothing)) },
			stop:  record(&seen, "stop"),
		}
		addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", ticking.produce, actors.IdleTimeout(time.Minute))}.produce)
		for range 3 {
			synctest.Sleep(50 * time.Second)
			mustTell(t, child, doNothing)
		}
		mustDo(t, rt.Pause)
		synctest.Sleep(time.Hour)
		mustDo(t, rt.Resume)
		synctest.Sleep(59 * time.Second)
		wantNew(t, &seen)
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "stop")
		wantError(t, child.Tell(t.Context(), doNothing), actors.ErrStopped)
	})
}

func TestAnActorThatOwesAReplyIsNotIdle(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner, actors.IdleTimeout(time.Second))
		check.NoError(t, askAnsweredByTimer(t.Context(), a, "later", time.Minute))
		synctest.Sleep(time.Minute)
		equal(t, len(rt.Running()), 0)
	})
}

func TestIdleTimeStandsStillInAPause(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		b := addBank(rt)
		check.NoError(t, rt.Start(t.Context()))
		b.deposit(t, 1)
		for range 5 {
			equal(t, len(b.accounts.Keys()), 1)
			time.Sleep(time.Minute + time.Millisecond)
			check.NoError(t, rt.Pause(t.Context()))
			time.Sleep(time.Hour)
			check.NoError(t, rt.Resume(t.Context()))
		}
		equal(t, len(b.accounts.Keys()), 0)
	})
}

func TestWhatKeepsAMemberFromPassivating(t *testing.T) {
	const idleTimeout, long = 5*time.Minute + time.Millisecond, 12 * time.Minute
	longWork := job(func(ctx context.Context) error { return sleepUnlessCancelled(ctx, long) })
	longTask := job(func(ctx context.Context) error { return scope.Go(ctx, "task", longWork) })
	longTimer := job(func(ctx context.Context) error { return actors.After(ctx, "t", long, job(doNothing)) })
	var timerChain job
	timerChain = func(ctx context.Context) error { return actors.After(ctx, "again", time.Minute, timerChain) }
	ticks := func(ctx context.Context) error { return actors.Every(ctx, "t", time.Second, job(doNothing)) }
	ticksWithTasks := func(ctx context.Context) error { return actors.Every(ctx, "t", time.Minute, longTask) }
	ticksThatTell := func(ctx context.Context) error {
		child, err := actors.Spawn(ctx, "child", jobRunner)
		self := actors.Self[job](ctx)
		tick := job(func(ctx context.Context) error {
			return errors.Join(child.Tell(ctx, doNothing), self.Tell(ctx, doNothing))
		})
		return errors.Join(err, actors.Every(ctx, "t", time.Second, tick))
	}
	for name, c := range map[string]struct {
		onStart, message job
		forChild         bool // The member passes the message on to a new child.
		keptFor          time.Duration
	}{
		"a message":                        {message: longWork, keptFor: long},
		"a message's task":                 {message: longTask, keptFor: long},
		"a message's one-shot timer":       {message: longTimer, keptFor: long},
		"a child's message":                {message: longWork, forChild: true, keptFor: long},
		"a child's task":                   {message: longTask, forChild: true, keptFor: long},
		"a child's one-shot timer":         {message: longTimer, forChild: true, keptFor: long},
		"not the task of OnStart":          {onStart: longTask},
		"not the timer of OnStart":         {onStart: longTimer},
		"not ticks":                        {message: ticks},
		"not a tick's task":                {message: ticksWithTasks},
		"not a timer that a timer sets":    {message: timerChain, keptFor: time.Minute},
		"not the messages that ticks send": {message: ticksThatTell},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var stoppedAfter list[time.Duration]
				began := time.Now()
				onStop := func(context.Context) error {
					stoppedAfter.add(time.Since(began))
					return nil
				}
				g := addGroup(rt, "g", func(int) hooks { return hooks{start: c.onStart, stop: onStop} }, actors.IdleTimeout(idleTimeout))
				mustDo(t, rt.Start)
				mustTell(t, g.Ref(1), func(ctx context.Context) error {
					if !c.forChild {
						return runIfSet(ctx, c.message)
					}
					child, err := actors.Spawn(ctx, "child", jobRunner)
					return errors.Join(err, child.Tell(ctx, c.message))
				})
				synctest.Sleep(time.Hour)
				wantItems(t, &stoppedAfter, c.keptFor+idleTimeout)
			})
		})
	}
}

func TestAMemberThatHoldsAForwardedReplyStays(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		members := actors.NewGroup(func(int) actors.Actor[question] {
			var waiting actors.Reply[string]
			return actors.Func[question](func(_ context.Context, q question) error {
				waiting.Send(q.text)
				waiting = q.reply
				return nil
			})
		})
		router := actors.New(handler(members.Ref(1).Tell))
		rt.Add("members", members)
		rt.Add("router", router)
		check.NoError(t, rt.Start(t.Context()))
		time.AfterFunc(time.Hour, func() { equal(t, members.Ref(1).Tell(t.Context(), question{text: "news"}), nil) })
		news, err := askText(t.Context(), router, "")
		check.NoError(t, err)
		equal(t, news, "news")
	})
}

func TestNothingThatATickCausesKeepsAMemberFromPassivating(t *testing.T) {
	var children atomic.Int32
	for name, tick := range map[string]job{
		"a tick that panics":      panicBoom,
		"a tick whose task fails": startFailingTask,
		"a tick that spawns a child": func(ctx context.Context) error {
			child, err := actors.Spawn(ctx, fmt.Sprint("child", children.Add(1)), jobRunner)
			if err != nil {
				return err
			}
			return errors.Join(child.Tell(ctx, doNothing), child.Stop(ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newSilentRuntime() // A tick that panics is a dead letter.
				defer rt.Close(context.Background())
				member := hooks{start: func(ctx context.Context) error { return actors.Every(ctx, "t", 4*time.Minute, tick) }}
				g := actors.NewGroup(func(int) actors.Actor[job] { return member })
				rt.Add("g", g)
				mustDo(t, rt.Start)
				mustTell(t, g.Ref(1), doNothing)
				equal(t, len(g.Keys()), 1)
				synctest.Sleep(time.Hour)
				equal(t, len(g.Keys()), 0)
			})
		})
	}
}

func TestWhatATickTellsItsActorLetsTheRuntimeSleep(t *testing.T) {
	connect := func(ctx context.Context) error {
		return scope.Go(ctx, "connection", func(ctx context.Context) error { return sleepUnlessCancelled(ctx, 100*time.Hour) })
	}
	tick := job(func(ctx context.Context) error { return actors.Self[job](ctx).Tell(ctx, connect) })
	ticking := hooks{start: func(ctx context.Context) error { return actors.Every(ctx, "t", 25*time.Second, tick) }}
	for name, opts := range map[string][]actors.Option{"with IdleTimeout": {actors.IdleTimeout(24 * time.Hour)}, "without": nil} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				rt.Add("idle", idle.New(rt, time.Minute))
				addAndStart(t, rt, "a", ticking.produce, opts...)
				synctest.Sleep(10 * time.Minute)
				if len(rt.Holds()) == 0 {
					t.Error("the runtime is still awake")
				}
			})
		})
	}
}

func TestAMemberWhoseTimersMessageWasDroppedPassivates(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := addGroup(rt, "g", func(int) hooks { return hooks{} }, actors.Capacity(1), actors.WhenFull(actors.DropOldest))
		member := g.Ref(1)
		mustDo(t, rt.Start)
		// The timer's message goes by way of the stash into the mailbox, where the next tell drops it.
		mustTell(t, member, func(ctx context.Context) error { return actors.After(ctx, "t", time.Second, job(stash)) })
		synctest.Sleep(2 * time.Second)
		mustTell(t, member, func(ctx context.Context) error {
			err := actors.Unstash(ctx)
			time.Sleep(time.Second)
			return err
		})
		mustTell(t, member, doNothing)
		synctest.Sleep(time.Hour)
		wantDeadLetters(t, rt, 1, "g/1", actors.ErrFull)
		equal(t, len(g.Keys()), 0)
	})
}

func TestAMembersStopHookEndsBeforeItsSuccessorStarts(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		slowSave := func(context.Context) error {
			time.Sleep(time.Second)
			seen.add("save")
			return nil
		}
		g := addGroup(rt, "g", func(string) hooks { return hooks{start: record(&seen, "load"), stop: slowSave} })
		x := g.Ref("x")
		mustDo(t, rt.Start)
		mustAsk(t, x, doNothing)

		synctest.Sleep(5 * time.Minute) // The member begins to passivate.
		equal(t, len(g.Keys()), 1)
		began := time.Now()
		mustAsk(t, x, record(&seen, "asked in the passivation"))
		equal(t, time.Since(began), time.Second)
		wantNew(t, &seen, "load", "save", "load", "asked in the passivation")

		stopped := inBackground(x.Stop)
		wantError(t, x.TryTell(t.Context(), doNothing), actors.ErrFull)
		began = time.Now()
		mustAsk(t, x, record(&seen, "asked in the stop"))
		equal(t, time.Since(began), time.Second)
		check.NoError(t, <-stopped)
		wantNew(t, &seen, "save", "load", "asked in the stop")

		synctest.Sleep(time.Hour)
		wantNew(t, &seen, "save")
		equal(t, len(g.Keys()), 0)
	})
}

func TestNoSendFailsAsAMemberPassivates(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := addGroup(rt, "g", func(string) hooks { return hooks{} }, actors.IdleTimeout(time.Second))
		mustDo(t, rt.Start)
		for range 5000 {
			check.NoError(t, g.Ref("x").TryTell(t.Context(), record(&seen, "handled")))
			time.Sleep(time.Second) // Unlike advance, this lets the next send race with the passivation.
		}
		equal(t, len(seen.take()), 5000)
	})
}

func TestMembersThatFallIdleTogetherTakeTurnsToSave(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var saving atomic.Int32
		var savingAtOnce list[int32]
		save := func(context.Context) error {
			savingAtOnce.add(saving.Add(1))
			time.Sleep(100 * time.Millisecond)
			saving.Add(-1)
			return nil
		}
		g := addGroup(rt, "g", func(int) hooks { return hooks{stop: save} })
		mustDo(t, rt.Start)
		for key := range 3000 {
			mustTell(t, g.Ref(key), doNothing)
		}
		synctest.Sleep(10 * time.Minute)
		equal(t, len(g.Keys()), 0)
		equal(t, slices.Max(savingAtOnce.all()), 256)
	})
}
