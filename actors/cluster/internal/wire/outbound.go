package wire

import (
	"context"
	"errors"
	"io"

	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
)

var errClosed = errors.New("the connection was closed")

// A route bounds the connections to one address, which Proto.Actor does not.
type route struct {
	ctx    context.Context
	cancel context.CancelFunc
	fault  error // under the wire's lock
}

// cut has Proto.Actor drop its connection to an address. The next frame opens another.
func (w *Wire) cut(address string) {
	w.system.EventStream.Publish(&remote.EndpointTerminatedEvent{Address: address})
}

func (w *Wire) routeTo(address string) *route {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.outbound[address]
	if r == nil {
		r = &route{fault: errClosed}
		r.ctx, r.cancel = context.WithCancel(w.ctx)
		w.outbound[address] = r
	}
	return r
}

// dropRoute returns what went wrong with it.
func (w *Wire) dropRoute(address string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.outbound[address]
	if r == nil {
		return errClosed
	}
	delete(w.outbound, address)
	r.cancel()
	return r.fault
}

func (w *Wire) dial(_ context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	s := &outbound{wire: w, address: conn.Target(), route: w.routeTo(conn.Target())}
	var err error
	s.ClientStream, err = open(s.route.ctx, desc, conn, method, opts...)
	return s, s.check(err)
}

// outbound is the stream of one of Proto.Actor's endpoint writers.
type outbound struct {
	grpc.ClientStream
	wire      *Wire
	address   string
	route     *route
	connected bool
}

func (s *outbound) SendMsg(m any) error {
	_ = s.ClientStream.SendMsg(m) // that ends the stream, and RecvMsg learns why
	return nil
}

func (s *outbound) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if err == nil && (s.connected || m.(*remote.RemoteMessage).GetConnectResponse() == nil) {
		err = errors.New("the peer does not speak as a node does")
	}
	if err == nil {
		s.connected = true
	}
	return s.check(err)
}

// check reports a failure once. Left to itself the writer would report its own
// closing too, and so bring down its successor; and after failing to connect
// it would sleep for two seconds, which only a panic forestalls. Its supervisor
// then stops it.
func (s *outbound) check(err error) error {
	if err == nil {
		return nil
	}
	s.wire.mu.Lock()
	current := s.wire.outbound[s.address] == s.route
	s.route.fault = err
	s.wire.mu.Unlock()
	if current {
		s.wire.cut(s.address)
	}
	if !s.connected {
		panic(err)
	}
	return io.EOF
}
