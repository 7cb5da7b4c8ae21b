package durable_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/pause/idle"
	"github.com/curtain/curtain/phases"
)

func TestAPauseCommitsWorkInProgressAndThenTouchesNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, takesASecond)
		p.tell("ann", "a", "b", "c")
		check.NoError(t, p.Runtime.Start(t.Context()))
		inProgress, behind := p.beginAdd("bob", "a"), p.beginAdd("ann", "d")
		began := time.Now()
		check.NoError(t, p.Runtime.Pause(t.Context()))
		want(t, "the pause took", time.Since(began), time.Second)
		want(t, "the state", query(t, path, "SELECT state FROM curtain_keys WHERE key = 'ann'"), `{"Entries":["a"]}`)
		check.NoError(t, inProgress.wait().err)

		p.tell("bob", "b")
		later := p.beginAdd("bob", "")
		calls := func() int64 { return p.store.polls.Load() + p.store.loads.Load() + p.store.commits.Load() }
		before := calls()
		time.Sleep(time.Hour)
		want(t, "calls to the store in the pause", calls()-before, 0)
		want(t, "an ask was answered in the pause", behind.isDone() || later.isDone(), false)

		check.NoError(t, p.Runtime.Resume(t.Context()))
		want(t, "the ask behind the backlog", behind.wait().journal, "a b c d")
		want(t, "the ask that came in the pause", later.wait().journal, "a b")
	})
}

func TestARunningHandlerCanAskAnotherKeyThroughAPauseOrAStop(t *testing.T) {
	for name, halt := range map[string]func(*process) error{
		"pause": func(p *process) error { return p.Runtime.Pause(p.t.Context()) },
		"stop":  func(p *process) error { return p.Runtime.Stop(p.t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, path string) {
				var p *process
				p = startProcess(t, path, func(ctx context.Context, key string, _ *journal, _ entry) (err error) {
					if key == "ann" {
						time.Sleep(time.Second)
						check.NoError(t, p.Ref("bob").Tell(t.Context(), entry{Text: "told"}))
						_, err = ask(ctx, p.Ref("bob"), "asked")
					}
					return err
				})
				inProgress := p.beginAdd("ann", "a")
				check.NoError(t, errors.Join(halt(p), inProgress.wait().err))
				want(t, "the state", storedState(t, path, "bob"), `{"Entries":["told","asked"]}`)
			})
		})
	}
}

func TestAStopFinishesWorkInProgressAndLeavesTheRestStored(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, func(ctx context.Context, key string, j *journal, e entry) error {
			if key == "failing" {
				return errRejected
			}
			return takesASecond(ctx, key, j, e)
		})
		p.tell("ann", "a", "b", "c")
		p.tell("failing", "a")
		check.NoError(t, p.Runtime.Start(t.Context()))
		behind := p.beginAdd("ann", "d")
		began := time.Now()
		check.NoError(t, p.Runtime.Stop(t.Context()))
		want(t, "the stop took", time.Since(began), time.Second)
		wantError(t, behind.wait().err, actors.ErrStopped)
		wantError(t, p.tryAdd("ann", "e"), actors.ErrStopped)
		p.tell("ann", "f")
		want(t, "messages left", query(t, path, "SELECT count(*) FROM curtain_messages"), "4")
		check.NoError(t, p.Close(t.Context()))
		wantError(t, p.Ref("ann").Tell(t.Context(), entry{}), durable.ErrUnavailable, "closed")

		next := startProcess(t, path, nil)
		next.wantJournal("ann", "a b c f")
		next.wantJournal("failing", "a")
	})
}

func TestAGroupThatClosesWhilePausedLosesNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, nil)
		p.add("ann", "a")
		check.NoError(t, p.Runtime.Pause(t.Context()))
		p.tell("ann", "b")
		waiting := p.beginAdd("bob", "a")
		check.NoError(t, p.Close(t.Context()))
		next := startProcess(t, path, nil)
		next.wantJournal("ann", "a b")
		next.wantJournal("bob", waiting.wait().journal) // the entry is stored only if the ask was answered
	})
}

func TestAHandlerThatOutlastsTheStopCommitsNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, func(context.Context, string, *journal, entry) error { time.Sleep(time.Minute); return nil })
		p.tell("ann", "a")
		asker := p.beginAdd("bob", "a")
		wantError(t, p.ExpectFailure(), context.DeadlineExceeded) // closes the runtime
		synctest.Wait()
		want(t, "the asker has been told", asker.isDone() && asker.err != nil, true)
		time.Sleep(time.Minute)
		next := startProcess(t, path, nil)
		next.wantJournal("ann", "a")
		next.wantJournal("bob", "")
	})
}

func TestAnAskBeforeTheStartWaitsForIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, nil)
		var early []*pendingAsk
		for _, key := range numbers(50) {
			p.tell(key, "a")
			early = append(early, p.beginAdd(key, "b"))
		}
		check.NoError(t, p.Runtime.Start(t.Context()))
		for _, a := range early {
			check.NoError(t, a.wait().err)
			want(t, "the answer", a.journal, "a b")
		}
	})
}

func TestAStrictHoldCancelsAHandlerAndItsMessageComesAgain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		runs := 0
		p := startProcess(t, path, func(ctx context.Context, _ string, _ *journal, _ entry) error {
			if runs++; runs == 1 {
				<-ctx.Done()
			}
			return nil
		})
		p.tell("ann", "a", "b")
		synctest.Wait()
		check.NoError(t, p.Hold(t.Context(), "not the leader", pause.Strict()))
		time.Sleep(time.Minute)
		want(t, "the state during the hold", storedState(t, path, "ann"), "")
		check.NoError(t, p.Release(t.Context(), "not the leader"))
		want(t, "the state", storedState(t, path, "ann"), `{"Entries":["a","b"]}`)
	})
}

func TestPollsDoNotKeepARuntimeAwake(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, nil)
		p.Add("idle", idle.New(p.Runtime.Runtime, 10*time.Second))
		check.NoError(t, p.Runtime.Start(t.Context()))
		p.add("ann", "a")
		time.Sleep(25 * time.Second)
		want(t, "the state", p.State(), phases.StatePaused)
	})
}

func TestAKeyPassivatesOnlyAfterItsCommit(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		runs := 0
		p := startProcess(t, path, func(context.Context, string, *journal, entry) error { runs++; return nil }, actors.IdleTimeout(time.Millisecond))
		release := p.store.blockNextCommit()
		first := p.beginAdd("ann", "a")
		time.Sleep(time.Second)
		second := p.beginAdd("ann", "b")
		release <- nil
		check.NoError(t, first.wait().err)
		want(t, "the journal", second.wait().journal, "a b")
		want(t, "runs of the handler", runs, 2)

		check.NoError(t, p.Ref("ann").Stop(t.Context()))
		p.wantJournal("ann", "a b")
		want(t, "loads", p.store.loads.Load(), 3)
	})
}
