package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestInAnOutageCallsFailClearlyAndStoredMessagesUseNoTries(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var p *process
		p = newProcess(t, path, func(ctx context.Context, key string, _ *journal, e entry) error {
			if e.Text != "asks" {
				return nil
			}
			time.Sleep(time.Second)
			_, err := ask(ctx, p.Ref("bob"), "")
			return err
		})
		check.NoError(t, p.Runtime.Start(t.Context()))
		p.add("bob", "a")
		p.tell("ann", "asks", "b")
		synctest.Wait()

		p.store.down.Store(true)
		wantError(t, p.tryAdd("bob", "lost"), durable.ErrUnavailable, "database is down")
		wantError(t, p.tryAdd("cat", ""), durable.ErrUnavailable, "database is down")
		wantError(t, p.Ref("cat").Tell(t.Context(), entry{Text: "lost"}), durable.ErrUnavailable, "database is down")
		time.Sleep(time.Minute)
		p.store.down.Store(false)
		time.Sleep(3 * time.Second)

		want(t, "the key that no one touched", storedState(t, path, "ann"), `{"Entries":["asks","b"]}`)
		p.wantJournal("bob", "a")
		p.wantJournal("cat", "")
	})
}

func TestACommitWithAnUnknownOutcomeSaysSoAndIsNotAppliedTwice(t *testing.T) {
	for _, applied := range []bool{false, true} {
		onFakeTime(t, func(t *testing.T, path string) {
			p := startProcess(t, path, nil)
			loseNextAnswer := func() {
				p.store.onCommit(func(_ *storage.Batch, commit func() error) error {
					p.store.onCommit(nil)
					if applied {
						check.NoError(t, commit())
					}
					return errors.New("connection reset")
				})
			}
			once := durable.WithIdempotencyKey(t.Context(), "once")
			loseNextAnswer()
			_, err := ask(once, p.Ref("ann"), "a")
			wantError(t, err, durable.ErrUnknown, "connection reset")
			want(t, "the repeat", mustAsk(t, once, p.Ref("ann"), "a"), "a")

			loseNextAnswer()
			wantError(t, p.Ref("bob").Tell(once, entry{Text: "a"}), durable.ErrUnknown)
			check.NoError(t, p.Ref("bob").Tell(once, entry{Text: "a"}))
			p.wantJournal("bob", "a")

			sender := newProcess(t, path, nil)
			sender.tell("cat", "a")
			loseNextAnswer()
			time.Sleep(3 * time.Second)
			want(t, "a stored tell", storedState(t, path, "cat"), `{"Entries":["a"]}`)
		})
	}
}

func TestAWriteThatTheStoreRefusesFailsNoOtherInItsBatch(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, nil)
		query(t, path, `CREATE TRIGGER refuse BEFORE INSERT ON curtain_keys WHEN new.key = 'bad' BEGIN SELECT RAISE(ABORT, 'no room'); END`)
		release := p.store.blockNextCommit()
		first, ann, bad, bob := p.beginAdd("first", "a"), p.beginAdd("ann", "a"), p.beginAdd("bad", "a"), p.beginAdd("bob", "a")
		release <- nil
		check.NoError(t, errors.Join(first.wait().err, ann.wait().err, bob.wait().err))
		wantError(t, bad.wait().err, durable.ErrRefused, `"bad"`, "no room")

		p.tell("bad", numbers(storage.PageRows+1)...)
		wantError(t, p.tryAdd("bad", "behind a backlog"), durable.ErrRefused)
		time.Sleep(10 * time.Second)
		query(t, path, "DROP TRIGGER refuse")
		p.wantJournal("bad", strings.Join(numbers(storage.PageRows+1), " "))
	})
}

func TestAStateThatCannotBeDecodedFailsItsKeyAndIsKept(t *testing.T) {
	for words, state := range map[string]string{"Newer": `{"Newer":1}`, "unexpected EOF": `{"Entries":[`} {
		onFakeTime(t, func(t *testing.T, path string) {
			p := startProcess(t, path, nil)
			query(t, path, `INSERT INTO curtain_keys VALUES ('journal', 'ann', 1, CAST('`+state+`' AS blob))`)
			p.tell("ann", "waits")
			wantError(t, p.tryAdd("ann", "a"), durable.ErrUndecodable, `journal "ann"`, words)
			time.Sleep(time.Minute)
			want(t, "another key", p.add("bob", "a"), "a")
			want(t, "the state", storedState(t, path, "ann"), state)

			check.NoError(t, p.Delete(t.Context(), "ann"))
			p.wantJournal("ann", "waits")
		})
	}
}

func TestAMessageThatThisVersionCannotDecodeWaitsForOneThatCan(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		type entry struct {
			Text   string
			DryRun bool
		}
		older, newer := startProcess(t, path, nil), runtimetest.New(t)
		store := sqlite.New(path)
		group := durable.NewGroup(store, "journal", func(_ context.Context, _ string, j *journal, e entry) error {
			j.Entries = append(j.Entries, fmt.Sprint(e.Text, ":", e.DryRun))
			return nil
		})
		newer.Add("store", store)
		newer.Add("journals", group)
		check.NoError(t, errors.Join(group.Ref("ann").Tell(t.Context(), entry{Text: "a"}), group.Ref("ann").Tell(t.Context(), entry{"b", true})))

		wantError(t, older.tryAdd("ann", "c"), durable.ErrUndecodable, "DryRun")
		time.Sleep(time.Minute)
		check.NoError(t, newer.Start(t.Context()))
		want(t, "the state", storedState(t, path, "ann"), `{"Entries":["a","b:true"]}`)
		want(t, "the older program's view", older.add("ann", "c"), "a b:true c")
	})
}

func TestACallThatCannotBeStoredIsRefusedAtOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var handled atomic.Int64
		var p *process
		p = startProcess(t, path, func(ctx context.Context, _ string, _ *journal, _ entry) (err error) {
			handled.Add(1)
			for err == nil {
				err = p.Ref("bob").Tell(ctx, entry{Text: strings.Repeat("x", 1e6)})
			}
			return err
		})
		huge := strings.Repeat("x", 1<<20)
		wantError(t, p.tryAdd("ann", huge), durable.ErrTooLarge)
		wantError(t, p.Ref("ann").Tell(t.Context(), entry{Text: huge}), durable.ErrTooLarge)
		wantError(t, p.tryAdd(huge, ""), durable.ErrInvalid, "may have 1024")
		wantError(t, p.tryAdd("\xff", ""), durable.ErrInvalid, "UTF-8")
		wantError(t, p.tryAdd("ann", "\xff"), durable.ErrInvalid, "UTF-8")
		wantError(t, p.tryAdd("\x00", ""), durable.ErrInvalid, "NUL")
		wantError(t, p.Ref("ann").Tell(durable.WithIdempotencyKey(t.Context(), huge), entry{}), durable.ErrInvalid, "idempotency key has")
		_, err := actors.Ask(t.Context(), p.Ref("ann"), func(actors.Reply[any]) entry { return entry{} })
		wantError(t, err, durable.ErrInvalid, "could not come back")
		_, _, err = p.Keys(t.Context(), "", 0)
		wantError(t, err, nil, "limit must be")
		want(t, "messages handled", handled.Load(), 0)

		wantError(t, p.tryAdd("ann", "tells without end"), nil, "may take 64 MiB")
	})
}

func TestTwoGroupsOfOneNameOnOneStoreFailTheStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, nil)
		p.Add("copy", newJournals(p.store, "journal", nil))
		wantError(t, p.Runtime.Start(t.Context()), nil, "another group in this runtime has that name")
		wantError(t, p.ExpectFailure(), nil, `"copy"`)
	})
}

func TestAMistakeInAGroupFailsItsStart(t *testing.T) {
	type hidden struct{ balance int }
	store := sqlite.New("never opened")
	for words, group := range map[string]interface{ Start(context.Context) error }{
		"field balance":       durable.NewGroup(store, "g", func(_ context.Context, _ int, s *hidden, n int) error { s.balance = n; return nil }),
		"chan int cannot":     durable.NewGroup(store, "g", func(context.Context, int, *int, chan int) error { return nil }),
		"with Carries":        durable.NewGroup(store, "g", func(context.Context, int, *int, command) error { return nil }),
		"add it to a runtime": newJournals(store, "g", nil),
		"handler is nil":      durable.NewGroup[int, int, int](store, "g", nil),
		"store must be":       newJournals(nil, "g", nil),
		"name has 0 bytes":    newJournals(store, "", nil),
		"DropOldest":          newJournals(store, "g", nil, actors.WhenFull(actors.DropOldest)),
		"Capacity":            newJournals(store, "g", nil, actors.Capacity(0)),
		"Remember needs":      newJournals(store, "g", nil).Remember(0),
		"PollEvery needs":     newJournals(store, "g", nil).PollEvery(-1),
		"the Errors is nil":   newJournals(store, "g", nil).Errors(nil),
	} {
		wantError(t, group.Start(t.Context()), nil, words)
	}
	wantError(t, newJournals(nil, "g", nil).Ref("ann").Tell(t.Context(), entry{}), nil, "store must be")
}
