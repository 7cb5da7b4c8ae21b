package durable

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/curtain/curtain/actors/durable/storage"
)

// A chain is the writes that follow from one load of a key. Each depends on
// those before it, so when one fails the chain is broken, and the rest are void.
type chain struct {
	broken atomic.Pointer[error] // the error of the writes that are void

	// These are guarded by the committer's lock.
	version int64                     // of the key, as last loaded or committed
	open    *job                      // the one that is still in the queue, and takes further transactions
	last    *job                      // the latest that has not finished
	answers map[string]storage.Answer // those that are not yet committed
}

// err returns nil until the chain is broken.
func (ch *chain) err() error {
	if err := ch.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// advance records the outcome of one of the chain's jobs.
func (ch *chain) advance(j *job) {
	switch {
	case errors.Is(j.err, ErrUnknown): // the later writes are known not to have happened
		ch.broken.Store(&errAgain)
	case j.err != nil:
		ch.broken.Store(new(j.err))
	case !j.write.ReadOnly():
		ch.version++
	}
	if ch.last == j {
		ch.last = nil
	}
	for _, answer := range j.write.Answers {
		delete(ch.answers, answer.IdempotencyKey)
	}
}

// A job is one key's part in a batch, or a caller's.
type job struct {
	chain  *chain // nil for a caller's
	write  storage.Write
	add    func(*storage.Batch) // a caller's part
	number uint64               // its place among the group's jobs
	taken  bool                 // it is part of a batch

	messages   int
	size       int
	recipients []recipient
	waiters    []func(error) // told the outcome; they must not block
	err        error
}

// outcome says what a store's error means for the job.
func (j *job) outcome(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrUnavailable), errors.Is(err, ErrRefused):
		return err
	case j.chain != nil && j.write.ReadOnly():
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return fmt.Errorf("%w: %w", ErrUnknown, err)
}
