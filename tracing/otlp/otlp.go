package otlp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// queueSize holds every span of a start and a close of 10,000 components,
// however slow the collector. The SDK's own 2,048 drops the rest in silence.
const queueSize = 1 << 16

// Setup makes the global tracer provider one that exports as the OTEL_*
// variables say: by default with OTLP over plain HTTP, to localhost:4318, under the
// program's file name. opts add to the provider. If OTEL_SDK_DISABLED is true
// it does nothing. It does not wait for the collector, and nor does any span.
//
// Call shutdown when the runtime has closed. It sends what is left for as long
// as the collector keeps answering, gives up when a request has waited for a
// second, and then returns how many spans were lost. It takes no context,
// because the SDK exports nothing with one that is done.
func Setup(opts ...sdktrace.TracerProviderOption) (shutdown func() error, err error) {
	if slices.Contains(opts, nil) {
		return nil, errors.New("set up tracing: an option is nil")
	}
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return func() error { return nil }, nil
	}
	ctx := context.Background()
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", filepath.Base(os.Args[0]))),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err := errors.Join(err, checkEndpoints()); err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	next, err := exporterFromEnv(ctx)
	if err != nil {
		return nil, fmt.Errorf("set up tracing from OTEL_TRACES_EXPORTER and OTEL_EXPORTER_OTLP_PROTOCOL: %w", err)
	}

	var batching []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdktrace.WithMaxQueueSize(queueSize))
	}
	exporter := newExporter(next)
	// The batcher comes last: a flush that runs out of time skips the processors after it.
	provider := sdktrace.NewTracerProvider(slices.Concat(
		[]sdktrace.TracerProviderOption{sdktrace.WithResource(service)},
		opts,
		[]sdktrace.TracerProviderOption{sdktrace.WithBatcher(exporter, batching...)})...)
	otel.SetTracerProvider(provider)

	return sync.OnceValue(func() error {
		exporter.hurry()
		return provider.Shutdown(ctx)
	}), nil
}

// exporterFromEnv makes the exporter. Its default address, localhost, is plain
// text in the specification and to Jaeger, but TLS in the Go exporters, and
// autoexport lets only a variable say otherwise.
func exporterFromEnv(ctx context.Context) (sdktrace.SpanExporter, error) {
	const insecure = "OTEL_EXPORTER_OTLP_TRACES_INSECURE"
	chosen := func(setting string) bool {
		return os.Getenv("OTEL_EXPORTER_OTLP_"+setting)+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+setting) != ""
	}
	if !slices.ContainsFunc([]string{"ENDPOINT", "INSECURE", "CERTIFICATE", "CLIENT_CERTIFICATE"}, chosen) {
		if err := os.Setenv(insecure, "true"); err != nil {
			return nil, err
		}
		defer os.Unsetenv(insecure)
	}
	return autoexport.NewSpanExporter(ctx)
}

// checkEndpoints refuses a bare host and port. The exporters would drop the
// spans, or send them to the default address.
func checkEndpoints() error {
	for _, name := range []string{"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"} {
		value := strings.TrimSpace(os.Getenv(name))
		if u, err := url.Parse(value); value != "" && (err != nil || u.Scheme == "" || u.Opaque != "") {
			return fmt.Errorf("%s must be a URL, such as http://localhost:4318", name)
		}
	}
	return nil
}
