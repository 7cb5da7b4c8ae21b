package grpcserver_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/tap"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func listen(t testing.TB) net.Listener { return servertest.Listen(t, "tcp") }

func serveBare(t testing.TB, l net.Listener, opts ...grpc.ServerOption) net.Addr {
	s := grpc.NewServer(opts...)
	testpb.RegisterTestServiceServer(s, service{handle: succeed})
	go s.Serve(l) //nolint:errcheck // the calls would fail
	t.Cleanup(s.Stop)
	return l.Addr()
}

func serveOurs(t testing.TB, l net.Listener, opts ...grpc.ServerOption) net.Addr {
	servertest.StartAsAPI(t, newServer(succeed, grpcserver.Listener(l), grpcserver.ServerOptions(opts...)))
	return l.Addr()
}

// spy is credentials that show the test each connection, and may disguise it.
type spy struct {
	credentials.TransportCredentials
	saw      chan net.Conn
	disguise bool
}

func newSpy() spy {
	return spy{TransportCredentials: insecure.NewCredentials(), saw: make(chan net.Conn, 10)}
}

func (s spy) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if s.saw <- c; s.disguise {
		c = proxied{c}
	}
	return s.TransportCredentials.ServerHandshake(c)
}

// A proxied is a connection with another address, as under the PROXY protocol.
type proxied struct{ net.Conn }

func (proxied) LocalAddr() net.Addr { return new(net.TCPAddr) }

type proxiedListener struct{ net.Listener }

func (l proxiedListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return proxied{c}, err
}

func TestCredentialsGetTheSocketItself(t *testing.T) {
	for network, want := range map[string]string{"tcp": "*net.TCPConn", "unix": "*net.UnixConn"} {
		creds := newSpy()
		servertest.Dial(t, serveOurs(t, servertest.Listen(t, network), grpc.Creds(creds)))
		check.Equal(t, "the connection", fmt.Sprintf("%T", <-creds.saw), want)
	}
}

func TestTheUsersTapHandleStillRuns(t *testing.T) {
	refuse := func(ctx context.Context, _ *tap.Info) (context.Context, error) { return ctx, io.ErrNoProgress }
	check.ErrorContains(t, unary(connect(t, serveOurs(t, listen(t), grpc.InTapHandle(refuse)))), io.ErrNoProgress.Error())
}

// greet makes a connection that has finished its handshake, with next to no memory on the client's side.
func greet(t testing.TB, addr net.Addr) *http2.Framer {
	c := servertest.Dial(t, addr)
	fmt.Fprint(c, http2.ClientPreface)
	framer := http2.NewFramer(c, c)
	check.NoError(t, framer.WriteSettings())
	check.NoError(t, framer.WritePing(false, [8]byte{}))
	awaitFrame(t, framer, http2.FramePing)
	return framer
}

func awaitFrame(t testing.TB, framer *http2.Framer, want http2.FrameType) {
	t.Helper()
	for {
		frame, err := framer.ReadFrame()
		if check.NoError(t, err); frame.Header().Type == want {
			return
		}
	}
}

func TestAnIdleConnectionTakesAsMuchMemoryAsOnABareServer(t *testing.T) {
	cost := func(addr net.Addr) int { return servertest.HeapPerCall(300, func() { greet(t, addr) }) }
	cost(serveBare(t, listen(t))) // the Go runtime's own tables grow
	bare, ours := cost(serveBare(t, listen(t))), cost(serveOurs(t, listen(t)))
	if t.Logf("bytes for a connection: bare %d, ours %d", bare, ours); ours > bare+1024 {
		t.Error("ours takes over a kilobyte more")
	}
}

func TestAStalledHandshakeHoldsUpNoDrain(t *testing.T) {
	for name, l := range map[string]net.Listener{"tcp": listen(t), "unix": servertest.Listen(t, "unix"), "wrapped": proxiedListener{listen(t)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rt := servertest.StartAsAPI(t, newServer(succeed, grpcserver.Listener(l)))
			for _, greeting := range []string{"", "PRI * HT"} {
				c := servertest.Dial(t, l.Addr())
				fmt.Fprint(c, greeting)
				_, err := c.Read(make([]byte, 1)) // the server speaks first
				check.NoError(t, err)
			}
			check.NoError(t, rt.Close(t.Context()))
		})
	}
}

func TestAFirstCallWhoseRequestIsSlowToArriveIsNotTakenForAHandshake(t *testing.T) {
	disguise := newSpy()
	disguise.disguise = true
	pass := func(ctx context.Context, _ *tap.Info) (context.Context, error) { return ctx, nil }
	for name, option := range map[string]grpcserver.Option{
		"plain":               grpcserver.ServerOptions(),
		"wrapped":             grpcserver.Listener(proxiedListener{listen(t)}),
		"another address":     grpcserver.ServerOptions(grpc.Creds(disguise)),
		"with the user's tap": grpcserver.ServerOptions(grpc.InTapHandle(pass)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(succeed, option)
			rt, framer := servertest.StartAsAPI(t, s), greet(t, s.Addr())
			var block bytes.Buffer
			for _, h := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "x"},
				{":path", "/grpc.testing.TestService/EmptyCall"}, {"content-type", "application/grpc"}} {
				check.NoError(t, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: h[0], Value: h[1], Sensitive: true}))
			}
			check.NoError(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true}))
			check.NoError(t, framer.WritePing(false, [8]byte{}))
			awaitFrame(t, framer, http2.FramePing)

			closed := servertest.BeginClose(rt)
			awaitFrame(t, framer, http2.FrameGoAway)
			time.Sleep(400 * time.Millisecond) // longer than a handshake is given
			check.NoError(t, framer.WriteData(1, true, make([]byte, 5)))
			awaitFrame(t, framer, http2.FrameData)
			rt.Abort()
			_ = closed()
		})
	}
}

func TestTheDeadlineEndsAHandshakeThatCouldNotBeToldFromACall(t *testing.T) {
	pass := func(ctx context.Context, _ *tap.Info) (context.Context, error) { return ctx, nil }
	s := newServer(succeed, grpcserver.ServerOptions(grpc.InTapHandle(pass)))
	rt, silent := servertest.StartAsAPI(t, s, runtime.WithStopTimeout(50*time.Millisecond)), servertest.Dial(t, s.Addr())
	_, err := silent.Read(make([]byte, 1))
	check.NoError(t, err)
	check.ErrorContains(t, rt.Close(t.Context()), `stop "api"`)
	_, err = io.ReadAll(silent)
	check.NoError(t, err)
}

func TestAGivenListenerSurvivesAPause(t *testing.T) {
	l := listen(t)
	rt := servertest.StartAsAPI(t, newServer(succeed, grpcserver.Listener(l), grpcserver.Pauseable()))
	check.NoError(t, rt.Pause(t.Context()))
	conn, answer := connect(t, l.Addr()), make(chan error)
	go func() { answer <- unary(conn) }()
	check.NoError(t, rt.Resume(t.Context()))
	check.NoError(t, <-answer)
}
