// Package trial has what the tests of package pause, and of those beneath it, share.
package trial

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Main runs a package's tests without logs, and fails if they leave a goroutine.
func Main(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// Own has a runtime closed with the test.
func Own[R interface{ Close(context.Context) error }](t testing.TB, rt R) R {
	t.Cleanup(func() { _ = rt.Close(context.Background()) })
	return rt
}

// Must ends the test at the first error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err != nil {
			t.Fatalf("call %d: %v", i+1, err)
		}
	}
}

// Running fails the test unless these components, sorted, are the ones that run.
func Running(t testing.TB, rt interface{ Running() []string }, want ...string) {
	t.Helper()
	if got := rt.Running(); !slices.Equal(got, want) {
		t.Errorf("running %q, want %q", got, want)
	}
}

// Hooks are what a [Worker] does. Either may be nil.
type Hooks struct {
	OnStart, OnStop func(context.Context) error
}

// A Worker is a component that counts its starts.
type Worker struct {
	Hooks
	Starts atomic.Int64 // attempts
	Up     atomic.Bool
}

// Start calls OnStart.
func (w *Worker) Start(ctx context.Context) (err error) {
	if w.Starts.Add(1); w.OnStart != nil {
		err = w.OnStart(ctx)
	}
	w.Up.Store(err == nil)
	return err
}

// Stop calls OnStop.
func (w *Worker) Stop(ctx context.Context) error {
	if w.Up.Store(false); w.OnStop != nil {
		return w.OnStop(ctx)
	}
	return nil
}

// Takes returns a hook that takes that long, unless its context ends.
func Takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// FailsAt returns a hook that fails at its nth call alone.
func FailsAt(n int, err error) func(context.Context) error {
	return func(context.Context) error {
		if n--; n == 0 {
			return err
		}
		return nil
	}
}
