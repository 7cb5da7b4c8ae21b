package otlp_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/tracing/otlp"
)

func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

// setup calls Setup with an endpoint and further variables, given as names and values.
func setup(t *testing.T, endpoint string, env ...string) (shutdown func() error) {
	t.Helper()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
	for ; len(env) > 0; env = env[2:] {
		t.Setenv(env[0], env[1])
	}
	otel.SetTracerProvider(noop.NewTracerProvider())
	otel.SetMeterProvider(metricnoop.NewMeterProvider())
	shutdown, err := otlp.Setup()
	check.NoError(t, err)
	t.Cleanup(func() { _ = shutdown() })
	return shutdown
}

// emitSpans ends a root span and n children at once, and returns the trace's id.
func emitSpans(n int, attrs ...attribute.KeyValue) string {
	tracer := otel.Tracer("test")
	ctx, root := tracer.Start(context.Background(), "root")
	defer root.End()
	for range n {
		_, child := tracer.Start(ctx, "child")
		child.AddEvent("event", trace.WithAttributes(attrs...))
		child.End()
	}
	return root.SpanContext().TraceID().String()
}

func TestSpansReachJaeger(t *testing.T) {
	jaeger := testenv.Jaeger(t)
	stack := attribute.String("stack", strings.Repeat("x", 32<<10))
	program := filepath.Base(os.Args[0])
	for name, c := range map[string]struct {
		endpoint, protocol, service string
		children                    int
		attrs                       []attribute.KeyValue
	}{
		"over HTTP":                {jaeger.HTTP, "", "", 1, nil},
		"over gRPC":                {jaeger.GRPC, "grpc", "shop", 1, nil},
		"10,000 at once":           {jaeger.GRPC, "grpc", "many", 10_000, nil},
		"in a batch of over 4 MiB": {jaeger.GRPC, "grpc", "big", 200, []attribute.KeyValue{stack}},
	} {
		t.Run(name, func(t *testing.T) {
			shutdown := setup(t, c.endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL", c.protocol, "OTEL_SERVICE_NAME", c.service)
			id := emitSpans(c.children, c.attrs...)
			check.NoError(t, flush(t.Context()))
			check.NoError(t, shutdown())
			spans := jaeger.Search(t, cmp.Or(c.service, program), "root")
			if len(spans) != c.children+1 || spans.Named(t, "root").TraceID != id {
				t.Errorf("Jaeger has %d spans, want the %d of trace %s", len(spans), c.children+1, id)
			}
		})
	}
}

func flush(ctx context.Context) error {
	return otel.GetTracerProvider().(*sdktrace.TracerProvider).ForceFlush(ctx)
}

func TestVariablesTurnExportOff(t *testing.T) {
	for name, value := range map[string]string{"OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none", "OTEL_TRACES_SAMPLER": "always_off"} {
		t.Run(name, func(t *testing.T) {
			collector := newSilentCollector(t)
			collector.answer()
			shutdown := setup(t, collector.URL, name, value)
			emitSpans(1)
			if err := shutdown(); err != nil || collector.spans.Load() != 0 {
				t.Errorf("shutdown: %v, with %d spans sent", err, collector.spans.Load())
			}
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range [][2]string{
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "collector"},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1:4318"},
	} {
		t.Run(c[0]+"="+c[1], func(t *testing.T) {
			t.Setenv(c[0], c[1])
			if _, err := otlp.Setup(); err == nil || !strings.Contains(err.Error(), c[0]) {
				t.Errorf("got %v, want an error that names the variable", err)
			}
		})
	}
	if _, err := otlp.Setup(nil); err == nil {
		t.Error("a nil option was accepted")
	}
}

func TestOptionsAddToTheProvider(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "none")
	recorder := tracetest.NewSpanRecorder()
	shutdown, err := otlp.Setup(sdktrace.WithSpanProcessor(recorder))
	check.NoError(t, err)
	emitSpans(1)
	if err := shutdown(); err != nil || len(recorder.Ended()) != 2 {
		t.Errorf("shutdown: %v, with %d spans recorded", err, len(recorder.Ended()))
	}
}

func TestSlowCollectorLosesNothingAndHoldsUpNoSpan(t *testing.T) {
	collector := newSilentCollector(t)
	shutdown := setup(t, collector.URL)
	emitSpans(10_000)
	collector.answer()
	if err := errors.Join(flush(t.Context()), shutdown()); err != nil || collector.spans.Load() != 10_001 {
		t.Errorf("%d of 10,001 spans arrived: %v", collector.spans.Load(), err)
	}
}

func TestFlushThatIsCutShortLosesNothing(t *testing.T) {
	collector := newSilentCollector(t)
	shutdown := setup(t, collector.URL)
	emitSpans(1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-collector.asked
		cancel()
	}()
	if err := flush(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("flush: %v", err)
	}
	collector.answer()
	if err := errors.Join(flush(t.Context()), shutdown()); err != nil || collector.spans.Load() != 2 {
		t.Errorf("%d of 2 spans arrived: %v", collector.spans.Load(), err)
	}
}

// A silentCollector accepts requests, and answers none until the test calls answer.
type silentCollector struct {
	*httptest.Server
	asked  chan struct{} // closed at the first request
	answer func()        // ends the silence, for waiting requests too
	spans  atomic.Int64  // how many spans the answered requests held
}

func newSilentCollector(t *testing.T) *silentCollector {
	answering := make(chan struct{})
	c := &silentCollector{asked: make(chan struct{}), answer: sync.OnceFunc(func() { close(answering) })}
	ask := sync.OnceFunc(func() { close(c.asked) })
	c.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		ask()
		select {
		case <-answering:
			// In protobuf a span's name is the tag of field 5, the name's length, and the name.
			c.spans.Add(int64(bytes.Count(body, []byte("\x2a\x04root")) + bytes.Count(body, []byte("\x2a\x05child"))))
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(c.Close)
	t.Cleanup(c.answer) // net/http may never notice that a gRPC client has gone
	return c
}
