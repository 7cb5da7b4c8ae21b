package grpcserver_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestACallIsToldOfTheDrainAndFinishesWithALiveContext(t *testing.T) {
	forUnaryAndStream(t, func(t *testing.T, _ string, call func(*grpc.ClientConn) error) {
		reached := make(chan struct{})
		s := newServer(func(ctx context.Context) error {
			close(reached)
			<-grpcserver.Draining(ctx)
			return ctx.Err()
		})
		rt := servertest.StartAsAPI(t, s)
		closed := make(chan error)
		go func() { <-reached; closed <- rt.Close(t.Context()) }()
		check.NoError(t, call(connect(t, s.Addr())))
		check.NoError(t, <-closed)
	})
}

func TestAHandlerThatIgnoresItsContextIsCutAndNamed(t *testing.T) {
	forUnaryAndStream(t, func(t *testing.T, method string, call func(*grpc.ClientConn) error) {
		gate := servertest.NewGate()
		defer gate.Open()
		s := newServer(gate.Wait, grpcserver.ServerOptions(grpc.WaitForHandlers(true)))
		rt := servertest.StartAsAPI(t, s, runtime.WithStopTimeout(50*time.Millisecond))
		conn, answer := connect(t, s.Addr()), make(chan error)
		go func() { answer <- call(conn) }()
		gate.AwaitArrival()
		err := rt.Close(t.Context())
		check.ErrorContains(t, err, `stop "api"`, "1 request active: "+method)
		check.ErrorIs(t, err, context.DeadlineExceeded)
		check.Equal(t, "the call's code", status.Code(<-answer), codes.Unavailable)
	})
}

func TestCloseFromAHandlerIsPending(t *testing.T) {
	forUnaryAndStream(t, func(t *testing.T, _ string, call func(*grpc.ClientConn) error) {
		s := newServer(func(ctx context.Context) error { return runtime.FromContext(ctx).Close(ctx) })
		rt := servertest.StartAsAPI(t, s)
		check.ErrorContains(t, call(connect(t, s.Addr())), runtime.ErrPending.Error())
		<-rt.Done()
		check.NoError(t, rt.Err())
	})
}

func TestAPausedServerComesBackOnTheSamePort(t *testing.T) {
	s := newServer(succeed, grpcserver.Pauseable())
	rt := servertest.StartAsAPI(t, s)
	addr := s.Addr()
	for range 3 {
		check.NoError(t, callUnary(connect(t, addr)))
		check.NoError(t, rt.Pause(t.Context()))
		check.Equal(t, "while paused", status.Code(callUnary(connect(t, addr))), codes.Unavailable)
		check.NoError(t, rt.Resume(t.Context()))
	}
}

func TestATakenPortFailsTheStartAndAServeErrorTheComponent(t *testing.T) {
	l, err := net.Listen("tcp", servertest.Loopback)
	check.NoError(t, err)
	first := servertest.StartAsAPI(t, newServer(succeed, grpcserver.Listener(l)))
	second := servertest.NewRuntime(t)
	second.Add("rpc", grpcserver.New(l.Addr().String(), func(*grpc.Server) {}))
	check.ErrorContains(t, second.Start(t.Context()), `"rpc"`, l.Addr().String())
	l.Close()
	<-first.Done()
	check.ErrorContains(t, first.Err(), `"api"`, "serve "+l.Addr().String())
}

func TestMistakesFailTheStart(t *testing.T) {
	check.ErrorContains(t, grpcserver.New(servertest.Loopback, nil).Start(t.Context()), "registers the services is nil")
	check.ErrorContains(t, grpcserver.New("", func(*grpc.Server) {}).Start(t.Context()), "address is empty")
	check.ErrorContains(t, newServer(succeed, grpcserver.Listen(nil)).Start(t.Context()), "Listen is nil")
}
