package engine

import (
	"context"
	"fmt"
	"log/slog"
)

// Overflow is what a send does at a full mailbox.
type Overflow uint8

// The choices.
const (
	Block Overflow = iota
	Refuse
	DropOldest
)

// A Mode is how one send departs from the mailbox's own rules.
type Mode uint8

// The modes.
const (
	Normal  Mode = iota
	NoWait       // refuse in place of waiting
	Unnamed      // by PID, so the sender is unknown
	Force        // past the bound and a team's seal
)

// A sender waits for room, with its message.
type sender[M any] struct {
	*Wait
	envelope Envelope[M]
	ctx      context.Context
	mode     Mode
	place    link[sender[M]]
}

// Post queues a message from ctx's owner.
func (b *Mailbox[M]) Post(ctx context.Context, e *Envelope[M], mode Mode) error {
	b.mu.Lock()
	if len(b.in) >= int(b.room) || b.flags.Load() != 0 {
		return b.postSlowly(ctx, e, mode)
	}
	if len(b.in) < cap(b.in) {
		b.in = append(b.in, *e)
	} else {
		b.push(e)
	}
	if b.active {
		b.mu.Unlock()
		return nil
	}
	b.swap()
	b.base--
	b.active, b.handed = true, true
	b.mu.Unlock()
	b.schedule()
	return nil
}

// postSlowly is entered with the lock.
func (b *Mailbox[M]) postSlowly(ctx context.Context, e *Envelope[M], mode Mode) error {
	if !b.accepts(ctx, mode) {
		b.mu.Unlock()
		return ErrStopped
	}
	if h := b.Host(); h != nil && b.Has(Unstarted|Paused) {
		defer h.Engine.knock()
	}
	b.admit()
	switch {
	case mode == Force || b.waiting() < int(b.limit) && !b.Has(crowded):
	case b.overflow == DropOldest:
		if oldest, ok := b.takeOldest(); ok {
			defer b.Fail(&oldest, ErrFull)
		}
	case b.overflow == Refuse || mode == NoWait:
		b.mu.Unlock()
		return ErrFull
	default:
		return b.awaitRoom(ctx, e, mode)
	}
	b.room = b.limit - int32(len(b.out)-b.claimed())
	b.push(e)
	b.commit()
	return nil
}

func (e *Engine) knock() {
	select {
	case e.Knock <- struct{}{}:
	default:
	}
}

// awaitRoom is entered with the lock. As with a channel, senders are served in
// order, and the receiver moves each one's message in.
func (b *Mailbox[M]) awaitRoom(ctx context.Context, e *Envelope[M], mode Mode) error {
	pool := PoolOf[sender[M]](&b.Cell)
	s, _ := pool.Get().(*sender[M])
	if s == nil {
		s = &sender[M]{Wait: NewWait()}
	}
	s.envelope, s.ctx, s.mode = *e, ctx, mode
	if b.senders == nil {
		b.senders = new(list[sender[M]])
	}
	b.senders.push(&s.place, s)
	b.flags.Or(crowded)
	// Look again after calling for attention: the turn may have just taken a message.
	b.attention.Store(true)
	if b.admit(); s.place.item != nil {
		if err := s.Link(ctx, &b.Cell); err != nil {
			b.dismiss(s, err)
		}
	}
	b.commit()
	err := s.Await(ctx)
	if err != nil {
		b.mu.Lock()
		b.dismiss(s, err)
		b.mu.Unlock()
	}
	*s = sender[M]{Wait: s.Wait}
	s.Renew()
	pool.Put(s)
	return err
}

// dismiss takes s from the line, and lets its message in if err is nil. It needs the lock.
func (b *Mailbox[M]) dismiss(s *sender[M], err error) {
	if b.senders.remove(&s.place); b.senders.first == nil {
		b.flags.And(^crowded)
	}
	if s.Claim(s.Ticket()) {
		if err == nil {
			b.push(&s.envelope)
		}
		s.Finish(err)
	}
}

func (b *Mailbox[M]) admit() {
	for b.Has(crowded) && !b.Has(shut) && b.waiting() < int(b.limit) {
		b.dismiss(b.senders.first.item, nil)
	}
}

// screen turns away the waiting senders that would be refused now.
func (b *Mailbox[M]) screen() {
	if b.Has(crowded) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.turnAway()
	}
}

func (b *Mailbox[M]) turnAway() {
	if b.Has(crowded) {
		for s := range b.senders.all() {
			if !b.accepts(s.ctx, s.mode) {
				b.dismiss(s, ErrStopped)
			}
		}
	}
}

// accepts reports whether c takes a message from ctx's owner.
func (c *Cell) accepts(ctx context.Context, mode Mode) bool {
	t := c.team.Load()
	switch {
	case c.Has(shut):
		return false
	case t == nil || !t.sealed.Load() || mode == Force:
		return true
	case mode == Unnamed:
		return t.anonymous.Load() && t.busy.Load() > 0
	}
	from, isTask := CallerOf(ctx)
	if from == c && !isTask {
		return false
	}
	// One that is stopping apart is still its ancestors' teammate.
	for from != nil && from.team.Load() != t {
		from = from.Parent()
	}
	return from != nil
}

// Accepts reports whether c would take a message from ctx's owner.
func (c *Cell) Accepts(ctx context.Context) bool { return c.accepts(ctx, Normal) }

// DeadLetter records a message that c will not handle.
func (c *Cell) DeadLetter(msg any, reason error) {
	if t := c.Draining(); t != nil {
		t.lost.Add(1)
	}
	if h := c.Host(); h != nil {
		h.DeadLetter(c.Path(), msg, reason)
		return
	}
	slog.Warn("dead letter for an actor that is in no runtime", "type", fmt.Sprintf("%T", msg), "reason", reason)
}
