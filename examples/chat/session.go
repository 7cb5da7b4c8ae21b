package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"time"
	"unicode"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases/scope"
)

type sessionMessage interface{ forSession() }

type (
	typed string   // a line from the client
	heard string   // a line for the client
	renew struct{} // it is time to join the room again
)

func (typed) forSession() {}
func (heard) forSession() {}
func (renew) forSession() {}

// A session is one connection.
type session struct {
	conn  net.Conn
	rooms *actors.Group[string, roomMessage]
	name  string
	room  *actors.Ref[roomMessage] // nil until the client has named one
}

func (s *session) OnStart(ctx context.Context) error { return scope.Go(ctx, "read", s.read) }

// read is a task, so that the actor is free to write while it blocks.
func (s *session) read(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.conn.SetReadDeadline(time.Now()) })()
	self := actors.Self[sessionMessage](ctx)
	for lines := bufio.NewScanner(s.conn); lines.Scan(); {
		if err := self.Tell(scope.Grace(ctx), typed(strings.Map(printable, lines.Text()))); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return self.Stop(ctx) // the client has gone
}

// printable keeps one client from driving another's terminal.
func printable(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return -1
}

func (s *session) Receive(ctx context.Context, msg sessionMessage) error {
	switch msg := msg.(type) {
	case typed:
		if s.room == nil {
			return s.enter(ctx, strings.Fields(string(msg)))
		}
		return s.room.Tell(ctx, say(s.name+": "+string(msg)))
	case heard:
		s.write(string(msg))
	case renew:
		return s.join(ctx)
	}
	return nil
}

func (s *session) enter(ctx context.Context, words []string) error {
	if len(words) != 2 {
		s.write("* first send your name and a room")
		return nil
	}
	s.name, s.room = words[0], s.rooms.Ref(words[1])
	// Joining again keeps a quiet room from idling out, and refills one that has restarted.
	if err := actors.Every[sessionMessage](ctx, "renew", time.Minute, renew{}); err != nil {
		return err
	}
	return s.join(ctx)
}

func (s *session) join(ctx context.Context) error {
	return s.room.Tell(ctx, join{actors.Self[sessionMessage](ctx), s.name})
}

// write hangs up on a client that does not read. That ends the reading task, and so the session.
func (s *session) write(line string) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
	if _, err := fmt.Fprintln(s.conn, line); err != nil {
		_ = s.conn.Close()
	}
}

func (s *session) OnStop(context.Context) error {
	s.write("* goodbye")
	_ = s.conn.Close() // write may have closed it
	return nil
}
