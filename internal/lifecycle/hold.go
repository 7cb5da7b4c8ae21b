package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/holds"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

var errStrict = errors.New("a strict hold stands")

// Hold sets a hold. A strict one is in force before its operation joins the
// queue, and is the only kind that a closing runtime takes.
func (l *Lifecycle) Hold(ctx context.Context, h holds.Hold) error {
	if f := l.now(); f.closed || f.closing && !h.Strict {
		return ErrClosed
	}
	if err := h.Check(l.known); err != nil {
		return err
	}
	l.holds.Put(h)
	if h.Strict {
		told := map[*actor.PID]bool{nil: true}
		for _, m := range l.registry.where((*member).strictlyHeld) {
			if supervisor := m.supervisor.Load(); !told[supervisor] {
				told[supervisor] = true
				ask[done](supervisor, &strictHold{})
			}
		}
	}
	err := l.submit(ctx, &operation{trigger: "hold " + h.Reason, awaits: (*member).held, cutsResume: true, resumes: true, do: func(op *operation) error {
		return guard.Failure(op.applyHolds(), true)
	}})
	if h.Strict && err == ErrClosed { //nolint:errorlint // the queue's own refusal, and not a component's error
		return nil // the close stops what the hold has cancelled
	}
	return err
}

// Release lifts a hold.
func (l *Lifecycle) Release(ctx context.Context, reason string) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("release %q: %w", reason, err)
	}
	l.holds.Remove(reason)
	return l.submit(ctx, &operation{trigger: "release " + reason, awaits: (*member).isParked, cancellable: true, resumes: true, do: func(op *operation) error {
		err := op.applyHolds()
		if errors.Is(context.Cause(op.ctx), errInterrupted) {
			return guard.Failure(err, true) // the later operation has the last word
		}
		return err
	}})
}

// Holds lists the holds that stand, oldest first.
func (l *Lifecycle) Holds() []holds.Hold { return l.holds.List() }

// applyHolds brings the components in line with the holds as they stand now, so
// a burst of holds and releases costs no cycle for each. What a strict hold has
// touched goes through its pause even if that hold is gone.
func (op *operation) applyHolds() (err error) {
	l := op.lifecycle
	f, allHeld := l.now(), l.allHeld()
	due := l.registry.where(func(m *member) bool {
		return m.isUp() && (m.held() || m.isPreempted()) || m.needsStop() && m.isRevoked()
	})
	var state phases.State
	if allHeld && f.up && !f.held {
		state = phases.StatePausing
	}
	if state != "" || len(due) > 0 {
		err = op.perform(phases.KindPause, state, func() error {
			l.transition(func(f *facts) { f.held = f.held || allHeld })
			return op.pause(due)
		})
	}
	if f.paused {
		return err
	}
	return errors.Join(err, op.resume())
}

// enforceStrictHold cuts the member's work short at once, if a strict hold covers it.
//
// An actor keeps its messages, and gets a new instance at its resume if it was at
// work. Any other run is revoked: its context is cancelled. That cannot be
// undone, so its pause is then a stop.
func (m *member) enforceStrictHold() {
	r := m.liveRun()
	if r == nil || !m.strictlyHeld() || m.Func && m.component.is(running) && !m.IsRunning() {
		return
	}
	// A drain has even paused actors handle their messages, so those go before the message in hand does.
	if m.inStop.Load() || m.component.is(stopping) {
		m.discardMessages(errStrict)
	}
	r.preempted.Store(true)
	r.cell.Preempt(scope.ErrPaused)
	if onlyActors := m.rootActor != nil && m.Pause == nil && !r.cell.HasTasks(); !onlyActors || m.component.is(starting) {
		r.revoked.Store(true)
		r.End(scope.ErrPaused)
	} else if m.component.is(resuming) {
		m.component.abandonStart(scope.ErrPaused)
	}
}

func (m *member) isPreempted() bool {
	r := m.liveRun()
	return r != nil && r.preempted.Load()
}

func (m *member) isRevoked() bool {
	r := m.liveRun()
	return r != nil && r.revoked.Load()
}

func (m *member) held() bool {
	held, _ := m.lifecycle.holds.Cover(m.Name, m.Groups...)
	return held && m.Pauseable
}

func (m *member) strictlyHeld() bool {
	_, strict := m.lifecycle.holds.Cover(m.Name, m.Groups...)
	return strict && m.Pauseable
}

func (l *Lifecycle) allHeld() bool {
	held, _ := l.holds.Cover("")
	return held
}

// known reports whether a hold may name a group or a component. Before the first start, any may yet be added.
func (l *Lifecycle) known(name string) bool {
	return !l.now().begun || slices.ContainsFunc(l.registry.all(), func(m *member) bool { return m.named(name) })
}
