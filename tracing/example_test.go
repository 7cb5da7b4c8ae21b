package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/runtime"
)

func Example() {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	tracer := provider.Tracer("shop")

	rt := runtime.New(runtime.WithTracerProvider(provider))
	rt.Add("ledger", runtime.Hooks{OnStop: func(ctx context.Context) error {
		_, span := tracer.Start(ctx, "write snapshot") // a child of "stop ledger"
		defer span.End()
		return nil
	}}, runtime.Phase(100))

	ctx := context.Background()
	if err := errors.Join(rt.Start(ctx), rt.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	for _, span := range recorder.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// start ledger
	// phase 100
	// start
	// write snapshot
	// stop ledger
	// phase 100
	// close
}
