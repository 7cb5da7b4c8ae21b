// Package proxy lets the packages beneath actors put something of their own,
// such as a store or a network, between an actors.Ref and a mailbox. Programs
// need none of this, so package actors exports none of it.
package proxy

import (
	"context"

	"github.com/curtain/curtain/internal/engine"
)

// A Target stands behind a reference in place of a mailbox. It must be
// comparable, and equal for all the references to one actor. Its methods may be
// given a context that is already done.
type Target[M any] interface {
	// Tell accepts a message or fails. If wait is false, it returns
	// actors.ErrFull where it would have waited for room.
	Tell(ctx context.Context, msg M, wait bool) error
	// Ask sends msg, whose Reply is zero until its receiver binds it, and waits. It
	// stores the answer through result, which points to the type that the asker wants.
	Ask(ctx context.Context, msg M, result any) error
	// Stop ends the present actor, if there is one.
	Stop(ctx context.Context) error
	// Path names the actor in errors and events.
	Path() string
}

// An Inbox is the local actor behind a reference that has no [Target]. The
// functions of the same names say what its methods do.
type Inbox[M any] interface {
	Post(ctx context.Context, call *Call, msg M, mode engine.Mode) error
	Evict(ctx context.Context, forward Forward[M]) error
	Abandon(cause error)
	Waiting() int
}

// A Ref is the part of an actors.Ref that says where its messages go. It has
// no exported method, since actors.Ref embeds it.
type Ref[M any] struct {
	to any // a Target[M] or an Inbox[M]
}

func (r *Ref[M]) proxy() *Ref[M] { return r }

// A Reference is an *actors.Ref.
type Reference[M any] interface{ proxy() *Ref[M] }

// Point makes a zero reference send to a target, and returns the reference.
func Point[M any, R Reference[M]](ref R, to Target[M]) R {
	ref.proxy().to = to
	return ref
}

// Attach is [Point] for a local actor.
func Attach[M any](ref *Ref[M], to Inbox[M]) { ref.to = to }

// Destination returns the [Target] or the [Inbox] behind a reference, or nil.
func Destination[M any](ref *Ref[M]) any { return ref.to }

func inboxOf[M any](ref Reference[M]) Inbox[M] { return ref.proxy().to.(Inbox[M]) }

// Post queues msg at a local actor, as an ask whose outcome goes to call. The
// actor then answers for it as for any ask: a handler's error, a panic or the
// actor's end fails the call, and actors.Respond answers it. If Post returns an
// error, msg was not queued and the call is still open.
func Post[M any](ctx context.Context, ref Reference[M], call *Call, msg M) error {
	return inboxOf(ref).Post(ctx, call, msg, engine.Normal)
}

// TryPost is [Post] that returns actors.ErrFull where it would wait.
func TryPost[M any](ctx context.Context, ref Reference[M], call *Call, msg M) error {
	return inboxOf(ref).Post(ctx, call, msg, engine.NoWait)
}

// A Forward takes a message that an evicted member had not handled. ctx has the
// message's trace. call is nil for a tell, and is otherwise still open. It must not block.
type Forward[M any] func(ctx context.Context, call *Call, msg M)

// Evict ends the present member of a group's key, if there is one. The member
// finishes the message in hand and its pipes, and saves as at passivation. Then its stashed and
// waiting messages go to forward, in order, and its one-shot timers become dead
// letters. Evict returns the save's error. If ctx ends first, the eviction goes on.
func Evict[M any](ctx context.Context, ref Reference[M], forward Forward[M]) error {
	return inboxOf(ref).Evict(ctx, forward)
}

// Waiting returns how many messages wait for a local actor.
func Waiting[M any](ref Reference[M]) int { return inboxOf(ref).Waiting() }

// Abandon ends a local actor and all beneath it at once, with no stop hook.
// Their contexts are cancelled, and their messages fail, with cause. A member's
// key can have another once the old one's code has returned.
func Abandon[M any](ref Reference[M], cause error) { inboxOf(ref).Abandon(cause) }
