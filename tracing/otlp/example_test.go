package otlp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/otlp"
)

func ExampleSetup() {
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("the collector got", r.Method, r.URL.Path)
	}))
	defer collector.Close()
	_ = os.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)

	shutdown, err := otlp.Setup()
	if err != nil {
		log.Panic(err)
	}
	defer shutdown() //nolint:errcheck // Close has logged a collector that does not answer

	rt := runtime.New()
	ctx := context.Background()
	fmt.Println(errors.Join(rt.Start(ctx), rt.Close(ctx)))
	// Output:
	// the collector got POST /v1/traces
	// <nil>
}
