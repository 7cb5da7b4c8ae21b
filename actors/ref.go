package actors

import (
	"cmp"
	"context"
	"errors"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
)

type (
	// handle tells a runtime that a component is an actor.
	handle = engine.Handle
	// destination lets the packages beneath this one reach, or stand in for, an actor.
	destination[M any] = proxy.Ref[M]
)

// A Ref is the address of an actor, a pool or a group's key. It stays the same
// through restarts, pauses and passivation, and is safe for concurrent use.
type Ref[M any] struct {
	handle
	destination[M]
	node   *node[M]  // the actor, or the root of a pool or a group; nil if a proxy stands in
	router router[M] // nil if messages go to node
}

// A router finds the actor for each message.
type router[M any] interface {
	pick(ctx context.Context, msg M, mode engine.Mode) (*node[M], error)
	// replaced waits until n, which refused a message, can be replaced, and reports whether it can.
	replaced(ctx context.Context, n *node[M]) bool
}

// A keyRouter is the router of one key of a group. See [address].
type keyRouter[M any] interface {
	router[M]
	present() *node[M]
	watched() *node[M]
	identity() any
	path() string
	pid() *actor.PID
	release()
	evict(ctx context.Context, forward proxy.Forward[M]) error
}

func (r *Ref[M]) init(n *node[M], router router[M]) {
	r.node, r.router = n, router
	proxy.Attach(&r.destination, (*inbox[M])(r))
}

// key returns r's router if r is the address of a group's key, and otherwise nil.
func (r *Ref[M]) key() keyRouter[M] {
	key, _ := r.router.(keyRouter[M])
	return key
}

// proxied returns what stands in for an actor behind r, or nil.
func (r *Ref[M]) proxied() proxy.Target[M] {
	if r.node != nil {
		return nil
	}
	target, _ := proxy.Destination(&r.destination).(proxy.Target[M])
	return target
}

// present returns the local actor that r stands for now. A key may have none.
func (r *Ref[M]) present() *node[M] {
	if key := r.key(); key != nil {
		return key.present()
	}
	return r.node
}

// identity is equal for all references to one actor or key.
func (r *Ref[M]) identity() any {
	if target := r.proxied(); target != nil {
		return target
	} else if key := r.key(); key != nil {
		return key.identity()
	}
	return r
}

func (r *Ref[M]) isSet() bool { return r != nil && (r.node != nil || r.proxied() != nil) }

// check returns why nothing can be sent to r with ctx, or nil.
func (r *Ref[M]) check(ctx context.Context) error {
	switch {
	case !r.isSet():
		return errNoActor
	case ctx == nil:
		return errNilContext
	case r.node == nil: // a proxy says for itself what a context that is done means
		return nil
	}
	return ctx.Err()
}

// Tell queues a message. If it returns nil, the message is handled exactly
// once, in its sender's order, or is a dead letter. A full mailbox makes it wait.
func (r *Ref[M]) Tell(ctx context.Context, msg M) error {
	e := engine.Envelope[M]{Msg: msg}
	switch {
	case r == nil || r.node == nil || ctx == nil || ctx.Err() != nil:
		return r.tell(ctx, &e, engine.Normal)
	case r.router != nil: // the usual cases are spared the calls by which tell would get there
		return r.route(ctx, &e, engine.Normal)
	}
	return r.node.box.Post(ctx, &e, engine.Normal)
}

// TryTell is Tell that never waits: it returns [ErrFull] in place of that.
func (r *Ref[M]) TryTell(ctx context.Context, msg M) error {
	return r.tell(ctx, &engine.Envelope[M]{Msg: msg}, engine.NoWait)
}

func (r *Ref[M]) tell(ctx context.Context, e *engine.Envelope[M], mode engine.Mode) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	if r.node == nil {
		return r.proxied().Tell(ctx, e.Msg, mode != engine.NoWait)
	}
	return r.send(ctx, e, mode)
}

// send posts to r's actor, or to the one that its router picks.
func (r *Ref[M]) send(ctx context.Context, e *engine.Envelope[M], mode engine.Mode) error {
	if r.router == nil {
		return r.node.box.Post(ctx, e, mode)
	}
	return r.route(ctx, e, mode)
}

// route posts to the actor that r's router picks, or to its successor if that one is ending.
func (r *Ref[M]) route(ctx context.Context, e *engine.Envelope[M], mode engine.Mode) error {
	for {
		n, err := r.router.pick(ctx, e.Msg, mode)
		if err != nil {
			return err
		}
		if err = n.box.Post(ctx, e, mode); err == nil || !errors.Is(err, ErrStopped) {
			return err
		}
		if from, _ := engine.CallerOf(ctx); from == &n.box.Cell && r.key() == nil && !e.Meta.IsRouted() {
			e.Meta = cmp.Or(e.Meta, new(engine.Meta))
			e.Meta.MarkRouted() // a drain refuses a worker's sends to itself, but this one was to its pool
			continue
		}
		if r.node.box.Refuses(ctx, e.Meta, mode) != nil || n.box.State() < engine.Stopping && n.box.Draining() == r.node.box.Draining() {
			return err // it is not this one actor that is ending
		}
		if mode == engine.NoWait && n.box.Draining() != nil && !n.box.HasEnded() {
			return ErrFull // there will be room when its successor starts
		}
		bounded, cancel := e.Meta.WithTimeout(ctx)
		replaced := r.router.replaced(bounded, n)
		err = cmp.Or(bounded.Err(), err)
		if cancel(); !replaced {
			return err
		}
	}
}

// Path is the component's name, then those of the actors down to this one,
// with slashes between. It is "" until the actor belongs to a runtime.
func (r *Ref[M]) Path() string {
	switch {
	case !r.isSet():
		return ""
	case r.proxied() != nil:
		return r.proxied().Path()
	case r.key() != nil:
		return r.key().path()
	}
	return r.node.box.Path()
}

// inbox is a reference to a local actor, as the packages beneath this one see it.
type inbox[M any] Ref[M]

func (i *inbox[M]) Post(ctx context.Context, call *proxy.Call, msg M, mode engine.Mode) error {
	return (*Ref[M])(i).send(ctx, &engine.Envelope[M]{Msg: msg, Meta: call.Meta()}, mode)
}

func (i *inbox[M]) Evict(ctx context.Context, forward proxy.Forward[M]) error {
	return (*Ref[M])(i).key().evict(ctx, forward)
}

func (i *inbox[M]) Waiting() int {
	if n := (*Ref[M])(i).present(); n != nil {
		return n.box.Waiting()
	}
	return 0
}

func (i *inbox[M]) Abandon(cause error) {
	if n := (*Ref[M])(i).present(); n != nil {
		n.box.AbandonWithoutHooks(cause)
	}
}
