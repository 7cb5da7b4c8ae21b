package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNameTaken is why Adopt refuses a second child of one name.
var ErrNameTaken = errors.New("a sibling has that name")

var errRunning = errors.New("the actor is already running")

// Parent returns the cell that adopted c last, or nil.
func (c *Cell) Parent() *Cell { return c.parent.Load() }

// Name is c's among its siblings. An actor that stands for its owner has none.
func (c *Cell) Name() string { return c.name }

// Path is the component's name, then those of the actors down to c.
func (c *Cell) Path() string {
	var names []string
	for at := c; at != nil && at.box != nil; at = at.Parent() {
		if at.name != "" {
			names = append(names, at.name)
		}
	}
	if h := c.Host(); h != nil {
		names = append(names, h.Name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// Attribute puts c's path on an error, unless c stands for its owner, who is named anyway.
func (c *Cell) Attribute(err error) error {
	if err == nil || c.IsHost() || c.name == "" {
		return err
	}
	return fmt.Errorf("actor %q: %w", c.Path(), err)
}

func (c *Cell) under(ancestor *Cell) bool {
	for ; c != nil; c = c.Parent() {
		if c == ancestor {
			return true
		}
	}
	return false
}

// Bind gives a host to a tree that has none, and reports whether it has that host.
func (c *Cell) Bind(h *Host) bool {
	if !c.host.CompareAndSwap(nil, h) {
		return c.Host() == h
	}
	for _, child := range c.Children() {
		child.Bind(h)
	}
	return true
}

// Adopt makes child the youngest of c's children. The child joins c's team, and
// is paused if c is. One that has ended is opened again, unstarted.
func (c *Cell) Adopt(child *Cell) error {
	if child.rare.Load() != nil && c.under(child) || c == child { // a new leaf is no one's ancestor
		return errRunning
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.more()
	switch {
	case c.Has(closing | vacating):
		return ErrStopped
	case r.named[child.name] != nil:
		return ErrNameTaken
	}
	child.mu.Lock()
	defer child.commit()
	if !child.reopen() {
		return errRunning
	}
	if child.name != "" {
		if r.named == nil {
			r.named = map[string]*Cell{}
		}
		r.named[child.name] = child
	}
	r.children.push(&child.sibling, child)
	child.parent.Store(c)
	child.host.Store(c.Host())
	child.flags.Or(c.flags.Load() & Paused)
	if t := c.team.Load(); t != nil {
		child.setTeam(t)
	}
	return nil
}

// Reopen makes an actor that has ended keep mail again, as one not yet started does.
func (c *Cell) Reopen() {
	if c.Has(Ended) {
		c.mu.Lock()
		defer c.commit()
		c.reopen()
	}
}

// reopen reports whether c is free to start. It needs the lock.
func (c *Cell) reopen() bool {
	if c.sibling.item != nil || c.Has(cutOff) && c.Has(counted) {
		return false
	}
	if c.Has(Ended) {
		c.count(false) // a last job may still count in its old team
		c.flags.Store(c.flags.Load()&(Unordered|Anonymous) | Unstarted)
		c.team.Store(nil)
	}
	return true
}

// Detach takes c from its parent's children.
func (c *Cell) Detach() {
	p := c.Parent()
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.more(); r.children.remove(&c.sibling) {
		delete(r.named, c.name)
		if r.children.first == nil {
			r.named = nil // a map never shrinks
		}
	}
}

// Children returns c's children, oldest first.
func (c *Cell) Children() []*Cell {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.children()
}

func (c *Cell) children() []*Cell {
	if c.childless() {
		return nil
	}
	r := c.more()
	return slices.AppendSeq(make([]*Cell, 0, len(r.named)), r.children.all())
}

func (c *Cell) childless() bool {
	r := c.rare.Load()
	return r == nil || r.children.first == nil
}

// awaitsChildren reports whether c has children that are to end before it does.
func (c *Cell) awaitsChildren() bool { return !c.childless() && (!c.Has(Foremost) || c.Has(Ended)) }

// Child returns the child of that name, or nil.
func (c *Cell) Child(name string) *Cell {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.more().named[name]
}

// Unnamed returns the children that have no name.
func (c *Cell) Unnamed() []*Cell {
	return slices.DeleteFunc(c.Children(), func(child *Cell) bool { return child.name != "" })
}

// Walk visits c and the cells beneath it, parents first. It goes beneath a
// cell only if visit returns true.
func (c *Cell) Walk(visit func(*Cell) bool) {
	if visit(c) && c.rare.Load() != nil {
		for _, child := range c.Children() {
			child.Walk(visit)
		}
	}
}

// Any reports whether is holds for c or a cell beneath it.
func (c *Cell) Any(is func(*Cell) bool) (found bool) {
	c.Walk(func(c *Cell) bool {
		found = found || is(c)
		return !found
	})
	return found
}

// IsHost reports whether c is a component's, and not an actor.
func (c *Cell) IsHost() bool { return c.box == nil }

// Mail returns how many messages wait.
func (c *Cell) Mail() int {
	if c.IsHost() {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.box.waiting()
}

// Load returns how many messages wait or are in hand.
func (c *Cell) Load() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active {
		return c.box.waiting() + 1
	}
	return c.box.waiting()
}

// Handling returns the type of the message in hand, or "".
func (c *Cell) Handling() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.active {
		return ""
	}
	return c.box.inHand()
}

// Describe says what a cell that will not stop is doing.
func (c *Cell) Describe() string {
	c.mu.Lock()
	active := c.active
	c.mu.Unlock()
	doing := "awaits a task"
	if handling := c.Handling(); handling != "" {
		doing = "is handling a " + handling
	} else if active {
		doing = "is in a hook or a timer"
	}
	if c.IsHost() {
		return "it " + doing
	}
	return fmt.Sprintf("actor %q %s, with %d in its mailbox", c.Path(), doing, c.Mail())
}

// Shut makes c refuse mail, and turns what waits into dead letters.
func (c *Cell) Shut(reason error) {
	if !c.IsHost() {
		c.flags.Or(shut)
		c.box.evict(reason)
	}
}

// End ends c at once, with no hook. A turn or a task that is still under way
// is cut off: no team waits for it, and it haunts the host until it returns.
func (c *Cell) End(reason error) { c.end(reason, true) }

// Finish ends c from its own turn.
func (c *Cell) Finish(reason error) { c.end(reason, false) }

func (c *Cell) end(reason error, force bool) {
	c.mu.Lock()
	first, leaf := !c.Has(Ended), c.childless()
	c.flags.Or(Ended | shut | closing)
	if force && !c.Has(cutOff) && c.Host() != nil && (c.active || c.tasks > 0) {
		c.count(false)
		c.flags.Or(cutOff)
		c.count(true)
	}
	c.mu.Unlock()
	if first {
		c.Shut(reason)
	}
	if leaf {
		c.Detach()
	}
	if first {
		c.life.End(reason)
	}
}

// Abandon ends c and all beneath it at once.
func (c *Cell) Abandon(reason error) {
	c.Change(closing, 0)
	for _, child := range c.Children() {
		child.Abandon(reason)
	}
	c.End(reason)
}

// EndIfIdle ends c, from its own turn, unless it has mail, a task or a child.
func (c *Cell) EndIfIdle(reason error) bool {
	ok := c.close(true)
	if ok {
		c.end(reason, false)
	}
	return ok
}

// close makes c refuse everything, if it has nothing left to do.
func (c *Cell) close(onTurn bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	hasMail := c.box != nil && c.box.waiting() > 0
	if c.Draining() == nil {
		hasMail = hasMail || c.Has(Stashing) // only a team counts what is lost
	} else if c.Has(Unstarted | shut) {
		hasMail = false
	}
	if c.awaitsChildren() || !c.Has(Ended) && (c.active && !onTurn || c.tasks > 0 || hasMail) {
		return false
	}
	c.flags.Or(shut | closing)
	return true
}
