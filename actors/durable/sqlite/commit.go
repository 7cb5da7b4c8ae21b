//go:build !wasm

package sqlite

import (
	"context"
	"fmt"
	"slices"

	codes "modernc.org/sqlite/lib"

	"github.com/curtain/curtain/actors/durable/internal/tables"
	"github.com/curtain/curtain/actors/durable/storage"
)

// Commit implements [storage.Store].
func (s *Store) Commit(ctx context.Context, batch *storage.Batch) (conflicts []int, err error) {
	f, err := s.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storage.ErrUnavailable, s.wrap(err))
	}
	f.writing.Lock()
	defer f.writing.Unlock()

	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", storage.ErrUnavailable, s.wrap(err))
	}
	tx, begin := transaction{statements: &f.writer}, beginFor(batch)
	if begin == "" {
		conflicts = tx.apply(batch)
		return conflicts, s.classify(tx.err, hasCode(tx.err, codes.SQLITE_CONSTRAINT))
	}
	tx.exec(begin)
	conflicts = tx.apply(batch)
	uncommitted := tx.err != nil
	if tx.exec("COMMIT"); tx.err != nil {
		(&transaction{statements: &f.writer}).exec("ROLLBACK") // which fails if SQLite has already rolled back
	}
	return conflicts, s.classify(tx.err, uncommitted)
}

// beginFor returns the statement that begins a batch's transaction, or "" if the
// batch is a single statement, which needs none.
func beginFor(b *storage.Batch) string {
	if len(b.Tells)+len(b.Resend)+len(b.Discard) > 0 {
		return "BEGIN IMMEDIATE"
	}
	if len(b.Writes) == 1 {
		besidesState := *b.Writes[0]
		if besidesState.State = nil; besidesState.ReadOnly() {
			return ""
		}
	}
	if slices.ContainsFunc(b.Writes, func(w *storage.Write) bool { return !w.ReadOnly() }) {
		return "BEGIN IMMEDIATE"
	}
	return "BEGIN" // which takes no lock from other processes
}

// classify says what an error means for the commit.
func (s *Store) classify(err error, uncommitted bool) error {
	switch {
	case hasCode(err, codes.SQLITE_BUSY):
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, s.wrap(err))
	case uncommitted, hasCode(err, codes.SQLITE_FULL), hasCode(err, codes.SQLITE_CORRUPT), hasCode(err, codes.SQLITE_READONLY):
		return fmt.Errorf("%w: %w", storage.ErrRefused, s.wrap(err))
	}
	return s.wrap(err)
}

// A transaction runs statements until one fails, and keeps that error.
type transaction struct {
	statements *statements
	err        error
}

// exec reports whether the statement changed a row.
func (tx *transaction) exec(statement string, args ...any) (changed bool) {
	tx.do(func() error {
		prepared, err := tx.statements.get(statement)
		if err != nil {
			return err
		}
		result, err := prepared.Exec(args...)
		if err != nil {
			return err
		}
		rows, err := result.RowsAffected()
		changed = rows > 0
		return err
	})
	return changed
}

// holds returns the one value that the statement selects.
func (tx *transaction) holds(statement string, args ...any) (holds bool) {
	tx.do(func() error {
		prepared, err := tx.statements.get(statement)
		if err != nil {
			return err
		}
		return prepared.QueryRow(args...).Scan(&holds)
	})
	return holds
}

func (tx *transaction) do(step func() error) {
	if tx.err == nil {
		tx.err = step()
	}
}

const (
	// inOrder takes the group, the key, the shard, the batch's origin and whether the write is ordered.
	inOrder = `NOT (?5 AND EXISTS (SELECT 1 FROM curtain_messages WHERE group_name = ?1 AND key = ?2 AND shard = ?3 AND due = 0 AND origin <> ?4))`

	checkKey  = `SELECT coalesce((SELECT version FROM curtain_keys WHERE group_name = ?1 AND key = ?2), 0) = ?6 AND ` + inOrder
	insertKey = `INSERT INTO curtain_keys SELECT ?1, ?2, ?6 + 1, ?7 WHERE ` + inOrder + ` ON CONFLICT DO NOTHING`
	updateKey = `UPDATE curtain_keys SET version = version + 1, state = coalesce(?7, state) WHERE group_name = ?1 AND key = ?2 AND version = ?6 AND ` + inOrder

	insertMessage = `INSERT OR REPLACE INTO curtain_messages (` + tables.MessageColumns + `) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
)

// apply claims every key before it stores any message, since a write's conditions are on the store as the batch found it.
func (tx *transaction) apply(batch *storage.Batch) (conflicts []int) {
	var claimed []*storage.Write
	for i, w := range batch.Writes {
		if tx.claim(w, batch.Origin) {
			claimed = append(claimed, w)
		} else {
			conflicts = append(conflicts, i)
		}
	}
	answers := 0
	for _, w := range claimed {
		tx.write(w)
		answers += len(w.Answers)
	}
	tx.tell(batch.Tells)
	for _, id := range batch.Resend {
		tx.exec(`INSERT INTO curtain_messages (`+tables.MessageColumns+`) SELECT `+tables.Resent+` FROM curtain_dead_letters WHERE group_name = ? AND id = ?`, batch.Group, id)
		tx.discard(batch.Group, id)
	}
	for _, id := range batch.Discard {
		tx.discard(batch.Group, id)
	}
	if answers > 0 {
		tx.exec(`DELETE FROM curtain_answers WHERE rowid IN (SELECT rowid FROM curtain_answers WHERE group_name = ? AND expires <= ? LIMIT ?)`,
			batch.Group, batch.Now, 2*answers)
	}
	return conflicts
}

// claim reports whether a write's conditions hold, and if so writes the key's version and state.
func (tx *transaction) claim(w *storage.Write, origin int64) bool {
	var state any // NULL
	if w.State != nil {
		state = w.State
	}
	args := []any{w.Group, w.Key, int64(w.Shard), origin, w.Ordered, w.Version, state}
	switch {
	case w.ReadOnly():
		return tx.holds(checkKey, args[:6]...)
	case w.Version == 0:
		return tx.exec(insertKey, args...)
	}
	return tx.exec(updateKey, args...)
}

func (tx *transaction) write(w *storage.Write) {
	if w.Delete {
		tx.exec(`DELETE FROM curtain_messages WHERE group_name = ? AND key = ? AND reminder <> ''`, w.Group, w.Key)
	}
	if w.Delete && w.State == nil {
		tx.exec(`UPDATE curtain_keys SET state = NULL WHERE group_name = ? AND key = ?`, w.Group, w.Key)
	}
	for _, id := range w.Consumed {
		tx.exec(`DELETE FROM curtain_messages WHERE id = ?`, id)
	}
	for name, reminder := range w.Reminders {
		if reminder == nil {
			tx.exec(`DELETE FROM curtain_messages WHERE group_name = ? AND key = ? AND reminder = ? AND reminder <> ''`, w.Group, w.Key, name)
		} else {
			tx.exec(insertMessage, tables.MessageRow(reminder)...)
		}
	}
	tx.tell(w.Tells)
	for _, answer := range w.Answers {
		tx.exec(`INSERT OR REPLACE INTO curtain_answers (`+tables.AnswerColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?)`, tables.AnswerRow(w.Address, &answer)...)
		tx.exec(`DELETE FROM curtain_dead_letters WHERE group_name = ? AND key = ? AND idempotency_key = ? AND idempotency_key <> '' AND digest = ?`,
			w.Group, w.Key, answer.IdempotencyKey, answer.Digest)
	}
	for _, failure := range w.Failures {
		tx.exec(`INSERT INTO curtain_dead_letters (`+tables.FailureColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, tables.FailureRow(&failure)...)
	}
}

func (tx *transaction) tell(tells []storage.Message) {
	for i := range tells {
		tx.exec(insertMessage, tables.MessageRow(&tells[i])...)
	}
}

func (tx *transaction) discard(group string, id int64) {
	tx.exec(`DELETE FROM curtain_dead_letters WHERE group_name = ? AND id = ?`, group, id)
}
