package grpcserver_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/grpcserver"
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

// newServer returns a server on loopback whose test service calls handle.
func newServer(handle func(context.Context) error, opts ...grpcserver.Option) *grpcserver.Server {
	return grpcserver.New(servertest.Loopback, func(s *grpc.Server) { testpb.RegisterTestServiceServer(s, service{handle: handle}) }, opts...)
}

func succeed(context.Context) error { return nil }

// connect returns a client that is closed when the test ends.
func connect(t testing.TB, addr net.Addr) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func callUnary(conn *grpc.ClientConn) error {
	_, err := testpb.NewTestServiceClient(conn).EmptyCall(context.Background(), new(testpb.Empty))
	return err
}

func callStream(conn *grpc.ClientConn) error {
	s, err := testpb.NewTestServiceClient(conn).StreamingInputCall(context.Background())
	if err == nil {
		_, err = s.CloseAndRecv()
	}
	return err
}

// forUnaryAndStream runs a test with a unary call, and again with a streaming call.
func forUnaryAndStream(t *testing.T, test func(t *testing.T, method string, call func(*grpc.ClientConn) error)) {
	t.Run("unary", func(t *testing.T) { test(t, "/grpc.testing.TestService/EmptyCall", callUnary) })
	t.Run("stream", func(t *testing.T) { test(t, "/grpc.testing.TestService/StreamingInputCall", callStream) })
}

func listen(t testing.TB) net.Listener { return servertest.Listen(t, "tcp") }

// serveBare serves the test service on a plain grpc.Server, for comparison with serveOurs.
func serveBare(t testing.TB, l net.Listener, opts ...grpc.ServerOption) net.Addr {
	s := grpc.NewServer(opts...)
	testpb.RegisterTestServiceServer(s, service{handle: succeed})
	go s.Serve(l) //nolint:errcheck // the calls would fail
	t.Cleanup(s.Stop)
	return l.Addr()
}

// serveOurs serves the test service as a component of a runtime.
func serveOurs(t testing.TB, l net.Listener, opts ...grpc.ServerOption) net.Addr {
	servertest.StartAsAPI(t, newServer(succeed, grpcserver.Listener(l), grpcserver.ServerOptions(opts...)))
	return l.Addr()
}

// spyCredentials send the test each connection that they are given. With disguise set, they pass gRPC
// a proxiedConn in place of that connection.
type spyCredentials struct {
	credentials.TransportCredentials
	conns    chan net.Conn
	disguise bool
}

func newSpyCredentials() spyCredentials {
	return spyCredentials{TransportCredentials: insecure.NewCredentials(), conns: make(chan net.Conn, 10)}
}

func (s spyCredentials) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s.conns <- c
	if s.disguise {
		c = proxiedConn{c}
	}
	return s.TransportCredentials.ServerHandshake(c)
}

// A proxiedConn reports an address that is not its socket's, as under the PROXY protocol.
type proxiedConn struct{ net.Conn }

func (proxiedConn) LocalAddr() net.Addr { return new(net.TCPAddr) }

type proxiedListener struct{ net.Listener }

func (l proxiedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return proxiedConn{c}, err
}

// completeHandshake opens a connection and finishes the HTTP/2 handshake. Unlike a gRPC client, the
// connection takes next to no memory on the client's side.
func completeHandshake(t testing.TB, addr net.Addr) *http2.Framer {
	c := servertest.Dial(t, addr)
	fmt.Fprint(c, http2.ClientPreface)
	framer := http2.NewFramer(c, c)
	check.NoError(t, framer.WriteSettings())
	check.NoError(t, framer.WritePing(false, [8]byte{}))
	awaitFrame(t, framer, http2.FramePing)
	return framer
}

// awaitFrame reads frames up to the first of the wanted type.
func awaitFrame(t testing.TB, framer *http2.Framer, want http2.FrameType) {
	t.Helper()
	for {
		frame, err := framer.ReadFrame()
		check.NoError(t, err)
		if frame.Header().Type == want {
			return
		}
	}
}
