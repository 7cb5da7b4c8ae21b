package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Retire begins to stop siblings as a team of their own, within their host's
// timeout. Their parent is busy until they have ended. It returns nil if they
// already have.
func Retire(cause error, siblings ...*Cell) *Team {
	if len(siblings) == 0 || len(siblings) == 1 && siblings[0].endQuietly(cause) {
		return nil
	}
	parent := siblings[0].Parent()
	parent.addRetirees(1)
	t := NewTeam(cause)
	t.released.Store(true)
	for _, c := range siblings {
		c.mu.Lock()
		if !c.Has(retiring) {
			c.setTeam(t)
			c.flags.Or(retiring)
		}
		c.mu.Unlock()
	}
	if own := siblings[0].Draining(); len(siblings) == 1 && own != t && siblings[0].Has(retiring) && !siblings[0].Has(cutOff) {
		parent.addRetirees(-1)
		return own
	}
	t.Seal(siblings...)
	parent.team.Load().reconsider()
	go func() {
		defer parent.addRetirees(-1)
		t.retire(siblings[0].Host())
		t.over.Store(true)
		t.changed.Notify()
	}()
	return t
}

func (c *Cell) addRetirees(n int32) {
	c.mu.Lock()
	c.retirees += n
	c.commit()
}

// retire gives the team its time. If that runs out it cuts off those that are
// stuck, and gives the rest the same again, so that their hooks still run.
func (t *Team) retire(h *Host) {
	late := fmt.Errorf("%w: out of time: %w", t.cause, context.DeadlineExceeded)
	for range 2 {
		ctx, cancel := context.WithTimeout(context.Background(), h.Timeout())
		var err error
		for _, root := range slices.Backward(t.trees()) {
			err = errors.Join(err, t.finish(ctx, root))
		}
		cancel()
		if err == nil {
			return
		}
		stuck := t.Stuck()
		t.blame(t.trees()[0], fmt.Errorf("still running after %v: %s: %w", h.Timeout(), Describe(stuck), context.DeadlineExceeded))
		for _, c := range stuck {
			c.End(late)
		}
	}
	for _, root := range t.trees() {
		root.Abandon(late)
	}
}

// Describe says what the first few of some stuck cells are doing.
func Describe(stuck []*Cell) string {
	const most = 5
	var parts []string
	for _, c := range stuck[:min(len(stuck), most)] {
		parts = append(parts, c.Describe())
	}
	if len(stuck) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(stuck)-most))
	}
	return strings.Join(parts, "; ")
}

// Wait waits for a team that [Retire] returned, and says what went wrong.
func (t *Team) Wait(ctx context.Context) error {
	if t == nil {
		return nil
	}
	if err := t.changed.Until(ctx, t.over.Load); err != nil {
		return err
	}
	return errors.Join(t.Faults(t.trees()[0].Host()), Lost(int(t.lost.Load())))
}

// Lost is the error of a stop during which n messages became dead letters.
func Lost(n int) error {
	if n == 0 {
		return nil
	}
	return fmt.Errorf("%d message(s) became dead letters", n)
}
