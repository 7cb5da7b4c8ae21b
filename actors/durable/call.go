package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
)

// A target stands behind the reference to a key.
type target[K Key, S, M any] struct {
	group *Group[K, S, M]
	key   K
}

func (t target[K, S, M]) Tell(ctx context.Context, msg M, _ bool) error {
	call, err := t.encode(ctx, msg)
	if err == nil {
		err = t.group.core.Tell(ctx, call)
	}
	return t.wrap("tell", err)
}

func (t target[K, S, M]) Ask(ctx context.Context, msg M, result any) error {
	call, err := t.encode(ctx, msg)
	if err := cmp.Or(err, checkAnswer(reflect.TypeOf(result).Elem())); err != nil {
		return t.wrap("ask", err)
	}
	answer, err := t.group.core.route(ctx, call)
	if err != nil {
		return t.wrap("ask", err)
	}
	if err := codec.Decode(answer, result); err != nil {
		return t.wrap("ask", fmt.Errorf("the message was handled, but its answer is lost: %w", err))
	}
	return nil
}

// checkAnswer refuses an ask whose answer could not come back, before it is handled.
func checkAnswer(t reflect.Type) error {
	if err := codec.Check(t); err != nil && !t.Implements(reflect.TypeFor[proto.Message]()) {
		return invalid(fmt.Errorf("the answer could not come back: %w", err))
	}
	return nil
}

func (t target[K, S, M]) Stop(ctx context.Context) error { return t.member().Stop(ctx) }
func (t target[K, S, M]) Path() string                   { return t.member().Path() }

func (t target[K, S, M]) member() *actors.Ref[*request] {
	key, _ := encodeKey(t.key) // a bad key has no member
	return t.group.core.members.Ref(key)
}

func (t target[K, S, M]) encode(ctx context.Context, msg M) (call placement.Call, err error) {
	if call.Key, err = encodeKey(t.key); err != nil {
		return call, err
	}
	call.IdempotencyKey = placement.IdempotencyKey(ctx)
	call.Message, err = t.group.messages.Encode(msg)
	return call, invalid(err)
}

func (t target[K, S, M]) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	key, _ := encodeKey(t.key) // its text is good enough to name it
	return fmt.Errorf("%s %s %q: %w", verb, t.group.core.name, key, err)
}

// check says why a call cannot be made. It may have come from another node.
func (c *core) check(ctx context.Context, call placement.Call) error {
	err := checkText("the key", call.Key)
	if err == nil && call.IdempotencyKey != "" {
		err = checkName("the idempotency key", call.IdempotencyKey)
	}
	return cmp.Or(c.mistakes, ctx.Err(), invalid(err))
}

// Tell stores a message, as part of ctx's transaction if that is on the same store.
func (c *core) Tell(ctx context.Context, call placement.Call) error {
	if err := c.check(ctx, call); err != nil {
		return err
	}
	msg := storage.Message{
		To: c.address(call.Key), Origin: c.origin.Load(), IdempotencyKey: call.IdempotencyKey,
		Trace: encodeTrace(ctx), Type: call.Message.Type, Data: call.Message.Data,
	}
	if tx := transactionOf(ctx); tx != nil && tx.group.store == c.store {
		return tx.tell(c, msg)
	}
	return c.committer.do(ctx, &job{
		add:        func(b *storage.Batch) { b.Tells = append(b.Tells, msg) },
		size:       len(msg.Data),
		recipients: []recipient{{c, call.Key}},
	})
}

// route takes an ask to the process that serves its key.
func (c *core) route(ctx context.Context, call placement.Call) (codec.Value, error) {
	if c.askTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.askTimeout)
		defer cancel()
	}
	if c.router != nil {
		return c.router.Ask(ctx, call)
	}
	return c.Ask(ctx, call)
}

// Ask has the key's member handle a call, and returns once that is committed. A
// call that was not committed for a reason that passes is made again. That
// disturbs no order, since its caller is still waiting.
func (c *core) Ask(ctx context.Context, call placement.Call) (codec.Value, error) {
	if err := c.check(ctx, call); err != nil {
		return codec.Value{}, err
	}
	arrival := c.arrivals.Add(1)
	tx := transactionOf(ctx)
	for {
		r := newAsk(call, arrival, tx != nil && tx.group == c && tx.isOpen())
		if err := proxy.Post(ctx, c.members.Ref(call.Key), r.posted, r); err != nil {
			r.refuse(err)
		}
		switch result := r.await(ctx); {
		case result.retry == nil:
			return result.answer, result.err
		case errors.Is(result.retry, errAgain):
		case errors.Is(result.retry, errHalted) && !c.is(stopped):
			if err := c.changed.Until(ctx, func() bool { return !c.is(paused) }); err != nil {
				return codec.Value{}, err
			}
		default:
			return codec.Value{}, c.notHandled(result.retry)
		}
	}
}

// notHandled returns the error of an ask that never came to its handler.
func (c *core) notHandled(reason error) error {
	if errors.Is(reason, errHalted) {
		reason = actors.ErrStopped
	}
	if c.router != nil && errors.Is(reason, actors.ErrStopped) {
		return placement.ErrNotServed
	}
	return reason
}
