//go:build unix

package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/durable/storage/storetest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newPool returns a pool with a schema of its own. settings is appended to the pool's URL.
func newPool(t *testing.T, db *testenv.Database, settings string) *pgxpool.Pool {
	schema := "s" + strings.ToLower(rand.Text())
	pool, err := pgxpool.New(t.Context(), db.URL+"&search_path="+schema+settings)
	check.NoError(t, err)
	t.Cleanup(pool.Close)
	execSQL(t, pool, "CREATE SCHEMA "+schema)
	return pool
}

// execSQL runs statements. An error ends the test.
func execSQL(t *testing.T, pool *pgxpool.Pool, statements string) {
	t.Helper()
	_, err := pool.Exec(t.Context(), statements)
	check.NoError(t, err)
}

// writeKey commits the first state of a key.
func writeKey(t *testing.T, store durable.Store, key string) error {
	w := &storage.Write{Group: "g", Key: key, State: []byte("{}")}
	_, err := store.Commit(t.Context(), &storage.Batch{Group: "g", Writes: []*storage.Write{w}})
	return err
}

// The subtests share a server, which takes a second to set up.
func TestPostgres(t *testing.T) {
	db := testenv.Postgres(t)

	t.Run("conforms", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) durable.Store { return postgres.New(newPool(t, db, "")) })
	})

	t.Run("conforms with no prepared statements, as behind a pooler", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) durable.Store { return postgres.New(newPool(t, db, "&default_query_exec_mode=exec")) })
	})

	t.Run("several processes create the tables at once", func(t *testing.T) {
		pool := newPool(t, db, "")
		var processes errgroup.Group
		for range 4 {
			processes.Go(func() error { return postgres.New(pool).Init(t.Context()) })
		}
		check.NoError(t, processes.Wait())
	})

	t.Run("reads that share a round trip each get their own rows, or their own error", func(t *testing.T) {
		store := postgres.New(newPool(t, db, ""))
		for i := range 200 {
			check.NoError(t, writeKey(t, store, fmt.Sprintf("%03d", i)))
		}
		var readers errgroup.Group
		for i := range 200 {
			key := fmt.Sprintf("%03d", i)
			readers.Go(func() error {
				impatient, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Microsecond)
				defer cancel()
				_, _ = store.Keys(impatient, "g", key, 1) // this read may time out, which must harm no other read
				if _, err := store.Keys(t.Context(), "g", "\x00", 1); err == nil {
					return errors.New("a text with a NUL was taken")
				}
				if keys, err := store.Keys(t.Context(), "g", key, 1); err != nil || !slices.Equal(keys, []string{key}) {
					return fmt.Errorf("from %s on: %v, %w", key, keys, err)
				}
				return nil
			})
		}
		check.NoError(t, readers.Wait())
	})

	t.Run("a plan made for an empty table finds a dead letter without a scan", func(t *testing.T) {
		for _, statistics := range []string{"SELECT", "ANALYZE curtain_dead_letters"} {
			pool := newPool(t, db, "&pool_max_conns=1")
			store := postgres.New(pool)
			check.NoError(t, store.Init(t.Context()))
			execSQL(t, pool, "ALTER TABLE curtain_dead_letters SET (autovacuum_enabled = off); "+statistics)
			rowsReadToDiscard := func(id int64) (rows int) {
				execSQL(t, pool, "SELECT pg_stat_force_next_flush()")
				execSQL(t, pool, "SELECT pg_stat_reset()")
				_, err := store.Commit(t.Context(), &storage.Batch{Group: "g", Discard: []int64{id}})
				execSQL(t, pool, "SELECT pg_stat_force_next_flush()")
				check.NoError(t, err, pool.QueryRow(t.Context(),
					"SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'curtain_dead_letters'::regclass").Scan(&rows))
				return rows
			}
			rowsReadToDiscard(1)
			execSQL(t, pool, `INSERT INTO curtain_dead_letters (group_name, key, shard, reminder, idempotency_key, trace, type, data, failed_at, error, digest)
				SELECT 'g', i, 0, '', i, '', '', '', 0, '', 0 FROM generate_series(1, 1000) AS i`)
			if rows := rowsReadToDiscard(900); rows < 1 || rows > 5 {
				t.Errorf("after %s, it read %d rows", statistics, rows)
			}
		}
	})

	t.Run("a newer format is refused untouched", func(t *testing.T) {
		pool := newPool(t, db, "")
		execSQL(t, pool, "CREATE TABLE curtain_format AS SELECT 2 AS version")
		store := postgres.New(pool)
		for _, err := range []error{store.Init(t.Context()), writeKey(t, store, "ann")} {
			if !errors.Is(err, durable.ErrNewerFormat) {
				t.Errorf("got %v", err)
			}
		}
		var tables int
		check.NoError(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM pg_tables WHERE schemaname = current_schema").Scan(&tables))
		if tables != 1 {
			t.Errorf("there are %d tables", tables)
		}
	})

	t.Run("a commit is synced though the pool's are not", func(t *testing.T) {
		pool := newPool(t, db, "&synchronous_commit=off")
		store := postgres.New(pool)
		check.NoError(t, store.Init(t.Context()))
		execSQL(t, pool, "ALTER TABLE curtain_keys ADD CHECK (current_setting('synchronous_commit') = 'on')")
		check.NoError(t, writeKey(t, store, "ann"))
	})

	t.Run("an error says whether anything may have been written", func(t *testing.T) {
		pool := newPool(t, db, "&pool_max_conns=1")
		store := postgres.New(pool)
		check.NoError(t, store.Init(t.Context()))
		execSQL(t, pool, `ALTER TABLE curtain_keys ADD CHECK (key <> 'refused'),
			ADD CHECK (CASE key WHEN 'cut off' THEN pg_terminate_backend(pg_backend_pid()) ELSE true END)`)
		if err := writeKey(t, store, "refused"); !errors.Is(err, durable.ErrRefused) {
			t.Errorf("at a constraint: %v", err)
		}
		if err := writeKey(t, store, "cut off"); err == nil || errors.Is(err, durable.ErrRefused) || errors.Is(err, durable.ErrUnavailable) {
			t.Errorf("on a connection that broke: %v", err)
		}
		db.Stop()
		if err := writeKey(t, store, "ann"); !errors.Is(err, durable.ErrUnavailable) {
			t.Errorf("with the server down: %v", err)
		}
		check.NoError(t, db.Start())
		check.NoError(t, writeKey(t, store, "ann"))
	})
}
