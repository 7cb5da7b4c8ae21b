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
	"google.golang.org/grpc/tap"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestCredentialsGetTheSocketItself(t *testing.T) {
	for network, want := range map[string]string{"tcp": "*net.TCPConn", "unix": "*net.UnixConn"} {
		creds := newSpyCredentials()
		servertest.Dial(t, serveOurs(t, servertest.Listen(t, network), grpc.Creds(creds)))
		check.Equal(t, "the connection", fmt.Sprintf("%T", <-creds.conns), want)
	}
}

func TestTheUsersTapHandleStillRuns(t *testing.T) {
	refuse := func(ctx context.Context, _ *tap.Info) (context.Context, error) { return ctx, io.ErrNoProgress }
	check.ErrorContains(t, callUnary(connect(t, serveOurs(t, listen(t), grpc.InTapHandle(refuse)))), io.ErrNoProgress.Error())
}

func TestAnIdleConnectionTakesAsMuchMemoryAsOnABareServer(t *testing.T) {
	cost := func(addr net.Addr) int { return servertest.HeapPerCall(300, func() { completeHandshake(t, addr) }) }
	cost(serveBare(t, listen(t))) // a first round lets the Go runtime's own tables grow
	bare := cost(serveBare(t, listen(t)))
	ours := cost(serveOurs(t, listen(t)))
	t.Logf("bytes for a connection: bare %d, ours %d", bare, ours)
	if ours > bare+1024 {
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
	disguise := newSpyCredentials()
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
			rt := servertest.StartAsAPI(t, s)
			framer := completeHandshake(t, s.Addr())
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
	rt := servertest.StartAsAPI(t, s, runtime.WithStopTimeout(50*time.Millisecond))
	silent := servertest.Dial(t, s.Addr())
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
	go func() { answer <- callUnary(conn) }()
	check.NoError(t, rt.Resume(t.Context()))
	check.NoError(t, <-answer)
}
