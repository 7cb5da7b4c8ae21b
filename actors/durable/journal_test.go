package durable_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// A journal is the state of a key: the texts of the entries that the key has handled.
type journal struct{ Entries []string }

// An entry adds its text to a journal, and is answered with the whole journal. An entry
// with no text only reads.
type entry struct {
	Text  string
	Reply actors.Reply[[]string]
}

type (
	journals = durable.Group[string, journal, entry]
	// An extraStep is a test's own part of the handler. It runs after the entry is added, and
	// before the entry is answered.
	extraStep = func(ctx context.Context, key string, j *journal, e entry) error
)

var errRejected = errors.New("rejected")

// newJournals returns a group of journals. extra may be nil.
func newJournals(store durable.Store, name string, extra extraStep, opts ...actors.Option) *journals {
	return durable.NewGroup(store, name, func(ctx context.Context, key string, j *journal, e entry) error {
		if e.Text != "" {
			j.Entries = append(j.Entries, e.Text)
		}
		if extra != nil {
			if err := extra(ctx, key, j, e); err != nil {
				return err
			}
		}
		e.Reply.Send(j.Entries)
		return nil
	}, opts...)
}

// A process is a runtime with a store and a group of journals.
type process struct {
	*runtimetest.Runtime
	*journals
	t     *testing.T
	store *spyStore
}

// newProcess returns a process that has not started. Processes with one path share a database.
func newProcess(t *testing.T, path string, extra extraStep, opts ...actors.Option) *process {
	store := &spyStore{Store: sqlite.New(path)}
	t.Cleanup(func() { check.NoError(t, store.Destroy(t.Context())) }) // a runtime that never starts does not destroy its store
	p := &process{Runtime: runtimetest.New(t), t: t, store: store}
	p.journals = newJournals(p.store, "journal", extra, opts...)
	p.Add("store", p.store)
	p.Add("journals", p.journals)
	return p
}

// startProcess is newProcess, and starts the runtime.
func startProcess(t *testing.T, path string, extra extraStep, opts ...actors.Option) *process {
	t.Helper()
	p := newProcess(t, path, extra, opts...)
	check.NoError(t, p.Runtime.Start(t.Context()))
	return p
}

// ask sends an entry, and returns the journal's texts with spaces between them.
func ask(ctx context.Context, to *actors.Ref[entry], text string) (string, error) {
	entries, err := actors.Ask(ctx, to, func(r actors.Reply[[]string]) entry { return entry{text, r} })
	return strings.Join(entries, " "), err
}

// mustAsk is ask for a call that has to succeed. An error ends the test.
func mustAsk(t *testing.T, ctx context.Context, to *actors.Ref[entry], text string) string {
	t.Helper()
	got, err := ask(ctx, to, text)
	check.NoError(t, err)
	return got
}

// add asks a key to add an entry, and returns the key's journal. An error ends the test.
func (p *process) add(key, text string) string {
	p.t.Helper()
	return mustAsk(p.t, p.t.Context(), p.Ref(key), text)
}

// tryAdd asks a key to add an entry, and returns only the error.
func (p *process) tryAdd(key, text string) error {
	_, err := ask(p.t.Context(), p.Ref(key), text)
	return err
}

// tell stores a tell to a key for each text. An error ends the test.
func (p *process) tell(key string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		check.NoError(p.t, p.Ref(key).Tell(p.t.Context(), entry{Text: text}))
	}
}

// wantJournal asks a key for its journal, and checks the answer.
func (p *process) wantJournal(key, journal string) {
	p.t.Helper()
	want(p.t, "the journal of "+key, p.add(key, ""), journal)
}

// A pendingAsk is an ask that runs in the background. journal and err are set once done is closed.
type pendingAsk struct {
	done    chan struct{}
	journal string
	err     error
}

// beginAsk begins an ask in the background, and returns when every goroutine is blocked.
func beginAsk(ctx context.Context, to *actors.Ref[entry], text string) *pendingAsk {
	a := &pendingAsk{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		a.journal, a.err = ask(ctx, to, text)
	}()
	synctest.Wait()
	return a
}

// beginAdd is add in the background. It returns when every goroutine is blocked.
func (p *process) beginAdd(key, text string) *pendingAsk {
	return beginAsk(p.t.Context(), p.Ref(key), text)
}

// wait returns the ask once the ask has ended.
func (a *pendingAsk) wait() *pendingAsk {
	<-a.done
	return a
}

// isDone reports whether the ask has ended.
func (a *pendingAsk) isDone() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// takesASecond is an extraStep that sleeps for a second, unless the entry only reads.
func takesASecond(_ context.Context, _ string, _ *journal, e entry) error {
	if e.Text != "" {
		time.Sleep(time.Second)
	}
	return nil
}
