//go:build race

package cluster_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/curtain/curtain/internal/testenv"
)

// Proto.Actor sets gRPC's global logger at each join, which races with any
// other node in the process. So the race detector gets a node a process, in
// examples/cluster, and the tests that have several run in a child without it.
// To see the other races among them, if there are any, set CLUSTER_RACE=1.
var delegated = os.Getenv("CLUSTER_RACE") == ""

func TestEverythingWithoutTheRaceDetector(t *testing.T) {
	if !delegated {
		t.Skip("CLUSTER_RACE is set")
	}
	child := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "test", "-race=false", "-count=1", "-timeout=5m", ".")
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
