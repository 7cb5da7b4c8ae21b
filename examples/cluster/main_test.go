//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/curtain/curtain/internal/testenv"
)

// TestMain has the test binary stand in for the program, so that under the
// race detector each node runs under it too.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_EXAMPLE") != "" {
		main()
		return
	}
	m.Run()
}

func run(t *testing.T, env ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(append(cmd.Environ(), "BE_THE_EXAMPLE=1", "GORACE=atexit_sleep_ms=0"), env...)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func TestEveryRequestIsAnsweredOnceThroughARollingRestartAndAKill(t *testing.T) {
	testenv.Program(t, "etcd")
	out, err := run(t)
	var sent, answered int
	_, lastLine, _ := strings.CutLast(out, "\n")
	_, parsing := fmt.Sscanf(lastLine, "sent %d, answered %d, duplicated 0", &sent, &answered)
	if err != nil || parsing != nil || sent < keys || answered != sent || strings.Count(out, "left on SIGTERM") != 5 || !strings.Contains(out, "was killed") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestWithoutEtcdItSaysWhatIsMissing(t *testing.T) {
	if out, err := run(t, "PATH="+t.TempDir()); err == nil || !strings.Contains(out, "needs etcd on the PATH") {
		t.Errorf("%v\n%s", err, out)
	}
}
