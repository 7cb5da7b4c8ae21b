//go:build unix

package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/testenv"
)

func TestJaegerHasOneTraceAcrossNodesAndTheStepsOfALeave(t *testing.T) {
	b := newBench(t)
	jaeger := testenv.Jaeger(t)
	traced := func(name string) process {
		return b.spawn(name, anyPort, "OTEL_SERVICE_NAME="+name, "OTEL_EXPORTER_OTLP_ENDPOINT="+jaeger.HTTP)
	}
	first, second := traced("first"), traced("second")
	client := b.client()
	from, to := b.keysOn(client, "first", 1)[0], b.keysOn(client, "second", 1)[0]

	// The request comes with a span from outside, as it would from a proxy.
	outside := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled})
	_, err := add(trace.ContextWithRemoteSpanContext(t.Context(), outside), client, from, to)
	must(t, err)
	first.terminate()
	second.terminate()

	spans := jaeger.Trace(t, outside.TraceID().String())
	want := []string{"? › serve counter", "? › serve counter › tell counter", "? › serve counter › tell counter › serve counter"}
	services := map[string]int{}
	for _, span := range spans {
		services[span.Service]++
	}
	if !slices.Equal(spans.Paths(), want) || services["first"] != 2 || services["second"] != 1 {
		t.Errorf("the request's trace has %q, from %v", spans.Paths(), services)
	}

	leave := jaeger.Search(t, "first", "stop cluster").Paths()
	for _, step := range []string{"hand over actors", "finish calls", "await acknowledgements", "deregister"} {
		if !slices.ContainsFunc(leave, func(path string) bool {
			return strings.HasPrefix(path, "close › ") && strings.HasSuffix(path, "stop cluster › "+step)
		}) {
			t.Errorf("no %q in %q", step, leave)
		}
	}
}
