package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
)

func TestAStoredTellIsHandledWithoutAnyoneTouchingItsKey(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		newProcess(t, path, nil).tell("ann", "before the start")
		p := startProcess(t, path, nil)
		want(t, "at the start", storedState(t, path, "ann"), `{"Entries":["before the start"]}`)
		p.tell("bob", "own")
		want(t, "at once", storedState(t, path, "bob"), `{"Entries":["own"]}`)
		newProcess(t, path, nil).tell("cat", "another's")
		time.Sleep(time.Second)
		want(t, "at the next poll", storedState(t, path, "cat"), `{"Entries":["another's"]}`)
		want(t, "messages left", query(t, path, "SELECT count(*) FROM curtain_messages"), "0")
	})
}

func TestAnAskComesAfterEveryTellThatHadReturned(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p, other := startProcess(t, path, nil), newProcess(t, path, nil)
		p.add("ann", "a")
		other.tell("ann", "b")
		p.wantJournal("ann", "a b")

		p.add("bob", "a")
		backlog := numbers(2*storage.PageRows + 1)
		other.tell("bob", backlog...)
		want(t, "behind pages of another process's tells", p.add("bob", "z"), "a "+strings.Join(backlog, " ")+" z")
	})
}

func TestOneProcessRunsEachHandlerOnceHoweverTellsAndAsksMix(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var runs atomic.Int64
		p := startProcess(t, path, func(context.Context, string, *journal, entry) error { runs.Add(1); return nil }, actors.Capacity(2))
		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := range 20 {
					text := fmt.Sprintf("<%d.%d>", caller, i)
					p.tell("ann", text)
					if !strings.Contains(p.add("ann", ""), text) {
						t.Errorf("an ask overtook the tell %s", text)
					}
				}
			})
		}
		callers.Wait()
		want(t, "runs of the handler", runs.Load(), 8*20*2)
	})
}

func TestASecondOwnerLoadsAgain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		one, two := startProcess(t, path, nil), startProcess(t, path, nil)
		for _, key := range []string{"read", "written", "deleted"} {
			one.add(key, "a")
			two.add(key, "b")
		}
		one.wantJournal("read", "a b")
		want(t, "after a stale write", one.add("written", "c"), "a b c")
		check.NoError(t, two.Delete(t.Context(), "deleted"))
		two.add("deleted", "anew")
		want(t, "after a deletion", one.add("deleted", "c"), "anew c")
	})
}

func TestAnErrorIsNotJudgedOnAStaleState(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		cNeedsTwoBefore := func(_ context.Context, _ string, j *journal, e entry) error {
			if e.Text == "c" && len(j.Entries) < 3 {
				return errRejected
			}
			return nil
		}
		one, two := startProcess(t, path, cNeedsTwoBefore), startProcess(t, path, cNeedsTwoBefore)
		one.add("ann", "a")
		two.add("ann", "b")
		want(t, "the journal", one.add("ann", "c"), "a b c")
	})
}

func TestTwoOwnersThatTakeOneStoredTellApplyItOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		newForwarder := func() (p *process) { // its key "ann" tells "bob" each entry
			p = newProcess(t, path, func(ctx context.Context, key string, _ *journal, e entry) error {
				if key != "ann" || e.Text == "" {
					return nil
				}
				return p.Ref("bob").Tell(ctx, entry{Text: e.Text})
			})
			return p
		}
		frozen, other := newForwarder(), newForwarder()
		frozen.tell("ann", "a")
		release := frozen.store.blockNextCommit()
		check.NoError(t, frozen.Runtime.Start(t.Context()))
		synctest.Wait()
		check.NoError(t, other.Runtime.Start(t.Context()))
		synctest.Wait()
		release <- nil
		frozen.wantJournal("ann", "a")
		frozen.wantJournal("bob", "a")
	})
}

func TestAStoredMessageThatKeepsFailingIsSetAsideAndCanBeSentAgain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var fixed atomic.Bool
		flaky := 0
		p := startProcess(t, path, func(_ context.Context, _ string, _ *journal, e entry) error {
			switch {
			case e.Text == "flaky":
				if flaky++; flaky < 3 {
					return errRejected
				}
			case e.Text == "bad" && !fixed.Load():
				return errRejected
			case e.Text == "worse":
				panic("boom\x00\xff")
			}
			return nil
		})
		began := time.Now()
		p.tell("ann", "flaky", "bad", "good")
		p.wantJournal("ann", "flaky good")
		if time.Since(began) > 5*time.Second {
			t.Errorf("the key was held up for %v", time.Since(began))
		}
		event := p.ExpectDeadLetter()
		want(t, "the event's path", event.Path, "journals/ann")
		want(t, "the event's message", event.Message.(entry).Text, "bad")
		wantError(t, event.Reason, errRejected)
		p.tell("bob", "worse")
		p.ExpectDeadLetter()

		first, err := p.DeadLetters(t.Context(), 0, 1)
		check.NoError(t, err)
		second, err := p.DeadLetters(t.Context(), first[0].ID, 10)
		check.NoError(t, err)
		want(t, "the lengths of the pages", []int{len(first), len(second)}, []int{1, 1})
		want(t, "the first letter's key", first[0].Key, "ann")
		want(t, "the first letter's message", first[0].Message.Text, "bad")
		want(t, "the first letter's reason", first[0].Reason, "rejected")
		want(t, "the second letter's reason", second[0].Reason, "panic: boom\ufffd\ufffd")

		fixed.Store(true)
		check.NoError(t, errors.Join(p.Resend(t.Context(), first[0]), p.Resend(t.Context(), first[0]), p.Discard(t.Context(), second[0])))
		want(t, "the state", storedState(t, path, "ann"), `{"Entries":["flaky","good","bad"]}`)
		want(t, "dead letters", query(t, path, "SELECT count(*) FROM curtain_dead_letters"), "0")
	})
}

func TestABacklogIsReadInPagesByABoundedNumberOfKeys(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		const keys = 1500
		var handled atomic.Int64
		proceed := make(chan struct{})
		var p *process
		p = newProcess(t, path, func(ctx context.Context, key string, _ *journal, _ entry) (err error) {
			if key != "source" {
				handled.Add(1)
				<-proceed
				return nil
			}
			for _, key := range numbers(keys) {
				err = errors.Join(err, p.Ref(key).Tell(ctx, entry{Text: "a"}))
			}
			return err
		})
		check.NoError(t, p.Runtime.Start(t.Context()))
		p.add("source", "go")
		time.Sleep(2 * time.Second)
		want(t, "keys at work", handled.Load(), 1024)
		close(proceed)
		time.Sleep(100 * time.Millisecond)
		want(t, "messages handled", handled.Load(), keys)
		want(t, "messages left", query(t, path, "SELECT count(*) FROM curtain_messages"), "0")
	})
}
