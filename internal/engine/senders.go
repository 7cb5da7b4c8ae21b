package engine

import "context"

// A rank orders the senders that wait for room.
type rank uint8

const (
	// ownTask is a task of the receiver, which may bring the message that ends a stash.
	ownTask rank = iota
	// otherActor goes before an outsider. Without that rule, outsiders would
	// take every freed slot, and fill a cycle of actors to any limit.
	otherActor
	outsider
	ranks
)

func (c *Cell) rankOf(from *Cell, isTask bool) rank {
	switch {
	case from == c && isTask:
		return ownTask
	case from != nil && !from.IsHost() && !isTask:
		return otherActor
	}
	return outsider
}

// senders are those who wait for room in a mailbox. As with a channel, each
// line is served in order, and the receiver moves each sender's message in.
type senders[M any] struct {
	lines [ranks]list[sender[M]]
	// forced is the most that the mailbox has held, since it was last below its
	// bound, through messages that could not be held back.
	forced int
	// credited is how many, since then, have come in on credit: see roomToSpare.
	credited int
}

type sender[M any] struct {
	*Wait
	envelope Envelope[M]
	from     *Cell
	isTask   bool
	mode     Mode
	rank     rank
	place    link[sender[M]]
}

// hasRoomFor needs the lock.
func (b *Mailbox[M]) hasRoomFor(r rank) bool {
	return b.waiting() < int(b.limit) && (r == ownTask || !b.holding())
}

// awaitRoom is entered with the lock.
func (b *Mailbox[M]) awaitRoom(ctx context.Context, arrived *sender[M]) error {
	pool := b.poolOf((*sender[M])(nil))
	s, _ := pool.Get().(*sender[M])
	if s == nil {
		s = &sender[M]{Wait: NewWait()}
		s.sender = s
	}
	arrived.Wait = s.Wait
	*s = *arrived
	ctx, cancel := s.envelope.Meta.WithTimeout(ctx)
	defer cancel()
	b.extra().lines[s.rank].push(&s.place, s)
	b.attention.Store(true) // before commit looks again, since the turn may just be taking a message
	b.commit()
	if err := s.link(ctx, &b.Cell, onRoom); err != nil {
		s.Settle(s.Ticket(), err)
	}
	err := s.Await(ctx)
	if err != nil {
		b.mu.Lock()
		b.dismiss(s, err)
		b.commit()
	}
	*s = sender[M]{Wait: s.Wait}
	s.Renew()
	pool.Put(s)
	return err
}

// dismiss takes s from its line, and lets its message in if err is nil. It needs the lock.
func (b *Mailbox[M]) dismiss(s *sender[M], err error) {
	b.backlog.lines[s.rank].remove(&s.place)
	if s.Claim(s.Ticket()) {
		if err == nil {
			b.push(&s.envelope)
		}
		s.Finish(err)
	}
}

// admit lets in the senders for whom there is room. It needs the lock.
func (b *Mailbox[M]) admit() {
	if b.backlog == nil || b.State() >= Stopping {
		return
	}
	if b.waiting() < int(b.limit) {
		b.backlog.forced, b.backlog.credited = 0, 0
	}
	for r := range ranks {
		for line := &b.backlog.lines[r]; line.first != nil && b.hasRoomFor(r); {
			b.dismiss(line.first.item, nil)
		}
	}
}

// reviewSenders admits whom it can, and reports whether the mailbox still needs
// care: some are held back, or unstashed messages wait ahead of the queue.
func (b *Mailbox[M]) reviewSenders() (congested bool) {
	if b.backlog == nil {
		return false
	}
	b.reviewHold()
	b.admit()
	return b.holding() || len(b.backlog.front) > 0 || b.backlog.lines != [ranks]list[sender[M]]{}
}

// screenSenders turns away the waiting senders that would be refused now.
func (b *Mailbox[M]) screenSenders() {
	if b.backlog == nil {
		return
	}
	for r := range ranks {
		for s := range b.backlog.lines[r].all() {
			if err := b.refuses(s.from, s.isTask, s.mode, s.envelope.Meta); err != nil {
				b.dismiss(s, err)
			}
		}
	}
}

// DismissSenders fails the sends that wait for room, and whose message unwanted picks.
func (b *Mailbox[M]) DismissSenders(reason error, unwanted func(*Envelope[M]) bool) {
	b.mu.Lock()
	defer b.commit()
	for r := range ranks {
		for s := range b.extra().lines[r].all() {
			if unwanted(&s.envelope) {
				b.dismiss(s, reason)
			}
		}
	}
}

// allowFor records that the mailbox is to hold n messages, whatever its bound. It needs the lock.
func (b *Mailbox[M]) allowFor(n int) {
	if n > int(b.limit) {
		b.extra().forced = max(b.extra().forced, n)
	}
}

// roomToSpare is how many more messages may come in past the bound, to break a
// cycle. A cycle that only passes its messages on needs one or two. One that
// multiplies them uses up as many as the bound again, and fails. credit is how
// many may come besides, from a backlog that the receiver is waiting behind.
func (b *Mailbox[M]) roomToSpare(credit int) int {
	s := &b.extra().senders
	return max(int(b.limit), s.forced) + int(b.limit) + max(credit, s.credited) - b.waiting()
}

func (b *Mailbox[M]) letIn(room *Wait, ticket uint64, credit int) {
	if !room.Open(ticket) {
		return
	}
	if s := &b.extra().senders; s.credited < credit {
		s.credited++
	}
	b.dismiss(room.sender.(*sender[M]), nil)
}

// backlogBefore bounds how many messages the mailbox can handle before a request. It needs the lock.
func (b *Mailbox[M]) backlogBefore(request *Wait) int {
	if e := b.current(); e != nil && e.Meta.isAsk() && &e.Meta.Request.Wait == request {
		return 0
	}
	return max(2*int(b.limit), b.waiting()) + 1
}
