package runtime

import (
	"context"
	"errors"
	"slices"

	"github.com/curtain/curtain/phases"
)

// Start initialises the components, and starts those
// that are not manual. If a first start fails, times out or is cancelled, the
// runtime closes before it returns. ctx's values reach every component, but
// its cancellation only abandons the start.
func (r *Runtime) Start(ctx context.Context) error {
	return r.start(ctx, &operation{trigger: "Start"}, phases.KindStart, func(j *phases.Job) error { return r.bringUp(j, false) })
}

// StartAll starts all components that are not running, manual and plain ones too.
func (r *Runtime) StartAll(ctx context.Context) error {
	return r.start(ctx, &operation{trigger: "StartAll"}, phases.KindStart, func(j *phases.Job) error { return r.bringUp(j, true) })
}

// Restart pauses the runtime, and then starts the components that are not
// manual. A manual component that was paused stays down.
func (r *Runtime) Restart(ctx context.Context) error {
	return r.start(ctx, &operation{trigger: "Restart", awaits: pauseable}, phases.KindRestart, func(j *phases.Job) (err error) {
		if r.now().up {
			err = r.tree.Pause(j, r.tree.Members())
		}
		for _, m := range r.tree.Members() {
			if m.Manual && m.Parked() {
				m.Forget()
			}
		}
		return errors.Join(err, r.bringUp(j, false))
	})
}

// StartComponent starts a component, after those that it needs.
func (r *Runtime) StartComponent(ctx context.Context, name string) error {
	return r.submit(ctx, r.onMember("StartComponent", phases.KindStart, name, true, func(j *phases.Job, m *phases.Member) error {
		if !r.now().begun {
			return errors.New("the runtime has not been started")
		}
		return r.tree.Start(j, []*phases.Member{m}, anyone)
	}))
}

// start runs an operation that may turn out to be the first start.
func (r *Runtime) start(ctx context.Context, op *operation, kind phases.Kind, do func(*phases.Job) error) error {
	first := false
	op.cancellable = true
	op.do = func(op *operation) error {
		r.transition(func(f *facts) { first, f.begun, f.doing = !f.begun, true, phases.StateStarting })
		return r.perform(op, kind, phases.StateStarting, func(j *phases.Job) (err error) {
			if first {
				err = r.initialise(j)
			}
			if err == nil {
				err = do(j)
			}
			if err != nil && first {
				r.closeFor(context.WithoutCancel(op.ctx), "start failed", err)
			}
			return err
		})
	}
	err := r.submit(ctx, op)
	select {
	case <-op.done:
	default:
		return err
	}
	if err == nil || !first {
		return err
	}
	<-r.done
	if final := r.Err(); errors.Is(final, err) {
		return final
	} else if final != nil {
		return errors.Join(final, err)
	}
	return err
}

func (r *Runtime) initialise(j *phases.Job) error {
	members := r.tree.Members()
	r.mu.Lock()
	mistakes := slices.Clip(r.mistakes)
	r.mu.Unlock()
	if err := errors.Join(append(mistakes, r.tree.Link(members), r.checkHolds())...); err != nil {
		return err
	}
	return r.tree.Init(j, members)
}

// automatic reports whether m starts when a component that is not manual leads to it.
func automatic(m *phases.Member) bool { return !m.Manual || m.Plain }

func (r *Runtime) bringUp(j *phases.Job, manualToo bool) error {
	roots := r.members(func(m *phases.Member) bool { return !m.Resource && (manualToo || !m.Manual) })
	err := r.tree.Start(j, roots, func(m *phases.Member) bool { return manualToo || automatic(m) })
	if err == nil {
		r.transition(func(f *facts) { f.up, f.paused, f.held = true, false, r.allHeld() })
	}
	return err
}

func (r *Runtime) members(keep func(*phases.Member) bool) []*phases.Member {
	return slices.DeleteFunc(r.tree.Members(), func(m *phases.Member) bool { return !keep(m) })
}
