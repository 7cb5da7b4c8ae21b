package clustertest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/curtain/curtain/actors/cluster/internal/backend"
	"github.com/curtain/curtain/internal/cond"
)

// An etcd is keys, leases and their history, in memory.
type etcd struct {
	changed cond.Signal

	mu        sync.Mutex
	keys      map[string]key
	history   [][]backend.Entry // the changes of each revision, from 1
	leases    map[backend.LeaseID]*time.Timer
	lastLease backend.LeaseID
	emptied   int // how often empty has been called
}

type key struct {
	backend.Entry
	lease backend.LeaseID
}

func newEtcd() *etcd {
	return &etcd{keys: map[string]key{}, leases: map[backend.LeaseID]*time.Timer{}}
}

// update runs f under the lock, and wakes the watches.
func (e *etcd) update(f func() error) error {
	defer e.changed.Notify()
	e.mu.Lock()
	defer e.mu.Unlock()
	return f()
}

// empty drops every key and lease, and the history.
func (e *etcd) empty() {
	_ = e.update(func() error { // the function returns no error
		for _, expiry := range e.leases {
			expiry.Stop()
		}
		clear(e.keys)
		clear(e.leases)
		e.history = nil
		e.emptied++
		return nil
	})
}

// revoke ends a lease, and deletes the lease's keys. The caller holds the lock.
func (e *etcd) revoke(lease backend.LeaseID) error {
	if e.leases[lease] == nil {
		return backend.ErrNoLease
	}
	e.leases[lease].Stop()
	delete(e.leases, lease)
	var deletions []backend.Put
	for name, k := range e.keys {
		if k.lease == lease {
			deletions = append(deletions, backend.Put{Key: name})
		}
	}
	e.write(deletions)
	return nil
}

// write applies the puts as one revision. A put with no value deletes its key. The caller
// holds the lock.
func (e *etcd) write(puts []backend.Put) {
	var changes []backend.Entry
	for _, put := range puts {
		entry := backend.Entry{Key: put.Key, Value: put.Value, Revision: int64(len(e.history) + 1)}
		if put.Value == nil {
			delete(e.keys, put.Key)
		} else {
			e.keys[put.Key] = key{entry, put.Lease}
		}
		changes = append(changes, entry)
	}
	e.history = append(e.history, changes)
}

// A store is one machine's client of etcd.
type store struct {
	*machine
	etcd *etcd
}

// awaitEtcd waits until no fault separates the machine from etcd, but no longer than a
// real client would.
func (s store) awaitEtcd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.cluster.ttl/5)
	defer cancel()
	return s.await(ctx, func() bool { return s.noEtcd || s.cluster.stalled })
}

// request runs f on etcd, once the machine can reach etcd.
func (s store) request(ctx context.Context, f func(*etcd) error) error {
	if err := errors.Join(ctx.Err(), s.awaitEtcd(ctx)); err != nil {
		return err
	}
	return s.etcd.update(func() error { return f(s.etcd) })
}

func (s store) Grant(ctx context.Context, ttl time.Duration) (lease backend.LeaseID, err error) {
	err = s.request(ctx, func(e *etcd) error {
		e.lastLease++
		lease = e.lastLease
		e.leases[lease] = time.AfterFunc(ttl, func() {
			_ = e.update(func() error { return e.revoke(lease) }) // the lease may have been revoked already
		})
		return nil
	})
	return lease, err
}

func (s store) Renew(ctx context.Context, lease backend.LeaseID) error {
	return s.request(ctx, func(e *etcd) error {
		if expiry := e.leases[lease]; expiry == nil || !expiry.Stop() {
			return backend.ErrNoLease
		}
		e.leases[lease].Reset(s.cluster.ttl)
		return nil
	})
}

func (s store) Revoke(ctx context.Context, lease backend.LeaseID) error {
	return s.request(ctx, func(e *etcd) error { return e.revoke(lease) })
}

func (s store) Commit(ctx context.Context, txn backend.Txn) error {
	return s.request(ctx, func(e *etcd) error {
		for name, revision := range txn.If {
			if e.keys[name].Revision != revision {
				return nil
			}
		}
		for _, put := range txn.Puts {
			if put.Lease != 0 && e.leases[put.Lease] == nil {
				return backend.ErrNoLease
			}
		}
		e.write(txn.Puts)
		return nil
	})
}

func (s store) List(ctx context.Context, prefix string) (entries []backend.Entry, revision int64, err error) {
	err = s.request(ctx, func(e *etcd) error {
		for k := range maps.Values(e.keys) {
			if strings.HasPrefix(k.Key, prefix) {
				entries = append(entries, k.Entry)
			}
		}
		revision = int64(len(e.history))
		return nil
	})
	return entries, revision, err
}

// Watch ignores the prefix, since this etcd has only the one cluster.
func (s store) Watch(ctx context.Context, _ string, after int64, changed func([]backend.Entry)) error {
	e := s.etcd
	e.mu.Lock()
	emptied := e.emptied
	e.mu.Unlock()
	for {
		var revisions [][]backend.Entry
		var restarted bool
		err := e.changed.Until(ctx, func() bool {
			e.mu.Lock()
			defer e.mu.Unlock()
			if restarted = e.emptied != emptied || after > int64(len(e.history)); !restarted {
				revisions = e.history[after:]
			}
			return restarted || len(revisions) > 0
		})
		if err = errors.Join(err, s.awaitEtcd(ctx)); err != nil {
			return err
		}
		if restarted {
			return errors.New("etcd has restarted")
		}
		changed(slices.Concat(revisions...))
		after += int64(len(revisions))
	}
}

func (store) Close() {}
