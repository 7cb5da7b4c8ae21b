package durable

import (
	"context"
	"fmt"
	"time"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
)

// Delete removes a key's state and reminders, in turn with its other calls. It
// also works on a key whose state cannot be decoded. A handler deletes its own key
// with the function [Delete].
func (g *Group[K, S, M]) Delete(ctx context.Context, key K) error {
	text, err := encodeKey(key)
	if err == nil {
		call := placement.Call{Key: text, IdempotencyKey: placement.IdempotencyKey(ctx), Message: codec.Value{Type: deletion}}
		_, err = g.core.route(ctx, call)
	}
	return target[K, S, M]{g, key}.wrap("delete", err)
}

// Keys returns a page of up to limit keys that have a state, in the order of
// their text, and the cursor of the next page. The first page's cursor is "", and so
// is the one after the last. A limit is from 1 to 10,000.
func (g *Group[K, S, M]) Keys(ctx context.Context, cursor string, limit int) (keys []K, next string, err error) {
	texts, err := g.core.list(ctx, limit, func(ctx context.Context) ([]string, error) {
		return g.core.store.Keys(ctx, g.core.name, cursor, limit+1)
	})
	if err != nil {
		return nil, "", err
	}
	if len(texts) > limit {
		texts, next = texts[:limit], texts[limit]
	}
	for _, text := range texts {
		key, err := codec.DecodeKey[K](text)
		if err != nil {
			return nil, "", fmt.Errorf("list %s: %w: %w", g.core.name, ErrUndecodable, err)
		}
		keys = append(keys, key)
	}
	return keys, next, nil
}

// A DeadLetter is a stored message that was set aside, because its handler kept failing.
type DeadLetter[K Key, M any] struct {
	ID       int64
	Key      K
	Message  M
	Reminder string // its name, if it was one
	At       time.Time
	Reason   string // the handler's last error
	// IdempotencyKey is the tell's, if it had one. A repeat that succeeds removes the letter.
	IdempotencyKey string
	// Undecodable says why Key or Message is zero, if this program cannot read it.
	Undecodable error
}

// DeadLetters returns a page of up to limit dead letters, oldest first. after is
// zero for the first page, and then the last ID of the page before. A limit is from 1 to 10,000.
func (g *Group[K, S, M]) DeadLetters(ctx context.Context, after int64, limit int) ([]DeadLetter[K, M], error) {
	failures, err := g.core.list(ctx, limit, func(ctx context.Context) ([]storage.Failure, error) {
		return g.core.store.SetAside(ctx, g.core.name, after, limit)
	})
	if err != nil {
		return nil, err
	}
	letters := make([]DeadLetter[K, M], len(failures))
	for i, f := range failures {
		letter := &letters[i]
		*letter = DeadLetter[K, M]{ID: f.ID, Reminder: f.Reminder, At: time.UnixMicro(f.At), Reason: f.Error, IdempotencyKey: f.IdempotencyKey}
		if letter.Key, letter.Undecodable = codec.DecodeKey[K](f.To.Key); letter.Undecodable == nil {
			letter.Message, letter.Undecodable = g.messages.Decode(valueOf(f.Message), nil)
		}
	}
	return letters, nil
}

// Resend makes a dead letter a tell again, behind those that its key has now. It
// does nothing if the dead letter has already been resent or discarded.
func (g *Group[K, S, M]) Resend(ctx context.Context, letter DeadLetter[K, M]) error {
	key, _ := encodeKey(letter.Key) // it only says whom to wake
	return g.core.resolve(ctx, letter.ID, &job{
		add:        func(b *storage.Batch) { b.Resend = append(b.Resend, letter.ID) },
		recipients: []recipient{{g.core, key}},
	})
}

// Discard removes a dead letter for good.
func (g *Group[K, S, M]) Discard(ctx context.Context, letter DeadLetter[K, M]) error {
	return g.core.resolve(ctx, letter.ID, &job{add: func(b *storage.Batch) { b.Discard = append(b.Discard, letter.ID) }})
}

func (c *core) resolve(ctx context.Context, id int64, j *job) error {
	if c.mistakes != nil {
		return c.mistakes
	}
	if err := c.committer.do(ctx, j); err != nil {
		return fmt.Errorf("dead letter %d of %s: %w", id, c.name, err)
	}
	return nil
}

const maxPage = 10_000

func (c *core) list[T any](ctx context.Context, limit int, method func(context.Context) ([]T, error)) (page []T, err error) {
	switch {
	case c.mistakes != nil:
		return nil, c.mistakes
	case limit < 1 || limit > maxPage:
		err = fmt.Errorf("the limit must be from 1 to %d, not %d", maxPage, limit)
	default:
		page, err = read(ctx, method)
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", c.name, err)
	}
	return page, nil
}
