package postgres

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/curtain/curtain/actors/durable/internal/tables"
	"github.com/curtain/curtain/actors/durable/storage"
)

// A change is one kind of thing that a batch does to one table.
type change int

// The changes, in the order of a statement's parts. The first three claim the keys.
const (
	updated change = iota
	inserted
	checked
	consumed
	cancelled
	cleared
	reminded
	told
	answered
	failed
	resolved
	changes // how many there are
)

func (c change) claims() bool { return c <= checked }

// rows are a batch's changes. Each row has the columns of its change's [part].
type rows [changes][][]any

func (r *rows) add(c change, columns ...any) { r[c] = append(r[c], columns) }

// addInOrder adds a row with the last column n, which is its place among those of the change.
func (r *rows) addInOrder(c change, columns []any, more ...any) {
	r[c] = append(r[c], slices.Concat(columns, more, []any{int64(len(r[c]))}))
}

func rowsOf(batch *storage.Batch) *rows {
	r := new(rows)
	// Rows are locked in the order of their keys, so that two commits do not deadlock.
	writes := slices.Clone(batch.Writes)
	slices.SortFunc(writes, func(a, b *storage.Write) int { return strings.Compare(a.Key, b.Key) })
	for _, w := range writes {
		r.addWrite(w)
	}
	for i := range batch.Tells {
		r.addInOrder(told, tables.MessageRow(&batch.Tells[i]), "", true)
	}
	for _, id := range batch.Resend {
		r.addInOrder(resolved, []any{batch.Group, id, true})
	}
	for _, id := range batch.Discard {
		r.addInOrder(resolved, []any{batch.Group, id, false})
	}
	// Likewise dead letters are locked in the order of their IDs. The column n keeps the order of resending.
	slices.SortStableFunc(r[resolved], func(a, b []any) int { return cmp.Compare(a[1].(int64), b[1].(int64)) })
	return r
}

func (r *rows) addWrite(w *storage.Write) {
	claim := updated
	if w.ReadOnly() {
		claim = checked
	} else if w.Version == 0 {
		claim = inserted
	}
	r.add(claim, w.Key, int64(w.Shard), w.Version, w.Ordered, w.Delete, w.State)
	for _, id := range w.Consumed {
		r.add(consumed, w.Group, w.Key, int64(w.Shard), id)
	}
	for name, reminder := range w.Reminders {
		if reminder != nil {
			r.add(reminded, tables.MessageRow(reminder)...)
		} else if !w.Delete {
			r.add(cancelled, w.Group, w.Key, name)
		}
	}
	if w.Delete {
		r.add(cleared, w.Group, w.Key)
	}
	for i := range w.Tells {
		r.addInOrder(told, tables.MessageRow(&w.Tells[i]), w.Key, false)
	}
	for i := range w.Answers {
		r.addInOrder(answered, tables.AnswerRow(w.Address, &w.Answers[i]))
	}
	for i := range w.Failures {
		r.addInOrder(failed, tables.FailureRow(&w.Failures[i]))
	}
}

// column returns one column of some rows as an array, and the name that PostgreSQL has for that type.
func column(rows [][]any, i int) (values any, sqlType string) {
	switch rows[0][i].(type) {
	case string:
		return columnOf[string](rows, i), "text"
	case int64:
		return columnOf[int64](rows, i), "bigint"
	case bool:
		return columnOf[bool](rows, i), "boolean"
	}
	return columnOf[[]byte](rows, i), "bytea"
}

func columnOf[T any](rows [][]any, i int) pgtype.FlatArray[T] {
	values := make([]T, len(rows))
	for n, row := range rows {
		values[n] = row[i].(T)
	}
	return values
}
