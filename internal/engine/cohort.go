package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/internal/cond"
)

// A tally counts busy cells. A cell that sends to another is busy until the
// other is, so the count falls to zero only when all the work among them is done.
type tally struct {
	busy    atomic.Int32
	changed cond.Signal
	timed   bool  // it adds up each host's time at work
	host    *Host // set for a host's count of its abandoned cells
}

// add counts c in or out. t may be nil.
func (t *tally) add(c *Cell, n int32) {
	if t == nil {
		return
	}
	if t.timed { // each stretch of work adds its end, less its beginning
		c.Host().worked.Add(-int64(n) * int64(now()))
	}
	if t.busy.Add(n) > 0 {
		return
	}
	if t.changed.Notify(); t.host != nil {
		go t.host.Quiet()
	}
}

// awaitRest waits until no cell is busy.
func (t *tally) awaitRest(ctx context.Context) error {
	if err := ctx.Err(); err != nil || t.busy.Load() == 0 {
		return err
	}
	return t.changed.Until(ctx, func() bool { return t.busy.Load() == 0 })
}

// A cohort is what a [Drain] and a [Pause] have in common: trees of cells, and
// the count of those that are busy. A cell is in one cohort at most.
type cohort struct {
	tally
	drain *Drain // whichever it is part of
	pause *Pause

	keepsAccounts bool

	mu       sync.Mutex
	roots    []*Cell
	accounts map[*Host]*Account
}

// Draining returns the drain that c is part of, or nil.
func (c *Cell) Draining() *Drain {
	if g := c.cohort.Load(); g != nil {
		return g.drain
	}
	return nil
}

// Pausing returns the pause that c is part of, while that is under way, or nil.
func (c *Cell) Pausing() *Pause {
	if g := c.cohort.Load(); g != nil {
		return g.pause
	}
	return nil
}

// join makes c part of a cohort, or of none if that is nil. It needs the lock.
func (c *Cell) join(g *cohort) {
	if c.State() == Abandoned {
		return
	}
	c.cohort.Store(g)
	switch {
	case g == nil:
	case g.pause != nil:
		c.paused.Store(true)
	case c.has(Anonymous):
		g.drain.anonymous.Store(true)
	}
}

// Time has a cohort that is about to enlist the trees record how long each of their hosts works.
func (g *cohort) Time(roots []*Cell) {
	g.timed = true
	for _, root := range roots {
		root.Host().worked.Store(0)
	}
}

// enlist adds the trees, but for the parts that are stopping on their own. It
// calls visit for each cell, under the cell's lock.
func (g *cohort) enlist(roots []*Cell, visit func(*Cell)) {
	g.mu.Lock()
	g.roots = append(g.roots, roots...)
	g.mu.Unlock()
	for _, root := range roots {
		h, actors, waiting := root.Host(), 0, 0
		h.enlisting.Lock()
		root.Walk(func(c *Cell) bool {
			c.mu.Lock()
			defer c.commit()
			if r := c.retirement(); r != nil && r.drain != g.drain {
				return false
			}
			if c.join(g); !c.IsHost() {
				actors, waiting = actors+1, waiting+c.queue.waiting()
			}
			visit(c)
			return true
		})
		h.enlisting.Unlock()
		g.account(h, func(a *Account) { a.Actors, a.Waiting = a.Actors+actors, a.Waiting+waiting })
	}
}

func (g *cohort) trees() []*Cell {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.roots
}

// each visits every cell in the cohort's trees.
func (g *cohort) each(visit func(*Cell)) {
	for _, root := range g.trees() {
		root.Walk(func(c *Cell) bool {
			visit(c)
			return true
		})
	}
}

// Stuck returns the cells that hold the cohort up: those that are busy, and not
// just waiting for another of its cells.
func (g *cohort) Stuck() (stuck []*Cell) {
	within := func(e edge) bool {
		return e.to.cohort.Load() == g && e.kind != onPromise && e.kind != onChildren && e.kind != onOperation
	}
	g.each(func(c *Cell) {
		c.mu.Lock()
		busy := c.countedIn != nil && c.State() != Abandoned
		if c.stoppingChildren > 0 && (c.State() == Restarting || !c.active && (c.tasks == 0 || g.pause != nil)) {
			busy = false // it only waits for its children
		}
		c.mu.Unlock()
		if busy && !slices.ContainsFunc(c.edges(nil, false), within) {
			stuck = append(stuck, c)
		}
	})
	return stuck
}

// Describe says what the first few of some stuck cells are doing.
func Describe(stuck []*Cell) string {
	const most = 5
	var parts []string
	for _, c := range stuck[:min(len(stuck), most)] {
		parts = append(parts, c.describe())
	}
	if len(stuck) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(stuck)-most))
	}
	return strings.Join(parts, "; ")
}

func (c *Cell) describe() string {
	c.mu.Lock()
	active := c.active
	c.mu.Unlock()
	doing := "awaits a task"
	if handling := c.Handling(); handling != "" {
		doing = "is handling a " + handling
	} else if active {
		doing = "is in a hook"
	} else if c.State() == Retrying {
		doing = "waits to try a hook again"
	}
	if c.IsHost() {
		return "it " + doing
	}
	return fmt.Sprintf("actor %q %s, with %d in its mailbox", c.Path(), doing, c.Waiting())
}

// MaxHooksAtOnce is how many cells beneath an [Unordered] one run a hook at once.
const MaxHooksAtOnce = 256

// together calls do for each cell concurrently, and returns all the errors.
func together(cells []*Cell, do func(*Cell) error) []error {
	if len(cells) == 0 {
		return nil
	}
	errs := make([]error, len(cells))
	var round errgroup.Group
	round.SetLimit(min(len(cells), MaxHooksAtOnce))
	for i, c := range cells {
		round.Go(func() error {
			errs[i] = do(c)
			return nil
		})
	}
	_ = round.Wait() // errs has them all, where this would give the first
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
