package servertest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// NewRuntime returns a runtime that logs nothing, and is aborted when the test ends.
func NewRuntime(t testing.TB, opts ...runtime.Option) *runtime.Runtime {
	rt := runtime.New(append([]runtime.Option{runtime.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)
	t.Cleanup(rt.Abort)
	return rt
}

// StartAsAPI starts a new runtime, with c as its only component, under the name "api".
func StartAsAPI(t testing.TB, c runtime.Component, opts ...runtime.Option) *runtime.Runtime {
	t.Helper()
	rt := NewRuntime(t, opts...)
	rt.Add("api", c)
	check.NoError(t, rt.Start(t.Context()))
	return rt
}

// BeginClose closes rt in the background, and returns a function that waits for the result.
func BeginClose(rt *runtime.Runtime) func() error {
	result := make(chan error, 1)
	go func() { result <- rt.Close(context.Background()) }()
	return func() error { return <-result }
}
