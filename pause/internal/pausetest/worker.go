// Package pausetest has the helpers that the tests of package pause and of its subpackages share.
// The layers forbid an import of package runtime here, so the helpers take a runtime as an interface.
package pausetest

import (
	"context"
	"sync/atomic"
	"time"
)

// Hooks are what a [Worker] does in its Start and its Stop. Either hook may be nil.
type Hooks struct {
	OnStart, OnStop func(context.Context) error
}

// A Worker is a component that counts its starts.
type Worker struct {
	Hooks
	Starts atomic.Int64 // calls of Start, whether or not they succeeded
	Up     atomic.Bool  // true from a successful Start until the next Stop begins
}

// Start counts the call, and calls OnStart.
func (w *Worker) Start(ctx context.Context) (err error) {
	w.Starts.Add(1)
	if w.OnStart != nil {
		err = w.OnStart(ctx)
	}
	w.Up.Store(err == nil)
	return err
}

// Stop marks the worker as down, and calls OnStop.
func (w *Worker) Stop(ctx context.Context) error {
	w.Up.Store(false)
	if w.OnStop != nil {
		return w.OnStop(ctx)
	}
	return nil
}

// Sleeps returns a hook that waits for d, or until the hook's context ends.
func Sleeps(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// FailsAtCall returns a hook that returns err at its nth call, and nil at every other call.
func FailsAtCall(n int, err error) func(context.Context) error {
	return func(context.Context) error {
		n--
		if n == 0 {
			return err
		}
		return nil
	}
}
