package actors_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// A bank is a group of accounts, and a database that the accounts load from and save to.
// The tests use one key, so the database holds one balance.
type bank struct {
	accounts *actors.Group[string, question]
	down     atomic.Bool
	stored   atomic.Int64
}

// addBank adds a bank's group to the runtime. An account adds 1 for each message, and answers with its balance.
func addBank(rt *runtimetest.Runtime, opts ...actors.Option) *bank {
	b := new(bank)
	b.accounts = actors.NewGroup(func(string) actors.Actor[question] {
		var balance int64
		return script[question]{
			start: func(context.Context) error {
				if b.down.Load() {
					return errDown
				}
				balance = b.stored.Load()
				return nil
			},
			stop: func(context.Context) error {
				if b.down.Load() {
					return errDown
				}
				b.stored.Store(balance)
				return nil
			},
			receive: func(_ context.Context, q question) error {
				balance++
				q.reply.Send(fmt.Sprint(balance))
				return nil
			},
		}
	}, opts...)
	rt.Add("accounts", b.accounts)
	return b
}

// beginOutage takes the database down for d.
func (b *bank) beginOutage(d time.Duration) {
	b.down.Store(true)
	time.AfterFunc(d, func() { b.down.Store(false) })
}

// deposit tells the account "ann" n messages.
func (b *bank) deposit(t *testing.T, n int) {
	t.Helper()
	for range n {
		check.NoError(t, b.accounts.Ref("ann").Tell(t.Context(), question{}))
	}
}

func TestAnOutageOfAMembersDatabaseLosesNothing(t *testing.T) {
	atPassivation := func(t *testing.T, b *bank, d time.Duration) {
		b.deposit(t, 50)
		time.Sleep(5*time.Minute - time.Millisecond)
		b.beginOutage(d)
		time.Sleep(time.Second)
		b.deposit(t, 50)
	}
	atStart := func(t *testing.T, b *bank, d time.Duration) {
		b.beginOutage(d)
		b.deposit(t, 100)
	}
	for name, begin := range map[string]func(*testing.T, *bank, time.Duration){"at passivation": atPassivation, "at the start": atStart} {
		for then, c := range map[string]struct {
			lasts time.Duration
			do    func(*testing.T, *runtimetest.Runtime)
		}{
			"that lasts most of a minute": {55 * time.Second, func(*testing.T, *runtimetest.Runtime) { time.Sleep(time.Minute) }},
			"that a close meets":          {3 * time.Second, func(*testing.T, *runtimetest.Runtime) {}},
			"that lasts through a pause": {time.Hour, func(t *testing.T, rt *runtimetest.Runtime) {
				check.NoError(t, rt.Pause(t.Context()))
				time.Sleep(time.Hour)
				check.NoError(t, rt.Resume(t.Context()))
			}},
		} {
			t.Run(name+" "+then, func(t *testing.T) {
				onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
					b := addBank(rt)
					check.NoError(t, rt.Start(t.Context()))
					begin(t, b, c.lasts)
					c.do(t, rt)
					check.NoError(t, rt.Close(t.Context()))
					equal(t, b.stored.Load(), 100)
				})
			})
		}
	}
}

func TestCloseReportsTheStateThatALongOutageLost(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		b := addBank(rt)
		check.NoError(t, rt.Start(t.Context()))
		b.deposit(t, 1)
		synctest.Wait()
		b.beginOutage(7 * time.Minute)
		time.Sleep(time.Hour)
		equal(t, len(b.accounts.Keys()), 0)
		wantError(t, rt.ExpectFailure(), errDown, `"accounts/ann": its state was lost`)
	})
}

func TestCloseReportsTheLostStateOfAMemberThatStoppedItself(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := addGroup(rt, "g", func(int) hooks { return hooks{stop: returnBoom} })
		mustDo(t, rt.Start)
		mustTell(t, g.Ref(1), func(ctx context.Context) error { return actors.Self[job](ctx).Stop(ctx) })
		synctest.Sleep(2 * time.Minute)
		wantError(t, rt.ExpectFailure(), errBoom)
	})
}

func TestASaveThatFailsWithACancellationOfItsOwnIsTriedAgain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failures := eventsOf[phases.Failed](rt)
		var tries atomic.Int32
		save := func(ctx context.Context) error {
			if tries.Add(1) == 1 && ctx.Err() == nil { // The database's connection was cancelled, and the hook was not.
				return fmt.Errorf("connection closed: %w", context.Canceled)
			}
			return nil
		}
		g := addGroup(rt, "g", func(int) hooks { return hooks{stop: save} })
		mustDo(t, rt.Start)
		mustTell(t, g.Ref(1), doNothing)
		synctest.Sleep(10 * time.Minute)
		equal(t, tries.Load(), 2)
		equal(t, len(failures.all()), 1)
	})
}

func TestAMemberThatCannotStartForAMinuteGivesUpItsMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		b, letters := addBank(rt), eventsOf[phases.DeadLetter](rt)
		check.NoError(t, rt.Start(t.Context()))
		b.beginOutage(time.Hour)
		b.deposit(t, 1)
		time.Sleep(59 * time.Second)
		equal(t, len(letters.all()), 0)
		wantError(t, rt.ExpectDeadLetter().Reason, errDown)
	})
}

func TestAnAskerGetsTheErrorOfAStartWithinASecond(t *testing.T) {
	for name, opts := range map[string][]actors.Option{
		"with no policy":       nil,
		"with ActionStop":      {actors.Supervise(phases.Policy{Action: phases.ActionStop})},
		"with a long back-off": {actors.Supervise(phases.Policy{MinBackoff: time.Minute})},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				b := addBank(rt, opts...)
				check.NoError(t, rt.Start(t.Context()))
				b.beginOutage(10 * time.Second)
				began := time.Now()
				_, err := askText(t.Context(), b.accounts.Ref("ann"), "")
				wantError(t, err, errDown)
				if took := time.Since(began); took > time.Second {
					t.Errorf("the asker waited %v", took)
				}
			})
		})
	}
}

func TestAnAskerBehindAFullMailboxSoonGetsTheStartsError(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := addGroup(rt, "g", func(int) hooks { return hooks{start: returnBoom} }, actors.Capacity(2))
		mustDo(t, rt.Start)
		mustTell(t, g.Ref(1), doNothing)
		mustTell(t, g.Ref(1), doNothing)
		began := time.Now()
		wantError(t, ask(t.Context(), g.Ref(1), doNothing), errBoom)
		if took := time.Since(began); took > 3*time.Second {
			t.Errorf("the asker waited %v", took)
		}
		synctest.Sleep(2 * time.Minute)
		wantDeadLetters(t, rt, 2, "g/1", errBoom)
	})
}

func TestAKeysPIDOutlivesABriefFailureToStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		upAt := time.Now().Add(3 * time.Second)
		load := func(context.Context) error {
			if time.Now().Before(upAt) {
				return errDown
			}
			return nil
		}
		g := addGroup(rt, "g", func(int) hooks { return hooks{start: load} })
		mustDo(t, rt.Start)
		pid := g.Ref(1).PID()
		wantError(t, ask(t.Context(), g.Ref(1), doNothing), errDown)
		synctest.Sleep(10 * time.Second)
		mustAsk(t, g.Ref(1), doNothing)
		sendToPID(pid, record(&seen, "by PID"))
		wantNew(t, &seen, "by PID")
	})
}

func TestAMemberThatUsesUpItsRestartsEndsAlone(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := addGroup(rt, "g", func(key string) hooks {
			if key == "bad" {
				return hooks{start: returnBoom}
			}
			return hooks{}
		}, actors.Supervise(phases.Policy{}))
		mustDo(t, rt.Start)
		wantError(t, ask(t.Context(), g.Ref("bad"), doNothing), actors.ErrStopped, "boom")
		for range 11 { // A policy allows ten restarts by default.
			mustCrash(t, g.Ref("x"))
		}
		equal(t, len(g.Keys()), 0)
		mustAsk(t, g.Ref("x"), doNothing)
	})
}
