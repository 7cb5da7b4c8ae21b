package grpcserver_test

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A service answers a unary call, or a stream, with what handle returns.
type service struct {
	testpb.UnimplementedTestServiceServer
	handle func(context.Context) error
}

func (s service) EmptyCall(ctx context.Context, in *testpb.Empty) (*testpb.Empty, error) {
	return in, s.handle(ctx)
}

func (s service) StreamingInputCall(ss testpb.TestService_StreamingInputCallServer) error {
	if err := s.handle(ss.Context()); err != nil {
		return err
	}
	return ss.SendAndClose(new(testpb.StreamingInputCallResponse))
}

func newServer(handle func(context.Context) error, opts ...grpcserver.Option) *grpcserver.Server {
	return grpcserver.New(servertest.Loopback, func(s *grpc.Server) { testpb.RegisterTestServiceServer(s, service{handle: handle}) }, opts...)
}

func succeed(context.Context) error { return nil }

func connect(t testing.TB, addr net.Addr) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func unary(conn *grpc.ClientConn) error {
	_, err := testpb.NewTestServiceClient(conn).EmptyCall(context.Background(), new(testpb.Empty))
	return err
}

func stream(conn *grpc.ClientConn) error {
	s, err := testpb.NewTestServiceClient(conn).StreamingInputCall(context.Background())
	if err == nil {
		_, err = s.CloseAndRecv()
	}
	return err
}

func eachKind(t *testing.T, test func(t *testing.T, method string, call func(*grpc.ClientConn) error)) {
	t.Run("unary", func(t *testing.T) { test(t, "/grpc.testing.TestService/EmptyCall", unary) })
	t.Run("stream", func(t *testing.T) { test(t, "/grpc.testing.TestService/StreamingInputCall", stream) })
}

func TestACallIsToldOfTheDrainAndFinishesWithALiveContext(t *testing.T) {
	eachKind(t, func(t *testing.T, _ string, call func(*grpc.ClientConn) error) {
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
	eachKind(t, func(t *testing.T, method string, call func(*grpc.ClientConn) error) {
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
	eachKind(t, func(t *testing.T, _ string, call func(*grpc.ClientConn) error) {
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
		check.NoError(t, unary(connect(t, addr)))
		check.NoError(t, rt.Pause(t.Context()))
		check.Equal(t, "while paused", status.Code(unary(connect(t, addr))), codes.Unavailable)
		check.NoError(t, rt.Resume(t.Context()))
	}
}

func TestATakenPortFailsTheStartAndAServeErrorTheComponent(t *testing.T) {
	l, err := net.Listen("tcp", servertest.Loopback)
	check.NoError(t, err)
	first, second := servertest.StartAsAPI(t, newServer(succeed, grpcserver.Listener(l))), servertest.NewRuntime(t)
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

// watch returns a function that says what a health Watch hears next.
func watch(t *testing.T, s *grpcserver.Server, service string) func() string {
	w, err := healthpb.NewHealthClient(connect(t, s.Addr())).Watch(t.Context(), &healthpb.HealthCheckRequest{Service: service})
	check.NoError(t, err)
	return func() string {
		answer, err := w.Recv()
		if err != nil {
			return status.Code(err).String()
		}
		return answer.GetStatus().String()
	}
}

func TestHealthFollowsTheRuntime(t *testing.T) {
	s, delay := newServer(succeed), servertest.NewGate()
	rt := servertest.StartAsAPI(t, s)
	check.NoError(t, rt.Attach(t.Context(), "delay", runtime.Hooks{OnStop: delay.Wait}, runtime.Phase(phases.Readiness), runtime.NotPauseable()))
	next, client := watch(t, s, "grpc.testing.TestService"), healthpb.NewHealthClient(connect(t, s.Addr()))
	expect := func(want string) {
		t.Helper()
		check.Equal(t, "Watch", next(), want)
		answer, err := client.Check(t.Context(), new(healthpb.HealthCheckRequest))
		check.NoError(t, err)
		list, err := client.List(t.Context(), new(healthpb.HealthListRequest))
		check.NoError(t, err)
		check.Equal(t, "Check and List", fmt.Sprint(answer.GetStatus(), list.GetStatuses()["grpc.testing.TestService"].GetStatus()), want+" "+want)
	}
	expect("SERVING")
	check.NoError(t, rt.Pause(t.Context()))
	expect("NOT_SERVING")
	check.NoError(t, rt.Resume(t.Context()))
	expect("SERVING")

	_, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "other"})
	check.Equal(t, "Check of an unknown service", status.Code(err), codes.NotFound)
	check.Equal(t, "Watch of an unknown service", watch(t, s, "other")(), "SERVICE_UNKNOWN")

	closed := servertest.BeginClose(rt)
	delay.AwaitArrival()
	expect("NOT_SERVING")
	check.NoError(t, unary(connect(t, s.Addr())))
	delay.Open()
	check.NoError(t, closed())
	check.Equal(t, "the end of the Watch", next(), "Unavailable")
}

func TestAWatchIsToldNotServingAndDoesNotHoldUpTheStop(t *testing.T) {
	for name, register := range map[string]func(*grpc.Server){
		"ours":       func(*grpc.Server) {},
		"the user's": func(s *grpc.Server) { healthpb.RegisterHealthServer(s, grpchealth.NewServer()) },
	} {
		s := grpcserver.New(servertest.Loopback, register)
		rt := servertest.StartAsAPI(t, s)
		next := watch(t, s, "")
		check.Equal(t, name, next(), "SERVING")
		check.NoError(t, rt.StopComponent(t.Context(), "api"))
		check.Equal(t, name, next()+" "+next(), "NOT_SERVING Unavailable")
	}
}

func TestAHealthCallCountsAsAProbe(t *testing.T) {
	s, rt := newServer(succeed), servertest.NewRuntime(t)
	rt.Add("health", health.New(health.DrainDelay(50*time.Millisecond)))
	rt.Add("rpc", s)
	check.NoError(t, rt.Start(t.Context()))
	watch(t, s, "")()
	began := time.Now()
	check.NoError(t, rt.Close(t.Context()))
	check.Equal(t, "the drain delay was kept", time.Since(began) >= 50*time.Millisecond, true)
}
