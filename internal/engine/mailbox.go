package engine

import (
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"
	"weak"
)

// A Mailbox is a cell with a bounded, typed queue.
//
// Senders append to in, under the lock. The turn reads out without the lock,
// and when it has finished that batch the two slices swap. The batch's entries
// are claimed by counting, so that a sender that drops the oldest, or a stop
// that discards them all, can claim them too.
type Mailbox[M any] struct {
	in    []Envelope[M]
	room  int32 // how long in may grow with no further check
	limit int32
	Cell

	out      []Envelope[M]
	claims   atomic.Uint32
	base     uint32 // what claims was when out was new
	visits   uint32 // how often the turn has taken the lock, so that progress shows
	gap      uint32 // how many have been removed from in since it was new
	first    uint64 // the number of out[0]
	overflow Overflow
	handling bool         // the turn is in a message, and not in a job
	handed   bool         // the sender that woke it has claimed its first message for it
	aside    *Envelope[M] // the message in hand, if that is a timer's or was unstashed
	handler  Handler[M]
	backlog  *backlog[M]
	untraced untraced
}

// backlog is the part of a mailbox that only one under load needs.
type backlog[M any] struct {
	senders[M]
	stash[M]
	front []Envelope[M] // the unstashed messages, which go before the rest; the oldest is last
	spare weak.Pointer[[2][]Envelope[M]]
}

// extra needs the lock.
func (b *Mailbox[M]) extra() *backlog[M] {
	if b.backlog == nil {
		b.backlog = new(backlog[M])
	}
	return b.backlog
}

// Init prepares a zero mailbox, which is then [Running]. actor is nil for a
// mailbox that is in no tree.
func (b *Mailbox[M]) Init(name string, limit int32, overflow Overflow, handler Handler[M], actor Actor) {
	b.name, b.limit, b.room, b.overflow = name, limit, limit, overflow
	b.queue, b.handler, b.life = b, handler, actor
	b.watched = actor == nil // so that it is never handed to the watchdog
}

func (b *Mailbox[M]) claimed() int { return min(int(b.claims.Load()-b.base), len(b.out)) }

func (b *Mailbox[M]) waiting() int { return len(b.unstashed()) + len(b.out) - b.claimed() + len(b.in) }

// unstashed returns the messages at the front of the queue, the oldest last.
func (b *Mailbox[M]) unstashed() []Envelope[M] {
	if b.backlog == nil {
		return nil
	}
	return b.backlog.front
}

// takeUnstashed takes the oldest of those.
func (b *Mailbox[M]) takeUnstashed() *Envelope[M] {
	front := b.backlog.front
	e := front[len(front)-1]
	front[len(front)-1] = Envelope[M]{}
	if b.backlog.front = front[:len(front)-1]; len(front) == 1 {
		b.backlog.front = nil
	}
	return &e
}

// claim takes the batch's next entry, if there is one.
func (b *Mailbox[M]) claim() *Envelope[M] {
	if i := int(b.claims.Add(1) - 1 - b.base); i < len(b.out) {
		return &b.out[i]
	}
	return nil
}

func (b *Mailbox[M]) swap() {
	b.first, b.gap = b.firstOfIn(), 0
	b.in, b.out, b.base = b.out[:0], b.in, b.claims.Load()
	b.room = b.limit - int32(len(b.out))
}

// taken marks an entry of the batch that was claimed by someone other than the turn.
var taken = &Meta{Background: new(Cell)}

// current returns the message in hand, or nil. It needs the lock.
func (b *Mailbox[M]) current() *Envelope[M] {
	if !b.handling {
		return nil
	}
	if b.aside != nil {
		return b.aside
	}
	return &b.out[b.turnsIndex()]
}

// turnsIndex returns the index of the latest entry of out that the turn itself
// has claimed, or -1. It needs the lock.
func (b *Mailbox[M]) turnsIndex() int {
	i := b.claimed() - 1
	for i >= 0 && b.out[i].Meta == taken {
		i--
	}
	return i
}

func (b *Mailbox[M]) inHand() (msg any, meta *Meta, ok bool) {
	if e := b.current(); e != nil {
		return e.Msg, e.Meta, true
	}
	return nil, nil, false
}

// progress changes whenever the turn goes on to another message or job.
func (b *Mailbox[M]) progress() uint64 {
	return uint64(b.visits)<<32 | uint64(b.turnsIndex()+1)
}

func (b *Mailbox[M]) noteProgress() { b.visits++ }

func (b *Mailbox[M]) hasWork() bool {
	isWork := func(e Envelope[M]) bool { return e.Meta.isWork() }
	e := b.current()
	return e != nil && isWork(*e) || slices.ContainsFunc(b.unstashed(), isWork) ||
		slices.ContainsFunc(b.out[b.claimed():], isWork) || slices.ContainsFunc(b.in, isWork)
}

// smallBuffer is how many entries an idle mailbox keeps for certain.
const smallBuffer = 4

// shrink leaves the buffers to the garbage collector. A burst that comes
// before it does gets them back.
func (b *Mailbox[M]) shrink() {
	b.untraced.forget()
	spare := b.extra().spare.Value()
	if spare == nil {
		spare = new([2][]Envelope[M])
		b.backlog.spare = weak.Make(spare)
	}
	spare[0], spare[1], b.in, b.out = b.in, b.out, nil, nil
}

// stretch is how many entries a sender clears ahead of itself. The turn had that
// memory last, on another processor. One write fetches its cache lines together,
// where each sender's unlock would otherwise wait for one.
const stretch, cacheLine = 32, 64

// push needs the lock.
func (b *Mailbox[M]) push(e *Envelope[M]) {
	if cap(b.in) == 0 && cap(b.out) == 0 && b.backlog != nil && !b.active { // a turn reads out without the lock
		if spare := b.backlog.spare.Value(); spare != nil {
			b.in, b.out, *spare = spare[0], spare[1], [2][]Envelope[M]{}
		}
	}
	if n := len(b.in); n%stretch == stretch-1 && unsafe.Sizeof(*e) <= cacheLine {
		clear(b.in[n:min(n+stretch, cap(b.in))])
	}
	b.in = append(b.in, *e)
}

// takeOldest needs the lock. It fails if the turn was quicker to the last message.
func (b *Mailbox[M]) takeOldest() (e Envelope[M], ok bool) {
	if len(b.unstashed()) > 0 {
		return *b.takeUnstashed(), true
	}
	if oldest := b.claim(); oldest != nil {
		e, oldest.Meta = *oldest, taken
	} else if len(b.in) > 0 {
		e, b.in[0], b.in = b.in[0], e, b.in[1:]
		b.gap++
	} else {
		return e, false
	}
	return e, true
}

// take removes the waiting messages that unwanted picks, and returns them in
// order. It needs the lock.
func (b *Mailbox[M]) take(unwanted func(*Envelope[M]) bool) (removed []Envelope[M]) {
	if b.waiting() == 0 {
		return nil
	}
	n := uint32(len(b.out))
	rest := b.out[min(b.claims.Add(n)-n-b.base, n):] // all at once, or the turn could overtake one that is kept
	slices.Reverse(b.unstashed())
	all := slices.Concat(b.unstashed(), rest, b.in)
	b.extra().front = nil
	for i := range rest {
		rest[i].Meta = taken
	}
	b.in, b.gap = nil, b.gap+uint32(len(b.in))
	for i := range all {
		if unwanted(&all[i]) {
			removed = append(removed, all[i])
		} else {
			b.in = append(b.in, all[i])
		}
	}
	return removed
}

// Discard fails the waiting messages that unwanted picks. unwanted runs under the lock.
func (b *Mailbox[M]) Discard(reason error, unwanted func(*Envelope[M]) bool) {
	b.mu.Lock()
	removed := b.take(unwanted)
	b.commit()
	for _, e := range removed {
		if !e.Meta.HasSource() {
			b.reject(e.Msg, e.Meta, reason)
		}
	}
}

func (b *Mailbox[M]) discard(reason error, keep func(*Meta) bool) {
	b.Discard(reason, func(e *Envelope[M]) bool { return keep == nil || !keep(e.Meta) })
}

// Surrender makes the mailbox refuse messages, and returns those that were
// stashed or waiting, in order. The caller answers for them from then on.
func (b *Mailbox[M]) Surrender() []Envelope[M] {
	b.mu.Lock()
	defer b.commit()
	b.transition(Stopping)
	b.screenSenders()
	return append(b.takeStash(), b.take(func(*Envelope[M]) bool { return true })...)
}

// PutBack queues messages that were surrendered, ahead of those that wait and whatever the bound.
func (b *Mailbox[M]) PutBack(messages []Envelope[M]) {
	if len(messages) == 0 {
		return
	}
	b.mu.Lock()
	b.in = slices.Concat(messages, b.take(func(*Envelope[M]) bool { return true }))
	b.allowFor(b.waiting())
	ended := b.HasEnded()
	if b.commit(); ended { // so nothing else would report them
		b.discard(ErrStopped, nil)
	}
}

// Positions returns the number of the message in hand, and that which the next
// to be accepted will get. Messages are numbered in the order of the queue.
func (b *Mailbox[M]) Positions() (inHand, next uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.first + uint64(b.turnsIndex()), b.firstOfIn() + uint64(len(b.in))
}

func (b *Mailbox[M]) firstOfIn() uint64 { return b.first + uint64(len(b.out)) + uint64(b.gap) }

// Between returns, on the turn, the messages in hand or waiting whose numbers
// are from one number up to another. Each has only its trace with it.
func (b *Mailbox[M]) Between(from, until uint64) (messages []M, traces []Trace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	collect := func(first uint64, queue []Envelope[M]) {
		for i, e := range queue {
			if n := first + uint64(i); n >= from && n < until && e.Meta != taken {
				messages, traces = append(messages, e.Msg), append(traces, e.Meta.trace())
			}
		}
	}
	start := b.claimed()
	if b.handling {
		start = b.turnsIndex()
	}
	collect(b.first+uint64(start), b.out[start:])
	collect(b.firstOfIn(), b.in)
	return messages, traces
}

// peek returns the first message that waits, or nil. It needs the lock.
func (b *Mailbox[M]) peek() *Envelope[M] {
	if front := b.unstashed(); len(front) > 0 {
		return &front[len(front)-1]
	}
	if unclaimed := b.out[b.claimed():]; len(unclaimed) > 0 {
		return &unclaimed[0]
	}
	if len(b.in) > 0 {
		return &b.in[0]
	}
	return nil
}

// NextTrace returns the trace of the first message that waits.
func (b *Mailbox[M]) NextTrace() Trace {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.peek(); e != nil {
		return e.Meta.trace()
	}
	return Trace{}
}

// messageType names the type of the first message that waits, which for a
// durable or a clustered actor is the user's own, or else the mailbox's type.
func (b *Mailbox[M]) messageType() string {
	if e := b.peek(); e != nil {
		return TypeOf(e.Msg)
	}
	return reflect.TypeFor[M]().String()
}
