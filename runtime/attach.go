package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/curtain/curtain/phases"
)

// Attach adds a component to a runtime at any time, which is also how one is
// created lazily. It is initialised, and then started, paused or left stopped as
// the runtime is. If that fails it is taken out again, and the rest go on.
func (r *Runtime) Attach(ctx context.Context, name string, c Component, opts ...ComponentOption) error {
	spec, err := describe(name, c, opts)
	if err != nil {
		return fmt.Errorf("attach %q: %w", name, err)
	}
	return r.submit(ctx, &operation{trigger: "Attach", component: name, cancellable: true, do: func(op *operation) error {
		if err := op.ctx.Err(); err != nil {
			return fmt.Errorf("attach %q: %w", name, err)
		}
		return r.perform(op, phases.KindAttach, "", func(j *phases.Job) error {
			m, err := r.tree.Add(spec)
			if err != nil {
				return fmt.Errorf("attach %q: %w", name, err)
			}
			if err = r.admit(j, m); err != nil {
				err = errors.Join(err, r.remove(j, m))
			}
			return err
		})
	}})
}

func (r *Runtime) admit(j *phases.Job, m *phases.Member) error {
	f, members := r.now(), []*phases.Member{m}
	if !f.begun {
		return nil
	}
	if err := r.tree.Link(members); err != nil {
		return err
	}
	if err := r.tree.Init(j, members); err != nil || m.Manual || m.Resource || !f.up && !f.paused {
		return err
	}
	return r.startUnlessPaused(j, members, automatic)
}

// startUnlessPaused is a start that respects Pause, as every start respects holds.
func (r *Runtime) startUnlessPaused(j *phases.Job, roots []*phases.Member, wanted func(*phases.Member) bool) error {
	paused := r.now().paused
	for _, m := range roots {
		if paused && m.Pauseable && !m.Started() {
			m.Park()
		}
	}
	return r.tree.Start(j, roots, func(m *phases.Member) bool { return wanted(m) && (!paused || !m.Pauseable) })
}

// Remove stops and destroys a component, and forgets it. It refuses one that another needs.
func (r *Runtime) Remove(ctx context.Context, name string) error {
	return r.submit(ctx, r.onMember("Remove", phases.KindRemove, name, false, func(j *phases.Job, m *phases.Member) error {
		if needing := r.tree.Dependents(m)[1:]; len(needing) > 0 {
			return fmt.Errorf("remove %q: %q depends on it", name, needing[0].Name)
		}
		return r.remove(j, m)
	}))
}

func (r *Runtime) remove(j *phases.Job, m *phases.Member) error {
	members := []*phases.Member{m}
	err := r.stop(j, members)
	if j.Halt.Err() == nil { // else the close that follows sees to it
		err = errors.Join(err, r.tree.Destroy(j, members))
		r.tree.Remove(m)
	}
	return err
}

// onMember returns an operation that starts, or else stops, the member of that name.
func (r *Runtime) onMember(trigger string, kind phases.Kind, name string, starts bool, do func(*phases.Job, *phases.Member) error) *operation {
	op := &operation{trigger: trigger, component: name, cancellable: starts, do: func(op *operation) error {
		m := r.tree.Member(name)
		if m == nil {
			return fmt.Errorf("%s %q: no component has that name", kind, name)
		}
		return r.perform(op, kind, "", func(j *phases.Job) error { return do(j, m) })
	}}
	if !starts {
		op.awaits = func(caller *phases.Member) bool {
			m := r.tree.Member(name)
			return m != nil && slices.Contains(r.tree.Dependents(m), caller)
		}
	}
	return op
}
