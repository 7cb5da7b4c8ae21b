package engine

import (
	"fmt"
	"slices"
	"time"
)

// A drain refuses outsiders, so an ask that is stashed until an outsider's
// message comes would block its asker until the drain's time ran out, and the
// asker's backlog would be lost. Such asks fail once the drain stands still.

// watchStashes looks for a standstill from a quarter of the timeout on, for as long as any cell has a stash.
func (d *Drain) watchStashes(timeout time.Duration) {
	if d.watchesStashes.Swap(true) {
		return
	}
	time.AfterFunc(max(timeout/4-d.Age(), timeout/1000, time.Nanosecond), func() {
		d.watchesStashes.Store(false)
		stashes, moving := false, false
		d.each(func(c *Cell) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.Draining() == d && !c.IsHost() && !c.HasEnded() {
				stashes = stashes || c.queue.hasStash()
				moving = moving || c.tasks > 0 || c.owes() && c.more().timers != nil && len(c.more().timers.queue) > 0
			}
		})
		if !stashes {
			return
		}
		if !moving {
			for _, e := range d.standstill() {
				e.wait.Settle(e.ticket, Stopped(fmt.Errorf("actor %q had stashed the message, and could get no other: %w", e.to.Path(), d.cause)))
			}
		}
		d.watchStashes(timeout)
	})
}

// standstill returns the waits for stashed asks, if those are all that hold the drain up.
func (d *Drain) standstill() (waits []edge) {
	onStash := func(e edge) bool {
		e.to.mu.Lock()
		defer e.to.mu.Unlock()
		kept := slices.ContainsFunc(e.to.more().promises, debt.Open) // anyone may yet answer that
		return e.kind == onPromise && e.to.Draining() == d && e.to.queue.hasStash() && !kept && !e.to.active
	}
	for _, c := range d.Stuck() {
		edges := slices.DeleteFunc(c.edges(nil, false), func(e edge) bool { return !onStash(e) })
		if len(edges) == 0 {
			return nil
		}
		waits = append(waits, edges...)
	}
	return waits
}
