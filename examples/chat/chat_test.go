package main

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type client struct {
	*testing.T
	net.Conn
	lines *bufio.Scanner
}

// serve starts the chat server. The returned function connects a client, and sends the client's first
// line.
func serve(t *testing.T) (*runtimetest.Runtime, func(hello string) client) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	rt := runtimetest.New(t)
	assemble(rt.Runtime, listener)
	if err := rt.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return rt, func(hello string) client {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		c := client{t, conn, bufio.NewScanner(conn)}
		fmt.Fprintln(c, hello)
		return c
	}
}

// expectLines ends the test unless the client receives these lines next. The connection's end reads as
// "".
func (c client) expectLines(lines ...string) {
	c.Helper()
	for _, want := range lines {
		c.lines.Scan()
		if c.lines.Text() != want || c.lines.Err() != nil {
			c.Fatalf("heard %q, %v; want %q", c.lines.Text(), c.lines.Err(), want)
		}
	}
}

func TestALineReachesItsRoomAlone(t *testing.T) {
	_, dial := serve(t)
	ann := dial("ann lobby")
	ann.expectLines("* ann joined")
	bob, eve := dial("bob lobby"), dial("eve")
	eve.expectLines("* first send your name and a room")
	fmt.Fprintln(eve, "eve attic")
	eve.expectLines("* eve joined")
	fmt.Fprintln(bob, "hi\x1b")
	ann.expectLines("* bob joined", "bob: hi")
	bob.Close()
	ann.expectLines("* bob left")
	fmt.Fprintln(eve, "anyone?")
	eve.expectLines("eve: anyone?")
}

func TestAShutdownDeliversEveryLineThatWasRead(t *testing.T) {
	rt, dial := serve(t)
	ann := dial("ann lobby")
	ann.expectLines("* ann joined")
	bob := dial("bob lobby")
	ann.expectLines("* bob joined")
	fmt.Fprint(bob, strings.Repeat("hi\n", 500)) // one segment, so to read one line is to read all
	ann.expectLines("bob: hi")
	if err := rt.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	for range 499 {
		ann.expectLines("bob: hi")
	}
	ann.expectLines("* goodbye", "")
}
