package actors

import (
	"context"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/restart"
	"github.com/curtain/curtain/phases"
)

// restartSiblings restarts those that the policy's strategy takes along with n.
// Each is told which comes before it, so that they come back in their first order.
func (n *node[M]) restartSiblings(backoff time.Duration) {
	if n.cfg.Policy == nil || n.cfg.Policy.Strategy == phases.OneForOne {
		return
	}
	var previous anyNode
	for _, sibling := range restartable(restart.Together(n.cfg.Policy.Strategy, n.box.Parent().Children(), &n.box.Cell)) {
		if sibling.cell() == &n.box.Cell {
			n.more().previous = previous
		} else {
			sibling.restartAfter(previous, backoff)
		}
		previous = sibling
	}
}

// restartable returns the nodes of the cells, with a group's or a pool's actors in its place.
func restartable(cells []*engine.Cell) (nodes []anyNode) {
	for _, c := range cells {
		if n, ok := c.Life().(anyNode); ok && n.settings().role == keyedRoot {
			nodes = append(nodes, restartable(c.Children())...)
		} else if ok {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// restartAfter restarts n for a sibling's failure. That goes ahead of its
// messages, so the old instance sees nothing that the restarted sibling sends.
func (n *node[M]) restartAfter(previous anyNode, backoff time.Duration) {
	n.more().restartsDue.Add(1)
	n.box.DoUnpaused(func() {
		n.more().restartsDue.Add(-1)
		down := n.box.State() == engine.BackingOff || n.box.State() == engine.Waking && n.instance == nil
		if n.box.Draining() != nil || n.box.HasEnded() || !n.isUp() && !down {
			return
		}
		if !down {
			n.report(n.endInstance(nil), phases.ActionRestart, backoff)
		}
		n.more().previous = previous
		n.box.EnterFor(engine.BackingOff, backoff)
	})
}

// awaitSibling waits until the sibling before n has started, or has failed to,
// and reports whether there was one. It does not wait for a sibling that needs
// n, nor longer than the component's timeout.
func (n *node[M]) awaitSibling() (waited bool) {
	r := n.rare.Load()
	if r == nil || r.previous == nil {
		return false
	}
	previous := r.previous
	r.previous = nil
	ctx, cancel := context.WithTimeout(n.box.Context(), n.box.Host().Timeout())
	defer cancel()
	_ = previous.cell().CallUnlessNeeded(ctx, func() error { // n starts whatever comes of it
		previous.startForSibling()
		return nil
	})
	return true
}

// startForSibling starts n now, on its turn, if it is waiting to restart.
func (n *node[M]) startForSibling() {
	if s := n.box.State(); n.instance == nil && (s == engine.BackingOff || s == engine.Waking) {
		n.awaitSibling()
		if n.more().restartsDue.Load() == 0 { // else that sibling has failed again
			n.restart()
		}
	}
}
