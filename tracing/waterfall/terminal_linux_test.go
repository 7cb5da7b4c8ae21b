package waterfall_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTerminalGetsColourUnlessItDeclines(t *testing.T) {
	for _, c := range []struct {
		term, noColour string
		want           bool
	}{{"xterm", "", true}, {"xterm", "1", false}, {"dumb", "", false}} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColour)
		screen, terminal := openTerminal(t)
		printThreeOperations(t, terminal)
		line, err := bufio.NewReader(screen).ReadString('\n')
		if err != nil || strings.Contains(line, "\x1b[36m█") != c.want {
			t.Errorf("%+v: got %q, %v", c, line, err)
		}
	}
}

// openTerminal opens a pseudo-terminal. What is written to terminal can be read from screen.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	open := func(name string) *os.File {
		f, err := os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	screen = open("/dev/ptmx")
	n, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return screen, open(fmt.Sprint("/dev/pts/", n))
}
