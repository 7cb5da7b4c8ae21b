package main

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// A server is the parent of the sessions. Its messages are new connections.
type server struct {
	listener *net.TCPListener
	rooms    *actors.Group[string, roomMessage]
	accepted int
}

func (s *server) OnStart(ctx context.Context) error {
	if err := s.listener.SetDeadline(time.Time{}); err != nil {
		return err
	}
	return scope.Go(ctx, "accept", s.accept)
}

func (s *server) accept(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.listener.SetDeadline(time.Now()) })()
	for {
		conn, err := s.listener.Accept()
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if err := actors.Self[net.Conn](ctx).Tell(scope.Grace(ctx), conn); err != nil {
			return errors.Join(err, conn.Close())
		}
	}
}

func (s *server) Receive(ctx context.Context, conn net.Conn) error {
	s.accepted++
	_, err := actors.Spawn(ctx, strconv.Itoa(s.accepted),
		func() actors.Actor[sessionMessage] { return &session{conn: conn, rooms: s.rooms} },
		actors.Capacity(1024),
		actors.Supervise(phases.Policy{Action: phases.ActionStop})) // a connection cannot be restarted
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	return nil
}
