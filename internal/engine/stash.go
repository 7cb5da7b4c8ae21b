package engine

import (
	"fmt"
	"slices"
)

// A stash is the messages that an actor has set aside.
//
// It holds as many as the mailbox. When it is full, the message that will end
// it must still get in. If that may be the actor's own, from a one-shot timer
// or a task, other senders are held back and the stash takes what was already
// queued. Otherwise any message may be the one, and the overflow fails.
type stash[M any] struct {
	stashed []Envelope[M]
	owed    int  // how many of them are not a timer's or a watch's
	held    bool // senders are held back
}

func (b *Mailbox[M]) hasStash() bool { return b.backlog != nil && b.backlog.owed > 0 }
func (b *Mailbox[M]) holding() bool  { return b.backlog != nil && b.backlog.held }

// Stash sets aside the message in hand.
func (b *Mailbox[M]) Stash(e *Envelope[M]) error {
	b.mu.Lock()
	wasHolding := b.holding()
	err := b.tryStash(e)
	began := b.holding() && !wasHolding
	b.commit()
	if began {
		b.breakCyclesOfSenders()
	}
	if err == nil && e.Meta.isAsk() {
		e.Meta.Request.Defer()
	}
	if d := b.Draining(); d != nil {
		d.watchStashes(b.Host().Timeout())
	}
	return err
}

// tryStash needs the lock.
func (b *Mailbox[M]) tryStash(e *Envelope[M]) error {
	s, limit := &b.extra().stash, int(b.limit)
	// Each hold can add a mailbox's worth, so past two there is no more holding.
	if s.owed+1 >= limit && s.owed <= 2*limit && b.overflow != DropOldest && b.expectsOwnMessage() {
		s.held = true
	}
	switch t := e.Meta.timer(); {
	case b.HasEnded():
		return ErrStopped
	case t != nil && t.stashed: // ticks never pile up
		return nil
	case t != nil:
		t.stashed = true
	case e.Meta.HasSource():
	case s.owed >= limit && !s.held:
		return fmt.Errorf("stash: %w", ErrFull)
	default:
		s.owed++
	}
	s.add(e)
	return nil
}

// SetAside is [Mailbox.Stash] with no bound, for a message that is soon to be surrendered.
func (b *Mailbox[M]) SetAside(e *Envelope[M]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.extra().owed++
	b.extra().add(e)
}

func (s *stash[M]) add(e *Envelope[M]) {
	if e.Meta.isAsk() {
		e.Meta.Request.retain()
	}
	s.stashed = appendPruned(s.stashed, *e, func(e Envelope[M]) bool { return e.Meta != nil && e.Meta.Source.Cancelled() })
}

// expectsOwnMessage needs the lock.
func (c *Cell) expectsOwnMessage() bool {
	r := c.rare.Load()
	return r != nil && (c.tasks > 0 || r.taskEnded || r.timers != nil && r.timers.oneShots > 0)
}

// reviewHold lets senders in again once nothing of the actor's own is to come. It needs the lock.
func (b *Mailbox[M]) reviewHold() {
	if r := b.rare.Load(); r != nil && b.waiting() == 0 && !b.handling {
		r.taskEnded = false
		b.backlog.held = b.backlog.held && b.expectsOwnMessage()
	}
}

// breakCyclesOfSenders looks again at the senders that were waiting before a
// hold began. They now wait for the actor's tasks too, which may close a cycle.
func (b *Mailbox[M]) breakCyclesOfSenders() {
	var rooms []*Wait
	b.mu.Lock()
	for r := range ranks {
		for s := range b.backlog.lines[r].all() {
			rooms = append(rooms, s.Wait)
		}
	}
	b.mu.Unlock()
	for _, room := range rooms {
		if e, ok := room.snapshot(); ok {
			e.insist()
		}
	}
}

// Unstash puts the stash back at the front of the queue, from the cell's own turn.
func (b *Mailbox[M]) Unstash() {
	b.mu.Lock()
	var stashed []Envelope[M]
	if b.State() < Stopping { // else they would not be handled, so they stay for the end to report
		stashed = b.takeStash()
	}
	for _, e := range slices.Backward(stashed) {
		b.backlog.front = append(b.backlog.front, e)
	}
	b.allowFor(b.waiting())
	b.commit()
	for _, e := range stashed {
		if e.Meta.isAsk() {
			e.Meta.Request.changeKind(onPromise, onMessage)
		}
	}
}

// takeStash needs the lock.
func (b *Mailbox[M]) takeStash() []Envelope[M] {
	if b.backlog == nil {
		return nil
	}
	stashed := b.backlog.stashed
	b.backlog.stash = stash[M]{}
	for _, e := range stashed {
		if t := e.Meta.timer(); t != nil {
			t.stashed = false
		}
	}
	return stashed
}

func (b *Mailbox[M]) discardStash(reason error) {
	b.mu.Lock()
	stashed := b.takeStash()
	b.mu.Unlock()
	for _, e := range stashed {
		if !e.Meta.HasSource() {
			b.reject(e.Msg, e.Meta, fmt.Errorf("the message was still stashed: %w", Stopped(reason)))
		}
	}
}

// awaited reports whether another actor is blocked on what this one owes.
func (b *Mailbox[M]) awaited() bool {
	if slices.ContainsFunc(b.more().promises, debt.holdsUpAnActor) {
		return true
	}
	asked := func(e Envelope[M]) bool {
		return e.Meta.Promise().holdsUpAnActor() || slices.ContainsFunc(OwnPromises(&e.Msg), Promise.holdsUpAnActor)
	}
	return b.backlog != nil && (b.backlog.lines[otherActor].first != nil || slices.ContainsFunc(b.backlog.stashed, asked))
}
