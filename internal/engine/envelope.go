package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"
)

// An Envelope is a message as it waits.
type Envelope[M any] struct {
	Msg  M
	Meta *Meta // nil for a plain, untraced tell
}

// Meta is what travels with a message.
type Meta struct {
	Trace
	Origin
	Sender  *actor.PID // of a plain actor's request
	Request *Request   // of an ask
	Source  *Source    // of a timer's message or a watch's
	Piped   bool       // it is the result of a pipe

	routed bool // see [Meta.MarkRouted]
	plain  bool // see [Meta.IsPlain]
}

// An Origin says what led to a message. The zero value is a message that was sent.
type Origin struct {
	// Background is the cell whose tick led to the message, if one did. The
	// message is then no work for that cell or those beneath it.
	Background *Cell
	// Delayed says that a one-shot timer led to the message. The message is
	// work, but a timer that it sets keeps no actor from passivating.
	Delayed bool
}

// IsPlain reports whether the message is an untraced tell, or an untraced ask that
// a goroutine waits for. Its handler then needs nothing from m. m may be nil.
func (m *Meta) IsPlain() bool { return m == nil || m.plain }

// MarkRouted says that the message was sent to a pool, so its receiver may be its sender by chance.
func (m *Meta) MarkRouted() { m.routed, m.plain = true, false }

// IsRouted reports whether the message has been marked so. m may be nil.
func (m *Meta) IsRouted() bool { return m != nil && m.routed }

func (m *Meta) isAsk() bool { return m != nil && m.Request != nil }

func (m *Meta) isWork() bool { return m == nil || m.Background == nil }

type backgroundKey struct{}

// A backgroundContext is that of a message which a tick led to.
type backgroundContext struct {
	context.Context
	root *Cell
}

func (b *backgroundContext) Value(key any) any {
	if key == (backgroundKey{}) {
		return b.root
	}
	return b.Context.Value(key)
}

// Into returns ctx for handling a message of this origin.
func (o Origin) Into(ctx context.Context) context.Context {
	if o.Background == nil {
		return ctx
	}
	return &backgroundContext{ctx, o.Background}
}

// attach gives m, which may be nil, the trace and the origin of a message that is sent to c with ctx.
func (c *Cell) attach(ctx context.Context, m *Meta) *Meta {
	t := TraceOf(ctx)
	root, byTick := ctx.Value(backgroundKey{}).(*Cell)
	if byTick = byTick && c.under(root); t.IsZero() && !byTick {
		return m
	}
	if m == nil {
		m = new(Meta)
	}
	if m.Trace, m.plain = t, false; byTick {
		m.Background = root
	}
	return m
}

// A Source is the timer or the watch that a message is tied to. Once the source
// is cancelled the message never comes, wherever it is waiting.
type Source struct {
	cancelled atomic.Bool
	timer     *timer
	// OnHandled, if set, is called when the message has been handled, and not stashed.
	OnHandled func()
}

// Cancel withdraws the source's message.
func (s *Source) Cancel() { s.cancelled.Store(true) }

// Cancelled reports whether the message has been withdrawn. s may be nil.
func (s *Source) Cancelled() bool { return s != nil && s.cancelled.Load() }

// Promise returns that of the ask that m belongs to, or the zero Promise.
func (m *Meta) Promise() Promise {
	if m == nil || m.Request == nil {
		return Promise{}
	}
	return m.Request.Promise()
}

func (m *Meta) trace() Trace {
	if m == nil {
		return Trace{}
	}
	return m.Trace
}

// HasSource reports whether the message is a timer's or a watch's. Such a
// message ends with the instance, as its source does, and is no dead letter then.
func (m *Meta) HasSource() bool { return m != nil && m.Source != nil }

// Done tells the message's source, if it has one, that the message is over.
func (m *Meta) Done() {
	if m.HasSource() && m.Source.OnHandled != nil {
		m.Source.OnHandled()
	}
}

// IsOwn reports whether the actor itself arranged for the message, by a timer, a watch or a pipe.
func (m *Meta) IsOwn() bool { return m != nil && (m.Source != nil || m.Piped) }

func (m *Meta) timer() *timer {
	if m == nil || m.Source == nil {
		return nil
	}
	return m.Source.timer
}

// TypeOf names a message's type. A wrapper can give that of the message in it.
func TypeOf(msg any) string {
	if wrapper, ok := msg.(interface{ MessageType() string }); ok && isOurs(wrapper) {
		return wrapper.MessageType()
	}
	return fmt.Sprintf("%T", msg)
}

// isOurs keeps a method of the user's from being called under a lock.
func isOurs(v any) bool {
	t := reflect.TypeOf(v)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return strings.HasPrefix(t.PkgPath(), strings.TrimSuffix(reflect.TypeFor[Cell]().PkgPath(), "internal/engine")+"actors/")
}

// reject gives a message's asker the reason, or else makes it a dead letter.
func (c *Cell) reject(msg any, meta *Meta, reason error) {
	switch {
	case meta.Promise().Fail(reason):
		failPromises(msg, reason)
	case meta != nil:
		bounce(meta.Sender)
		c.deadLetter(msg, reason, meta.SpanContext())
	default:
		c.DeadLetter(msg, reason)
	}
}

// DeadLetter records a message that c will not handle, and fails every Reply in it.
func (c *Cell) DeadLetter(msg any, reason error) { c.deadLetter(msg, reason, trace.SpanContext{}) }

func (c *Cell) deadLetter(msg any, reason error, span trace.SpanContext) {
	defer failPromises(msg, reason) // last, since an asker may go on to use its message again
	if d := c.Draining(); d != nil {
		d.lost.Add(1)
	}
	if g := c.cohort.Load(); g != nil {
		g.account(c.Host(), func(a *Account) { a.Lost++ })
	}
	if h := c.Host(); h != nil {
		h.DeadLetter(c.Path(), msg, reason, span)
		return
	}
	slog.Warn("dead letter for an actor that is in no runtime", "type", TypeOf(msg), "reason", reason)
}

// Stopped is [ErrStopped] with a reason. The result matches the reason too,
// but not as a cancellation: to a sender, an actor's cancellation is not its own.
func Stopped(reason error) error {
	if reason == nil {
		return ErrStopped
	}
	if errors.Is(reason, ErrStopped) && !errors.Is(reason, context.Canceled) {
		return reason
	}
	return &stoppedError{reason}
}

type stoppedError struct{ reason error }

func (e *stoppedError) Error() string      { return ErrStopped.Error() + ": " + e.reason.Error() }
func (e *stoppedError) As(target any) bool { return errors.As(e.reason, target) }

func (e *stoppedError) Is(target error) bool {
	if errors.Is(e.reason, context.Canceled) && (target == context.Canceled || target == context.DeadlineExceeded) {
		return false
	}
	return target == ErrStopped || errors.Is(e.reason, target)
}
