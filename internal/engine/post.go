package engine

import (
	"cmp"
	"context"
	"reflect"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/scopes"
)

// Overflow is what a send does at a full mailbox.
type Overflow uint8

// The choices.
const (
	Block Overflow = iota
	Refuse
	DropOldest
)

// A Mode is how one send departs from the mailbox's own rules.
type Mode uint8

// The modes.
const (
	Normal  Mode = iota
	NoWait       // refuse in place of waiting
	Unnamed      // by PID, so the sender is unknown
	Force        // past the bound, and into a drain
)

// Post queues a message from ctx's owner, with ctx's trace. An asker waits on the
// cell from now on, and is refused if that wait could never end.
func (b *Mailbox[M]) Post(ctx context.Context, e *Envelope[M], mode Mode) error {
	// A quick look spares most sends the searches of attach. Only an idle timeout
	// needs to know of a tick that is further back than the sender's own message.
	if _, isScope := ctx.(*scopes.Scope); !isScope && !b.untraced.is(ctx) {
		_, byTick := ctx.(*backgroundContext)
		if byTick || b.has(timed) || reflect.TypeOf(trace.SpanFromContext(ctx)) != noSpan || baggage.FromContext(ctx).Len() > 0 {
			e.Meta = b.attach(ctx, e.Meta)
		}
	}
	if e.Meta.isAsk() {
		if err := e.Meta.Request.link(ctx, &b.Cell, onMessage); err != nil {
			return err
		}
	}
	b.mu.Lock()
	if len(b.in) >= int(b.room) || !b.ordinary {
		err := b.postWithChecks(ctx, e, mode)
		if err != nil && e.Meta.isAsk() {
			e.Meta.Request.Unlink()
		}
		return err
	}
	if n := len(b.in); n < cap(b.in) && n%stretch != stretch-1 {
		b.in = append(b.in, *e)
	} else {
		b.push(e)
		if n >= stretch-1 && e.Meta == nil { // the sender is far ahead, so more will follow
			b.untraced.remember(ctx)
		}
	}
	if b.active {
		b.mu.Unlock()
		return nil
	}
	// The cell was idle, so this is its only message. Claiming it here spares the turn a lock.
	b.swap()
	b.base--
	b.active, b.handed, b.handling = true, true, true
	if !b.watched {
		b.watch()
	}
	b.mu.Unlock()
	if e.Meta != nil && e.Meta.plain {
		e.Meta.Request.wake(&b.Cell)
	} else {
		b.schedule()
	}
	return nil
}

// postWithChecks is entered with the lock.
func (b *Mailbox[M]) postWithChecks(ctx context.Context, e *Envelope[M], mode Mode) error {
	from, isTask := CallerOf(ctx)
	if err := b.refuses(from, isTask, mode, e.Meta); err != nil {
		b.mu.Unlock()
		return err
	}
	if h := b.Host(); h == nil {
		b.expectHost()
	} else if b.State() == Unstarted || b.Paused() {
		defer h.Engine.noteArrival()
	}
	b.admit()
	switch rank := b.rankOf(from, isTask); {
	case mode == Force:
		b.allowFor(b.waiting() + 1)
	case b.hasRoomFor(rank):
	case b.overflow == DropOldest:
		if oldest, ok := b.takeOldest(); ok {
			defer b.drop(oldest)
		}
	case b.overflow == Refuse || mode == NoWait:
		b.commit()
		return ErrFull
	default:
		return b.awaitRoom(ctx, &sender[M]{envelope: *e, from: from, isTask: isTask, mode: mode, rank: rank})
	}
	b.room = b.limit - int32(len(b.out)-b.claimed())
	b.push(e)
	b.commit()
	return nil
}

func (b *Mailbox[M]) drop(e Envelope[M]) {
	if !e.Meta.HasSource() || !e.Meta.Source.Cancelled() {
		b.reject(e.Msg, e.Meta, ErrFull)
	}
	e.Meta.Done()
}

// refuses returns why c takes no message from a sender, or nil. It needs the lock.
func (c *Cell) refuses(from *Cell, isTask bool, mode Mode, meta *Meta) error {
	if c.State() >= Stopping {
		if r := c.rare.Load(); r != nil {
			return cmp.Or(r.refusal, ErrStopped)
		}
		return ErrStopped
	}
	if d := c.Draining(); d != nil && mode != Force && !d.accepts(c, from, isTask, mode, meta) {
		return ErrStopped
	}
	return nil
}

// Refuses returns why c would take no message from ctx's owner, or nil.
func (c *Cell) Refuses(ctx context.Context, meta *Meta, mode Mode) error {
	from, isTask := CallerOf(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refuses(from, isTask, mode, meta)
}
