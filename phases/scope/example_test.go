package scope_test

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func Example() {
	flush := func(ctx context.Context) error {
		fmt.Println("flushing, with a live context:", ctx.Err() == nil)
		return nil
	}
	start := func(ctx context.Context) error {
		return scope.Go(ctx, "flusher", func(ctx context.Context) error {
			<-ctx.Done()
			fmt.Println("told:", context.Cause(ctx))
			return flush(scope.Grace(ctx))
		})
	}

	ctx := context.Background()
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	rt.Add("buffer", runtime.Hooks{OnStart: start})
	_ = rt.Start(ctx)
	_ = rt.Pause(ctx)
	_ = rt.Resume(ctx)
	fmt.Println(rt.Close(ctx))
	// Output:
	// told: paused
	// flushing, with a live context: true
	// told: stopping
	// flushing, with a live context: true
	// <nil>
}
