package durable

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
)

// Remind has the key whose handler was given ctx receive msg at a time, or as
// soon after it as the group runs. It replaces the key's reminder of that name,
// and is part of the handler's transaction.
func Remind[M any](ctx context.Context, name string, at time.Time, msg M) error {
	return remind(ctx, name, at, 0, msg)
}

// RemindEvery is [Remind], again and again, first after one interval. Repeats
// that were missed come as one.
func RemindEvery[M any](ctx context.Context, name string, interval time.Duration, msg M) error {
	if err := checkPositive("RemindEvery", interval); err != nil {
		return err
	}
	return remind(ctx, name, time.Now().Add(interval), max(interval.Microseconds(), 1), msg)
}

// CancelReminder removes the key's reminder of that name, if it has one, as part
// of the handler's transaction.
func CancelReminder(ctx context.Context, name string) error {
	return within(ctx, func(tx *transaction) error { return tx.setReminder(name, nil) })
}

// Delete removes the state and the reminders of the key whose handler was given
// ctx, as part of its transaction. The key's next message finds the zero state,
// whatever the handler leaves in it. Tells that are stored for it still come.
func Delete(ctx context.Context) error {
	return within(ctx, func(tx *transaction) error {
		tx.write.Delete, tx.write.Reminders = true, nil
		return nil
	})
}

// The times that a store can hold without overflow.
var earliestDue, latestDue = time.UnixMicro(1), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

func remind(ctx context.Context, name string, at time.Time, every int64, msg any) error {
	return within(ctx, func(tx *transaction) error {
		if at.After(latestDue) {
			return fmt.Errorf("reminder %q: %v is past the year 9999", name, at)
		}
		if at.Before(earliestDue) {
			at = earliestDue
		}
		v, err := tx.encoder.encodeMessage(msg)
		if err != nil {
			return fmt.Errorf("reminder %q: %w", name, err)
		}
		due := at.Add(time.Microsecond - 1).UnixMicro() // rounded up, so that it is never early
		return tx.setReminder(name, &storage.Message{
			To: tx.write.Address, Reminder: name, Due: due, Every: every, Trace: encodeTrace(ctx), Type: v.Type, Data: v.Data,
		})
	})
}

// A messageEncoder is a group, whatever its types.
type messageEncoder interface {
	encodeMessage(msg any) (codec.Value, error)
}

func (g *Group[K, S, M]) encodeMessage(msg any) (codec.Value, error) {
	typed, ok := msg.(M)
	if !ok {
		return codec.Value{}, fmt.Errorf("the group takes %v, not %T", reflect.TypeFor[M](), msg)
	}
	return g.messages.Encode(typed)
}

const (
	// maxTransaction bounds the tells and reminders of one handler.
	maxTransaction = 64 << 20
	// rowSize is what a row counts for, beside its data.
	rowSize = 256
)

// A transaction is what one message does. The handler adds to it through its
// context, perhaps from several goroutines, until it returns. From then on the
// transaction belongs to the member, and then to the committer.
type transaction struct {
	group   *core
	encoder messageEncoder

	mu         sync.Mutex
	closed     bool
	write      storage.Write
	size       int
	recipients []recipient
}

// A recipient is a key to wake once a tell to it is stored.
type recipient struct {
	group *core
	key   string
}

type transactionKey struct{}

func transactionOf(ctx context.Context) *transaction {
	tx, _ := ctx.Value(transactionKey{}).(*transaction)
	return tx
}

// within changes ctx's transaction, if that is still open.
func within(ctx context.Context, change func(*transaction) error) error {
	if ctx == nil || transactionOf(ctx) == nil {
		return errNoHandler
	}
	return transactionOf(ctx).change(change)
}

func (tx *transaction) change(change func(*transaction) error) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.closed {
		return errReturned
	}
	return change(tx)
}

func (tx *transaction) isOpen() bool {
	return tx.change(func(*transaction) error { return nil }) == nil
}

func (tx *transaction) close() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.closed = true
}

func (tx *transaction) tell(to *core, msg storage.Message) error {
	return tx.change(func(tx *transaction) error {
		if err := tx.makeRoom(&msg); err != nil {
			return err
		}
		tx.write.Tells = append(tx.write.Tells, msg)
		tx.recipients = append(tx.recipients, recipient{to, msg.To.Key})
		return nil
	})
}

func (tx *transaction) setReminder(name string, msg *storage.Message) error {
	if err := cmp.Or(checkName("the reminder's name", name), tx.makeRoom(msg)); err != nil {
		return err
	}
	setReminder(&tx.write, name, msg)
	return nil
}

// makeRoom counts one more row, which has no message if it cancels a reminder.
func (tx *transaction) makeRoom(msg *storage.Message) error {
	size := tx.size + rowSize
	if msg != nil {
		size += len(msg.Data)
	}
	if size > maxTransaction {
		return fmt.Errorf("one handler's tells and reminders may take %d MiB", maxTransaction>>20)
	}
	tx.size = size
	return nil
}

func setReminder(w *storage.Write, name string, msg *storage.Message) {
	if w.Reminders == nil {
		w.Reminders = map[string]*storage.Message{}
	}
	w.Reminders[name] = msg
}

// touches reports whether the write replaces or removes the reminder of that name.
func touches(w *storage.Write, reminder string) bool {
	_, named := w.Reminders[reminder]
	return named || w.Delete
}

// merge adds the write that follows w, so that the two commit as one.
func merge(w, next *storage.Write) {
	if next.Delete {
		w.Delete, w.State, w.Reminders = true, nil, nil
	}
	if next.State != nil {
		w.State = next.State
	}
	for name, msg := range next.Reminders {
		setReminder(w, name, msg)
	}
	w.Ordered = w.Ordered || next.Ordered
	w.Consumed = append(w.Consumed, next.Consumed...)
	w.Tells = append(w.Tells, next.Tells...)
	w.Answers = append(w.Answers, next.Answers...)
	for _, answer := range next.Answers { // the store does this only for the dead letters of earlier batches
		w.Failures = slices.DeleteFunc(w.Failures, func(f storage.Failure) bool {
			return f.IdempotencyKey == answer.IdempotencyKey && f.Digest == answer.Digest
		})
	}
	w.Failures = append(w.Failures, next.Failures...)
}
