package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/curtain/curtain/actors/durable/storage"
)

// Commit implements [storage.Store]. A batch is one round trip, so a process that
// freezes holds no lock.
func (s *Store) Commit(ctx context.Context, batch *storage.Batch) (conflicts []int, err error) {
	if err := s.prepare(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", storage.ErrUnavailable, wrap(err))
	}
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storage.ErrUnavailable, wrap(err))
	}
	defer conn.Release()

	var pipeline pgx.Batch
	var passed []string
	pipeline.Queue(settings)
	st := statementOf(batch)
	if applying := pipeline.Queue(st.text(), st.args...); len(batch.Writes) == 1 {
		applying.Exec(func(tag pgconn.CommandTag) error {
			if tag.RowsAffected() > 0 {
				passed = []string{batch.Writes[0].Key}
			}
			return nil
		})
	} else {
		applying.Query(func(rows pgx.Rows) (err error) {
			passed, err = pgx.CollectRows(rows, pgx.RowTo[string])
			return err
		})
	}
	if answers := len(st.rows[answered]); answers > 0 {
		pipeline.Queue(forget, batch.Group, batch.Now, 2*answers)
	}
	if err := conn.SendBatch(ctx, &pipeline).Close(); err != nil {
		return nil, classify(err)
	}
	if len(passed) == len(batch.Writes) {
		return nil, nil
	}
	slices.Sort(passed)
	for i, w := range batch.Writes {
		if _, found := slices.BinarySearch(passed, w.Key); !found {
			conflicts = append(conflicts, i)
		}
	}
	return conflicts, nil
}

// CommitsOverlap implements [storage.Overlapping].
func (*Store) CommitsOverlap() {}

const forget = `DELETE FROM curtain_answers WHERE ctid = ANY (ARRAY(
	SELECT ctid FROM curtain_answers WHERE group_name = $1 AND expires <= $2 ORDER BY expires LIMIT $3 FOR UPDATE SKIP LOCKED))`

// classify says what an error means for the commit. Only the server's own ERROR
// shows that it rolled back: a connection can break after the commit, and before the answer.
func classify(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || server.SeverityUnlocalized != "ERROR":
		return wrap(err)
	case strings.HasPrefix(server.Code, "57"), server.Code == "25006": // cancelled or shutting down; or a standby
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, wrap(err))
	}
	return fmt.Errorf("%w: %w", storage.ErrRefused, wrap(err))
}
