package waterfall_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/waterfall"
)

func ExampleTo() {
	ctx, out := context.Background(), new(strings.Builder) // or os.Stderr

	provider := sdktrace.NewTracerProvider(waterfall.To(out, phases.KindClose))
	rt := runtime.New(runtime.WithTracerProvider(provider))
	rt.Add("ledger", runtime.Hooks{}, runtime.Phase(100))
	if err := errors.Join(rt.Start(ctx), rt.Close(ctx)); err != nil {
		log.Fatal(err)
	}

	// Bars and durations differ from run to run.
	fmt.Print(regexp.MustCompile(`[·█]+ +\S+`).ReplaceAllString(out.String(), "…"))
	// Output:
	// close            …  Close
	//   phase 100      …  held up by ledger
	//     stop ledger  …
}
