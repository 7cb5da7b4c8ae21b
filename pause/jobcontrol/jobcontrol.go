package jobcontrol

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// Reason is the reason of the hold that Ctrl-Z sets.
const Reason = "job control"

// backlog is how many signals can arrive during one pause or resume.
const backlog = 256

// A Binding is a component that holds its runtime on one signal, and releases
// it on another. It listens from Init to Destroy, whatever is stopped meanwhile.
type Binding struct {
	rt            pause.Holder
	reason        string
	hold, release os.Signal
	suspend       func() error // nil unless it is for Ctrl-Z
	unsupported   bool
}

// New returns the binding for a shell's job control. Ctrl-Z pauses rt in order,
// flushes the trace, and only then suspends the process; fg or bg resumes it.
// During a close, Ctrl-Z is ignored. Where there is no job control, as on
// Windows, the binding does nothing.
func New(rt pause.Holder) *Binding { return shellBinding(rt) }

// Bind returns a binding that holds rt, for the reason given, from one signal
// until the other. The process keeps running.
func Bind(rt pause.Holder, reason string, hold, release os.Signal) *Binding {
	return &Binding{rt: rt, reason: reason, hold: hold, release: release}
}

// Init begins to listen.
func (b *Binding) Init(ctx context.Context) error {
	switch {
	case b.unsupported:
		return nil
	case b.rt == nil:
		return errors.New("the runtime is nil")
	case b.reason == "":
		return errors.New("a hold needs a reason")
	case b.hold == nil || b.release == nil || b.hold == b.release:
		return fmt.Errorf("it takes two different signals, not %v and %v", b.hold, b.release)
	}
	signals := make(chan os.Signal, backlog)
	signal.Notify(signals, b.hold, b.release)
	err := scope.Go(ctx, "signals", func(ctx context.Context) error {
		defer signal.Stop(signals)
		return b.listen(ctx, signals)
	})
	if err != nil {
		signal.Stop(signals)
	}
	return err
}

// Start does nothing.
func (*Binding) Start(context.Context) error { return nil }

// Stop does nothing.
func (*Binding) Stop(context.Context) error { return nil }

// Pauseable reports false.
func (*Binding) Pauseable() bool { return false }

// listen leaves it to the runtime to report a pause or a resume that goes wrong.
func (b *Binding) listen(ctx context.Context, signals <-chan os.Signal) error {
	for {
		var s os.Signal
		select {
		case s = <-signals:
		case <-ctx.Done():
			_ = b.rt.Release(scope.Grace(ctx), b.reason) // no one else would, after a Remove
			return nil
		}
		switch {
		case len(signals) > 0: // the last word counts
		case s == b.release:
			_ = b.rt.Release(ctx, b.reason)
		default:
			_ = b.rt.Hold(ctx, b.reason)
			if err := b.fallStill(ctx, signals); err != nil {
				return fmt.Errorf("suspend the process: %w", err)
			}
		}
	}
}

// fallStill suspends the process, unless fg has come already: a shell takes a
// job for stopped as soon as a parent such as "go run" is.
func (b *Binding) fallStill(ctx context.Context, signals <-chan os.Signal) error {
	if b.suspend == nil {
		return nil
	}
	_ = b.rt.Flush(ctx) // a collector's trouble is no reason to keep the terminal
	if len(signals) > 0 || b.rt.State() == phases.StateClosing {
		return nil
	}
	return b.suspend()
}
