package httpserver_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	goruntime "runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestAStreamIsToldOfTheDrainAndKeepsALiveContext(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, p protocol) {
		gate := servertest.NewGate()
		told := make(chan struct{})
		tail := strings.Repeat("x", 8<<20)
		s := p.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stream" {
				told <- struct{}{}
				<-httpserver.Draining(r.Context())
			}
			_ = gate.Wait(r.Context())
			fmt.Fprint(w, r.Context().Err(), tail)
		})
		ordinary := s.beginGet("/")
		gate.AwaitArrival()
		stream := s.beginGet("/stream")
		<-told
		closed := servertest.BeginClose(s.rt)
		gate.AwaitArrival()
		gate.Open()
		check.NoError(t, closed())
		for _, body := range []string{ordinary(), stream()} {
			if body != "<nil>"+tail {
				t.Errorf("got %d bytes: %.80s", len(body), body)
			}
		}
	})
}

func TestEveryRequestThatReachedAHandlerGetsItsWholeResponse(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, p protocol) {
		for round := range 10 {
			var handled, received atomic.Int64
			busy := make(chan struct{})
			want := strings.Repeat("x", 1+round*1000)
			s := p.serve(t, func(w http.ResponseWriter, _ *http.Request) {
				if handled.Add(1) == 50 {
					close(busy)
				}
				fmt.Fprint(w, want)
			})
			var clients sync.WaitGroup
			for range 8 {
				clients.Go(func() {
					for s.get("/") == want {
						received.Add(1)
					}
				})
			}
			<-busy
			check.NoError(t, s.rt.Close(t.Context()))
			clients.Wait()
			check.Equal(t, "responses received", received.Load(), handled.Load())
		}
	})
}

// net/http would wait five seconds for the silent connection, and one second for an idle HTTP/2
// connection. Both waits are longer than this stop's timeout.
func TestTheDrainWaitsOnNoConnectionWithoutARequest(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, p protocol) {
		s := p.serve(t, echoProtocol, runtime.WithStopTimeout(900*time.Millisecond))
		silent := servertest.Dial(t, s.Addr())
		check.Equal(t, "the answer", s.get("/"), p.proto)
		check.NoError(t, s.rt.Close(t.Context()))
		_, err := silent.Read(make([]byte, 1))
		check.Equal(t, "the silent connection", err, io.EOF)
	})
}

func TestKeepAliveClientsAreSentAwayBeforeTheDrainButAnUpgradeIsNot(t *testing.T) {
	for _, end := range []func(*runtime.Runtime, context.Context) error{(*runtime.Runtime).Close, (*runtime.Runtime).Stop} {
		s := plainH1.serve(t, echoProtocol)
		delay := servertest.NewGate()
		check.NoError(t, s.rt.Attach(t.Context(), "delay", runtime.Hooks{OnStop: delay.Wait}, runtime.Phase(phases.Readiness)))
		toldToClose := func(header http.Header) bool {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url, nil)
			check.NoError(t, err)
			maps.Copy(request.Header, header)
			response, err := s.client.Do(request)
			check.NoError(t, err)
			defer response.Body.Close()
			return response.Close
		}
		check.Equal(t, "told to close while running", toldToClose(nil), false)
		ended := make(chan error, 1)
		go func() { ended <- end(s.rt, t.Context()) }()
		delay.AwaitArrival()
		check.Equal(t, "told to close in the drain delay", toldToClose(nil), true)
		check.Equal(t, "an upgrade told to close", toldToClose(http.Header{"Upgrade": {"test"}}), false)
		delay.Open()
		check.NoError(t, <-ended)
	}
}

func TestTheDeadlineCutsRequestsAndNamesTheirRoutes(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, p protocol) {
		gate := servertest.NewGate()
		defer gate.Open()
		stuck := func(_ http.ResponseWriter, r *http.Request) { _ = gate.Wait(r.Context()) }
		mux := http.NewServeMux()
		mux.HandleFunc("GET /orders/{id}", stuck)
		mux.HandleFunc("/export", stuck)
		srv, client := p.newServerAndClient(t, nil)
		srv.Handler = mux
		server := httpserver.New(srv)
		rt := servertest.StartAsAPI(t, server, runtime.WithStopTimeout(50*time.Millisecond))
		s := &service{server, rt, client, p.url(server)}
		var answers []func() string
		for _, path := range []string{"/orders/secret", "/orders/2", "/export?token=secret"} {
			answers = append(answers, s.beginGet(path))
			gate.AwaitArrival()
		}
		err := rt.Close(t.Context())
		check.ErrorContains(t, err, `stop "api"`, "3 requests active: GET /orders/{id} (2), GET /export")
		check.ErrorIs(t, err, context.DeadlineExceeded)
		check.Equal(t, "shows a secret", strings.Contains(err.Error(), "secret"), false)
		for _, answer := range answers {
			check.Equal(t, "the client got an error", answer() != "", true) // the handler writes no body
		}
	})
}

func TestAPathIsNamedAsTextAndItsRequestCancelled(t *testing.T) {
	reached := make(chan struct{})
	cancelled := make(chan struct{})
	srv, client := plainH1.newServerAndClient(t, func(_ http.ResponseWriter, r *http.Request) {
		close(reached)
		<-r.Context().Done()
		close(cancelled)
	})
	server := httpserver.New(srv)
	check.NoError(t, server.Start(t.Context()))
	answer := beginGet(client, plainH1.url(server)+"/a%0Ab?token=secret")
	defer answer()
	<-reached
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	check.ErrorContains(t, server.Stop(ctx), `1 request active: GET /a\nb: context canceled`)
	<-cancelled
}

// openHijacked starts a server and opens a connection to it. The handler hijacks the connection,
// passes it to use on a new goroutine, and returns. The reader is the client's end.
func openHijacked(t *testing.T, use func(context.Context, net.Conn), opts ...runtime.Option) (*service, io.Reader) {
	s := plainH1.serve(t, func(w http.ResponseWriter, r *http.Request) {
		c, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		fmt.Fprintln(c, "open")
		go use(r.Context(), c)
	}, opts...)
	c := servertest.Dial(t, s.Addr())
	fmt.Fprint(c, "GET /socket HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n")
	reader := bufio.NewReader(c)
	_, err := reader.ReadString('\n')
	check.NoError(t, err)
	return s, reader
}

func TestAHijackedConnectionIsToldAndAwaited(t *testing.T) {
	gate := servertest.NewGate()
	s, client := openHijacked(t, func(ctx context.Context, c net.Conn) {
		defer c.Close()
		<-httpserver.Draining(ctx)
		_ = gate.Wait(ctx)
		fmt.Fprint(c, "goodbye")
	})
	closed := servertest.BeginClose(s.rt)
	gate.AwaitArrival()
	check.Equal(t, "still awaited", strings.Contains(s.Explain(), "hijacked connections: 1"), true)
	gate.Open()
	check.NoError(t, closed())
	rest, _ := io.ReadAll(client)
	check.Equal(t, "the rest of the stream", string(rest), "goodbye")
}

func TestAHijackedConnectionIsClosedAtTheDeadline(t *testing.T) {
	s, client := openHijacked(t, func(_ context.Context, c net.Conn) { _, _ = io.Copy(io.Discard, c) }, runtime.WithStopTimeout(50*time.Millisecond))
	check.ErrorContains(t, s.rt.Close(t.Context()), "hijacked connections: 1")
	_, err := client.Read(make([]byte, 1))
	check.Equal(t, "the client's read", err, io.EOF)
}

func TestAHijackedConnectionThatIsClosedThroughNetConnHoldsUpNoDrain(t *testing.T) {
	s, _ := openHijacked(t, func(ctx context.Context, c net.Conn) {
		<-httpserver.Draining(ctx)
		time.Sleep(10 * time.Millisecond) // lets the drain check the connection once while it is open
		c.(interface{ NetConn() net.Conn }).NetConn().(*net.TCPConn).Close()
	})
	check.NoError(t, s.rt.Close(t.Context()))
}

func TestHijackedConnectionsThatAreClosedThroughNetConnDoNotPileUp(t *testing.T) {
	taken := make(chan net.Conn)
	s := plainH1.serve(t, func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := http.NewResponseController(w).Hijack()
		taken <- c
	})
	for range 500 {
		client := servertest.Dial(t, s.Addr())
		fmt.Fprint(client, getRoot)
		c := <-taken
		for strings.Contains(s.Explain(), "1 request") { // a close before the handler returns is seen at once
			goruntime.Gosched()
		}
		c.(interface{ NetConn() net.Conn }).NetConn().Close()
		client.Close()
	}
	if explanation := s.Explain(); !regexp.MustCompile(`^no requests active(; hijacked connections: \d\d?)?$`).MatchString(explanation) {
		t.Errorf("the server says %q, want fewer than 100 hijacked connections", explanation)
	}
}

func TestAConnectionHijackedFromATLSListenerIsAwaited(t *testing.T) {
	taken := make(chan net.Conn)
	srv, client := secureH1.newServerAndClient(t, func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := http.NewResponseController(w).Hijack()
		taken <- c
	})
	server := httpserver.New(srv, httpserver.Listener(tls.NewListener(listen(t), srv.TLSConfig)))
	rt := servertest.StartAsAPI(t, server)
	answer := beginGet(client, secureH1.url(server))
	c, closed := <-taken, servertest.BeginClose(rt)
	time.Sleep(50 * time.Millisecond) // for the end of the drain, which must not come
	check.Equal(t, "awaited", server.Explain(), "no requests active; hijacked connections: 1")
	fmt.Fprint(c, "HTTP/1.0 200 OK\r\n\r\ngoodbye")
	c.Close()
	check.NoError(t, closed())
	check.Equal(t, "the answer", answer(), "goodbye")
}

func TestAClientThatWasAnsweredAndNeverSendsItsBodyHoldsUpNoDrain(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n"
	for name, request := range map[string]string{
		"the client waits to be told to go on": post + "Expect: 100-continue\r\n\r\n",
		"the client stops halfway":             post + "Connection: close\r\n\r\nhalf",
		"the request reaches no handler":       post + "Expect: miracles\r\n\r\n",
	} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", TLS listener ", secure), func(t *testing.T) {
				t.Parallel()
				srv, client := secureH1.newServerAndClient(t, http.NotFound)
				l := listen(t)
				c := servertest.Dial(t, l.Addr())
				if secure {
					config := client.Transport.(*http.Transport).TLSClientConfig
					config.ServerName = "127.0.0.1"
					l, c = tls.NewListener(l, srv.TLSConfig), tls.Client(c, config)
				}
				rt := servertest.StartAsAPI(t, httpserver.New(&http.Server{Handler: srv.Handler}, httpserver.Listener(l)))
				fmt.Fprint(c, request)
				_, err := c.Read(make([]byte, 1))
				check.NoError(t, err)
				check.NoError(t, rt.Close(t.Context()))
			})
		}
	}
}

// BenchmarkDrain reports how long Stop takes beyond the last handler, with
// another request's connection idle.
func BenchmarkDrain(b *testing.B) {
	for _, p := range protocols {
		b.Run(p.name, func(b *testing.B) {
			var excess time.Duration
			for b.Loop() {
				reached := make(chan struct{})
				last := make(chan time.Time, 1)
				s := p.serve(b, func(_ http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/slow" {
						close(reached)
						<-httpserver.Draining(r.Context())
						time.Sleep(20 * time.Millisecond)
						last <- time.Now()
					}
				})
				answer := s.beginGet("/slow")
				<-reached
				s.get("/")
				check.NoError(b, s.Stop(b.Context()))
				excess += time.Since(<-last)
				answer()
			}
			b.ReportMetric(float64(excess.Microseconds())/float64(b.N), "µs/drain")
		})
	}
}
