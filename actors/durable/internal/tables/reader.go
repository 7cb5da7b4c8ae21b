package tables

import (
	"context"
	"fmt"

	"github.com/curtain/curtain/actors/durable/storage"
)

// A Reader has all the methods of a storage.Store but Commit.
type Reader struct {
	query            Query
	tells, reminders string
}

// NewReader returns a reader that runs its statements through query.
func NewReader(d Dialect, query Query) Reader {
	page := func(where, order string) string {
		statement := fmt.Sprintf(`SELECT id, reminder, due, every, origin, idempotency_key, trace, type, data
			FROM curtain_messages WHERE group_name = $1 AND key = $2 AND %s ORDER BY %s LIMIT %d`, where, order, storage.PageRows)
		if d.Page != nil {
			return d.Page(statement, order)
		}
		return statement
	}
	return Reader{query, page("shard = $3 AND due = 0", "id"), page("reminder <> '' AND due <= $3", "due, id")}
}

// all returns what scan makes of each of a statement's rows.
func (r Reader) all[T any](ctx context.Context, statement string, args []any, scan func(Scan, *T) error) (rows []T, err error) {
	err = r.query(ctx, statement, args, func(s Scan) (bool, error) {
		rows = append(rows, *new(T))
		return true, scan(s, &rows[len(rows)-1])
	})
	return rows, err
}

// Load implements storage.Store. A key with no message due takes one statement.
func (r Reader) Load(ctx context.Context, key storage.Address, now int64) (loaded storage.Loaded, err error) {
	var hasState bool
	err = r.query(ctx, `
		SELECT coalesce(k.version, 0), k.state IS NOT NULL, k.state,
			coalesce((SELECT max(id) FROM curtain_messages WHERE group_name = $1 AND key = $2 AND shard = $3 AND due = 0), 0),
			coalesce((SELECT min(due) FROM curtain_messages WHERE group_name = $1 AND key = $2 AND reminder <> ''), 0)
		FROM (SELECT 1) AS one LEFT JOIN curtain_keys AS k ON k.group_name = $1 AND k.key = $2`,
		[]any{key.Group, key.Key, key.Shard}, func(scan Scan) (bool, error) {
			return false, scan(&loaded.Version, &hasState, &loaded.State, &loaded.LastTell, &loaded.FirstDue)
		})
	if hasState {
		loaded.State = notNil(loaded.State)
	}
	if err == nil && loaded.LastTell != 0 {
		loaded.Tells, err = r.page(ctx, r.tells, key, key.Shard)
	}
	if n := len(loaded.Tells); n > 0 { // more may have come meanwhile
		loaded.LastTell = max(loaded.LastTell, loaded.Tells[n-1].ID)
	}
	if err == nil && loaded.FirstDue != 0 && loaded.FirstDue <= now {
		loaded.Reminders, err = r.page(ctx, r.reminders, key, now)
	}
	return loaded, err
}

func (r Reader) page(ctx context.Context, statement string, key storage.Address, arg any) (page []storage.Message, err error) {
	size := 0
	err = r.query(ctx, statement, []any{key.Group, key.Key, arg}, func(scan Scan) (bool, error) {
		m := storage.Message{To: key}
		err := scan(&m.ID, &m.Reminder, &m.Due, &m.Every, &m.Origin, &m.IdempotencyKey, &m.Trace, &m.Type, &m.Data)
		page, size = append(page, m), size+len(m.Data)
		return size < storage.PageBytes, err
	})
	return page, err
}

// Answer implements storage.Store.
func (r Reader) Answer(ctx context.Context, key storage.Address, idempotencyKey string) (answer *storage.Answer, err error) {
	err = r.query(ctx, `SELECT digest, expires, type, data FROM curtain_answers WHERE group_name = $1 AND key = $2 AND idempotency_key = $3`,
		[]any{key.Group, key.Key, idempotencyKey}, func(scan Scan) (bool, error) {
			answer = &storage.Answer{IdempotencyKey: idempotencyKey}
			return false, scan(&answer.Digest, &answer.Expires, &answer.Type, &answer.Data)
		})
	return answer, err
}

// Earliest implements storage.Store. It steps through the index from one shard
// to the next, so its cost does not grow with the number of messages.
func (r Reader) Earliest(ctx context.Context, group string) (map[int]int64, error) {
	earliest := map[int]int64{}
	return earliest, r.query(ctx, `
		WITH RECURSIVE shards (n) AS (
			SELECT min(shard) FROM curtain_messages WHERE group_name = $1
			UNION ALL
			SELECT (SELECT min(shard) FROM curtain_messages WHERE group_name = $1 AND shard > n) FROM shards WHERE n IS NOT NULL
		)
		SELECT n, (SELECT min(due) FROM curtain_messages WHERE group_name = $1 AND shard = n) FROM shards WHERE n IS NOT NULL`,
		[]any{group}, func(scan Scan) (bool, error) {
			var shard int
			var due int64
			err := scan(&shard, &due)
			earliest[shard] = due
			return true, err
		})
}

// Schedule implements storage.Store.
func (r Reader) Schedule(ctx context.Context, group string, shard int, after storage.Entry, limit int) ([]storage.Entry, error) {
	return r.all(ctx, `SELECT due, key FROM curtain_messages WHERE group_name = $1 AND shard = $2 AND (due, key) > ($3, $4) ORDER BY due, key LIMIT $5`,
		[]any{group, shard, after.Due, after.Key, limit}, func(scan Scan, e *storage.Entry) error { return scan(&e.Due, &e.Key) })
}

// Keys implements storage.Store.
func (r Reader) Keys(ctx context.Context, group, from string, limit int) ([]string, error) {
	return r.all(ctx, `SELECT key FROM curtain_keys WHERE group_name = $1 AND key >= $2 AND state IS NOT NULL ORDER BY key LIMIT $3`,
		[]any{group, from, limit}, func(scan Scan, key *string) error { return scan(key) })
}

// SetAside implements storage.Store.
func (r Reader) SetAside(ctx context.Context, group string, after int64, limit int) ([]storage.Failure, error) {
	return r.all(ctx, `SELECT id, `+FailureColumns+` FROM curtain_dead_letters WHERE group_name = $1 AND id > $2 ORDER BY id LIMIT $3`,
		[]any{group, after, limit}, func(scan Scan, f *storage.Failure) error {
			return scan(&f.ID, &f.To.Group, &f.To.Key, &f.To.Shard, &f.Reminder, &f.IdempotencyKey, &f.Trace, &f.Type, &f.Data, &f.At, &f.Error, &f.Digest)
		})
}
