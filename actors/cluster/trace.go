package cluster

import (
	"context"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors/cluster/internal/mesh"
)

// tracerOf returns the tracer of ctx's span: the caller's, or for a component the runtime's.
func tracerOf(ctx context.Context) trace.Tracer {
	return trace.SpanFromContext(ctx).TracerProvider().Tracer("github.com/curtain/curtain/actors/cluster")
}

var noSpan = trace.SpanFromContext(context.Background())

// startSpan adds to ctx's trace, and begins none.
func startSpan(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !trace.SpanFromContext(ctx).IsRecording() {
		return ctx, noSpan
	}
	return tracerOf(ctx).Start(ctx, name, opts...)
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// maxTraceState is as much as the W3C asks a system to pass on.
const maxTraceState = 512

// depart begins the sender's span, and has the message carry it.
func (t *tenure) depart(ctx context.Context, verb string, m *mesh.Message) (context.Context, trace.Span) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx, noSpan
	}
	ctx, span := t.tracer.Start(ctx, verb+" "+m.Kind, trace.WithSpanKind(trace.SpanKindClient))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if m.TraceParent = carrier["traceparent"]; len(carrier["tracestate"]) <= maxTraceState {
		m.TraceState = carrier["tracestate"]
	}
	return ctx, span
}

// arrive begins the receiver's span, if the message carries one.
func (t *tenure) arrive(ctx context.Context, m mesh.Message) (context.Context, trace.Span) {
	if m.TraceParent == "" {
		return ctx, noSpan
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": m.TraceParent, "tracestate": m.TraceState})
	return t.tracer.Start(ctx, "serve "+m.Kind, trace.WithSpanKind(trace.SpanKindServer))
}
