package phases_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

var quiet = runtime.WithLogger(slog.New(slog.DiscardHandler))

func ExamplePhase() {
	fmt.Println(phases.Phase(100), phases.Default, phases.Ingress, phases.Readiness)
	// Output: 100 default ingress readiness
}

func ExampleError() {
	ctx, stuck := context.Background(), make(chan struct{})
	defer close(stuck)
	rt := runtime.New(quiet, runtime.WithPhaseTimeout(100, 20*time.Millisecond))
	rt.Add("ledger", runtime.Hooks{OnStop: func(context.Context) error { <-stuck; return nil }}, runtime.Phase(100))
	_ = rt.Start(ctx)

	err := rt.Close(ctx)
	if e, ok := errors.AsType[*phases.Error](err); ok {
		fmt.Println(e.Component, e.Phase, e.Straggler, errors.Is(e, context.DeadlineExceeded))
	}
	fmt.Println(err)
	// Output:
	// ledger 100 true true
	// stop "ledger" (phase 100): still running after 20ms
}

func ExamplePolicy() {
	attempt := 0
	consume := func(context.Context) error {
		attempt++
		return fmt.Errorf("attempt %d: broker is down", attempt)
	}

	rt := runtime.New(quiet)
	rt.Add("consumer", runtime.Func(consume), runtime.Supervise(phases.Policy{
		MaxRestarts: 2,
		MinBackoff:  time.Millisecond,
	}))
	fmt.Println(rt.Run(context.Background()))
	// Output: run "consumer" (phase default): attempt 3: broker is down
}

func ExampleEvent() {
	ctx := context.Background()
	rt := runtime.New(quiet)
	rt.Add("cache", runtime.Hooks{}, runtime.Phase(10))

	rt.Observe(func(event phases.Event) {
		switch e := event.(type) {
		case phases.OperationBegan:
			fmt.Println(e.Kind, "began")
		case phases.CallEnded:
			fmt.Println(e.Verb, e.Component, "in", e.Wave.Label+":", e.Result())
		}
	})
	_ = rt.Start(ctx)
	_ = rt.Close(ctx)
	// Output:
	// start began
	// start cache in phase 10: ok
	// close began
	// stop cache in phase 10: ok
}
