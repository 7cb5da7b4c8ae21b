package clustertest

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc/test/bufconn"
)

// socketBuffer is how many bytes a connection holds that have not been read.
const socketBuffer = 64 << 10

// An address is a node's name.
type address string

func (address) Network() string  { return "clustertest" }
func (a address) String() string { return string(a) }

// A listener hands a machine the connections that its peers dial.
type listener struct {
	machine *machine
	conns   chan net.Conn
	ctx     context.Context
	close   context.CancelFunc
}

func (m *machine) listen(string) (net.Listener, error) {
	l := &listener{machine: m, conns: make(chan net.Conn)}
	l.ctx, l.close = context.WithCancel(m.process)
	m.cluster.update(func() { m.listener = l })
	return l, nil
}

func (l *listener) Addr() net.Addr { return address(l.machine.name) }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (m *machine) dial(ctx context.Context, name string) (net.Conn, error) {
	var l *listener
	m.cluster.mu.Lock()
	if peer := m.cluster.machines[name]; peer != nil {
		l = peer.listener
	}
	m.cluster.mu.Unlock()
	refused := fmt.Errorf("dial %s: connection refused", name)
	if l == nil {
		return nil, refused
	}
	if err := m.awaitPath(ctx, l.machine); err != nil {
		return nil, err
	}
	near, far, err := pipe()
	if err != nil {
		return nil, err
	}
	accepted := newConn(far, l.machine, m)
	select {
	case l.conns <- accepted:
		return newConn(near, m, l.machine), nil
	case <-l.ctx.Done():
		_ = accepted.Close() // closing a pipe cannot fail
		return nil, refused
	}
}

// pipe returns the two ends of a connection that has buffers, as a socket has.
func pipe() (near, far net.Conn, err error) {
	l := bufconn.Listen(socketBuffer)
	defer l.Close()
	accepted := make(chan net.Conn)
	go func() {
		conn, _ := l.Accept() // Dial reports a failure
		accepted <- conn
	}()
	near, err = l.Dial()
	return near, <-accepted, err
}

// awaitPath waits until no fault separates the machine from a peer.
func (m *machine) awaitPath(ctx context.Context, peer *machine) error {
	return m.await(ctx, func() bool { return m.noPeers || peer.noPeers || m.cluster.partitioned[[2]string{m.name, peer.name}] })
}

// A conn is one machine's end of a connection.
type conn struct {
	net.Conn
	machine, peer *machine
	ctx           context.Context // ends when the connection is closed, or the machine is killed
	close         context.CancelFunc
}

func newConn(c net.Conn, m, peer *machine) *conn {
	ctx, cancel := context.WithCancel(m.process)
	context.AfterFunc(ctx, func() { _ = c.Close() }) // closing a pipe cannot fail
	return &conn{c, m, peer, ctx, cancel}
}

// Read holds back what has arrived, and the connection's end too, for as long as there is a fault.
func (c *conn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if blocked := c.machine.awaitPath(c.ctx, c.peer); blocked != nil {
		return 0, blocked
	}
	return n, err
}

func (c *conn) Write(b []byte) (int, error) {
	if err := c.machine.await(c.ctx, func() bool { return false }); err != nil {
		return 0, err
	}
	return c.Conn.Write(b)
}

func (c *conn) Close() error {
	c.close()
	return nil
}
