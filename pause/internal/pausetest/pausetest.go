// Package pausetest has the helpers that the tests of package pause and of its subpackages share.
// The layers forbid an import of package runtime here, so the helpers take a runtime as an interface.
package pausetest

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	"go.uber.org/goleak"
)

// Main runs a package's tests with logging off, and fails if the tests leave a goroutine behind.
func Main(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// CloseAtEnd closes rt when the test ends, and returns rt.
func CloseAtEnd[R interface{ Close(context.Context) error }](t testing.TB, rt R) R {
	t.Cleanup(func() { _ = rt.Close(context.Background()) })
	return rt
}

// ExpectRunning fails the test unless exactly the named components run. The names must be sorted.
func ExpectRunning(t testing.TB, rt interface{ Running() []string }, want ...string) {
	t.Helper()
	if got := rt.Running(); !slices.Equal(got, want) {
		t.Errorf("running %q, want %q", got, want)
	}
}
