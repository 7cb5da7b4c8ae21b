package runtime

import (
	"context"
	"log/slog"
	"time"

	"github.com/curtain/curtain/internal/events"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
)

// State says where the runtime stands.
func (r *Runtime) State() phases.State { return r.lifecycle.State() }

// IsRunning reports whether the runtime has started, and has not
// been paused, held or stopped since.
func (r *Runtime) IsRunning() bool { return r.lifecycle.IsRunning() }

// Why says why the runtime is not running, or is "" if it is.
func (r *Runtime) Why() string { return r.lifecycle.Why() }

// AwaitRunning waits until the runtime is running, as after a resume. It
// returns [ErrClosed] once it never will be.
func (r *Runtime) AwaitRunning(ctx context.Context) error { return r.do(ctx, r.lifecycle.AwaitRunning) }

// Done is closed when the runtime has closed.
func (r *Runtime) Done() <-chan struct{} { return r.lifecycle.Done() }

// Err is nil until the runtime has closed. Then it is the result of Close: the
// failure that closed it, if one did, and what went wrong on the way down.
func (r *Runtime) Err() error { return r.lifecycle.Err() }

// Running returns the names of the running components, sorted. A resource never runs.
func (r *Runtime) Running() []string { return r.lifecycle.Running() }

// Components describes each component, and lists the first maxActors actors of
// each, and as many of the busiest others. It answers at any time, even during a shutdown that hangs.
func (r *Runtime) Components(maxActors int) []phases.ComponentStatus {
	return r.lifecycle.Components(maxActors)
}

// Throughput returns how many messages the actors of each component and group
// have handled, and in how much time. Timing a message costs a reading of the
// clock, so the counts begin at the first call.
func (r *Runtime) Throughput() []phases.Throughput { return r.lifecycle.Throughput() }

// Forecast returns the order in which a Close that began now would go.
func (r *Runtime) Forecast() []phases.Forecast { return r.lifecycle.Forecast() }

// Holds lists the holds that stand, oldest first.
func (r *Runtime) Holds() (list []pause.Hold) {
	for _, h := range r.lifecycle.Holds() {
		list = append(list, pause.Hold(h))
	}
	return list
}

// Budget is the shutdown budget, or zero if there is none.
func (r *Runtime) Budget() time.Duration { return r.budget }

// Logger returns the logger given to [WithLogger], or the default one.
func (r *Runtime) Logger() *slog.Logger {
	if r.events == nil {
		return slog.Default()
	}
	return r.events.Logger()
}

// Observe calls f with each event from now on, in order and one at a time,
// until stop is called. An operation waits for f to catch up as it begins, so
// that f hears of a close before any stop, and again as it ends. It waits a
// quarter of a second at most, and then not at all until f has caught up.
func (r *Runtime) Observe(f func(phases.Event)) (stop func()) {
	switch {
	case r.events == nil:
	case f == nil:
		r.events.Log(slog.LevelError, "the function given to Observe is nil")
		r.events.CatchUp(context.Background(), events.Patience)
	default:
		return r.events.Observe(f)
	}
	return func() {}
}

// Flush exports the spans so far. It gives up on a collector that stalls for a second.
func (r *Runtime) Flush(ctx context.Context) error { return r.do(ctx, r.events.FlushTrace) }
