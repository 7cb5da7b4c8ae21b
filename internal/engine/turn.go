package engine

import (
	"runtime"
	"slices"

	"github.com/curtain/curtain/internal/guard"
)

// A Handler takes a mailbox's messages, one at a time.
type Handler[M any] interface {
	// Handle takes a message, whether it was sent, unstashed or a timer's. e is
	// valid until it returns.
	Handle(e *Envelope[M])
	// Crashed is called next if Handle panicked or exited its goroutine.
	Crashed(e *Envelope[M], p *guard.Panic)
	// Wake is called before the next message of a cell that has no instance, or
	// that is owed its resume hook. It must change the cell's state.
	Wake()
}

// smallBatch is the size below which a batch is followed by a yield.
const smallBatch = 256

// turn handles messages until there is none that the cell may take. Within a
// batch it takes no lock, unless someone has called for its attention.
func (b *Mailbox[M]) turn(watch stopwatch) {
	var e *Envelope[M]
	defer func() {
		if e != nil { // the turn goes on elsewhere, since this goroutine may be exiting
			b.crash(*e, guard.Caught(recover()))
		}
	}()
	var next *Envelope[M]
	if b.handed {
		next, b.handed = &b.out[0], false
	} else {
		next = b.next(&watch)
	}
	for next != nil {
		e = next
		b.handler.Handle(e)
		if e, next = nil, nil; watch.lane != nil {
			watch.lap()
		}
		if b.claimed() < len(b.out) && !b.attention.Load() && b.aside == nil {
			next = b.claim()
		}
		if next == nil {
			if len(b.out) > 1 && !b.attention.Load() {
				b.makeWayForSenders()
			}
			next = b.next(&watch)
		} else if b.attention.Load() { // a sender may have missed the room just made
			b.mu.Lock()
			b.admit()
			b.mu.Unlock()
		}
	}
}

// makeWayForSenders follows a batch of several messages, which shows that senders
// are at work. It clears the batch outside the lock, so that they need not wait.
func (b *Mailbox[M]) makeWayForSenders() {
	b.mu.Lock()
	if b.needsChecks() || b.claimed() < len(b.out) {
		b.mu.Unlock()
		return
	}
	b.noteHandled()
	handled := b.out
	b.first, b.out, b.base, b.handling = b.first+uint64(len(handled)), handled[:0], b.claims.Load(), false
	b.mu.Unlock()
	letGo(handled)
	if len(handled) < smallBatch { // a yield makes the next batch bigger, and keeps askers on this processor
		runtime.Gosched()
	}
}

// needsChecks reports whether the turn has more to do than take the next of the queue. It needs the lock.
func (b *Mailbox[M]) needsChecks() bool {
	return b.attention.Load() || b.aside != nil || b.waits.Load() > 0
}

func (b *Mailbox[M]) crash(e Envelope[M], p *guard.Panic) {
	b.mu.Lock()
	b.markFailed()
	r := b.more()
	r.jobs = slices.Insert(r.jobs, 0, func() { b.handler.Crashed(&e, p) })
	b.attention.Store(true)
	b.mu.Unlock()
	b.schedule()
}

// Fail fails the message in hand: its asker gets the reason, or else it is a dead letter.
func (b *Mailbox[M]) Fail(e *Envelope[M], reason error) {
	if b.rare.Load() != nil {
		b.mu.Lock()
		b.markFailed()
		b.mu.Unlock()
	}
	b.reject(e.Msg, e.Meta, reason)
}

// next returns the next message. If there is none that the cell may take, it
// ends the turn and returns nil.
func (b *Mailbox[M]) next(watch *stopwatch) (e *Envelope[M]) {
	b.mu.Lock()
	b.visits++
	b.noteHandled()
	checked := b.needsChecks()
	if checked {
		e = b.nextWithChecks()
	} else {
		b.finishBatch()
		e = b.takeQueued()
	}
	if b.handling = e != nil; e != nil {
		b.mu.Unlock()
		if watch.lane != nil { // jobs and yields are no message's time
			watch.last = now()
		}
		return e
	}
	b.active = false
	if max(cap(b.in), cap(b.out)) > smallBuffer && b.waiting() == 0 {
		b.shrink()
	}
	if checked {
		b.commit()
	} else {
		b.mu.Unlock()
	}
	return nil
}

// nextWithChecks does the jobs, and takes the next message if the cell may. It
// needs the lock, which it lets go for each job.
func (b *Mailbox[M]) nextWithChecks() (e *Envelope[M]) {
	afterTimer := b.putDown()
	for job := b.nextJob(); job != nil; job = b.nextJob() {
		b.mu.Unlock()
		job()
		b.mu.Lock()
		b.visits++
		b.putDown()
	}
	b.finishBatch()
	ringing := b.timerDue()
	if b.ordinary || b.State() == Running && (ringing || b.waiting() > 0) && b.serving() {
		// Timers go ahead of the queue, but take turns with it so that neither starves.
		e = b.takeNext(ringing && (!afterTimer || b.waiting() == 0))
	}
	if b.handling = e != nil; !b.ordinary {
		b.advance()
		b.noteBusy()
	}
	if look := !b.ordinary || ringing; look != b.attention.Load() {
		b.attention.Store(look)
	}
	return e
}

// takeNext takes a timer's message, or else the oldest that waits, if there is one. It needs the lock.
func (b *Mailbox[M]) takeNext(timer bool) *Envelope[M] {
	switch {
	case timer:
		b.aside = b.takeTimer().envelope.(*Envelope[M])
	case len(b.unstashed()) > 0:
		b.aside = b.takeUnstashed()
	default:
		return b.takeQueued()
	}
	return b.aside
}

// takeQueued takes the batch's next message, if there is one. It needs the lock.
func (b *Mailbox[M]) takeQueued() *Envelope[M] {
	if len(b.out) == 0 {
		return nil
	}
	b.base-- // under the lock, a claim needs no atomic write
	return &b.out[b.claimed()-1]
}

// putDown ends what lasts only for one message or job, and reports whether that
// was a timer's message. It needs the lock.
func (b *Mailbox[M]) putDown() (wasTimer bool) {
	if r := b.rare.Load(); r != nil {
		r.cause = nil
		if b.waits.Load() > 0 {
			b.dropTurnWaits()
		}
		if r.timers != nil {
			r.timers.putDown()
		}
	}
	if b.handling && !b.ordinary {
		if s := b.record(); s != nil {
			s.Handled++
		}
	}
	wasTimer = b.aside != nil && b.aside.Meta.timer() != nil
	b.handling, b.aside = false, nil
	return wasTimer
}

// noteHandled starts the idle time afresh, if the turn has worked. It needs the lock.
func (b *Mailbox[M]) noteHandled() {
	if b.has(timed) && b.hasWorked() {
		b.noteWork()
	}
}

// hasWorked reports whether the messages that the turn has just handled were
// more than background. It needs the lock.
func (b *Mailbox[M]) hasWorked() bool {
	if !b.handling || b.aside != nil {
		return b.handling && b.aside.Meta.isWork()
	}
	for i := b.claimed() - 1; i >= 0; i-- {
		if b.out[i].Meta.isWork() {
			return true
		}
	}
	return false
}

// nextJob returns what must be done before any message, or nil. It needs the lock.
func (b *Mailbox[M]) nextJob() func() {
	if !b.ordinary {
		b.advance()
	}
	if r := b.rare.Load(); r != nil && len(r.jobs) > 0 {
		job := r.jobs[0]
		r.jobs[0], r.jobs = nil, r.jobs[1:]
		b.noteBusy()
		return job
	}
	if b.ordinary || b.State() == Running || !b.due() {
		return nil
	}
	if b.State() == Suspended && b.hooks&HookResume == 0 {
		b.transition(Running)
		return nil
	}
	b.noteBusy()
	return b.handler.Wake
}

// finishBatch begins the next batch, if all of this one has been claimed, and
// lets go of the messages that have been handled. It needs the lock.
func (b *Mailbox[M]) finishBatch() {
	if b.claimed() == len(b.out) {
		letGo(b.out)
		b.swap()
	}
}

// letGo clears messages that have been handled, and releases their requests.
func letGo[M any](handled []Envelope[M]) {
	for i := range handled {
		e := &handled[i]
		if e.Meta.isAsk() {
			e.Meta.Request.Release()
		}
		*e = Envelope[M]{}
	}
}
