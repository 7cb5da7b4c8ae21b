package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
)

// This file has the operations on a whole runtime, but for Close (close.go) and the holds (hold.go).

// Start starts the components that are not manual.
func (l *Lifecycle) Start(ctx context.Context) error {
	return l.submitStart(ctx, &operation{trigger: "Start"}, phases.KindStart, func(op *operation) error { return op.bringUp(false) })
}

// StartAll starts the manual and plain components too.
func (l *Lifecycle) StartAll(ctx context.Context) error {
	return l.submitStart(ctx, &operation{trigger: "StartAll"}, phases.KindStart, func(op *operation) error { return op.bringUp(true) })
}

// Restart is a pause and then a start.
func (l *Lifecycle) Restart(ctx context.Context) error {
	return l.submitStart(ctx, &operation{trigger: "Restart", awaits: pauseable}, phases.KindRestart, func(op *operation) (err error) {
		if l.now().up {
			err = op.pause(l.registry.all())
		}
		for _, m := range l.registry.where(func(m *member) bool { return m.Manual && m.isParked() }) {
			m.unpark()
		}
		return errors.Join(err, op.bringUp(false))
	})
}

// submitStart submits an operation that may turn out to be the first start. That
// one initialises the components, and closes the runtime if it fails.
func (l *Lifecycle) submitStart(ctx context.Context, op *operation, kind phases.Kind, work func(*operation) error) error {
	first := false
	op.cancellable = true
	op.do = func(op *operation) error {
		l.transition(func(f *facts) { first, f.begun, f.doing = !f.begun, true, phases.StateStarting })
		if first {
			l.firstValues = scopes.ValuesOf(op.ctx)
		}
		return op.perform(kind, phases.StateStarting, func() (err error) {
			if first {
				err = op.prepareFirstStart()
			}
			if err == nil {
				err = work(op)
			}
			if err != nil && first {
				l.BeginClose(context.WithoutCancel(op.ctx), "start failed", err)
			}
			return err
		})
	}
	err := l.submit(ctx, op)
	select {
	case <-op.done:
	default: // it was refused, or is pending
		return err
	}
	if err == nil || !first {
		return err
	}
	<-l.done
	if final := l.Err(); errors.Is(final, err) {
		return final
	} else if final != nil {
		return errors.Join(final, err)
	}
	return err
}

// prepareFirstStart reports every mistake together, or else initialises the components.
func (op *operation) prepareFirstStart() error {
	l := op.lifecycle
	members := l.registry.all()
	l.mu.Lock()
	mistakes := slices.Clip(l.mistakes)
	l.mu.Unlock()
	mistakes = append(mistakes, l.registry.link(members))
	for _, h := range l.holds.List() {
		mistakes = append(mistakes, h.Check(l.known))
	}
	if err := errors.Join(mistakes...); err != nil {
		return err
	}
	l.spawn(members)
	return op.initialise(members)
}

func pauseable(m *member) bool { return m.Pauseable }

// automatic reports whether m starts when a component that is not manual needs it.
func automatic(m *member) bool { return !m.Manual || m.Plain }

func (op *operation) bringUp(manualToo bool) error {
	l := op.lifecycle
	roots := l.registry.where(func(m *member) bool { return !m.Resource && (manualToo || !m.Manual) })
	err := op.start(roots, func(m *member) bool { return manualToo || automatic(m) })
	if err == nil {
		l.transition(func(f *facts) { f.up, f.paused, f.held = true, false, l.allHeld() })
	}
	return err
}

// startUnlessPaused is a start that respects Pause, as every start respects holds.
func (op *operation) startUnlessPaused(roots []*member, wanted func(*member) bool) error {
	paused := op.lifecycle.now().paused
	for _, m := range roots {
		if paused && m.Pauseable && !m.isUp() {
			m.park()
		}
	}
	return op.start(roots, func(m *member) bool { return wanted(m) && (!paused || !m.Pauseable) })
}

// Stop stops every component.
func (l *Lifecycle) Stop(ctx context.Context) error {
	return l.submit(ctx, &operation{trigger: "Stop", awaits: anyone, cutsResume: true, timeLimit: l.config.Budget, do: func(op *operation) error {
		return op.perform(phases.KindStop, phases.StateStopping, op.bringDown)
	}})
}

func (op *operation) bringDown() error {
	op.lifecycle.transition(func(f *facts) { f.up, f.paused = false, false })
	return op.stopForGood(op.lifecycle.registry.all())
}

// stopForGood stops members so that no resume and no pending restart brings them back.
func (op *operation) stopForGood(members []*member) error {
	err := op.stopSome(members)
	for _, m := range members {
		m.generation.Add(1)
		if op.halted.Err() == nil { // else the close that follows must know who was paused
			m.unpark()
		}
	}
	return err
}

// stopSome stops members, and pauses again any other that was started for their drain.
func (op *operation) stopSome(members []*member) error {
	l := op.lifecycle
	err := op.stop(members)
	if f := l.now(); op.component != "" && (f.paused || f.held || len(l.holds.List()) > 0) {
		err = errors.Join(err, op.pause(l.registry.where(func(m *member) bool { return m.isParked() && m.isUp() })))
	}
	return err
}

// Pause stops or suspends the pauseable components.
func (l *Lifecycle) Pause(ctx context.Context) error {
	return l.submit(ctx, &operation{trigger: "Pause", awaits: pauseable, cutsResume: true, do: func(op *operation) error {
		if !l.now().up {
			return nil
		}
		return op.perform(phases.KindPause, phases.StatePausing, func() error {
			l.transition(func(f *facts) { f.up, f.paused = false, true })
			return op.pause(l.registry.all())
		})
	}})
}

// Resume starts what a pause has parked, but for what a hold covers.
func (l *Lifecycle) Resume(ctx context.Context) error {
	return l.submit(ctx, &operation{trigger: "Resume", awaits: pauseable, cancellable: true, resumes: true, do: (*operation).resume})
}

// resume leaves all paused as before if it fails or is cut short.
func (op *operation) resume() error {
	l := op.lifecycle
	parked := l.registry.where(func(m *member) bool { return m.isParked() && !m.held() })
	f, allHeld := l.now(), l.allHeld()
	resumed := func(f *facts) { f.up, f.paused, f.held = f.up || f.paused, false, allHeld }
	var state phases.State
	if (f.paused || f.held && f.up) && !allHeld {
		state = phases.StateStarting
	} else if len(parked) == 0 {
		l.transition(resumed)
		return nil
	}
	if op.ctx.Err() != nil {
		return fmt.Errorf("resume: %w", context.Cause(op.ctx))
	}
	return op.perform(phases.KindResume, state, func() error {
		roots := l.registry.where(func(m *member) bool { return m.isParked() || !m.Manual && !m.Resource })
		if err := op.start(roots, (*member).isParked); err != nil {
			return errors.Join(err, op.pause(parked))
		}
		l.transition(resumed)
		return nil
	})
}
