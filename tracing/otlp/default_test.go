package otlp_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/otlp"
)

func TestWithNoEndpointSpansReachAPlainLocalCollector(t *testing.T) {
	listener, err := net.Listen("tcp", "localhost:4318")
	if err != nil {
		t.Skip("the default port is in use:", err)
	}
	requests := make(chan string, 8)
	collector := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r.URL.Path }),
	}}
	collector.Start()
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")

	shutdown, err := otlp.Setup()
	check.NoError(t, err)
	rt := runtime.New()
	if err := errors.Join(rt.Start(t.Context()), rt.Close(t.Context()), shutdown()); err != nil || len(requests) == 0 {
		t.Errorf("the collector got %d requests: %v", len(requests), err)
	}
}
