package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// A listener wraps the connections that it accepts, so that the drain can see
// what net/http does not report: when an HTTP/2 response has left its buffer,
// whether a client is still sending a body, and the end of a hijacked connection.
type listener struct {
	net.Listener
	run *run
}

func (l listener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: nc, run: l.run}
	switch nc := nc.(type) {
	case *tls.Conn:
		return nc, nil // TLSNextProto, and handlers that hijack, expect this very type
	case *net.TCPConn:
		return &tcpConn{c, tcpMethods{nc}}, nil
	case *net.UnixConn:
		return &unixConn{c, unixMethods{nc}}, nil
	case secured:
		return &securedConn{c, nc}, nil
	case syscall.Conn:
		return &socketConn{c, nc}, nil
	}
	return c, nil
}

// Each wrapper has the methods of the connection that it wraps. A socket is
// embedded one level down, so that where conn has the same method, conn's wins.
type (
	tcpMethods struct{ *net.TCPConn }
	tcpConn    struct {
		*conn
		tcpMethods
	}
	unixMethods struct{ *net.UnixConn }
	unixConn    struct {
		*conn
		unixMethods
	}
	secured     interface{ ConnectionState() tls.ConnectionState }
	securedConn struct {
		*conn
		secured
	}
	socketConn struct {
		*conn
		syscall.Conn
	}
	wrapper interface{ record() *conn }
)

func (c *conn) record() *conn { return c }

// unwrap gives the user's hooks the connection that their listener returned.
func unwrap(nc net.Conn) net.Conn {
	if w, ok := nc.(wrapper); ok {
		return w.record().Conn
	}
	return nc
}

func (c *conn) Read(p []byte) (int, error) {
	if c.discarding.Load() {
		c.awaitBody()
	}
	return c.Conn.Read(p)
}

// awaitBody gives the client a little longer to send more of a body that no handler wants.
func (c *conn) awaitBody() {
	_ = c.SetReadDeadline(time.Now().Add(bodyPatience)) // fails only if it is closed
}

func (c *conn) Write(p []byte) (int, error) {
	period := c.idlePeriod.Load()
	n, err := c.Conn.Write(p)
	if c.flushedPeriod.Swap(period) != period {
		c.run.wake()
	}
	return n, err
}

func (c *conn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.changed()
	return err
}

// ReadFrom keeps sendfile within net/http's reach.
func (c *conn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

// CloseWrite lets net/http, and a handler that hijacks, half-close.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// HandshakeContext lets net/http finish the handshake, and so learn the protocol, before it reads a request.
func (c *securedConn) HandshakeContext(ctx context.Context) error {
	if h, ok := c.Conn.(interface{ HandshakeContext(context.Context) error }); ok {
		return h.HandshakeContext(ctx)
	}
	return nil
}

// NetConn returns the connection that the listener accepted, as a [tls.Conn] does.
func (c *conn) NetConn() net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exposed = true
	return c.Conn
}
