// Package testenv finds, builds and starts the outside programs that some tests need.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program. Without it the test is skipped, or
// fails if it runs in CI.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI must provide %s: %v", name, err)
	}
	if err != nil {
		t.Skipf("needs %s on the PATH", name)
	}
	return path
}
