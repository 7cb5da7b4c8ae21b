package engine

import (
	"context"
	"errors"
	"slices"
)

// NewPausingTeam returns an empty team that will pause.
func NewPausingTeam() *Team { return &Team{pausing: true} }

// Suspend enlists the trees. From now each finishes the message in hand, and
// takes another only if a teammate is waiting on it.
func (t *Team) Suspend(roots ...*Cell) {
	t.join(roots)
	t.reconsider()
}

// reconsider has each member of a pausing team see whether it is needed now.
func (t *Team) reconsider() {
	if t != nil && t.pausing {
		t.each((*Cell).kick)
	}
}

// Pause waits until the team is at rest, and runs the pause hooks of the tree
// at root, children first. The tree stays paused even if ctx runs out.
func (t *Team) Pause(ctx context.Context, root *Cell) error {
	if root.team.Load() != t {
		t.Suspend(root)
	}
	err := root.pauseHooks(ctx, t)
	t.mu.Lock()
	roused := t.roused
	t.roused = nil
	t.mu.Unlock()
	for _, c := range roused { // once only: two hooks could wake each other for ever
		err = errors.Join(err, c.pauseHooks(ctx, t))
	}
	return err
}

// Roused records that c has resumed. If that was to serve a teammate that is
// still pausing, it is to pause again.
func (c *Cell) Roused() {
	if t := c.team.Load(); t != nil && t.pausing {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.roused = append(t.roused, c)
	}
}

// Drop lets the team go on without c, which is stuck. A stopping team cuts it
// off. A pausing one kills nothing.
func (t *Team) Drop(c *Cell, reason error) {
	if !t.pausing {
		c.End(reason)
		return
	}
	c.mu.Lock()
	if c.team.Load() == t {
		c.setTeam(nil)
	}
	c.commit()
}

// Disband ends a pausing team. Its members stay paused.
func (t *Team) Disband() {
	if t != nil && t.pausing {
		t.each(func(c *Cell) { t.Drop(c, nil) })
	}
}

func (c *Cell) pauseHooks(ctx context.Context, t *Team) (err error) {
	if c.Draining() != nil {
		return nil
	}
	for _, child := range slices.Backward(c.Children()) {
		err = errors.Join(err, child.pauseHooks(ctx, t))
	}
	if t.settle(ctx) != nil || !c.life.Hooked(HookPause) {
		return err
	}
	if c.team.Load() != t { // dropped: it will pause when it gets unstuck, too late to report
		c.Do(func() { _ = c.life.Hook(context.WithoutCancel(ctx), HookPause) })
		return err
	}
	return errors.Join(err, c.Call(ctx, func() error { return c.life.Hook(ctx, HookPause) }))
}

// Resume runs the resume hooks of the tree at c, parents first, and then lets
// it serve. If a hook fails, the tree stays paused.
func (c *Cell) Resume(ctx context.Context) (err error) {
	c.Walk(func(c *Cell) bool {
		if err == nil && c.Draining() == nil && c.life.Hooked(HookResume) {
			err = c.Call(ctx, func() error { return c.life.Hook(ctx, HookResume) })
		}
		return err == nil
	})
	if err == nil {
		c.Walk(func(c *Cell) bool {
			c.Change(0, Paused)
			return true
		})
	}
	return err
}
