package actors

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
)

// Handle is the one path of every message, whether it was sent, unstashed or
// piped, or comes from a timer or a watch.
func (n *node[M]) Handle(e *engine.Envelope[M]) {
	var instance context.Context = n.scope.Load()
	ctx := instance
	meta := e.Meta
	if !meta.IsPlain() {
		if meta.Source.Cancelled() {
			return
		}
		ctx = contextOf(ctx, meta)
	}
	if n.leaving && !meta.IsOwn() {
		n.box.SetAside(e)
		return
	}
	var forwarded []engine.Promise
	if n.seeksReplies.Load() && (meta == nil || meta.Request == nil) {
		forwarded = engine.OwnPromises(&e.Msg) // now, since the handler may pass the message on
	}
	sampled := !meta.IsPlain() && !meta.Sent.IsZero()
	if sampled {
		ctx = n.startSpan(ctx, e)
	}

	err := n.behaviour.Receive(ctx, e.Msg)

	if sampled {
		n.endSpan(guard.Vet(err))
	}
	if err != nil && n.stashOrFail(instance, e, err) {
		return
	}
	for _, p := range forwarded {
		n.box.Owe(p, true)
	}
	if p := meta.Promise(); p.Open() {
		meta.Request.Defer()
		n.box.Owe(p, false)
	}
	meta.Done()
	if n.hasFailed && !n.box.BeganTask() { // else the task's success will tell
		n.clearFailures()
	}
}

// contextOf returns the context in which a message is handled.
func contextOf(ctx context.Context, meta *engine.Meta) context.Context {
	if meta.Sender != nil {
		ctx = context.WithValue(ctx, senderKey{}, meta.Sender)
	} else if meta.Request != nil && meta.Request.Listener() != nil {
		ctx = context.WithValue(ctx, senderKey{}, meta.Promise())
	}
	return meta.Origin.Into(meta.Trace.Into(ctx))
}

// stashOrFail deals with Receive's error, and reports whether the message asked to be stashed.
func (n *node[M]) stashOrFail(instance context.Context, e *engine.Envelope[M], err error) (stash bool) {
	if stash = errors.Is(guard.Vet(err), ErrStash); stash {
		err = n.box.Stash(e)
	}
	if errors.Is(err, context.Canceled) && instance.Err() != nil {
		err = engine.Stopped(fmt.Errorf("%w: %w", context.Cause(instance), err)) // to an asker, the actor's cancellation is not its own
	}
	if guard.Failure(err, false) != nil {
		n.box.Fail(e, err)
	}
	return stash
}

// Crashed fails the message in hand, which is not tried again, and then the instance.
func (n *node[M]) Crashed(e *engine.Envelope[M], p *guard.Panic) {
	n.box.Enter(engine.Restarting) // first, so that a pool sends the asker's next message elsewhere
	var span trace.SpanContext
	if e.Meta != nil {
		span = e.Meta.SpanContext()
		_ = guard.Try(func() error { n.endSpan(p); return nil }) // a job must not panic, whatever the tracer does
	}
	n.box.Fail(e, p)
	n.fail(p, inReceive, span)
}

// seekReplies has the actor owe the replies that are forwarded to it, like those
// of its own askers. That takes a look at each message's fields, so it is left to the
// actors for which owing matters: those with an idle timeout or a timer.
func (n *node[M]) seekReplies() (first bool) {
	return !n.seeksReplies.Load() && engine.MayHoldPromise[M]() && !n.seeksReplies.Swap(true)
}
