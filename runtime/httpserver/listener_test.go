//go:build unix

package httpserver_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

// inherit returns a second handle on l's socket, such as systemd gives a service.
func inherit(t *testing.T, l net.Listener) net.Listener {
	file, err := l.(interface{ File() (*os.File, error) }).File()
	check.NoError(t, err)
	defer file.Close()
	inherited, err := net.FileListener(file)
	check.NoError(t, err)
	return inherited
}

func TestAnActivatedSocketServesClientsThatConnectedDuringAPauseOrAStop(t *testing.T) {
	for _, network := range []string{"tcp", "unix"} {
		systemdSocket := servertest.Listen(t, network)
		ctx := t.Context()
		rt := servertest.StartAsAPI(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(echoProtocol)}, httpserver.Listener(inherit(t, systemdSocket)), httpserver.Pauseable()))
		for _, stop := range []bool{false, true, false} {
			down, up := rt.Pause, rt.Resume
			if stop {
				down, up = rt.Stop, rt.Start
			}
			check.NoError(t, down(ctx))
			c := servertest.Dial(t, systemdSocket.Addr())
			fmt.Fprint(c, getRoot)
			check.NoError(t, up(ctx))
			check.Equal(t, "the status", readStatus(t, c), http.StatusOK)
		}
	}
}

func TestAGivenListenerIsClosedInTheEnd(t *testing.T) {
	ctx := t.Context()
	for name, end := range map[string]func(*runtime.Runtime) error{
		"a close":            func(rt *runtime.Runtime) error { return rt.Close(ctx) },
		"a close in a pause": func(rt *runtime.Runtime) error { return errors.Join(rt.Pause(ctx), rt.Close(ctx)) },
		"a removal":          func(rt *runtime.Runtime) error { return rt.Remove(ctx, "api") },
	} {
		l := listen(t)
		check.NoError(t, end(servertest.StartAsAPI(t, httpserver.New(new(http.Server), httpserver.Listener(l), httpserver.Pauseable()))))
		check.Equal(t, "closed after "+name, errors.Is(l.Close(), net.ErrClosed), true)
	}
}

func TestAGivenListenerRefusesClientsDuringTheLastDrain(t *testing.T) {
	l := listen(t)
	gate := servertest.NewGate()
	srv := new(http.Server)
	srv.RegisterOnShutdown(func() { _ = gate.Wait(t.Context()) })
	closed := servertest.BeginClose(servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listener(l))))
	gate.AwaitArrival()
	check.ErrorIs(t, l.Close(), net.ErrClosed)
	gate.Open()
	check.NoError(t, closed())
}
