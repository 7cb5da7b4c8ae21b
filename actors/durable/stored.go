package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

const (
	// A stored message that fails is tried again after firstRetry, and then after
	// twice as long each time. No try begins later than retryFor after the first.
	firstRetry = 20 * time.Millisecond
	retryFor   = 4 * time.Second
	// sharedFor is how long a member expects another process to go on using its key.
	sharedFor = time.Minute
	// restFor is how long a member that could not get on ignores wake-ups.
	restFor = 200 * time.Millisecond
)

// A backlog is what a member knows of its key's stored messages.
//
// An ask must come after every tell that returned before it began. Of this
// process's tells, the member hears in time. For those of other processes, the
// ask's commit is conditional on there being none. When that fails, the ask is
// made again, after a load that began later than the ask did.
//
// An ask also comes after every reminder that is due. Only the key itself sets
// reminders, so the member knows of them all for as long as its version holds.
type backlog struct {
	// caughtUpTo is the last ask that had arrived when a load began, all of whose
	// tells have been handled. Asks up to it need no check.
	caughtUpTo uint64
	// firstDue is a time before which no reminder is due, or zero if the key has none.
	firstDue int64
	// setOverdue counts the reminders that were already due when a handler set them.
	setOverdue int
	// sharedUntil is how long to load before each ask, since the check is likely to fail.
	sharedUntil time.Time
	restUntil   time.Time
	reported    string // the last failure that the runtime was told of
}

func (m *member[K, S, M]) isLoaded() bool { return m.state != nil && m.chain.err() == nil }

func (m *member[K, S, M]) mustLoadFor(r *request) bool {
	shared := !m.sharedUntil.IsZero() && time.Now().Before(m.sharedUntil)
	told := m.incoming.has(m.at.Key) || m.unread.Load() // in this order, since a tell sets the flag before it leaves the count
	return !m.isLoaded() || r.arrival > m.caughtUpTo && (told || shared || m.mayBeDue())
}

func (m *member[K, S, M]) mayBeDue() bool {
	return m.firstDue != 0 && m.firstDue <= time.Now().UnixMicro()
}

// noteReminders keeps firstDue and setOverdue true of a write's reminders.
func (b *backlog) noteReminders(w *storage.Write) {
	for _, reminder := range w.Reminders {
		if reminder == nil {
			continue
		}
		if b.firstDue == 0 || reminder.Due < b.firstDue {
			b.firstDue = reminder.Due
		}
		if reminder.Due <= time.Now().UnixMicro() {
			b.setOverdue++
		}
	}
}

// wakeUp handles one page of stored messages, so that other keys and this key's asks get their turn.
func (m *member[K, S, M]) wakeUp(r *request) {
	m.courier.dequeue(r.Key)
	defer func() { m.committer.after(m.chain, func(error) { r.posted.Send(nil) }) }()
	if m.isLoaded() && !m.unread.Load() || m.mayGoOn(r) != nil {
		return
	}
	if time.Now().Before(m.restUntil) {
		m.courier.sweepBy(m.restUntil.UnixMicro())
		return
	}
	switch err := m.catchUp(r); {
	case err == nil:
		m.reported = ""
	case m.mayGoOn(r) == nil && !errors.Is(err, errAgain):
		if m.restUntil = time.Now().Add(restFor); err.Error() != m.reported {
			m.reported = err.Error()
			proxy.Report(m.ctx, phases.Failed{Err: err, Action: phases.ActionRestart})
		}
	}
}

// mayGoOn says why no further stored message should be handled for a request, or returns nil.
func (m *member[K, S, M]) mayGoOn(r *request) error {
	switch {
	case !m.serves(m.at.Shard):
		return placement.ErrNotServed
	case !m.is(running) && !r.nested, m.ctx.Err() != nil:
		return errHalted
	}
	return nil
}

// catchUp loads the key and handles stored messages: for a wake-up one page, and
// for an ask all the tells that are stored now, and all the reminders that are due now.
func (m *member[K, S, M]) catchUp(r *request) (err error) {
	defer func() {
		if err != nil {
			m.unread.Store(true)
		}
	}()
	arrived, began := m.arrivals.Load(), time.Now().UnixMicro()
	page, err := m.load()
	for first, last := m.chain, page.LastTell; err == nil; page, err = m.load() {
		if m.chain != first { // what was handled so far has not been committed
			return cmp.Or(first.err(), errAgain)
		}
		overdueBefore := m.setOverdue
		if err := m.deliverPage(r, page); err != nil {
			return err
		}
		reached := page.LastTell
		if len(page.Tells) > 0 {
			reached = page.Tells[len(page.Tells)-1].ID
		}
		if reached < page.LastTell || isFull(page.Reminders) {
			m.courier.wake(m.at.Key)
		}
		// If the handlers set as many due reminders as they took, an ask that waited for the last would wait for ever.
		shrinking := m.setOverdue-overdueBefore < len(page.Reminders)
		moreWereDue := shrinking && isFull(page.Reminders) && page.Reminders[len(page.Reminders)-1].Due <= began
		if reached >= min(last, page.LastTell) && !moreWereDue {
			m.caughtUpTo = arrived
			return nil
		}
		if r.arrival == 0 || r.stage.Load() == withdrawn {
			return nil
		}
	}
	return err
}

func isFull(page []storage.Message) bool {
	size := 0
	for _, msg := range page {
		size += len(msg.Data)
	}
	return len(page) >= storage.PageRows || size >= storage.PageBytes
}

// load reads the key once its commits are over, so that the store has nothing that the member has consumed.
func (m *member[K, S, M]) load() (storage.Loaded, error) {
	if m.bad != nil {
		return storage.Loaded{}, m.bad
	}
	if err := m.committer.settle(m.ctx, m.chain); err != nil {
		return storage.Loaded{}, errHalted
	}
	m.unread.Store(false)
	page, err := read(m.context(), func(ctx context.Context) (storage.Loaded, error) {
		return m.store.Load(ctx, m.at, time.Now().UnixMicro())
	})
	if err != nil {
		return storage.Loaded{}, err
	}
	m.firstDue = page.FirstDue
	origin := m.origin.Load()
	overtaken := m.state != nil && page.Version != m.chain.version
	if overtaken || slices.ContainsFunc(page.Tells, func(tell storage.Message) bool { return tell.Origin != origin }) {
		m.sharedUntil = time.Now().Add(sharedFor)
	}
	if overtaken || !m.isLoaded() {
		m.chain, m.caughtUpTo = &chain{version: page.Version}, 0
		err = m.reset(page.State)
	}
	return page, err
}

// deliverPage handles reminders first, as they have a time to keep.
func (m *member[K, S, M]) deliverPage(r *request, page storage.Loaded) error {
	for messages := slices.Concat(page.Reminders, page.Tells); len(messages) > 0; {
		write, err := m.deliver(r, messages[0])
		if err != nil {
			return err
		}
		if messages = messages[1:]; len(messages) > 0 && messages[0].Reminder != "" {
			messages = slices.DeleteFunc(messages, func(next storage.Message) bool { return next.Reminder != "" && touches(write, next.Reminder) })
		}
	}
	return nil
}

// deliver handles a stored message or sets it aside, and returns the write that consumes it.
func (m *member[K, S, M]) deliver(r *request, stored storage.Message) (*storage.Write, error) {
	self, _ := engine.CallerOf(m.ctx)
	self.NoteProgress()
	ctx, endSpan := m.traceDelivery(m.ctx, stored)
	tx, failure, err := m.tryUntilDone(ctx, r, stored)
	if endSpan(errors.Join(failure, err)); err != nil {
		return nil, err
	}
	done := func(error) {}
	if failure != nil {
		tx = m.begin()
		tx.size = len(stored.Data)
		tx.write.Failures = []storage.Failure{{Message: stored, Digest: digest(valueOf(stored)), At: time.Now().UnixMicro(), Error: codec.ErrorText(failure)}}
		done = func(err error) {
			if err == nil {
				msg, _ := m.typed.messages.Decode(valueOf(stored), nil) // it has been decoded before
				proxy.Report(m.ctx, phases.DeadLetter{Message: msg, Reason: failure})
			}
		}
	}
	switch {
	case stored.Reminder == "":
		tx.write.Consumed = []int64{stored.ID}
	case !touches(&tx.write, stored.Reminder):
		setReminder(&tx.write, stored.Reminder, nextRepeat(stored))
	}
	m.submit(ctx, tx, done)
	return &tx.write, nil
}

func valueOf(stored storage.Message) codec.Value {
	return codec.Value{Type: stored.Type, Data: stored.Data}
}

// nextRepeat returns a reminder's first repeat that is still to come, or nil if it does not repeat.
func nextRepeat(reminder storage.Message) *storage.Message {
	if reminder.Every <= 0 {
		return nil
	}
	late := max(time.Now().UnixMicro()-reminder.Due, 0)
	reminder.Due += (late/reminder.Every + 1) * reminder.Every
	return &reminder
}

// tryUntilDone returns the message's transaction, or the failure for which it is
// to be set aside. With an error, it is not the message's fault, and it stays stored.
func (m *member[K, S, M]) tryUntilDone(ctx context.Context, r *request, stored storage.Message) (tx *transaction, failure, err error) {
	began := time.Now()
	for wait := firstRetry; ; wait *= 2 {
		if err := m.mayGoOn(r); err != nil {
			return nil, nil, err
		}
		if !m.isLoaded() {
			return nil, nil, cmp.Or(m.chain.err(), errAgain)
		}
		if tx, failure, err = m.try(ctx, stored); failure == nil {
			return tx, nil, err
		}
		if errors.Is(failure, ErrUnavailable) {
			return nil, nil, failure
		}
		if hopeless := errors.Is(failure, ErrKeyReused) || time.Since(began)+wait > retryFor; hopeless && m.mayGoOn(r) == nil {
			return nil, failure, nil
		}
		timeout, cancel := context.WithTimeout(m.ctx, wait)
		_ = m.changed.Until(timeout, func() bool { return m.mayGoOn(r) != nil }) // either end will do
		cancel()
	}
}

func (m *member[K, S, M]) try(ctx context.Context, stored storage.Message) (tx *transaction, failure, err error) {
	call := placement.Call{IdempotencyKey: stored.IdempotencyKey, Message: valueOf(stored)}
	msg, err := m.typed.messages.Decode(call.Message, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: message %d: %w", ErrUndecodable, stored.ID, err)
	}
	switch remembered, err := m.recall(call.IdempotencyKey); {
	case err != nil:
		return nil, nil, err
	case remembered != nil:
		return m.begin(), checkRepeat(remembered, call.Message), nil
	}
	tx = m.begin()
	m.keep(tx, call, result{answer: codec.Value{Type: unanswered}})
	return tx, m.conclude(ctx, tx, guard.Try(func() error { return m.handle(ctx, tx, msg) })), nil
}
