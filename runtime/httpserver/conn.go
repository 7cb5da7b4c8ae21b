package httpserver

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/runtime/internal/serving"
)

// A listener records the connections that it accepts.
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
	// net/http knows TLS by this type, so it cannot be wrapped.
	if _, c.opaque = nc.(*tls.Conn); !c.opaque {
		nc = c
	}
	l.run.conns.Store(nc, c)
	return nc, nil
}

// A conn is a connection and its requests. It wraps the real one to see what
// net/http does not report: the end of a hijacked connection, and when an
// HTTP/2 response has left its buffer.
type conn struct {
	net.Conn
	run    *run
	outer  net.Conn // as net/http has it, with any TLS
	opaque bool     // net/http uses Conn itself, and not these methods

	// Each time it falls idle is a lull. Whatever was buffered then has been
	// sent, or is being, once a write that began in that lull has ended.
	lull, flushed atomic.Uint32

	mu       sync.Mutex
	state    http.ConnState
	since    time.Time // when it was last new or idle
	major    int       // the HTTP version of its requests; 0 before the first
	requests serving.Requests[request]
	closed   bool // it takes no more requests
}

// A request is what is kept to name one. These are copies, since the handler
// may change the original.
type request struct{ method, host, path string }

func (c *conn) begin(req *http.Request) (slot int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, false
	}
	c.major = req.ProtoMajor
	return c.requests.Add(request{req.Method, req.Host, req.URL.Path}), true
}

func (c *conn) finish(slot int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests.Remove(slot)
	c.update()
}

func (c *conn) enter(state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.state = state; state {
	case http.StateNew, http.StateIdle:
		c.since = time.Now()
		c.lull.Add(1)
	case http.StateClosed:
		c.closed = true
	}
	c.update()
}

// update forgets the connection if it is over, and tells a drain to look again.
func (c *conn) update() {
	over := c.state == http.StateClosed || c.state == http.StateHijacked && (c.closed || c.opaque)
	switch {
	case !over || c.requests.Len() > 0:
	case c.opaque:
		c.run.conns.Delete(c.Conn)
	default:
		c.run.conns.Delete(c)
	}
	c.run.wake()
}

func (c *conn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.update()
	return err
}

func (c *conn) Write(p []byte) (int, error) {
	lull := c.lull.Load()
	n, err := c.Conn.Write(p)
	if c.flushed.Swap(lull) != lull {
		c.run.wake()
	}
	return n, err
}

// ReadFrom keeps sendfile within net/http's reach.
func (c *conn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

// CloseWrite lets net/http, and a handler that hijacks, half-close.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

// NetConn returns the connection that the listener accepted, as a [tls.Conn] does.
func (c *conn) NetConn() net.Conn { return c.Conn }

func closeWrite(nc net.Conn) error {
	if half, ok := nc.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
