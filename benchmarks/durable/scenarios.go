//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/runtime"
)

// scenarios are the rows that print a line of their own figures, after the table of workloads.
var scenarios = []struct {
	name    string
	measure func(context.Context, *database) (string, error)
}{
	{"a service, 1 client", service{clients: 1, keys: 700}.compare},
	{"a service, 48 clients, 700 keys", service{clients: 48, keys: 700}.compare},
	{"a service, 48 clients, one key", service{clients: 48, keys: 1}.compare},
	{"a service, 500 clients, 5,000 keys", service{clients: 500, keys: 5000}.compare},
	{"a close of 100,000 live keys with a backlog", closeWithBacklog},
	{"a start with a million keys and reminders", startWithMillion},
}

// newAccounts returns a runtime that has not started, and its durable group of accounts.
func newAccounts(db *database, name string) (*runtime.Runtime, *durable.Group[int, account, change]) {
	accounts := durable.NewGroup(db.store, name, func(_ context.Context, _ int, a *account, c change) error {
		a.Balance += c.Amount
		c.Reply.Send(a.Balance)
		return nil
	})
	rt := newRuntime()
	rt.Add("accounts", accounts)
	return rt, accounts
}

// liveHeap returns the bytes of heap in use. One collection is not enough, because a
// sync.Pool keeps its contents through the first.
func liveHeap() float64 {
	goruntime.GC()
	goruntime.GC()
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// baselineHeap returns the bytes of heap in use once nothing is left of earlier rows.
// Anything that a baseline counts, and that is freed later, would make a key look smaller.
func baselineHeap(db *database) float64 {
	db.dropConnections()
	heap := liveHeap()
	for {
		time.Sleep(100 * time.Millisecond) // for goroutines and finalizers to end
		next := liveHeap()
		if next > heap*0.99 {
			return next
		}
		heap = next
	}
}

// forEach calls do with each number below n, from many goroutines.
func forEach(n int, do func(int) error) error {
	var callers errgroup.Group
	callers.SetLimit(500)
	for i := range n {
		callers.Go(func() error { return do(i) })
	}
	return callers.Wait()
}

// closeWithBacklog measures the heap of a live key, and times a close while the keys have
// stored tells to handle.
func closeWithBacklog(ctx context.Context, db *database) (string, error) {
	const keys = 100_000
	rt, accounts := newAccounts(db, "backlog")
	before := baselineHeap(db)
	err := errors.Join(rt.Start(ctx), forEach(keys, func(key int) error { return ask(ctx, accounts.Ref(key), change{Amount: 1}) }))
	perKey := (liveHeap() - before) / keys
	err = errors.Join(err, rt.Pause(ctx), forEach(2*keys, func(i int) error { return accounts.Ref(i%keys).Tell(ctx, change{Amount: 1}) }), rt.Resume(ctx))
	time.Sleep(100 * time.Millisecond) // for the work on the backlog to be well under way
	began := time.Now()
	err = errors.Join(err, rt.Close(ctx))
	took := time.Since(began)
	if left, failure := db.store.Earliest(ctx, "backlog"); len(left) == 0 {
		err = errors.Join(err, failure, errors.New("no backlog was left"))
	}
	return fmt.Sprintf("%v, and %.0f B of heap for each live key", took.Round(time.Millisecond), perKey), err
}

// fill stores keys that each have a reminder, due in a year.
func fill(ctx context.Context, store durable.Store, group string, keys int) error {
	const perBatch = 5000
	due := time.Now().AddDate(1, 0, 0).UnixMicro()
	for first := 0; first < keys; first += perBatch {
		batch := storage.Batch{Group: group}
		for i := first; i < first+perBatch; i++ {
			key := storage.Address{Group: group, Key: fmt.Sprint(i), Shard: int(xxhash.Sum64String(fmt.Sprint(i)) % 256)}
			reminder := &storage.Message{To: key, Reminder: "fee", Due: due + int64(i), Type: "change", Data: []byte(`{"Amount":-1}`)}
			batch.Writes = append(batch.Writes, &storage.Write{Address: key, State: []byte(`{"Balance":1}`), Reminders: map[string]*storage.Message{"fee": reminder}})
		}
		if _, err := store.Commit(ctx, &batch); err != nil {
			return err
		}
	}
	return nil
}

// startWithMillion measures a start on an empty group, and on a group with a million stored keys.
func startWithMillion(ctx context.Context, db *database) (result string, err error) {
	for _, keys := range []int{0, 1_000_000} {
		err = errors.Join(err, fill(ctx, db.store, "million", keys))
		var millis, kilobytes []float64
		for key := range *rounds {
			rt, accounts := newAccounts(db, "million")
			before, began := liveHeap(), time.Now()
			err = errors.Join(err, rt.Start(ctx), ask(ctx, accounts.Ref(-1-key), change{Amount: 1}))
			millis = append(millis, time.Since(began).Seconds()*1000)
			time.Sleep(50 * time.Millisecond) // for the first sweep
			kilobytes = append(kilobytes, (liveHeap()-before)/1000)
			err = errors.Join(err, rt.Close(ctx))
		}
		result += fmt.Sprintf("\n  with %7d: %.2f ms to the first answer, %.0f kB of heap", keys, median(millis), median(kilobytes))
	}
	return result, err
}
