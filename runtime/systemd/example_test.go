//go:build unix

package systemd_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/systemd"
)

func Example() {
	messages, done := playSystemd()

	rt := runtime.New()
	if err := systemd.Notify(rt); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rt.Start(context.Background()), rt.Close(context.Background()))

	for m := ""; m != "STATUS=closed"; {
		if m = <-messages; strings.Contains(m, "=1\n") {
			fmt.Printf("%q\n", m)
		}
	}
	done()
	// Output:
	// <nil> <nil>
	// "READY=1\nSTATUS=running"
	// "STOPPING=1\nSTATUS=closing"
}

// playSystemd opens a notify socket, as systemd does for a unit of Type=notify.
func playSystemd() (messages <-chan string, done func()) {
	dir, err := os.MkdirTemp("", "notify")
	if err != nil {
		log.Fatal(err)
	}
	path := filepath.Join(dir, "s")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		log.Fatal(err)
	}
	before := os.Getenv("NOTIFY_SOCKET")
	_ = os.Setenv("NOTIFY_SOCKET", path)
	received := make(chan string, 10_000)
	go func() {
		defer close(received)
		for buffer := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			received <- string(buffer[:n])
		}
	}()
	return received, func() {
		_, _, _ = os.Setenv("NOTIFY_SOCKET", before), socket.Close(), os.RemoveAll(dir)
	}
}
