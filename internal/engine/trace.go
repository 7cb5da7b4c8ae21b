package engine

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/scopes"
)

// A Trace is the span and the baggage that follow a message from its sender.
type Trace struct {
	Span    trace.Span // nil if there is none
	Baggage baggage.Baggage
	Sent    time.Time // set only if the span is sampled
}

// TraceOf returns the trace of the work that ctx belongs to.
func TraceOf(ctx context.Context) Trace {
	if _, ok := ctx.(*scopes.Scope); ok { // a scope outlives every piece of work
		return Trace{}
	}
	t := Trace{Baggage: baggage.FromContext(ctx)}
	if span := trace.SpanFromContext(ctx); span.SpanContext().IsValid() {
		if t.Span = span; span.SpanContext().IsSampled() {
			t.Sent = time.Now()
		}
	}
	return t
}

// noSpan is the type of what OpenTelemetry finds in a context that has no span.
var noSpan = reflect.TypeOf(trace.SpanFromContext(context.Background()))

// SpanContext returns that of the span, if there is one.
func (t *Trace) SpanContext() trace.SpanContext {
	if t.Span == nil {
		return trace.SpanContext{}
	}
	return t.Span.SpanContext()
}

// IsZero reports whether t has neither a span nor baggage.
func (t Trace) IsZero() bool { return t.Span == nil && t.Baggage.Len() == 0 }

// Into returns ctx with t's span and baggage.
func (t Trace) Into(ctx context.Context) context.Context {
	if t.Span != nil {
		ctx = trace.ContextWithSpan(ctx, t.Span)
	}
	if t.Baggage.Len() > 0 {
		ctx = baggage.ContextWithBaggage(ctx, t.Baggage)
	}
	return ctx
}

// An opening is the context of a call that starts something. The context
// outlives the call, but only the work of starting belongs to its trace.
type opening struct {
	context.Context
	traced context.Context
	over   atomic.Bool
}

type openingKey struct{}

// Opening is [Trace.Opening] for a span alone, which may be nil.
func Opening(ctx context.Context, span trace.Span) (_ context.Context, done func()) {
	if span != nil && !span.SpanContext().IsValid() {
		span = nil
	}
	return Trace{Span: span}.Opening(ctx)
}

// Opening returns ctx with t in it, until done is called. Tasks never get t.
func (t Trace) Opening(ctx context.Context) (_ context.Context, done func()) {
	if t.IsZero() {
		return ctx, func() {}
	}
	o := &opening{Context: ctx, traced: t.Into(ctx)}
	return o, func() { o.over.Store(true) }
}

func (o *opening) Value(key any) any {
	switch {
	case key == openingKey{}:
		return o
	case o.over.Load():
		return o.Context.Value(key)
	}
	return o.traced.Value(key)
}

// afterOpening returns ctx as it will be once its opening, if any, is over.
func afterOpening(ctx context.Context) context.Context {
	if o, ok := ctx.Value(openingKey{}).(*opening); ok && !o.over.Load() {
		return baggage.ContextWithBaggage(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), baggage.FromContext(o.Context))
	}
	return ctx
}

// KeepScope gives a host's cell the scope beneath which its actors live. Only the first call counts.
func (c *Cell) KeepScope(scope *scopes.Scope) {
	kept := &c.more().parentContext
	if kept.Load() != nil {
		return
	}
	var ctx context.Context = scope
	if baggage.FromContext(ctx).Len() > 0 {
		ctx = baggage.ContextWithoutBaggage(ctx)
	}
	kept.Store(&ctx)
}

// ContextForChildren returns the scope given to [Cell.KeepScope], less the
// baggage of whoever started the component.
func (c *Cell) ContextForChildren() context.Context { return *c.more().parentContext.Load() }
