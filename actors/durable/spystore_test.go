package durable_test

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/actors/durable/storage"
)

// A spyStore is a real store that counts its calls. A test can take the store down, or
// intercept its commits.
type spyStore struct {
	*sqlite.Store
	commits, loads, polls atomic.Int64
	down                  atomic.Bool // makes every commit, load and poll fail
	intercept             atomic.Pointer[interceptor]
}

// An interceptor decides whether and when a batch is committed, and what error the group sees.
type interceptor = func(batch *storage.Batch, commit func() error) error

var errDown = errors.New("the database is down")

// onCommit passes every later commit through f. nil ends the interception.
func (s *spyStore) onCommit(f interceptor) { s.intercept.Store(&f) }

func (s *spyStore) Commit(ctx context.Context, batch *storage.Batch) (conflicts []int, err error) {
	s.commits.Add(1)
	if s.down.Load() {
		return nil, errors.Join(durable.ErrUnavailable, errDown)
	}
	commit := func() (err error) {
		conflicts, err = s.Store.Commit(ctx, batch)
		return err
	}
	if f := s.intercept.Load(); f != nil && *f != nil {
		err = (*f)(batch, commit)
	} else {
		err = commit()
	}
	return conflicts, err
}

// blockNextCommit blocks the next commit until the test sends on the channel. nil lets the
// commit go ahead, and an error fails the commit with that error.
func (s *spyStore) blockNextCommit() chan<- error {
	release := make(chan error)
	s.onCommit(func(_ *storage.Batch, commit func() error) error {
		s.onCommit(nil)
		if err := <-release; err != nil {
			return err
		}
		return commit()
	})
	return release
}

func (s *spyStore) Load(ctx context.Context, key storage.Address, now int64) (storage.Loaded, error) {
	s.loads.Add(1)
	if s.down.Load() {
		return storage.Loaded{}, errDown
	}
	return s.Store.Load(ctx, key, now)
}

func (s *spyStore) Earliest(ctx context.Context, group string) (map[int]int64, error) {
	s.polls.Add(1)
	if s.down.Load() {
		return nil, errDown
	}
	return s.Store.Earliest(ctx, group)
}
