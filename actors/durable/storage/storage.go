// Package storage is what a store of durable actors has to provide. Only those
// who write a store need it.
package storage

import (
	"context"
	"errors"
)

// Package durable has these errors too, under the same names.
var (
	// ErrUnavailable says that the store could not be reached, and that nothing was written.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrRefused says that the store would not take a batch, and that nothing was written.
	ErrRefused = errors.New("the store refused the write")
	// ErrNewerFormat says that a later release wrote the store, which was left untouched.
	ErrNewerFormat = errors.New("the store has a newer format than this program knows")
)

// A Store keeps the state and the messages of durable groups. Its methods are
// called concurrently, by any number of processes, and each sees all that was
// committed before it began. Package storetest checks an implementation.
//
// Every time in a store is a count of microseconds since 1970. Keys are ordered
// by their bytes.
type Store interface {
	// Commit is the only method that writes. It applies a batch atomically, less
	// the writes whose conditions fail, and returns once that would survive a loss
	// of power. It returns the indexes of those writes.
	//
	// An error matches [ErrUnavailable] or [ErrRefused] if nothing was written.
	// Any other leaves the outcome unknown.
	Commit(ctx context.Context, batch *Batch) (conflicts []int, err error)

	// Load returns a key with its first messages. It must not read the version
	// later than the messages.
	Load(ctx context.Context, key Address, now int64) (Loaded, error)
	// Answer returns what a key remembers under an idempotency key, or nil. It may have expired.
	Answer(ctx context.Context, key Address, idempotencyKey string) (*Answer, error)
	// Earliest returns the least due time in each of a group's shards that has a message.
	Earliest(ctx context.Context, group string) (map[int]int64, error)
	// Schedule lists a shard's messages by due time and then by key, from the
	// first that comes later in that order than after.
	Schedule(ctx context.Context, group string, shard int, after Entry, limit int) ([]Entry, error)
	// Keys lists the keys that have a state, in order, from the first that is not less than from.
	Keys(ctx context.Context, group, from string, limit int) ([]string, error)
	// SetAside lists a group's dead letters by ID, from the first after the one given.
	SetAside(ctx context.Context, group string, after int64, limit int) ([]Failure, error)
}

// Overlapping marks a [Store] whose commits do not wait for each other. A busy
// group then has two in flight, which never write the same key.
type Overlapping interface{ CommitsOverlap() }

// An Address is one key of one group.
type Address struct {
	Group string
	Key   string
	Shard int // follows from Key
}

// A Message is a stored message: a tell, or a reminder.
type Message struct {
	To Address
	// ID is given by the store. A tell's is greater than that of every tell to its
	// key which is still stored, and was committed before it or is earlier in its list.
	ID             int64
	Reminder       string // its name; empty for a tell
	Due            int64  // zero for a tell, and positive for a reminder
	Every          int64  // the microseconds between a reminder's repeats, or zero
	Origin         int64  // see [Write].Ordered
	IdempotencyKey string
	Trace          string
	Type           string
	Data           []byte
}

// A page of tells, or of reminders, ends after PageRows messages, or with the
// message that brings its data to PageBytes.
const (
	PageRows  = 256
	PageBytes = 1 << 20
)

// Loaded is a key as the store has it.
type Loaded struct {
	Version   int64     // zero if the key has never been written
	State     []byte    // nil if it has none, which is not the same as an empty one
	Tells     []Message // a page of the oldest, by ID
	LastTell  int64     // the greatest ID of all its tells, or zero
	Reminders []Message // a page of those that are due, by due time
	FirstDue  int64     // the least due time of all its reminders, or zero
}

// An Entry is a message's place in [Store].Schedule.
type Entry struct {
	Due int64
	Key string
}

// An Answer is the outcome of a call that had an idempotency key.
type Answer struct {
	IdempotencyKey string
	Digest         int64 // of the call's message
	Expires        int64
	Type           string
	Data           []byte
}

// A Failure is a message that was set aside. The store gives it a new ID, which
// it never gives again, and keeps neither its due time, interval nor origin.
type Failure struct {
	Message
	Digest int64 // of the message, as in an [Answer]
	At     int64
	Error  string
}

// A Batch is what one group commits at once.
type Batch struct {
	Group  string
	Origin int64
	// Now lets the store forget the group's answers that have expired. It must
	// forget at least as many as the batch adds, if there are so many.
	Now     int64
	Writes  []*Write  // no two have the same key
	Tells   []Message // stored on no condition
	Resend  []int64   // dead letters that become tells, with an Origin of zero; one that is gone is skipped
	Discard []int64   // dead letters to remove
}

// A Write is what one key has done since its last commit. It is applied whole if
// its conditions hold, and otherwise not at all.
type Write struct {
	Address
	// Version must be the key's. A write adds one to it, unless it is [Write.ReadOnly].
	Version int64
	// Ordered adds the condition that no tell to the key was stored, as the batch
	// began, with an Origin other than the batch's.
	Ordered bool

	Delete    bool                // removes the state and the reminders, before the rest applies
	State     []byte              // nil leaves it as it is
	Consumed  []int64             // the IDs of tells to remove
	Reminders map[string]*Message // each replaces the one of its name; nil only removes that
	Tells     []Message           // to any key of any group
	// Each answer replaces any with its idempotency key. The one that remains also removes
	// the key's dead letters from earlier batches that have its idempotency key and digest.
	Answers  []Answer
	Failures []Failure
}

// ReadOnly reports whether the write only checks its conditions.
func (w *Write) ReadOnly() bool {
	return !w.Delete && w.State == nil &&
		len(w.Consumed)+len(w.Reminders)+len(w.Tells)+len(w.Answers)+len(w.Failures) == 0
}
