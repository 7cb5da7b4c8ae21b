// Package testenv has what tests need from their surroundings: outside programs such as Jaeger and
// PostgreSQL, loopback addresses and relays, certificates, and measures of the process.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program on the PATH. If the program is missing the test is skipped,
// except in CI, where the test fails.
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
