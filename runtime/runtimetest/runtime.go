package runtimetest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// A Runtime is a [runtime.Runtime] that belongs to a test.
type Runtime struct {
	*runtime.Runtime
	t           testing.TB
	deadLetters queue[phases.DeadLetter]

	mu         sync.Mutex
	stragglers []error // of the operations before the close
	expected   bool    // the test has taken the failure
}

// New returns a runtime that logs to the test, and closes when the test ends.
// The test then fails if the close did, if any operation left a straggler, or if
// there is a dead letter that [Runtime.ExpectDeadLetter] has not taken.
func New(t testing.TB, opts ...runtime.Option) *Runtime {
	t.Helper()
	out := &output{t: t}
	log := runtime.WithLogger(slog.New(slog.NewTextHandler(out, nil)))
	r := &Runtime{Runtime: runtime.New(append([]runtime.Option{log}, opts...)...), t: t}
	stop := r.Observe(r.observe)
	t.Cleanup(func() {
		t.Helper()
		defer out.close()
		defer stop()
		if err := r.close(); err != nil && !r.expected {
			t.Errorf("the runtime did not come down cleanly: %v", err)
		}
		if letters := r.deadLetters.takeAll(); len(letters) > 0 {
			first := letters[0]
			t.Errorf("%d unexpected dead letter(s); the first was a %T for %q: %v", len(letters), first.Message, first.Path, first.Reason)
		}
	})
	return r
}

func (r *Runtime) observe(event phases.Event) {
	switch e := event.(type) {
	case phases.DeadLetter:
		r.deadLetters.put(e)
	case phases.CallEnded:
		if err, ok := errors.AsType[*phases.Error](e.Err); ok && err.Straggler && e.Wave.Operation.Kind != phases.KindClose {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.stragglers = append(r.stragglers, err)
		}
	}
}

func (r *Runtime) close() error {
	err := r.Close(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(errors.Join(r.stragglers...), err)
}

// ExpectDeadLetter returns the next dead letter, which then does not fail the
// test. It ends the test if none comes within 30 seconds.
func (r *Runtime) ExpectDeadLetter() phases.DeadLetter {
	r.t.Helper()
	letter, ok := r.deadLetters.take(patience)
	if !ok {
		r.t.Fatalf("no dead letter came within %v", patience)
	}
	return letter
}

// ExpectFailure closes the runtime and returns what went wrong, stragglers of
// earlier operations included, which then does not fail the test. It ends the
// test if nothing did.
func (r *Runtime) ExpectFailure() error {
	r.t.Helper()
	err := r.close()
	if err == nil {
		r.t.Fatalf("the runtime came down cleanly, and was expected not to")
	}
	r.expected = true
	return err
}

// output falls silent with the test, as a straggler's late line would make package testing panic.
type output struct {
	mu sync.Mutex
	t  testing.TB
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.t == nil {
		return len(line), nil
	}
	return o.t.Output().Write(line)
}

func (o *output) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.t = nil
}
