package httpserver_test

import (
	"context"
	"net"
	"sync"
	"time"
)

// A pipeListener is a listener in memory. On fake time it lets a test act at an exact moment, which a
// test with a socket would reach only by luck.
type pipeListener struct {
	conns chan net.Conn
	shut  func()
	lag   time.Duration // how long each of the server's writes takes
}

// open is the function for httpserver.Listen. dial connects to the listener that was opened last.
func (p *pipeListener) open(context.Context) (net.Listener, error) {
	conns := make(chan net.Conn)
	p.conns = conns
	return &pipeListener{conns: conns, shut: sync.OnceFunc(func() { close(conns) })}, nil
}

func (p *pipeListener) Accept() (net.Conn, error) {
	if c, ok := <-p.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (p *pipeListener) Close() error { p.shut(); return nil }

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }

// dial has the signature of http.Transport.DialContext.
func (p *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p.conns <- laggingConn{server, p.lag}
	return client, nil
}

// A laggingConn sleeps before each write.
type laggingConn struct {
	net.Conn
	lag time.Duration
}

func (c laggingConn) Write(p []byte) (int, error) {
	time.Sleep(c.lag)
	return c.Conn.Write(p)
}
