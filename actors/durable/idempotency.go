package durable

import (
	"context"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
)

// WithIdempotencyKey returns a context whose calls to durable groups take effect
// at most once for each key that they go to. A repeated ask gets the first one's
// answer, and a repeated tell does nothing. A handler's error is not remembered,
// since nothing happened. Under an idempotency key that another message has had,
// an ask fails and a tell becomes a dead letter. An empty key is none.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return placement.WithIdempotencyKey(ctx, key)
}

// recall returns what is remembered under an idempotency key, or nil. If another
// process remembers something after this, the key's version has changed.
func (m *member[K, S, M]) recall(idempotencyKey string) (*storage.Answer, error) {
	if idempotencyKey == "" {
		return nil, nil
	}
	if answer := m.committer.uncommitted(m.chain, idempotencyKey); answer != nil {
		return answer, nil
	}
	answer, err := read(m.context(), func(ctx context.Context) (*storage.Answer, error) {
		return m.store.Answer(ctx, m.at, idempotencyKey)
	})
	if answer == nil || answer.Expires <= time.Now().UnixMicro() {
		return nil, err
	}
	return answer, err
}

// keep has a transaction remember its answer, if the call has an idempotency key.
func (m *member[K, S, M]) keep(tx *transaction, call placement.Call, res result) {
	if call.IdempotencyKey == "" {
		return
	}
	answer := res.answer
	if res.err != nil {
		answer = codec.EncodeError(res.err, m.sentinels)
	}
	tx.size += len(answer.Data)
	tx.write.Answers = append(tx.write.Answers, storage.Answer{
		IdempotencyKey: call.IdempotencyKey, Digest: digest(call.Message),
		Expires: time.Now().Add(m.remember).UnixMicro(), Type: answer.Type, Data: answer.Data,
	})
}

// unanswered is the type of the answer that is remembered for a tell.
const unanswered = "(none)"

// replay returns a remembered answer to a repeated ask.
func (m *member[K, S, M]) replay(answer *storage.Answer, msg codec.Value) result {
	value := codec.Value{Type: answer.Type, Data: answer.Data}
	switch err := checkRepeat(answer, msg); {
	case err != nil:
		return result{err: err}
	case answer.Type == unanswered:
		return result{err: fmt.Errorf("%w: %q was a tell's, which has no answer", ErrKeyReused, answer.IdempotencyKey)}
	case answer.Type == codec.ErrorType:
		return result{err: codec.DecodeError(value, m.sentinels)}
	}
	return result{answer: value}
}

// checkRepeat fails if msg is not the message that was answered.
func checkRepeat(a *storage.Answer, msg codec.Value) error {
	if a.Digest != digest(msg) {
		return fmt.Errorf("%w: %q came with another message", ErrKeyReused, a.IdempotencyKey)
	}
	return nil
}

// digest is stored, so it can never change.
func digest(msg codec.Value) int64 {
	hash := xxhash.New()
	_, _ = hash.WriteString(msg.Type + "\x00") // a hash takes any write
	_, _ = hash.Write(msg.Data)
	return int64(hash.Sum64())
}
