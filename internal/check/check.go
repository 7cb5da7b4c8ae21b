// Package check has the assertions that the tests of several packages share.
package check

import (
	"errors"
	"strings"
	"testing"
)

// NoError ends the test if any of the errors is not nil. Go evaluates arguments from left to
// right, so a test can list several calls that must all succeed.
func NoError(t testing.TB, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err != nil && len(errs) == 1 {
			t.Fatalf("unexpected error: %v", err)
		}
		if err != nil {
			t.Fatalf("unexpected error from call %d of %d: %v", i+1, len(errs), err)
		}
	}
}

// ErrorIs fails the test unless err matches every target.
func ErrorIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("the error is %v, want an error that matches %q", err, target)
		}
	}
}

// ErrorContains fails the test unless the message of err contains every text.
func ErrorContains(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %v, want an error that says %q", err, text)
		}
	}
}

// Equal fails the test unless got equals want. The failure's message begins with what.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
