//go:build unix

package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// A countingStore counts the commits that begin while another is in flight.
type countingStore struct {
	*postgres.Store
	inFlight, overlapped atomic.Int32
}

func (s *countingStore) Commit(ctx context.Context, batch *storage.Batch) ([]int, error) {
	if s.inFlight.Add(1) > 1 {
		s.overlapped.Add(1)
	}
	defer s.inFlight.Add(-1)
	return s.Store.Commit(ctx, batch)
}

// Each key is asked by two callers, and tells the next key of each ask, with its number.
func TestOverlappingCommitsKeepEachKeysTellsInOrder(t *testing.T) {
	const keys, asksEach = 100, 20
	type (
		counts  struct{ Asked, Told int }
		message struct {
			Number int // of a tell
			Read   bool
			Reply  actors.Reply[counts]
		}
	)
	store := &countingStore{Store: postgres.New(newPool(t, testenv.Postgres(t), ""))}
	var group *durable.Group[int, counts, message]
	group = durable.NewGroup(store, "counts", func(ctx context.Context, key int, c *counts, m message) (err error) {
		switch {
		case m.Read:
		case m.Number == 0:
			c.Asked++
			err = group.Ref((key+1)%keys).Tell(ctx, message{Number: c.Asked})
		case m.Number == c.Told+1:
			c.Told++
		default:
			t.Errorf("key %d got tell %d after tell %d", key, m.Number, c.Told)
		}
		m.Reply.Send(*c)
		return err
	})
	rt := runtimetest.New(t)
	rt.Add("counts", group)
	check.NoError(t, rt.Start(t.Context()))
	ask := func(key int, read bool) (counts, error) {
		return actors.Ask(t.Context(), group.Ref(key), func(r actors.Reply[counts]) message { return message{Read: read, Reply: r} })
	}

	var callers errgroup.Group
	for caller := range 2 * keys {
		callers.Go(func() (err error) {
			for i := 0; i < asksEach && err == nil; i++ {
				_, err = ask(caller%keys, false)
			}
			return err
		})
	}
	check.NoError(t, callers.Wait())
	for key := range keys {
		got, err := ask(key, true)
		check.NoError(t, err)
		check.Equal(t, fmt.Sprint("key ", key), got, counts{2 * asksEach, 2 * asksEach})
	}
	check.Equal(t, "some commits overlapped", store.overlapped.Load() > 0, true)
}

// Two commits remove the same dead letters, in opposite orders. Were PostgreSQL to find a deadlock, it would refuse one.
func TestCommitsThatRemoveTheSameDeadLettersDoNotDeadlock(t *testing.T) {
	const letters = 2000
	store := postgres.New(newPool(t, testenv.Postgres(t), ""))
	for round := range 5 {
		write := &storage.Write{Group: "g", Key: fmt.Sprint(round)}
		write.Failures = slices.Repeat([]storage.Failure{{To: write.Address, Type: "int", Data: []byte("1")}}, letters)
		_, err := store.Commit(t.Context(), &storage.Batch{Group: "g", Writes: []*storage.Write{write}})
		setAside, listErr := store.SetAside(t.Context(), "g", 0, letters)
		check.NoError(t, err, listErr)

		var rising, falling []int64
		for i := range setAside {
			rising, falling = append(rising, setAside[i].ID), append(falling, setAside[len(setAside)-1-i].ID)
		}
		var commits errgroup.Group
		for _, ids := range [][]int64{rising, falling} {
			commits.Go(func() error {
				_, err := store.Commit(t.Context(), &storage.Batch{Group: "g", Discard: ids})
				return err
			})
		}
		check.NoError(t, commits.Wait())
	}
}
