package testenv

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/curtain/curtain/internal/cond"
)

// A Relay is a TCP proxy on loopback, with which a test can stall or break connections.
type Relay struct {
	Address string

	changed cond.Signal
	mu      sync.Mutex
	cut     bool
	conns   map[net.Conn]context.CancelFunc
}

// NewRelay returns a relay to an address. The relay closes when the test ends, after the cleanups that
// are registered later.
func NewRelay(t testing.TB, to string) *Relay {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Address: l.Addr().String(), conns: map[net.Conn]context.CancelFunc{}}
	ctx, cancel := context.WithCancel(context.Background())
	var relaying sync.WaitGroup
	t.Cleanup(func() { cancel(); _ = l.Close(); relaying.Wait() })
	relaying.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			relaying.Go(func() { r.relay(ctx, client, to) })
		}
	})
	return r
}

// relay connects a client to the server, and copies both ways until either side closes.
func (r *Relay) relay(ctx context.Context, client net.Conn, to string) {
	defer client.Close()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
	r.locked(func() { r.conns[client] = cancel })
	defer r.locked(func() { delete(r.conns, client) })

	var passing sync.WaitGroup
	passing.Go(func() { defer cancel(); r.forward(ctx, server, client) })
	passing.Go(func() { defer cancel(); r.forward(ctx, client, server) })
	passing.Wait()
}

// forward copies in one direction, and waits while the relay is cut.
func (r *Relay) forward(ctx context.Context, to, from net.Conn) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if r.changed.Until(ctx, func() (open bool) { r.locked(func() { open = !r.cut }); return open }) != nil {
			return
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (r *Relay) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// Cut with true stalls all traffic, as a network partition would. With false the traffic goes on.
func (r *Relay) Cut(cut bool) {
	r.locked(func() { r.cut = cut })
	r.changed.Notify()
}

// Reset breaks every open connection. The relay still accepts new connections.
func (r *Relay) Reset() {
	r.locked(func() {
		for _, cancel := range r.conns {
			cancel()
		}
	})
}
