// Package tables is the stored format, which the SQL stores share: the tables,
// and every read of them. docs/durable-format.md describes it.
package tables

import (
	"context"
	"fmt"
	"strings"

	"github.com/curtain/curtain/actors/durable/storage"
)

// Format is the version of the format that this program writes.
const Format = 1

// A Dialect is what differs in one database's tables.
type Dialect struct {
	Text     string // a text that is ordered by its bytes
	Blob     string
	ID       string // a number for each row, greater than those of the rows that there are
	UniqueID string // a primary key that is never given twice
	Schedule string // the statement that orders messages by group_name, shard, due, key and id
	Tuning   string // any further statement, which changes no meaning
	// Page may rewrite a query for messages, so that the database stops at storage.PageBytes.
	Page func(query, order string) string
}

// Schema returns the statements that create the tables.
func (d Dialect) Schema() string {
	return strings.NewReplacer("{text}", d.Text, "{blob}", d.Blob, "{id}", d.ID, "{unique id}", d.UniqueID, "{schedule}", d.Schedule).Replace(schema) + d.Tuning
}

const schema = `
CREATE TABLE curtain_format (version integer NOT NULL);
INSERT INTO curtain_format VALUES (1);

CREATE TABLE curtain_keys (
	group_name {text} NOT NULL,
	key        {text} NOT NULL,
	version    bigint NOT NULL,
	state      {blob},
	PRIMARY KEY (group_name, key)
);

CREATE TABLE curtain_messages (
	id              {id},
	group_name      {text} NOT NULL,
	key             {text} NOT NULL,
	shard           integer NOT NULL,
	reminder        {text} NOT NULL,
	due             bigint NOT NULL,
	every           bigint NOT NULL,
	origin          bigint NOT NULL,
	idempotency_key {text} NOT NULL,
	trace           {text} NOT NULL,
	type            {text} NOT NULL,
	data            {blob} NOT NULL
);
{schedule};
CREATE UNIQUE INDEX curtain_reminders_by_name ON curtain_messages (group_name, key, reminder) WHERE reminder <> '';
CREATE INDEX curtain_reminders_by_due ON curtain_messages (group_name, key, due, id) WHERE reminder <> '';

CREATE TABLE curtain_answers (
	group_name      {text} NOT NULL,
	key             {text} NOT NULL,
	idempotency_key {text} NOT NULL,
	digest          bigint NOT NULL,
	expires         bigint NOT NULL,
	type            {text} NOT NULL,
	data            {blob} NOT NULL,
	PRIMARY KEY (group_name, key, idempotency_key)
);
CREATE INDEX curtain_answers_by_expiry ON curtain_answers (group_name, expires);

CREATE TABLE curtain_dead_letters (
	id              {unique id},
	group_name      {text} NOT NULL,
	key             {text} NOT NULL,
	shard           integer NOT NULL,
	reminder        {text} NOT NULL,
	idempotency_key {text} NOT NULL,
	trace           {text} NOT NULL,
	type            {text} NOT NULL,
	data            {blob} NOT NULL,
	failed_at       bigint NOT NULL,
	error           {text} NOT NULL,
	digest          bigint NOT NULL
);
CREATE INDEX curtain_dead_letters_by_group ON curtain_dead_letters (group_name, id);
CREATE INDEX curtain_dead_letters_by_call ON curtain_dead_letters (group_name, key, idempotency_key) WHERE idempotency_key <> '';
`

// The columns that a store inserts, in the order of the functions below.
const (
	MessageColumns = "group_name, key, shard, reminder, due, every, origin, idempotency_key, trace, type, data"
	AnswerColumns  = "group_name, key, idempotency_key, digest, expires, type, data"
	FailureColumns = "group_name, key, shard, reminder, idempotency_key, trace, type, data, failed_at, error, digest"
	// Resent selects a dead letter's MessageColumns.
	Resent = "group_name, key, shard, '', 0, 0, 0, idempotency_key, trace, type, data"
)

// MessageRow returns the values of [MessageColumns].
func MessageRow(m *storage.Message) []any {
	return []any{m.To.Group, m.To.Key, int64(m.To.Shard), m.Reminder, m.Due, m.Every, m.Origin, m.IdempotencyKey, m.Trace, m.Type, notNil(m.Data)}
}

// AnswerRow returns the values of [AnswerColumns].
func AnswerRow(of storage.Address, a *storage.Answer) []any {
	return []any{of.Group, of.Key, a.IdempotencyKey, a.Digest, a.Expires, a.Type, notNil(a.Data)}
}

// FailureRow returns the values of [FailureColumns].
func FailureRow(f *storage.Failure) []any {
	return []any{f.To.Group, f.To.Key, int64(f.To.Shard), f.Reminder, f.IdempotencyKey, f.Trace, f.Type, notNil(f.Data), f.At, f.Error, f.Digest}
}

func notNil(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

// CheckFormat refuses a version of the format that this program does not know.
func CheckFormat(version int) error {
	switch {
	case version > Format:
		return fmt.Errorf("%w: it is %d, and the newest known is %d", storage.ErrNewerFormat, version, Format)
	case version < 1:
		return fmt.Errorf("the table curtain_format has the version %d, which no release wrote", version)
	}
	return nil
}

// A Scan copies the present row's columns to where its arguments point.
type Scan = func(into ...any) error

// A Query runs a statement, and calls row for each row until that returns false or fails.
type Query func(ctx context.Context, statement string, args []any, row func(Scan) (more bool, err error)) error
