package httpserver_test

import (
	"context"
	"crypto/tls"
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

func TestATakenPortFailsTheStart(t *testing.T) {
	addr := listen(t).Addr().String()
	rt := servertest.NewRuntime(t)
	rt.Add("api", httpserver.New(&http.Server{Addr: addr}))
	check.ErrorContains(t, rt.Start(t.Context()), `"api"`, addr)
}

func TestMistakesFailTheStart(t *testing.T) {
	for want, s := range map[string]*httpserver.Server{
		"http.Server is nil": httpserver.New(nil),
		"option is nil":      httpserver.New(&http.Server{Addr: servertest.Loopback}, nil),
		"listener is nil":    httpserver.New(&http.Server{Addr: servertest.Loopback}, httpserver.Listener(nil)),
		"Listen is nil":      httpserver.New(&http.Server{Addr: servertest.Loopback}, httpserver.Listen(nil)),
	} {
		check.ErrorContains(t, s.Start(t.Context()), want)
		check.NoError(t, s.Stop(t.Context()))
	}
}

func TestAPausedServerComesBackOnTheSamePort(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, p protocol) {
		srv, client := p.newServerAndClient(t, echoProtocol)
		s := httpserver.New(srv, httpserver.Pauseable())
		rt := servertest.StartAsAPI(t, s)
		url := p.url(s)
		for range 3 {
			_, body := servertest.Get(client, url)
			check.Equal(t, "the answer", body, p.proto)
			check.NoError(t, rt.Pause(t.Context()))
			code, _ := servertest.Get(client, url)
			check.Equal(t, "the status while paused", code, 0)
			check.NoError(t, rt.Resume(t.Context()))
		}
	})
}

func TestAnAdminEndpointCanPauseResumeAndClose(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			rt := runtime.FromContext(r.Context())
			operation := map[string]func(context.Context) error{"/pause": rt.Pause, "/resume": rt.Resume, "/close": rt.Close}
			fmt.Fprint(w, operation[r.URL.Path](r.Context()))
		})
		check.NoError(t, s.rt.Attach(t.Context(), "worker", runtime.Hooks{}))
		check.Equal(t, "pause", s.get("/pause"), "<nil>")
		check.Equal(t, "running", fmt.Sprint(s.rt.Running()), "[api]")
		check.Equal(t, "resume", s.get("/resume"), "<nil>")
		check.Equal(t, "running", fmt.Sprint(s.rt.Running()), "[api worker]")
		check.Equal(t, "close", s.get("/close"), runtime.ErrPending.Error())
		<-s.rt.Done()
		check.NoError(t, s.rt.Err())
	})
}

func TestAServeErrorIsAComponentFailure(t *testing.T) {
	l := listen(t)
	rt := servertest.StartAsAPI(t, httpserver.New(new(http.Server), httpserver.Listener(l)))
	l.Close()
	<-rt.Done()
	check.ErrorContains(t, rt.Err(), `"api"`, l.Addr().String())
	check.ErrorIs(t, rt.Err(), net.ErrClosed)
}

func TestAPlainListenerServesAgainAndATLSListenerDoesNot(t *testing.T) {
	srv, client := secureH2.newServerAndClient(t, echoProtocol)
	s := httpserver.New(srv, httpserver.Listener(listen(t)), httpserver.Pauseable())
	rt := servertest.StartAsAPI(t, s)
	url := secureH2.url(s)
	check.NoError(t, rt.Restart(t.Context()))
	_, body := servertest.Get(client, url)
	check.Equal(t, "the answer", body, secureH2.proto)

	config := &tls.Config{Certificates: srv.TLSConfig.Certificates, NextProtos: []string{"h2"}}
	s = httpserver.New(&http.Server{Handler: srv.Handler}, httpserver.Listener(tls.NewListener(listen(t), config)), httpserver.Pauseable())
	rt = servertest.StartAsAPI(t, s)
	_, body = servertest.Get(client, secureH2.url(s))
	check.Equal(t, "the answer through a TLS listener", body, secureH2.proto)
	check.ErrorContains(t, rt.Restart(t.Context()), "cannot be opened again", "Listen")
}

func TestListenIsCalledAtEachStart(t *testing.T) {
	calls := 0
	open := func(context.Context) (net.Listener, error) { calls++; return listen(t), nil }
	rt := servertest.StartAsAPI(t, httpserver.New(new(http.Server), httpserver.Listen(open), httpserver.Pauseable()))
	check.NoError(t, rt.Restart(t.Context()))
	check.Equal(t, "calls", calls, 2)
}

func TestAUnixSocketReplacesAStaleOneAndNothingElse(t *testing.T) {
	path := servertest.SocketPath(t)
	newServer := func() *httpserver.Server {
		return httpserver.New(&http.Server{Addr: "unix:" + path, Handler: http.HandlerFunc(echoProtocol)}, httpserver.Pauseable())
	}
	check.NoError(t, os.WriteFile(path, nil, 0o600))
	check.ErrorContains(t, newServer().Start(t.Context()), path)
	check.NoError(t, os.Remove(path))

	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	check.NoError(t, err)
	check.ErrorContains(t, newServer().Start(t.Context()), path)
	stale.SetUnlinkOnClose(false)
	stale.Close()

	check.NoError(t, servertest.StartAsAPI(t, newServer()).Restart(t.Context()))
	client := servertest.NewClient(t)
	client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	_, body := servertest.Get(client, "http://localhost")
	check.Equal(t, "the answer", body, "HTTP/1.1")
}

func TestTheUsersHooksStillRun(t *testing.T) {
	type key string
	srv, client := plainH1.newServerAndClient(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(key("base")), r.Context().Value(key("conn")))
	})
	srv.BaseContext = func(net.Listener) context.Context { return context.WithValue(t.Context(), key("base"), "base ") }
	srv.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, key("conn"), fmt.Sprintf("%T", c))
	}
	states := make(chan http.ConnState, 10)
	shutDown := make(chan struct{})
	srv.ConnState = func(_ net.Conn, state http.ConnState) { states <- state }
	srv.RegisterOnShutdown(func() { close(shutDown) })

	s := httpserver.New(srv) // outside any runtime
	check.NoError(t, s.Start(t.Context()))
	check.ErrorContains(t, s.Start(t.Context()), "already running")
	_, body := servertest.Get(client, plainH1.url(s))
	check.Equal(t, "the values", body, "base *net.TCPConn")
	check.NoError(t, s.Stop(t.Context()))
	<-shutDown
	check.Equal(t, "the states", fmt.Sprint(<-states, <-states, <-states, <-states), "new active idle closed")
}
