package tracing_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A collector is an exporter that keeps spans in memory, and takes delay over each batch.
type collector struct {
	tracetest.InMemoryExporter
	delay time.Duration
}

func (c *collector) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	select {
	case <-time.After(c.delay):
		return c.InMemoryExporter.ExportSpans(ctx, spans)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A tracedRuntime exports to its collector through a provider with the SDK's defaults, and keeps the
// warnings that it logs.
type tracedRuntime struct {
	*runtime.Runtime
	collector
	tracer   trace.Tracer
	warnings strings.Builder
}

func newTracedRuntime(t *testing.T, opts ...runtime.Option) *tracedRuntime {
	rt := new(tracedRuntime)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(&rt.collector))
	t.Cleanup(func() { _ = provider.Shutdown(context.Background()) })
	log := slog.New(slog.NewTextHandler(&rt.warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	rt.Runtime = runtime.New(append([]runtime.Option{runtime.WithTracerProvider(provider), runtime.WithLogger(log)}, opts...)...)
	rt.tracer = provider.Tracer("test")
	return rt
}

// trace returns the exported spans of the first trace whose root has that name.
func (rt *tracedRuntime) trace(t *testing.T, root string) testenv.Spans {
	t.Helper()
	spans := testenv.FromSDK(rt.GetSpans())
	id := spans.Named(t, root).TraceID
	return slices.DeleteFunc(spans, func(s testenv.Span) bool { return s.TraceID != id })
}
