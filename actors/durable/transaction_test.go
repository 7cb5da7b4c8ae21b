package durable_test

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/internal/check"
)

func TestAHandlerThatFailsLeavesNothingBehind(t *testing.T) {
	for words, fail := range map[string]func(*journal) error{
		"rejected":          func(*journal) error { return errRejected },
		"panic: boom":       func(*journal) error { panic("boom") },
		"no stash":          func(*journal) error { return actors.ErrStash },
		"limit of 1 MiB":    func(j *journal) error { j.Entries[0] = strings.Repeat("x", 1<<20); return nil },
		`UTF-8 within "/En`: func(j *journal) error { j.Entries[0] = "\xff"; return nil },
	} {
		onFakeTime(t, func(t *testing.T, path string) {
			var p *process
			p = startProcess(t, path, func(ctx context.Context, _ string, j *journal, e entry) error {
				if e.Text != "bad" {
					return nil
				}
				e.Reply.Send([]string{"too early"})
				check.NoError(t, errors.Join(p.Ref("bob").Tell(ctx, entry{Text: "told"}), durable.Remind(ctx, "r", time.Now(), entry{Text: "reminded"})))
				return fail(j)
			})
			p.add("ann", "a")
			wantError(t, p.tryAdd("ann", "bad"), nil, words, `journal "ann"`)
			time.Sleep(2 * time.Second)
			p.wantJournal("ann", "a")
			p.wantJournal("bob", "")
		})
	}
}

func TestAHandlerThatExitsItsGoroutineFailsOnlyItsMessage(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, func(_ context.Context, _ string, _ *journal, e entry) error {
			if e.Text == "exit" {
				goruntime.Goexit()
			}
			return nil
		})
		p.add("ann", "a")
		wantError(t, p.tryAdd("ann", "exit"), nil, "Goexit")
		wantError(t, p.ExpectDeadLetter().Reason, nil, "Goexit")
		p.tell("ann", "exit", "b")
		wantError(t, p.ExpectDeadLetter().Reason, nil, "Goexit")
		p.wantJournal("ann", "a b")
	})
}

func TestAnAnswerWaitsForItsCommitWhileTheKeyGoesOn(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		handled := 0
		p := startProcess(t, path, func(_ context.Context, _ string, _ *journal, e entry) error {
			if handled++; e.Text == "bad" {
				return errRejected
			}
			return nil
		})
		release := p.store.blockNextCommit()
		asks := []*pendingAsk{p.beginAdd("ann", "a"), p.beginAdd("ann", ""), p.beginAdd("ann", "bad"), p.beginAdd("ann", "b"), p.beginAdd("bob", "c")}
		want(t, "messages handled", handled, 5)
		for i, a := range asks {
			want(t, fmt.Sprint("ask ", i, " is answered"), a.isDone(), false)
		}
		release <- nil
		want(t, "the read", asks[1].wait().journal, "a")
		wantError(t, asks[2].wait().err, errRejected)
		want(t, "the last write", asks[3].wait().journal, "a b")
		want(t, "commits", p.store.commits.Load(), 2)
	})
}

func TestAFailedCommitVoidsItsKeysLaterOnesAndNoOthers(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, nil)
		p.add("ann", "a")
		release := p.store.blockNextCommit()
		first, read, second, other := p.beginAdd("ann", "b"), p.beginAdd("ann", ""), p.beginAdd("ann", "c"), p.beginAdd("bob", "d")
		release <- durable.ErrUnavailable
		for _, a := range []*pendingAsk{first, read, second} {
			wantError(t, a.wait().err, durable.ErrUnavailable)
		}
		check.NoError(t, other.wait().err)
		want(t, "the journal", p.add("ann", "e"), "a e")
	})
}

func TestAReadWritesNothingEvenIfTheStateWasMigrated(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, nil)
		p.wantJournal("nobody", "")
		query(t, path, `INSERT INTO curtain_keys VALUES ('journal', 'ann', 5, CAST('{ "Entries": ["a"] }' AS blob))`)
		p.wantJournal("ann", "a")
		want(t, "the versions", query(t, path, "SELECT group_concat(version) FROM curtain_keys"), "5")
	})
}

func TestAnAnswerSharesNoMemoryWithTheState(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, nil)
		entries, err := actors.Ask(t.Context(), p.Ref("ann"), func(r actors.Reply[[]string]) entry { return entry{"a", r} })
		check.NoError(t, err)
		entries[0] = "changed"
		p.wantJournal("ann", "a")
	})
}

func TestATellJoinsTheTransactionOnlyOnTheSameStore(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var near, far *journals
		p := newProcess(t, path, func(ctx context.Context, _ string, _ *journal, e entry) error {
			check.NoError(t, errors.Join(near.Ref("x").Tell(ctx, entry{Text: e.Text}), far.Ref("x").Tell(ctx, entry{Text: e.Text})))
			if seen, err := ask(ctx, near.Ref("x"), ""); seen != "" || err != nil {
				t.Errorf("an ask saw the uncommitted tell: %q, %v", seen, err)
			}
			if e.Text == "bad" {
				return errRejected
			}
			return nil
		})
		otherStore := sqlite.New(path + "2")
		near, far = newJournals(p.store, "near", nil), newJournals(otherStore, "far", nil)
		p.Add("other store", otherStore)
		p.Add("near", near)
		p.Add("far", far)
		check.NoError(t, p.Runtime.Start(t.Context()))

		wantError(t, p.tryAdd("ann", "bad"), errRejected)
		p.add("ann", "good")
		want(t, "on the same store", storedState(t, path, "x"), `{"Entries":["good"]}`)
		want(t, "on another", storedState(t, path+"2", "x"), `{"Entries":["bad","good"]}`)
	})
}

func TestWhatCannotBePartOfATransactionIsAnError(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var p *process
		var kept context.Context
		p = startProcess(t, path, func(ctx context.Context, _ string, _ *journal, e entry) error {
			kept = ctx
			wantError(t, actors.After(ctx, "t", time.Second, entry{}), nil, "use Remind")
			wantError(t, actors.Pipe(ctx, func(context.Context) (int, error) { return 0, nil }, func(int, error) entry { return entry{} }), nil, "pipes")
			wantError(t, p.Ref("bob").Tell(ctx, e), nil, "Reply cannot be stored")
			wantError(t, durable.Remind(ctx, "r", time.Now(), e), nil, "Reply cannot be stored")
			wantError(t, durable.Remind(ctx, "r", time.Now(), 7), nil, "not int")
			wantError(t, durable.Remind(ctx, "", time.Now(), entry{}), nil, "name has 0 bytes")
			wantError(t, durable.RemindEvery(ctx, "r", 0, entry{}), nil, "positive")
			_, err := ask(ctx, actors.Self[entry](ctx), "")
			wantError(t, err, actors.ErrDeadlock)
			return nil
		})
		p.add("ann", "a")
		wantError(t, p.Ref("bob").Tell(kept, entry{}), nil, "handler has returned")
		wantError(t, durable.Remind(kept, "r", time.Now(), entry{}), nil, "handler has returned")
		wantError(t, durable.Delete(t.Context()), nil, "not a durable handler's")
		want(t, "stored messages", query(t, path, "SELECT count(*) FROM curtain_messages"), "0")
	})
}

func TestAnAskThatIsNotAnsweredInItsHandlerFailsAndChangesNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, nil)
		silent := durable.NewGroup(p.store, "silent", func(_ context.Context, _ string, n *int, _ entry) error {
			*n++
			return nil
		})
		p.Add("silent", silent)
		check.NoError(t, p.Runtime.Start(t.Context()))
		_, err := ask(t.Context(), silent.Ref("ann"), "a")
		wantError(t, err, nil, "without answering")
		want(t, "the state", storedState(t, path, "ann"), "")
	})
}

func TestAnAskerThatGivesUpLearnsWhetherTheOutcomeIsKnown(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, func(_ context.Context, _ string, _ *journal, e entry) error {
			if e.Text == "slow" {
				time.Sleep(2 * time.Second)
			}
			return nil
		}, actors.AskTimeout(time.Second))
		inProgress, waiting := p.beginAdd("ann", "slow"), p.beginAdd("ann", "b")
		wantError(t, inProgress.wait().err, durable.ErrUnknown, "deadline exceeded")
		if err := waiting.wait().err; !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, durable.ErrUnknown) {
			t.Errorf("the ask that was never handled: %v", err)
		}
		synctest.Sleep(time.Second)
		p.wantJournal("ann", "slow")
	})
}

func TestADeletedKeyStartsAgainFromZero(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, func(ctx context.Context, _ string, _ *journal, e entry) error {
			switch e.Text {
			case "remind":
				return durable.Remind(ctx, "r", time.Now().Add(time.Second), entry{Text: "reminded"})
			case "delete":
				return durable.Delete(ctx)
			}
			return nil
		})
		for _, key := range []string{"ann", "bob", "cat"} {
			p.add(key, "remind")
		}
		p.tell("ann", "delete", "anew")
		p.tell("bob", "before")
		check.NoError(t, p.Delete(t.Context(), "bob"))
		time.Sleep(2 * time.Second)
		p.wantJournal("ann", "anew")
		p.wantJournal("bob", "")
		p.wantJournal("cat", "remind reminded")

		first, cursor, err := p.Keys(t.Context(), "", 1)
		check.NoError(t, err)
		second, cursor, err := p.Keys(t.Context(), cursor, 1)
		check.NoError(t, err)
		want(t, "the pages", [][]string{first, second}, [][]string{{"ann"}, {"cat"}})
		want(t, "the last cursor", cursor, "")
	})
}

func TestACallIsMadeOnceUnderItsIdempotencyKey(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, nil)
		once := durable.WithIdempotencyKey(t.Context(), "once")
		release := p.store.blockNextCommit()
		overlapping := []*pendingAsk{beginAsk(once, p.Ref("ann"), "a"), beginAsk(once, p.Ref("ann"), "a")}
		release <- nil
		for _, a := range overlapping {
			check.NoError(t, a.wait().err)
			want(t, "the answer of an ask that overlaps its repeat", a.journal, "a")
		}
		p.add("ann", "b")
		check.NoError(t, p.Close(t.Context()))

		p = newProcess(t, path, nil)
		p.PollEvery(time.Hour)
		check.NoError(t, p.Runtime.Start(t.Context()))
		time.Sleep(24*time.Hour - time.Second)
		want(t, "the answer after a restart", mustAsk(t, once, p.Ref("ann"), "a"), "a")
		_, err := ask(once, p.Ref("ann"), "another")
		wantError(t, err, durable.ErrKeyReused, `"once"`)
		for range 2 {
			check.NoError(t, p.Ref("bob").Tell(once, entry{Text: "told"}))
		}
		p.wantJournal("bob", "told")
		time.Sleep(time.Second)
		want(t, "the answer once it is forgotten", mustAsk(t, once, p.Ref("ann"), "a"), "a b a")
	})
}

func TestATellUnderAnotherMessagesIdempotencyKeyIsSetAsideAtOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p, once := startProcess(t, path, nil), durable.WithIdempotencyKey(t.Context(), "once")
		check.NoError(t, errors.Join(p.Ref("ann").Tell(once, entry{Text: "first"}), p.Ref("ann").Tell(once, entry{Text: "another"})))

		began := time.Now()
		p.wantJournal("ann", "first")
		want(t, "the wait of the next ask", time.Since(began), 0)
		wantError(t, p.ExpectDeadLetter().Reason, durable.ErrKeyReused)
		letters, err := p.DeadLetters(t.Context(), 0, 10)
		check.NoError(t, err)
		want(t, "the dead letters", len(letters), 1)
		want(t, "the letter's idempotency key", letters[0].IdempotencyKey, "once")
	})
}

func TestARepeatThatSucceedsLeavesNoDeadLetterToResend(t *testing.T) {
	// The first copy's last try is at 2.54 s, and the second copy succeeds at 3.16 s. A commit
	// that is held up past both puts the letter and the answer into one write.
	for _, heldUp := range []time.Duration{0, 4 * time.Second} {
		onFakeTime(t, func(t *testing.T, path string) {
			mended := time.Now().Add(3 * time.Second)
			p := newProcess(t, path, func(_ context.Context, key string, _ *journal, _ entry) error {
				if key == "ann" && time.Now().Before(mended) {
					return errRejected
				}
				return nil
			})
			once := durable.WithIdempotencyKey(t.Context(), "once")
			for range 2 {
				check.NoError(t, p.Ref("ann").Tell(once, entry{Text: "paid"}))
			}
			check.NoError(t, p.Runtime.Start(t.Context()))
			release := p.store.blockNextCommit()
			inTheWay := beginAsk(t.Context(), p.Ref("bob"), "a")
			time.Sleep(heldUp)
			release <- nil
			check.NoError(t, inTheWay.wait().err)

			wantError(t, p.ExpectDeadLetter().Reason, errRejected)
			p.wantJournal("ann", "paid")
			want(t, "dead letters", query(t, path, "SELECT count(*) FROM curtain_dead_letters"), "0")
		})
	}
}

func TestAFailedReplyIsRememberedAndAFailedHandlerIsNot(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		runs := 0
		p := newProcess(t, path, func(_ context.Context, _ string, _ *journal, e entry) error {
			if runs++; runs == 1 {
				return errDown
			}
			e.Reply.Fail(errRejected)
			return nil
		})
		p.Errors(errRejected)
		check.NoError(t, p.Runtime.Start(t.Context()))
		for _, target := range []error{errDown, errRejected, errRejected} {
			_, err := ask(durable.WithIdempotencyKey(t.Context(), "once"), p.Ref("ann"), "a")
			wantError(t, err, target)
		}
		want(t, "the state", storedState(t, path, "ann"), `{"Entries":["a"]}`)
	})
}
