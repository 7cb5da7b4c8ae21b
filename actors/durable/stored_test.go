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
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/storage"
)

// numbers returns "0", "1" and so on.
func numbers(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

func TestAStoredTellIsHandledWithoutAnyoneTouchingItsKey(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		newProcess(t, path, nil).tell("ann", "before the start")
		p := start(t, path, nil)
		want(t, "at the start", stored(t, path, "ann"), `{"Entries":["before the start"]}`)
		p.tell("bob", "own")
		want(t, "at once", stored(t, path, "bob"), `{"Entries":["own"]}`)
		newProcess(t, path, nil).tell("cat", "another's")
		time.Sleep(time.Second)
		want(t, "at the next poll", stored(t, path, "cat"), `{"Entries":["another's"]}`)
		want(t, "messages left", query(t, path, "SELECT count(*) FROM curtain_messages"), "0")
	})
}

func TestAnAskComesAfterEveryTellThatHadReturned(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		p, other := start(t, path, nil), newProcess(t, path, nil)
		p.add("ann", "a")
		other.tell("ann", "b")
		p.wantJournal("ann", "a b")

		p.add("bob", "a")
		backlog := numbers(2*storage.PageRows + 1)
		other.tell("bob", backlog...)
		want(t, "behind pages of another's tells", p.add("bob", "z"), "a "+strings.Join(backlog, " ")+" z")
	})
}

func TestOneProcessRunsEachHandlerOnceHoweverTellsAndAsksMix(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		var runs atomic.Int64
		p := start(t, path, func(context.Context, string, *journal, entry) error { runs.Add(1); return nil }, actors.Capacity(2))
		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := range 20 {
					text := fmt.Sprintf("<%d.%d>", caller, i)
					if p.tell("ann", text); !strings.Contains(p.add("ann", ""), text) {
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
	inBubble(t, func(t *testing.T, path string) {
		one, two := start(t, path, nil), start(t, path, nil)
		for _, key := range []string{"read", "written", "deleted"} {
			one.add(key, "a")
			two.add(key, "b")
		}
		one.wantJournal("read", "a b")
		want(t, "after a stale write", one.add("written", "c"), "a b c")
		check(t, two.Delete(t.Context(), "deleted"))
		two.add("deleted", "anew")
		want(t, "after a deletion", one.add("deleted", "c"), "anew c")
	})
}

func TestAnErrorIsNotJudgedOnAStaleState(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		needsB := func(_ context.Context, _ string, j *journal, e entry) error {
			if e.Text == "c" && len(j.Entries) < 3 {
				return errRejected
			}
			return nil
		}
		one, two := start(t, path, needsB), start(t, path, needsB)
		one.add("ann", "a")
		two.add("ann", "b")
		want(t, "the journal", one.add("ann", "c"), "a b c")
	})
}

func TestTwoOwnersThatTakeOneStoredTellApplyItOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		forward := func(p **process) hook {
			return func(ctx context.Context, key string, _ *journal, e entry) error {
				if key != "ann" || e.Text == "" {
					return nil
				}
				return (*p).Ref("bob").Tell(ctx, entry{Text: e.Text})
			}
		}
		var frozen, other *process
		frozen, other = newProcess(t, path, forward(&frozen)), newProcess(t, path, forward(&other))
		frozen.tell("ann", "a")
		release := frozen.store.holdCommit()
		check(t, frozen.Runtime.Start(t.Context()))
		synctest.Wait()
		check(t, other.Runtime.Start(t.Context()))
		synctest.Wait()
		release <- nil
		frozen.wantJournal("ann", "a")
		frozen.wantJournal("bob", "a")
	})
}

// reminding takes entries such as "after 1s r", "every 1s r" and "cancel r". A
// reminder's entry is its name, and is followed by the time at which it came, to 50 ms.
func reminding() hook {
	began := time.Now()
	return func(ctx context.Context, _ string, j *journal, e entry) error {
		words := strings.Fields(e.Text)
		if len(words) == 1 {
			j.Entries[len(j.Entries)-1] += "@" + time.Since(began).Truncate(50*time.Millisecond).String()
		}
		if len(words) < 2 {
			return nil
		}
		j.Entries = j.Entries[:len(j.Entries)-1]
		d, _ := time.ParseDuration(words[1])
		switch name := words[len(words)-1]; words[0] {
		case "after":
			return durable.Remind(ctx, name, time.Now().Add(d), entry{Text: name})
		case "every":
			return durable.RemindEvery(ctx, name, d, entry{Text: name})
		default:
			return durable.CancelReminder(ctx, name)
		}
	}
}

func TestRemindersComeOnTimeAndWakeTheirKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		p := start(t, path, reminding(), actors.IdleTimeout(100*time.Millisecond))
		p.tell("ann", "after 250ms soon", "after 1s replaced", "after 2.5s replaced", "after 2s cancelled", "cancel cancelled", "every 1.1s tick")
		time.Sleep(3 * time.Second)
		want(t, "actors that are left", p.Components(0)[1].Actors, 1)
		p.tell("ann", "cancel tick")
		time.Sleep(3 * time.Second)
		p.wantJournal("ann", "soon@250ms tick@1.1s tick@2.2s replaced@2.5s")
	})
}

func TestAReminderThatWasMissedComesOnceAfterwards(t *testing.T) {
	for name, miss := range map[string]func(*process) (resume func() error){
		"pause": func(p *process) func() error {
			check(p.t, p.Runtime.Pause(p.t.Context()))
			return func() error { return p.Runtime.Resume(p.t.Context()) }
		},
		"stop": func(p *process) func() error {
			check(p.t, p.Runtime.Stop(p.t.Context()))
			return func() error { return p.Runtime.Start(p.t.Context()) }
		},
		"outage": func(p *process) func() error {
			p.store.down.Store(true)
			return func() error { p.store.down.Store(false); return nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, path string) {
				p := start(t, path, reminding())
				p.add("ann", "after 5s once")
				p.add("ann", "every 10s tick")
				resume := miss(p)
				time.Sleep(44500 * time.Millisecond)
				check(t, resume())
				time.Sleep(10 * time.Second)
				when := map[bool]string{false: "44.5s", true: "45s"}[name == "outage"]
				p.wantJournal("ann", fmt.Sprintf("once@%s tick@%s tick@50s", when, when))
			})
		})
	}
}

func TestNoAskOvertakesAReminderThatIsDue(t *testing.T) {
	for _, reminders := range []int{1, storage.PageRows + 1} {
		inBubble(t, func(t *testing.T, path string) {
			p := start(t, path, func(ctx context.Context, _ string, _ *journal, e entry) (err error) {
				for i := 0; e.Text == "set" && i < reminders; i++ {
					err = errors.Join(err, durable.Remind(ctx, fmt.Sprint(i), time.Now().Add(time.Millisecond), entry{Text: "due"}))
				}
				return err
			})
			p.add("ann", "set")
			time.Sleep(time.Millisecond) // sweeps are further apart than that
			p.wantJournal("ann", "set"+strings.Repeat(" due", reminders))
		})
	}
}

func TestAReminderThatIsAlreadyDueCanStillBeCancelledOrReplaced(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		at := func(seconds int) time.Time { return time.Now().Add(time.Duration(seconds) * time.Second) }
		p := start(t, path, func(ctx context.Context, _ string, _ *journal, e entry) error {
			switch e.Text {
			case "set":
				return errors.Join(durable.Remind(ctx, "first", time.Time{}, entry{Text: "first"}),
					durable.Remind(ctx, "second", at(-2), entry{Text: "cancelled"}), durable.Remind(ctx, "third", at(-1), entry{Text: "replaced"}))
			case "first":
				return errors.Join(durable.CancelReminder(ctx, "second"),
					durable.Remind(ctx, "third", at(1), entry{Text: "third"}), durable.Remind(ctx, "first", at(2), entry{Text: "again"}))
			}
			return nil
		})
		p.add("ann", "set")
		time.Sleep(3 * time.Second)
		p.wantJournal("ann", "set first third again")
	})
}

func TestAStoredMessageThatKeepsFailingIsSetAsideAndCanBeSentAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		var fixed atomic.Bool
		flaky := 0
		p := start(t, path, func(_ context.Context, _ string, _ *journal, e entry) error {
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
		if p.wantJournal("ann", "flaky good"); time.Since(began) > 5*time.Second {
			t.Errorf("the key was held up for %v", time.Since(began))
		}
		event := p.ExpectDeadLetter()
		want(t, "the event", fmt.Sprint(event.Path, " ", event.Message.(entry).Text, " ", errors.Is(event.Reason, errRejected)), "journals/ann bad true")
		p.tell("bob", "worse")
		p.ExpectDeadLetter()

		first, err := p.DeadLetters(t.Context(), 0, 1)
		check(t, err)
		second, err := p.DeadLetters(t.Context(), first[0].ID, 10)
		check(t, err)
		want(t, "the first page", fmt.Sprint(len(first), first[0].Key, first[0].Message.Text, first[0].Reason), "1annbadrejected")
		want(t, "the second page", fmt.Sprint(len(second), second[0].Reason), "1panic: boom\ufffd\ufffd")

		fixed.Store(true)
		check(t, errors.Join(p.Resend(t.Context(), first[0]), p.Resend(t.Context(), first[0]), p.Discard(t.Context(), second[0])))
		want(t, "the state", stored(t, path, "ann"), `{"Entries":["flaky","good","bad"]}`)
		want(t, "dead letters", query(t, path, "SELECT count(*) FROM curtain_dead_letters"), "0")
	})
}

func TestARepeatThatFailsDoesNotEndItsReminder(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		began, remind := time.Now(), reminding()
		p := start(t, path, func(ctx context.Context, key string, j *journal, e entry) error {
			if e.Text == "tick" && time.Since(began) < 20*time.Second {
				return errRejected
			}
			return remind(ctx, key, j, e)
		})
		p.add("ann", "every 10s tick")
		time.Sleep(25 * time.Second)
		p.ExpectDeadLetter()
		p.wantJournal("ann", "tick@20s")
	})
}

func TestABacklogIsReadInPagesByABoundedNumberOfKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, path string) {
		const keys = 1500
		var inHand atomic.Int64
		proceed := make(chan struct{})
		var p *process
		p = newProcess(t, path, func(ctx context.Context, key string, _ *journal, _ entry) (err error) {
			if key != "source" {
				inHand.Add(1)
				<-proceed
				return nil
			}
			for _, key := range numbers(keys) {
				err = errors.Join(err, p.Ref(key).Tell(ctx, entry{Text: "a"}))
			}
			return err
		})
		check(t, p.Runtime.Start(t.Context()))
		p.add("source", "go")
		time.Sleep(2 * time.Second)
		want(t, "keys at work", inHand.Load(), 1024)
		close(proceed)
		time.Sleep(100 * time.Millisecond)
		want(t, "messages handled", inHand.Load(), keys)
		want(t, "messages left", query(t, path, "SELECT count(*) FROM curtain_messages"), "0")
	})
}
