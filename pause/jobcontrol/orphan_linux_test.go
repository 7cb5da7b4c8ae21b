package jobcontrol_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
)

// expectCtrlZIgnored sends SIGTSTP and then SIGTERM to pid, and checks that the child closes without
// having paused.
func (j *job) expectCtrlZIgnored(pid int) {
	j.t.Helper()
	check.NoError(j.t, syscall.Kill(pid, syscall.SIGTSTP))
	time.Sleep(100 * time.Millisecond) // for the pause that must not come
	check.NoError(j.t, syscall.Kill(pid, syscall.SIGTERM))
	j.expectLines("feed down", "db stopping")
	j.answer("")
	j.expectLines("exit: <nil>")
}

func TestCtrlZIsIgnoredByASessionLeader(t *testing.T) {
	j := launch(t, &syscall.SysProcAttr{Setsid: true})
	j.expectLines("feed up")
	j.expectCtrlZIgnored(j.cmd.Process.Pid)
}

func TestCtrlZIsIgnoredByPID1(t *testing.T) {
	attr := &syscall.SysProcAttr{Setpgid: true, Cloneflags: syscall.CLONE_NEWPID}
	probe := exec.CommandContext(t.Context(), "true")
	probe.SysProcAttr = attr
	if probe.Run() != nil {
		t.Skip("this needs the right to make a PID namespace")
	}
	j := launch(t, attr)
	j.expectLines("feed up")
	j.expectCtrlZIgnored(j.cmd.Process.Pid)
}

func TestCtrlZIsIgnoredByAJobWhoseShellHasGone(t *testing.T) {
	// bash starts a job of two processes, the child beneath a wrapper, and exits.
	j := launch(t, &syscall.SysProcAttr{Setsid: true}, "bash", "-c",
		`set -m; sh -c 'sh -c "echo \$\$; exec \"\$0\"" "$0"; :' "$0" & disown`)
	var pid int
	j.output.Scan()
	_, err := fmt.Sscan(j.output.Text(), &pid)
	check.NoError(t, err)
	child, err := os.FindProcess(pid)
	check.NoError(t, err)
	t.Cleanup(func() { _ = child.Kill() })
	j.expectLines("feed up")
	_, err = j.cmd.Process.Wait()
	check.NoError(t, err)
	j.expectCtrlZIgnored(pid)
}
