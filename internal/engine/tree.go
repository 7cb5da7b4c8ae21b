package engine

import (
	"errors"
	"fmt"
	"maps"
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
	for at := c; at != nil && !at.IsHost(); at = at.Parent() {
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
	c.mu.Lock()
	c.stopAlarm() // that of expectHost
	children := c.children()
	c.commit()
	for _, child := range children {
		child.Bind(h)
	}
	return true
}

// Adopt makes child the youngest of c's children, in the state given. The child
// joins c's drain or pause, and is paused if c is.
func (c *Cell) Adopt(child *Cell, state State) error {
	if child.rare.Load() != nil && c.under(child) || c == child { // a new leaf is no one's ancestor
		return errRunning
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.more()
	switch {
	case c.State() >= Restarting:
		return ErrStopped
	case r.child(child.name) != nil:
		return ErrNameTaken
	}
	if child.Paused() && !c.Paused() && child.State() == Unstarted { // a strict hold cut its last start short
		child.setTreePaused(false)
	}
	child.mu.Lock()
	defer child.commit()
	if !child.reopen() {
		return errRunning
	}
	if child.name != "" {
		put(&r.named, child.name, child)
	} else {
		r.adoptions++
		put(&r.unnamed, child, r.adoptions)
	}
	r.children.push(&child.sibling, child)
	child.parent.Store(c)
	child.host.Store(c.Host())
	if c.has(timed) {
		child.traits.Or(timed)
	}
	if c.Paused() {
		child.paused.Store(true)
	}
	if g := c.cohort.Load(); g != nil {
		child.join(g)
	}
	if r := child.rare.Load(); r != nil && r.idleTimeout > 0 {
		child.noteWork()
	} else if c.has(timed) { // a spawn is no work in itself, since a tick may make it
		child.lastWork = child.clock() - c.idleFor()
	}
	child.transition(state)
	return nil
}

// Reopen makes an actor that has ended keep messages again, as one not yet started does.
func (c *Cell) Reopen() {
	if c.HasEnded() {
		c.mu.Lock()
		defer c.commit()
		c.reopen()
	}
}

// reopen reports whether c is free to start. It needs the lock.
func (c *Cell) reopen() bool {
	if c.State() == Stopping || c.sibling.item != nil || c.State() == Abandoned && c.countedIn != nil {
		return false
	}
	if r := c.retirement(); r != nil && !r.isOver() { // it may not have seen the end yet, and would stop the next run
		return false
	}
	if c.HasEnded() {
		c.transition(Unstarted)
		c.paused.Store(false)
		c.join(nil)
		r := c.more()
		r.retiring, r.refusal, r.busySince = nil, nil, 0
	}
	return true
}

// IsUnowned reports whether c is waiting for its start, and is no one's child.
func (c *Cell) IsUnowned() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isUnowned()
}

func (c *Cell) isUnowned() bool { return c.State() == Unstarted && c.sibling.item == nil }

// Detach takes c from its parent's children. The parent's idle time runs from c's last work.
func (c *Cell) Detach() {
	p := c.Parent()
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.more()
	if !r.children.remove(&c.sibling) {
		return
	}
	if p.Draining() == nil { // else the whole map is soon dropped, which costs far less
		delete(r.named, c.name)
	}
	delete(r.unnamed, c)
	if r.children.first == nil {
		r.named, r.unnamed = nil, nil // a map never shrinks
	}
	if p.has(timed) {
		c.mu.Lock()
		defer c.mu.Unlock()
		p.lastWork = max(p.lastWork, p.clock()-c.idleFor())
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
func (c *Cell) awaitsChildren() bool {
	return !c.childless() && (!c.has(EndsChildren) || c.HasEnded())
}

// Child returns the child of that name, or nil.
func (c *Cell) Child(name string) *Cell {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.more().child(name)
}

// child passes over a child that has ended during its parent's drain. It needs the lock.
func (r *rare) child(name string) *Cell {
	if c := r.named[name]; c != nil && c.sibling.item != nil {
		return c
	}
	return nil
}

// Unnamed returns the children that have no name, oldest first.
func (c *Cell) Unnamed() []*Cell {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Keys(c.more().unnamed), func(a, b *Cell) int { return c.more().unnamed[a] - c.more().unnamed[b] })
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

// Waiting returns how many messages wait.
func (c *Cell) Waiting() int {
	if c.IsHost() {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queue.waiting()
}

// Load returns how many messages wait or are in hand.
func (c *Cell) Load() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active {
		return c.queue.waiting() + 1
	}
	return c.queue.waiting()
}

// Handling returns the type of the message in hand, or "".
func (c *Cell) Handling() string {
	if c.IsHost() {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if msg, _, ok := c.queue.inHand(); ok {
		return TypeOf(msg)
	}
	return ""
}
