package runtime

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/resource"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// A Component is a part of a service that starts and stops, perhaps many
// times. Its calls never overlap. It may also have any of the interfaces below.
type Component interface {
	// Start returns once the component is up. ctx lasts until its stop is over.
	Start(ctx context.Context) error
	// Stop returns once its work is finished. ctx ends when its time is up.
	Stop(ctx context.Context) error
}

// An Initializer has Init called once, dependencies first, before anything starts.
type Initializer interface {
	Init(ctx context.Context) error
}

// An AfterInitializer has AfterInit called once, in the order of Add, when every Init is done.
type AfterInitializer interface {
	AfterInit(ctx context.Context) error
}

// A Destroyer has Destroy called once, at Close, after every stop, in the reverse of Init's order.
type Destroyer interface {
	Destroy(ctx context.Context) error
}

// A Pauser has Pause and Resume called for a pause, in place of Stop and Start.
// It keeps its context and its tasks meanwhile.
type Pauser interface {
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
}

// A Phased component has a phase of its own, unless [Phase] gives it another.
type Phased interface{ Phase() phases.Phase }

// A Pauseable component says whether a pause applies to it, unless [NotPauseable] is given.
type Pauseable interface{ Pauseable() bool }

// A SelfEnding component can end by itself. While IsRunning is false it gets no
// Stop, and can start again. IsRunning may be called from any goroutine.
type SelfEnding interface{ IsRunning() bool }

// An Explainer says what it is still doing, for the error of a call that has
// run out of time. Explain may be called at any time, from any goroutine.
type Explainer interface{ Explain() string }

// A Detailer has lines of its own in the live view. Details may be called at
// any time, from any goroutine.
type Detailer interface {
	Details(ctx context.Context) ([]phases.Detail, error)
}

// Hooks is a [Component] made of two functions. Either may be nil.
type Hooks struct {
	OnStart, OnStop func(ctx context.Context) error
}

// Start calls OnStart.
func (h Hooks) Start(ctx context.Context) error { return call(ctx, h.OnStart) }

// Stop calls OnStop.
func (h Hooks) Stop(ctx context.Context) error { return call(ctx, h.OnStop) }

func call(ctx context.Context, f func(context.Context) error) error {
	if f == nil {
		return nil
	}
	return f(ctx)
}

// Callback adapts a stop that finishes by calling done, for use as
// [Hooks].OnStop. The component is stopping until the first call of done.
func Callback(stop func(ctx context.Context, done func(error))) func(ctx context.Context) error {
	return func(ctx context.Context) error {
		if stop == nil {
			return errors.New("the function given to Callback is nil")
		}
		w := engine.NewWait()
		stop(ctx, func(err error) { w.Settle(0, err) })
		return w.Await(context.WithoutCancel(ctx))
	}
}

// Func returns a component that runs until its context is cancelled, and is
// called anew at each start. If run returns nil before that, it has finished.
// If it returns an error, it has failed.
func Func(run func(ctx context.Context) error) Component {
	if run == nil {
		return nil
	}
	return &function{run: run}
}

type function struct {
	run     func(context.Context) error
	running atomic.Int32
}

func (f *function) Start(ctx context.Context) error {
	name := "func"
	if c, _ := engine.CallerOf(ctx); c != nil {
		name = c.Host().Name
	}
	f.running.Add(1)
	err := scope.Go(ctx, name, func(ctx context.Context) error {
		defer f.running.Add(-1)
		return f.run(ctx)
	})
	if err != nil {
		f.running.Add(-1)
	}
	return err
}

func (*function) Stop(context.Context) error { return nil }
func (f *function) IsRunning() bool          { return f.running.Load() > 0 }

// Resource returns a component that has only Init and Destroy. It is outside
// every phase, and is never paused. Either function may be nil.
func Resource(open, close func(ctx context.Context) error) Component {
	return &openCloser{open: open, close: close}
}

// Closer returns a [Resource] that is open already. It is closed even if the
// runtime never starts.
func Closer(c io.Closer) Component {
	if guard.IsNil(c) {
		return nil
	}
	return Resource(nil, func(context.Context) error { return c.Close() })
}

type openCloser struct {
	resource.Marker
	open, close func(context.Context) error
}

var errNil = errors.New("the component is nil")
