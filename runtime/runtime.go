package runtime

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/curtain/curtain/internal/events"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/lifecycle"
)

var (
	// ErrPending says that an operation was begun but not awaited, because it
	// would have had to wait for its caller. It is no failure if the caller returns it.
	ErrPending = guard.ErrPending
	// ErrClosed says that the runtime has closed, or is closing.
	ErrClosed = lifecycle.ErrClosed
	// ErrAborted is part of the result of a close that was cut short.
	ErrAborted = lifecycle.ErrAborted
)

// A Runtime runs components. Make one with [New].
type Runtime struct {
	lifecycle lifecycle.Lifecycle
	events    *events.Stream // nil unless New made the runtime
	budget    time.Duration
	signals   []os.Signal
}

// New returns a runtime with no components.
func New(opts ...Option) *Runtime {
	s := settings{StopTimeout: 10 * time.Second, signals: defaultSignals}
	var mistakes []error
	for _, opt := range append(slices.Clip(opts),
		fromEnvironment("CURTAIN_STOP_TIMEOUT", WithStopTimeout),
		fromEnvironment("CURTAIN_SHUTDOWN_BUDGET", WithShutdownBudget)) {
		if opt == nil {
			mistakes = append(mistakes, errors.New("an option of New is nil"))
		} else if err := opt(&s); err != nil {
			mistakes = append(mistakes, err)
		}
	}
	r := &Runtime{events: events.NewStream(s.logger, s.provider), budget: s.Budget, signals: s.signals}
	r.lifecycle.Init(s.Config, r.events, mistakes)
	return r
}

// Add registers a component, before Start. Start reports every mistake made
// here. A runtime that has started takes [Runtime.Attach]; Add on one is logged,
// and is part of its final error.
func (r *Runtime) Add(name string, c Component, opts ...ComponentOption) {
	if r.events != nil {
		spec, err := describe(name, c, opts)
		r.lifecycle.Add(name, spec, err)
	}
}

type runtimeKey struct{}

// FromContext returns the runtime of the component or actor that ctx belongs to, or nil.
func FromContext(ctx context.Context) *Runtime {
	if ctx == nil {
		return nil
	}
	r, _ := ctx.Value(runtimeKey{}).(*Runtime)
	return r
}

// mark adds the value that [FromContext] finds. Components' contexts inherit it from their operation's.
func (r *Runtime) mark(ctx context.Context) context.Context {
	return context.WithValue(ctx, runtimeKey{}, r)
}

// check refuses a call that could only end in a nil dereference.
func (r *Runtime) check(ctx context.Context) error {
	switch {
	case r.events == nil:
		return errors.New("the runtime was not made by runtime.New")
	case ctx == nil:
		return errors.New("the context is nil")
	}
	return nil
}

// do calls an operation of the lifecycle.
func (r *Runtime) do(ctx context.Context, operation func(context.Context) error) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	return operation(r.mark(ctx))
}
