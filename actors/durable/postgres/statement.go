package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/curtain/curtain/actors/durable/internal/tables"
	"github.com/curtain/curtain/actors/durable/storage"
)

// A statement applies a whole batch, and selects the keys whose conditions held.
// It has only the parts that the batch needs, and each takes its rows as arrays,
// so there are few different statements and each is prepared once.
//
// The first parts claim the keys, and the others change only rows of the keys
// that have passed. Rows are found by ctid through subqueries, which leaves the
// planner no join to get wrong.
type statement struct {
	parts   []part
	claims  int  // how many of the parts claim keys
	single  bool // the batch is one write or tell, which is quicker without arrays
	args    []any
	answers int
}

// A part is one of the statement's common table expressions.
type part struct{ name, text string }

func (st *statement) text() string {
	if st.claims == 1 && len(st.parts) == 1 {
		return st.parts[0].text
	}
	var parts, passed []string
	for i, p := range st.parts {
		parts = append(parts, p.name+" AS ("+p.text+")")
		if i < st.claims {
			passed = append(passed, "SELECT key FROM "+p.name)
		}
	}
	keys := cmp.Or(strings.Join(passed, " UNION ALL "), "SELECT '' AS key WHERE false")
	return "WITH " + strings.Join(slices.Insert(parts, st.claims, "passed AS ("+keys+")"), ",\n") + "\nSELECT key FROM passed"
}

// arg adds an argument, and returns its placeholder.
func (st *statement) arg(value any, sqlType string) string {
	st.args = append(st.args, value)
	return fmt.Sprintf("$%d::%s", len(st.args), sqlType)
}

// from returns rows as a table r with those columns, and n for their order.
func (st *statement) from(columns string, rows [][]any) string {
	args := make([]string, len(rows[0]))
	for i, sample := range rows[0] {
		switch sample.(type) {
		case string:
			args[i] = st.column[string](rows, i, "text")
		case int64:
			args[i] = st.column[int64](rows, i, "bigint")
		case bool:
			args[i] = st.column[bool](rows, i, "boolean")
		default:
			args[i] = st.column[[]byte](rows, i, "bytea")
		}
	}
	if st.single && len(rows) == 1 {
		return "(SELECT " + strings.Join(args, ", ") + ", 1) AS r (" + columns + ", n)"
	}
	return "unnest(" + strings.Join(args, ", ") + ") WITH ORDINALITY AS r (" + columns + ", n)"
}

// column adds one column of the rows as an argument, and returns its placeholder.
func (st *statement) column[T any](rows [][]any, i int, sqlType string) string {
	if st.single && len(rows) == 1 {
		return st.arg(rows[0][i], sqlType)
	}
	values := make([]T, len(rows))
	for n, row := range rows {
		values[n] = row[i].(T)
	}
	return st.arg(values, sqlType+"[]")
}

// part adds a part for some rows, unless there are none. The text has %s for their table.
func (st *statement) part(name, text, columns string, rows [][]any) {
	if len(rows) > 0 {
		st.parts = append(st.parts, part{name, strings.Replace(text, "%s", st.from(columns, rows), 1)})
	}
}

// rows are a batch's changes, table by table.
type rows struct {
	updated, inserted, checked                                                  [][]any // of curtain_keys
	consumed, cancelled, cleared, reminders, tells, answers, failures, resolved [][]any
}

func rowsOf(batch *storage.Batch) (r rows) {
	// Rows are locked in the order of their keys, so that two processes do not deadlock.
	for _, w := range slices.SortedFunc(slices.Values(batch.Writes), func(a, b *storage.Write) int { return strings.Compare(a.Key, b.Key) }) {
		r.add(w)
	}
	for i := range batch.Tells {
		r.tells = append(r.tells, append(tables.MessageRow(&batch.Tells[i]), "", true))
	}
	for _, id := range batch.Resend {
		r.resolved = append(r.resolved, []any{batch.Group, id, true})
	}
	for _, id := range batch.Discard {
		r.resolved = append(r.resolved, []any{batch.Group, id, false})
	}
	return r
}

func (r *rows) add(w *storage.Write) {
	switch key := []any{w.Key, int64(w.Shard), w.Version, w.Ordered, w.Delete, w.State}; {
	case w.ReadOnly():
		r.checked = append(r.checked, key)
	case w.Version == 0:
		r.inserted = append(r.inserted, key)
	default:
		r.updated = append(r.updated, key)
	}
	for _, id := range w.Consumed {
		r.consumed = append(r.consumed, []any{w.Group, w.Key, int64(w.Shard), id})
	}
	for name, reminder := range w.Reminders {
		if reminder != nil {
			r.reminders = append(r.reminders, tables.MessageRow(reminder))
		} else if !w.Delete {
			r.cancelled = append(r.cancelled, []any{w.Group, w.Key, name})
		}
	}
	if w.Delete {
		r.cleared = append(r.cleared, []any{w.Group, w.Key})
	}
	for i := range w.Tells {
		r.tells = append(r.tells, append(tables.MessageRow(&w.Tells[i]), w.Key, false))
	}
	for i := range w.Answers {
		r.answers = append(r.answers, tables.AnswerRow(w.Address, &w.Answers[i]))
	}
	for i := range w.Failures {
		r.failures = append(r.failures, tables.FailureRow(&w.Failures[i]))
	}
}

func statementOf(batch *storage.Batch) *statement {
	const ifPassed = " key IN (SELECT key FROM passed)"
	r := rowsOf(batch)
	st := &statement{single: len(batch.Writes)+len(batch.Tells) == 1, answers: len(r.answers)}
	st.claim(batch, r)
	st.part("consumed", `DELETE FROM curtain_messages WHERE ctid = ANY (ARRAY(SELECT (SELECT ctid FROM curtain_messages AS m
		WHERE (m.group_name, m.shard, m.due, m.key, m.id) = (r.group_name, r.shard, 0, r.key, r.id)) FROM %s WHERE`+ifPassed+`))`,
		"group_name, key, shard, id", r.consumed)
	st.part("cancelled", `DELETE FROM curtain_messages WHERE ctid = ANY (ARRAY(SELECT (SELECT ctid FROM curtain_messages AS m
		WHERE (m.group_name, m.key, m.reminder) = (r.group_name, r.key, r.reminder) AND m.reminder <> '') FROM %s WHERE`+ifPassed+`))`,
		"group_name, key, reminder", r.cancelled)
	st.part("cleared", `DELETE FROM curtain_messages WHERE ctid = ANY (ARRAY(SELECT unnest(ARRAY(SELECT ctid FROM curtain_messages AS m
		WHERE (m.group_name, m.key) = (r.group_name, r.key) AND m.reminder <> '')) FROM %s WHERE`+ifPassed+`)) RETURNING 1`,
		"group_name, key", r.cleared)
	afterClearing := ""
	if len(r.cleared) > 0 { // parts run in no order unless one reads another
		afterClearing = " AND (SELECT count(*) FROM cleared) >= 0"
	}
	st.part("reminded", `INSERT INTO curtain_messages (`+tables.MessageColumns+`) SELECT `+tables.MessageColumns+` FROM %s WHERE`+ifPassed+afterClearing+`
		ON CONFLICT (group_name, key, reminder) WHERE reminder <> '' DO UPDATE
		SET (due, every, trace, type, data) = (excluded.due, excluded.every, excluded.trace, excluded.type, excluded.data)`,
		tables.MessageColumns, r.reminders)
	st.part("told", `INSERT INTO curtain_messages (`+tables.MessageColumns+`) SELECT `+tables.MessageColumns+` FROM %s
		WHERE unconditional OR sender IN (SELECT key FROM passed) ORDER BY n`,
		tables.MessageColumns+", sender, unconditional", r.tells)
	st.part("answered", `INSERT INTO curtain_answers (`+tables.AnswerColumns+`)
		SELECT DISTINCT ON (key, idempotency_key) `+tables.AnswerColumns+` FROM %s WHERE`+ifPassed+` ORDER BY key, idempotency_key, n DESC
		ON CONFLICT (group_name, key, idempotency_key) DO UPDATE
		SET (digest, expires, type, data) = (excluded.digest, excluded.expires, excluded.type, excluded.data) RETURNING group_name, key, idempotency_key, digest`,
		tables.AnswerColumns, r.answers)
	if len(r.answers) > 0 {
		st.parts = append(st.parts, part{"repeated", `DELETE FROM curtain_dead_letters WHERE ctid = ANY (ARRAY(SELECT unnest(ARRAY(
			SELECT ctid FROM curtain_dead_letters AS d
			WHERE (d.group_name, d.key, d.idempotency_key, d.digest) = (a.group_name, a.key, a.idempotency_key, a.digest))) FROM answered AS a))`})
	}
	st.part("failed", `INSERT INTO curtain_dead_letters (`+tables.FailureColumns+`) SELECT `+tables.FailureColumns+` FROM %s WHERE`+ifPassed+` ORDER BY n`,
		tables.FailureColumns, r.failures)
	st.part("resolved", `DELETE FROM curtain_dead_letters AS d USING %s WHERE (d.group_name, d.id) = (r.group_name, r.id) RETURNING d.*, resend, n`,
		"group_name, id, resend", r.resolved)
	if len(batch.Resend) > 0 {
		st.parts = append(st.parts, part{"resent", `INSERT INTO curtain_messages (` + tables.MessageColumns + `) SELECT ` + tables.Resent + ` FROM resolved WHERE resend ORDER BY n`})
	}
	return st
}

// claim adds the parts that check the keys' conditions and write the keys.
func (st *statement) claim(batch *storage.Batch, r rows) {
	const columns = "key, shard, version, ordered, deletes, state"
	var group, row, inOrder string
	if len(batch.Writes) > 0 {
		group = st.arg(batch.Group, "text")
		row = "FROM curtain_keys AS k WHERE k.group_name = " + group + " AND k.key = r.key"
		inOrder = `(NOT r.ordered OR (SELECT true FROM curtain_messages AS m WHERE (m.group_name, m.shard, m.due, m.key) = (` +
			group + `, r.shard, 0, r.key) AND m.origin <> ` + st.arg(batch.Origin, "bigint") + ` LIMIT 1) IS NULL)`
	}
	found := "u.ctid = (SELECT ctid " + row + ")"
	if st.single { // there is no join
		found = "u.group_name = " + group + " AND u.key = r.key"
	}
	st.part("updated", `UPDATE curtain_keys AS u SET version = u.version + 1, state = CASE WHEN r.deletes THEN r.state ELSE coalesce(r.state, u.state) END
		FROM %s WHERE `+found+` AND u.version = r.version AND `+inOrder+` RETURNING u.key`, columns, r.updated)
	st.part("inserted", `INSERT INTO curtain_keys SELECT `+group+`, r.key, 1, r.state FROM %s
		WHERE (SELECT version `+row+`) IS NULL AND `+inOrder+` ON CONFLICT DO NOTHING RETURNING key`, columns, r.inserted)
	st.part("checked", `SELECT r.key FROM %s WHERE r.version = coalesce((SELECT version `+row+`), 0) AND `+inOrder, columns, r.checked)
	st.claims = len(st.parts)
}
