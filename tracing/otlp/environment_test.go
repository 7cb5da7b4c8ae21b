package otlp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/metrics"
	"github.com/curtain/curtain/tracing/otlp"
)

// captureWarnings collects the default logger's warnings for the rest of the test.
func captureWarnings(t *testing.T) *bytes.Buffer {
	lines, before := new(bytes.Buffer), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelWarn})))
	t.Cleanup(func() { slog.SetDefault(before) })
	return lines
}

// newRecorder starts a collector. The returned function lists the kinds of request so far, such as
// "traces as json".
func newRecorder(t *testing.T) (url string, requests func() string) {
	var mu sync.Mutex
	var seen []string
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, strings.TrimPrefix(r.URL.Path, "/v1/")+" as "+strings.TrimPrefix(r.Header.Get("Content-Type"), "application/"))
	}))
	t.Cleanup(s.Close)
	return s.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(seen))), ", ")
	}
}

// startAndCloseRuntime starts and closes a runtime that uses the global tracer and meter providers.
func startAndCloseRuntime(t *testing.T) {
	t.Helper()
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	rt.Add("ledger", runtime.Hooks{})
	for _, err := range []error{metrics.Record(rt, otel.GetMeterProvider()), rt.Start(t.Context()), rt.Close(t.Context())} {
		check.NoError(t, err)
	}
}

func TestVariablesAreReadAsTheSpecificationSays(t *testing.T) {
	const traces, both = "traces as x-protobuf", "metrics as x-protobuf, traces as x-protobuf"
	for _, c := range []struct {
		variable, value, want string
		warns                 bool
	}{
		{"OTEL_TRACES_EXPORTER", "OTLP", traces, false},
		{"OTEL_TRACES_EXPORTER", " otlp, otlp,", traces, false},
		{"OTEL_TRACES_EXPORTER", "NONE", "", false},
		{"OTEL_TRACES_EXPORTER", "jaeger", traces, true},
		{"OTEL_TRACES_EXPORTER", "zipkin,otlp", traces, true},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/JSON", "traces as json", false},
		{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "traces as json", false},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon", traces, true},
		{"OTEL_RESOURCE_ATTRIBUTES", "a=b,", traces, true},
		{"OTEL_SDK_DISABLED", "1", traces, true},
		{"OTEL_BSP_MAX_QUEUE_SIZE", "-1", traces, false},
		{"OTEL_METRICS_EXPORTER", "OTLP", both, false},
		{"OTEL_METRICS_EXPORTER", "none", traces, false},
		{"OTEL_METRICS_EXPORTER", "pigeon", traces, true},
	} {
		t.Run(c.variable+"="+c.value, func(t *testing.T) {
			url, requests := newRecorder(t)
			logged := captureWarnings(t)
			shutdown := setup(t, url, c.variable, c.value)
			startAndCloseRuntime(t)
			if err := shutdown(); err != nil || requests() != c.want {
				t.Errorf("the collector got %q, want %q; %v", requests(), c.want, err)
			}
			if strings.Contains(logged.String(), c.variable) != c.warns {
				t.Errorf("want a warning: %v; the log says %q", c.warns, logged)
			}
		})
	}
}

func TestSeveralExportersEachGetTheSpans(t *testing.T) {
	url, requests := newRecorder(t)
	program := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProgramThatExports$")
	program.Env = append(os.Environ(), "CURTAIN_TEST_COLLECTOR="+url)
	printed, err := program.Output()
	if err != nil || !bytes.Contains(printed, []byte(`"Name":"close"`)) || !bytes.Contains(printed, []byte("curtain.operation.duration")) {
		t.Errorf("%v; the program printed %s", err, printed)
	}
	if got, want := requests(), "metrics as x-protobuf, traces as x-protobuf"; got != want {
		t.Errorf("the collector got %q, want %q", got, want)
	}
}

func TestProgramThatExports(t *testing.T) {
	url := os.Getenv("CURTAIN_TEST_COLLECTOR")
	if url == "" {
		t.Skip("another test runs this as a process of its own, to read what it prints")
	}
	shutdown := setup(t, url, "OTEL_TRACES_EXPORTER", "otlp,console", "OTEL_METRICS_EXPORTER", "otlp,console")
	startAndCloseRuntime(t)
	check.NoError(t, shutdown())
	os.Exit(0) // before the leak check, since the exporters' connections last as long as the collector
}

func TestThePropagatorIsSetUnlessTheProgramHasOne(t *testing.T) {
	none := propagation.NewCompositeTextMapPropagator()
	for _, c := range []struct {
		before      propagation.TextMapPropagator
		value, want string
	}{
		{none, "", "[baggage traceparent tracestate]"},
		{none, "pigeon", "[baggage traceparent tracestate]"},
		{none, "Baggage, JAEGER, pigeon", "[baggage uber-trace-id]"},
		{none, "none", "[]"},
		{propagation.Baggage{}, "tracecontext", "[baggage]"},
	} {
		captureWarnings(t)
		otel.SetTextMapPropagator(c.before)
		setup(t, "", "OTEL_PROPAGATORS", c.value, "OTEL_SDK_DISABLED", "true") // a disabled SDK still propagates
		if got := fmt.Sprint(slices.Sorted(slices.Values(otel.GetTextMapPropagator().Fields()))); got != c.want {
			t.Errorf("%q gives the fields %s, want %s", c.value, got, c.want)
		}
	}
}

func TestARetryableAnswerLosesNothing(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			var refused, accepted sync.Map
			s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, again := refused.Swap(r.URL.Path, true); again {
					accepted.Store(r.URL.Path, true)
				} else {
					w.WriteHeader(code)
				}
			}))
			defer s.Close()
			shutdown := setup(t, s.URL, "OTEL_METRICS_EXPORTER", "otlp")
			startAndCloseRuntime(t)
			err := shutdown()
			for _, path := range []string{"/v1/traces", "/v1/metrics"} {
				if _, ok := accepted.Load(path); !ok || err != nil {
					t.Errorf("%s was accepted: %v; %v", path, ok, err)
				}
			}
		})
	}
}

func TestGRPCTakesABareAddressAndRetries(t *testing.T) {
	var refused sync.Map
	var accepted atomic.Int32
	collector := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(call)
		if _, again := refused.Swap(method, true); !again {
			return status.Error(codes.Unavailable, "not yet")
		}
		accepted.Add(1)
		return call.SendMsg(new(emptypb.Empty))
	}))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	go collector.Serve(l) //nolint:errcheck // the export would fail
	defer collector.Stop()
	shutdown := setup(t, l.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL", "GRPC", "OTEL_EXPORTER_OTLP_INSECURE", "true", "OTEL_METRICS_EXPORTER", "otlp")
	startAndCloseRuntime(t)
	if err := shutdown(); err != nil || accepted.Load() != 2 {
		t.Errorf("%d of 2 exports were accepted: %v", accepted.Load(), err)
	}
}

func TestASilentCollectorMakesShutdownSayThatMetricsWereLost(t *testing.T) {
	shutdown := setup(t, newSilentCollector(t).URL, "OTEL_TRACES_EXPORTER", "none", "OTEL_METRICS_EXPORTER", "otlp")
	startAndCloseRuntime(t)
	if err := shutdown(); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "metrics") {
		t.Errorf("got %v", err)
	}
}

func TestPrometheusCanScrapeAndATakenPortIsNamed(t *testing.T) {
	address := testenv.FreeAddrs(t, 1)[0]
	host, port, _ := net.SplitHostPort(address)
	setup(t, "", "OTEL_TRACES_EXPORTER", "none", "OTEL_METRICS_EXPORTER", "prometheus",
		"OTEL_EXPORTER_PROMETHEUS_HOST", host, "OTEL_EXPORTER_PROMETHEUS_PORT", port)
	startAndCloseRuntime(t)
	response, err := http.Get("http://" + address + "/metrics")
	check.NoError(t, err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !bytes.Contains(page, []byte("curtain_operation_duration_seconds")) {
		t.Errorf("the page is %s", page)
	}
	if _, err := otlp.Setup(); err == nil || !strings.Contains(err.Error(), "OTEL_EXPORTER_PROMETHEUS_PORT") {
		t.Errorf("a second Setup: %v", err)
	}
}
