package testenv

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Build compiles the main package pkg, which is an argument for "go build", and returns the path of
// the binary. Linking takes seconds, so subtests should share a binary.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program.exe") // Windows insists on the ending
	build := exec.CommandContext(t.Context(), Program(t, "go"), "build", "-o", binary, pkg)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, out)
	}
	return binary
}
