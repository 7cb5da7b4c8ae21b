package postgres

import "github.com/curtain/curtain/actors/durable/internal/tables"

// A part is the SQL of one change, as a common table expression. The parts that
// claim keys select the keys whose conditions hold, which together are the table
// passed. The other parts change only rows of those keys.
//
// Rows are found by ctid through subqueries, which leaves the planner no join to get wrong.
type part struct {
	name    string
	columns string // of the change's rows, which the text has as the table {rows}, named r
	text    string
	next    string // a further expression, which reads this one
}

// In the parts that claim keys, $1 is the group and $2 is the batch's origin.
const (
	keyColumns = "key, shard, version, ordered, deletes, state"
	ofKey      = "FROM curtain_keys AS k WHERE k.group_name = $1::text AND k.key = r.key"
	inOrder    = `(NOT r.ordered OR (SELECT true FROM curtain_messages AS m
		WHERE (m.group_name, m.shard, m.due, m.key) = ($1::text, r.shard, 0, r.key) AND m.origin <> $2::bigint LIMIT 1) IS NULL)`
	ifPassed   = "key IN (SELECT key FROM passed)"
	returnsKey = " RETURNING u.key"
)

var parts = [changes]part{
	updated: {name: "updated", columns: keyColumns, text: `
		UPDATE curtain_keys AS u SET version = u.version + 1, state = CASE WHEN r.deletes THEN r.state ELSE coalesce(r.state, u.state) END
		FROM {rows} WHERE {u is r's key} AND u.version = r.version AND ` + inOrder + returnsKey},
	inserted: {name: "inserted", columns: keyColumns, text: `
		INSERT INTO curtain_keys AS u SELECT $1::text, r.key, 1, r.state FROM {rows}
		WHERE (SELECT version ` + ofKey + `) IS NULL AND ` + inOrder + ` ON CONFLICT DO NOTHING` + returnsKey},
	checked: {name: "checked", columns: keyColumns, text: `
		SELECT r.key FROM {rows} WHERE r.version = coalesce((SELECT version ` + ofKey + `), 0) AND ` + inOrder},

	consumed: {name: "consumed", columns: "group_name, key, shard, id", text: `
		DELETE FROM curtain_messages WHERE ctid = ANY (ARRAY(SELECT (SELECT ctid FROM curtain_messages AS m
		WHERE (m.group_name, m.shard, m.due, m.key, m.id) = (r.group_name, r.shard, 0, r.key, r.id)) FROM {rows} WHERE ` + ifPassed + `))`},
	cancelled: {name: "cancelled", columns: "group_name, key, reminder", text: `
		DELETE FROM curtain_messages WHERE ctid = ANY (ARRAY(SELECT (SELECT ctid FROM curtain_messages AS m
		WHERE (m.group_name, m.key, m.reminder) = (r.group_name, r.key, r.reminder) AND m.reminder <> '') FROM {rows} WHERE ` + ifPassed + `))`},
	cleared: {name: "cleared", columns: "group_name, key", text: `
		DELETE FROM curtain_messages WHERE ctid = ANY (ARRAY(SELECT unnest(ARRAY(SELECT ctid FROM curtain_messages AS m
		WHERE (m.group_name, m.key) = (r.group_name, r.key) AND m.reminder <> '')) FROM {rows} WHERE ` + ifPassed + `)) RETURNING 1`},
	reminded: {name: "reminded", columns: tables.MessageColumns, text: `
		INSERT INTO curtain_messages (` + tables.MessageColumns + `) SELECT ` + tables.MessageColumns + ` FROM {rows} WHERE ` + ifPassed + ` {after cleared}
		ON CONFLICT (group_name, key, reminder) WHERE reminder <> '' DO UPDATE
		SET (due, every, trace, type, data) = (excluded.due, excluded.every, excluded.trace, excluded.type, excluded.data)`},
	told: {name: "told", columns: tables.MessageColumns + ", sender, unconditional, n", text: `
		INSERT INTO curtain_messages (` + tables.MessageColumns + `) SELECT ` + tables.MessageColumns + ` FROM {rows}
		WHERE unconditional OR sender IN (SELECT key FROM passed) ORDER BY n`},

	answered: {name: "answered", columns: tables.AnswerColumns + ", n", text: `
		INSERT INTO curtain_answers (` + tables.AnswerColumns + `)
		SELECT DISTINCT ON (key, idempotency_key) ` + tables.AnswerColumns + ` FROM {rows} WHERE ` + ifPassed + ` ORDER BY key, idempotency_key, n DESC
		ON CONFLICT (group_name, key, idempotency_key) DO UPDATE
		SET (digest, expires, type, data) = (excluded.digest, excluded.expires, excluded.type, excluded.data)
		RETURNING group_name, key, idempotency_key, digest`,
		next: `repeated AS (DELETE FROM curtain_dead_letters WHERE ctid = ANY (ARRAY(SELECT unnest(ARRAY(SELECT ctid FROM curtain_dead_letters AS d
		WHERE (d.group_name, d.key, d.idempotency_key, d.digest) = (a.group_name, a.key, a.idempotency_key, a.digest)
		AND d.idempotency_key <> '')) FROM answered AS a)))`},
	failed: {name: "failed", columns: tables.FailureColumns + ", n", text: `
		INSERT INTO curtain_dead_letters (` + tables.FailureColumns + `) SELECT ` + tables.FailureColumns + ` FROM {rows} WHERE ` + ifPassed + ` ORDER BY n`},
	resolved: {name: "resolved", columns: "group_name, id, resend, n", text: `
		DELETE FROM curtain_dead_letters AS d USING {rows}
		WHERE d.ctid = (SELECT ctid FROM curtain_dead_letters AS l WHERE (l.group_name, l.id) = (r.group_name, r.id)) RETURNING d.*, resend, n`,
		next: `resent AS (INSERT INTO curtain_messages (` + tables.MessageColumns + `) SELECT ` + tables.Resent + ` FROM resolved WHERE resend ORDER BY n)`},
}
