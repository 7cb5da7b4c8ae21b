package otlp

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// A slowExporter takes its duration over each request.
type slowExporter time.Duration

func (slowExporter) Shutdown(context.Context) error { return nil }

func (s slowExporter) ExportSpans(ctx context.Context, _ []sdktrace.ReadOnlySpan) error {
	select {
	case <-time.After(time.Duration(s)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestShutdownWaitsOnlyForACollectorThatAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		request, flushed, want time.Duration
		lost                   bool
	}{
		"slow":                  {request: 900 * time.Millisecond, want: 2700 * time.Millisecond},
		"silent":                {request: time.Hour, want: time.Second, lost: true},
		"silent, after a flush": {request: time.Hour, flushed: time.Second, want: 0, lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := newExporter(slowExporter(c.request))
				provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(e, sdktrace.WithMaxExportBatchSize(1)))
				for range 3 {
					_, span := provider.Tracer("test").Start(t.Context(), "span")
					span.End()
				}
				ctx, cancel := context.WithTimeout(t.Context(), c.flushed)
				defer cancel()
				_ = provider.ForceFlush(ctx)

				began := time.Now()
				e.beginShutdown()
				err := provider.Shutdown(t.Context())
				if took := time.Since(began); took != c.want {
					t.Errorf("took %v, want %v", took, c.want)
				}
				if (err != nil) != c.lost || c.lost && !strings.Contains(err.Error(), "3 spans") {
					t.Errorf("shutdown: %v", err)
				}
			})
		})
	}
}
