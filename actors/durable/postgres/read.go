package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/curtain/curtain/actors/durable/internal/tables"
)

const (
	// maxReaders is how many connections read at once. The reads that come
	// meanwhile share the next round trip, as commits do.
	maxReaders = 2
	// maxShared is how many reads one round trip takes.
	maxShared = 256
	// slowRead is when a round trip stops counting as a reader, so that a
	// connection that has gone silent holds up only the reads that it carries.
	slowRead = 100 * time.Millisecond
)

// readers are the connections that are reading, and the reads that wait for one.
type readers struct {
	mu      sync.Mutex
	busy    int
	waiting []*read
}

// A read is one statement, and the caller that waits for it.
type read struct {
	ctx       context.Context
	statement string
	args      []any
	done      chan error // gets the outcome, if the read has had to wait

	mu  sync.Mutex
	row func(tables.Scan) (bool, error) // nil once the caller has given up
}

// errNotRun says that a round trip failed before it came to a read.
var errNotRun = errors.New("an earlier read has failed")

// query implements [tables.Query].
func (s *Store) query(ctx context.Context, statement string, args []any, row func(tables.Scan) (bool, error)) error {
	if err := s.prepare(ctx); err != nil {
		return wrap(err)
	}
	r := &read{ctx: ctx, statement: statement, args: args, row: row}
	if s.readers.enter(r) {
		defer s.beginRoundTrip()()
	} else if err := r.await(); !errors.Is(err, errNotRun) {
		return wrap(err)
	}
	batch := new(pgx.Batch)
	batch.Queue(settings)
	batch.Queue(statement, args...).Query(r.scan)
	return wrap(s.pool.SendBatch(ctx, batch).Close())
}

// enter reports whether a read can go at once, and otherwise queues it.
func (rs *readers) enter(r *read) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.busy < maxReaders {
		rs.busy++
		return true
	}
	r.done = make(chan error, 1)
	rs.waiting = append(rs.waiting, r)
	return false
}

// beginRoundTrip keeps a reader's place until end is called, or the round trip is slow.
func (s *Store) beginRoundTrip() (end func()) {
	slow := time.AfterFunc(slowRead, s.passOn)
	return func() {
		if slow.Stop() {
			s.passOn()
		}
	}
}

// passOn gives up a reader's place, and begins the next round trip if any read waits.
func (s *Store) passOn() {
	rs := &s.readers
	rs.mu.Lock()
	defer rs.mu.Unlock()
	n := min(len(rs.waiting), maxShared)
	if n == 0 {
		rs.busy, rs.waiting = rs.busy-1, nil
		return
	}
	go s.readTogether(rs.waiting[:n])
	rs.waiting = rs.waiting[n:]
}

// readTogether makes one round trip, which lasts while any of its callers waits.
// If it fails, the callers of the reads that it did not reach each try alone, so
// that one read's fault is no other's.
func (s *Store) readTogether(reads []*read) {
	defer s.beginRoundTrip()()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var gone atomic.Int32
	batch, answered := new(pgx.Batch), 0
	batch.Queue(settings)
	for _, r := range reads {
		defer context.AfterFunc(r.ctx, func() {
			if int(gone.Add(1)) == len(reads) {
				cancel()
			}
		})()
		batch.Queue(r.statement, r.args...).Query(func(rows pgx.Rows) error {
			answered++
			r.done <- r.scan(rows)
			return rows.Err()
		})
	}
	_ = s.pool.SendBatch(ctx, batch).Close() // each caller learns of its own failure
	for _, r := range reads[answered:] {
		r.done <- errNotRun
	}
}

// scan gives the caller its rows, if it still waits.
func (r *read) scan(rows pgx.Rows) (err error) {
	for more := true; more && err == nil && rows.Next(); {
		r.mu.Lock()
		if more = r.row != nil; more {
			more, err = r.row(rows.Scan)
		}
		r.mu.Unlock()
	}
	if rows.Close(); err == nil {
		err = rows.Err()
	}
	return err
}

func (r *read) await() error {
	select {
	case err := <-r.done:
		return err
	case <-r.ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		r.row = nil
		return r.ctx.Err()
	}
}
