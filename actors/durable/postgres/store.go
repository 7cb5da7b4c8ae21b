// Package postgres keeps durable actors in PostgreSQL, where any number of
// processes can share them. The tables are in the first schema of the pool's
// search path.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curtain/curtain/actors/durable/internal/tables"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/resource"
)

var dialect = tables.Dialect{
	Text:     `text COLLATE "C"`,
	Blob:     "bytea",
	ID:       "bigint GENERATED ALWAYS AS IDENTITY",
	UniqueID: "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
	Schedule: "ALTER TABLE curtain_messages ADD CONSTRAINT curtain_schedule PRIMARY KEY (group_name, shard, due, key, id)",
	// One commit rewrites many rows of a page. With room there, no index is touched.
	// To compress a large state would take the server longer than to write it.
	Tuning: "ALTER TABLE curtain_keys SET (fillfactor = 50), ALTER state SET STORAGE EXTERNAL",
	Page: func(query, order string) string {
		return fmt.Sprintf(`SELECT id, reminder, due, every, origin, idempotency_key, trace, type, data
			FROM (SELECT *, sum(length(data)) OVER (ORDER BY %[2]s) - length(data) AS before FROM (%[1]s) AS page) AS sized
			WHERE before < %[3]d ORDER BY %[2]s`, query, order, storage.PageBytes)
	},
}

// settings begins each transaction, and lasts only as long. The table of messages
// is empty one moment and large the next, so a plan that was made from its size
// would soon be the worst one. And a commit must be synced, whatever the pool's own setting.
const settings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// schemaLock is the advisory lock under which the tables are created: "curtain" in ASCII.
const schemaLock = 0x6375727461696e

type (
	marker = resource.Marker
	reader = tables.Reader
)

// A Store is a [storage.Store], and a component that is a resource.
type Store struct {
	marker
	reader
	pool    *pgxpool.Pool
	readers readers
	ready   atomic.Bool // the tables exist, in a format that is known
}

var _ storage.Store = (*Store)(nil)

// New returns the store in a pool's database. The pool stays the caller's, to
// close after the runtime has closed.
func New(pool *pgxpool.Pool) *Store {
	s := &Store{pool: pool}
	s.reader = tables.NewReader(dialect, s.query)
	return s
}

// Init creates the tables, if the database lacks them. A runtime calls it, and
// otherwise the first use does.
func (s *Store) Init(ctx context.Context) error { return wrap(s.prepare(ctx)) }

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("postgres: %w", err)
}

func (s *Store) prepare(ctx context.Context) error {
	if s.ready.Load() {
		return nil
	}
	if s.pool == nil {
		return errors.New("the pool is nil")
	}
	err := pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(schemaLock)); err != nil {
			return err
		}
		var exists bool
		err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename = 'curtain_format')").Scan(&exists)
		if err == nil && !exists {
			_, err = tx.Exec(ctx, dialect.Schema())
		}
		if err != nil {
			return err
		}
		var version int
		err = tx.QueryRow(ctx, "SELECT coalesce(max(version), 0) FROM curtain_format").Scan(&version)
		return cmp.Or(err, tables.CheckFormat(version))
	})
	if err == nil {
		s.ready.Store(true)
	}
	return err
}
