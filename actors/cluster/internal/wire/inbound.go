package wire

import (
	"context"
	"errors"
	"slices"

	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errNotAFrame = status.Error(codes.InvalidArgument, "a node takes only its own frames")

// refuse stands in for Proto.Actor's unary methods, which all panic.
func refuse(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
	return nil, status.Error(codes.Unimplemented, "a node has no such method")
}

func (w *Wire) accept(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) (err error) {
	s := &inbound{ServerStream: stream, wire: w}
	defer func() {
		if recover() != nil { // it indexes by whatever a batch says
			err = errNotAFrame
		}
		w.mu.Lock()
		current := w.inbound[s.address] == s
		if current {
			delete(w.inbound, s.address)
		}
		w.mu.Unlock()
		if current {
			w.listener.Broken(s.address, errClosed)
		}
	}()
	return serve(server, s)
}

// inbound lets through a greeting, and then frames for the inbox. A peer can
// so neither spawn, stop nor watch anything, nor name a type to be decoded.
type inbound struct {
	grpc.ServerStream
	wire    *Wire
	address string
}

func (s *inbound) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	message := m.(*remote.RemoteMessage)
	if s.address == "" {
		return s.greet(message.GetConnectRequest().GetServerConnection().GetAddress())
	}
	batch := message.GetMessageBatch()
	if !slices.Equal(batch.GetTypeNames(), []string{"google.protobuf.BytesValue"}) ||
		!slices.Equal(batch.GetTargets(), []string{inboxName}) ||
		slices.ContainsFunc(batch.GetEnvelopes(), func(e *remote.MessageEnvelope) bool { return e.GetSerializerId() != 0 }) {
		return errNotAFrame
	}
	return nil
}

func (s *inbound) greet(address string) error {
	if address == "" {
		return errNotAFrame
	}
	w := s.wire
	w.mu.Lock()
	replaced := w.inbound[address] != nil
	s.address, w.inbound[address] = address, s
	w.mu.Unlock()
	if replaced {
		w.listener.Broken(address, errors.New("the peer has connected anew"))
	}
	return nil
}
