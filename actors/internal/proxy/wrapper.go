package proxy

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// A Guard that is embedded in an actor is asked before each of its messages,
// whichever behaviour is to take it. Its error fails the message.
type Guard func() error

func (g Guard) guard() Guard { return g }

// GuardOf returns an actor's guard, or nil.
func GuardOf(actor any) Guard {
	if g, ok := actor.(interface{ guard() Guard }); ok {
		return g.guard()
	}
	return nil
}

// An Alias that is embedded in an actor is what actors.Self returns for it.
type Alias struct {
	Ref any // an *actors.Ref[M]
}

func (a Alias) alias() any { return a.Ref }

// AliasOf returns the reference in an actor's [Alias], or nil.
func AliasOf(actor any) any {
	if a, ok := actor.(interface{ alias() any }); ok {
		return a.alias()
	}
	return nil
}

// Instance returns the present instance of ctx's actor, if that has a [Guard]
// or an [Alias], and otherwise nil.
func Instance(ctx context.Context) any {
	if c, _ := engine.CallerOf(ctx); c != nil {
		if actor, ok := c.Life().(interface{ Wrapper() any }); ok {
			return actor.Wrapper()
		}
	}
	return nil
}

// Report tells the runtime of ctx's owner of a dead letter or a failure. An
// empty path stands for the owner's, and the component is always the owner's.
func Report[E phases.DeadLetter | phases.Failed](ctx context.Context, event E) {
	c, _ := engine.CallerOf(ctx)
	switch e := any(event).(type) {
	case phases.DeadLetter:
		c.Host().DeadLetter(cmp.Or(e.Path, c.Path()), e.Message, e.Reason, spanOr(ctx, e.Trace))
	case phases.Failed:
		c.Host().Failed(cmp.Or(e.Path, c.Path()), e.Err, string(e.Action), e.Backoff, spanOr(ctx, e.Trace))
	}
}

// Inform writes a line of information to the log of the runtime of ctx's owner.
func Inform(ctx context.Context, message string) {
	c, _ := engine.CallerOf(ctx)
	c.Host().Inform(message)
}

func spanOr(ctx context.Context, given trace.SpanContext) trace.SpanContext {
	if given.IsValid() {
		return given
	}
	return trace.SpanContextFromContext(ctx)
}
