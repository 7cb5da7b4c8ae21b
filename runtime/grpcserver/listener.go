package grpcserver

import (
	"net"
	"sync"
	"time"
)

// A listener follows the connections that are in their handshake. gRPC waits
// for those, by default for two minutes, before it even begins to stop.
type listener struct {
	net.Listener

	mu         sync.Mutex
	handshakes map[net.Conn]struct{}
	cutoff     time.Time
}

func newListener(l net.Listener) *listener {
	return &listener{Listener: l, handshakes: map[net.Conn]struct{}{}}
}

func (l *listener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{nc, l}, nil
}

// Close gives the handshakes a moment to finish.
func (l *listener) Close() error {
	l.mu.Lock()
	l.cutoff = time.Now().Add(2 * time.Millisecond)
	for nc := range l.handshakes {
		_ = nc.SetDeadline(l.cutoff) // fails only if it is closed
	}
	l.mu.Unlock()
	return l.Listener.Close()
}

type conn struct {
	net.Conn
	listener *listener
}

// SetDeadline is how a handshake shows: gRPC sets one before, and clears it after.
func (c *conn) SetDeadline(t time.Time) error {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case t.IsZero():
		delete(l.handshakes, c.Conn)
	case l.cutoff.IsZero():
		l.handshakes[c.Conn] = struct{}{}
	default:
		t = l.cutoff
	}
	return c.Conn.SetDeadline(t)
}
