//go:build unix

package jobcontrol

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/curtain/curtain/pause"
)

func shellBinding(rt pause.Holder) *Binding {
	b := Bind(rt, Reason, syscall.SIGTSTP, syscall.SIGCONT)
	b.shell = unixShell{}
	return b
}

type unixShell struct{}

// suspend does not use SIGTSTP: once a Go program has handled that, it never suspends on it.
func (unixShell) suspend() error { return syscall.Kill(os.Getpid(), syscall.SIGSTOP) }

// present applies POSIX's rule for SIGTSTP, which SIGSTOP lacks: a process group
// stops only if its parent is in the same session, where it could continue the group.
func (unixShell) present() bool {
	group, _ := unix.Getpgid(0) // these cannot fail for the caller itself
	session, _ := unix.Getsid(0)
	if group == session || os.Getpid() == 1 { // PID 1 cannot stop itself at all
		return false
	}
	for ancestor := os.Getppid(); ancestor > 0; {
		if its, err := unix.Getpgid(ancestor); err != nil || its != group {
			its, err := unix.Getsid(ancestor)
			return err == nil && its == session
		}
		var err error
		if ancestor, err = parentOf(ancestor); err != nil {
			return true // there is no /proc, and a group that leads no session is most likely a shell's job
		}
	}
	return false
}

func parentOf(pid int) (parent int, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	var state string
	_, afterName, _ := strings.CutLast(string(stat), ")")
	_, err = fmt.Sscan(afterName, &state, &parent)
	return parent, err
}
