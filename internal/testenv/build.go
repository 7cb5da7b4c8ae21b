package testenv

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Build compiles a main package, named as "go build" would have it, and
// returns the path of the binary. Linking takes seconds, so subtests share one.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program.exe") // Windows insists on the ending
	build := exec.CommandContext(t.Context(), Program(t, "go"), "build", "-o", binary, pkg)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, out)
	}
	return binary
}
