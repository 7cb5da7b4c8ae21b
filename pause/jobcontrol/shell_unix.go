//go:build unix

package jobcontrol

import (
	"os"
	"syscall"

	"github.com/curtain/curtain/pause"
)

func shellBinding(rt pause.Holder) *Binding {
	b := Bind(rt, Reason, syscall.SIGTSTP, syscall.SIGCONT)
	// Not SIGTSTP again: once a Go program has handled it, it never suspends on it.
	b.suspend = func() error { return syscall.Kill(os.Getpid(), syscall.SIGSTOP) }
	return b
}
