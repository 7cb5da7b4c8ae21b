package httpserver_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

// The tests here show that what works on a bare http.Server works on ours.

// A serveFunc serves srv on l until the test ends, and returns the address.
type serveFunc func(t testing.TB, srv *http.Server, l net.Listener) string

func serveBare(t testing.TB, srv *http.Server, l net.Listener) string {
	go srv.Serve(l) //nolint:errcheck // the requests would fail
	t.Cleanup(func() { srv.Close() })
	return l.Addr().String()
}

func serveOurs(t testing.TB, srv *http.Server, l net.Listener) string {
	servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listener(l)))
	return l.Addr().String()
}

// onBothServers runs a test on a bare http.Server, and again on ours.
func onBothServers(t *testing.T, test func(t *testing.T, serve serveFunc)) {
	t.Run("bare", func(t *testing.T) { test(t, serveBare) })
	t.Run("ours", func(t *testing.T) { test(t, serveOurs) })
}

func echoProtocolAndTLS(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Proto, " ", r.TLS != nil && r.TLS.HandshakeComplete)
}

// A wrappingListener wraps each connection that it accepts.
type wrappingListener struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l wrappingListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(c), nil
}

func TestATLSListenerGetsNoSecondTLS(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		srv, client := secureH2.newServerAndClient(t, echoProtocolAndTLS)
		srv.TLSConfig.NextProtos = []string{"h2"}
		_, body := servertest.Get(client, "https://"+serve(t, srv, tls.NewListener(listen(t), srv.TLSConfig.Clone())))
		check.Equal(t, "the answer", body, "HTTP/2.0 true")
	})
}

func TestARequestsTLSAndProtocolComeFromAnyConnectionThatHasIt(t *testing.T) {
	type metered struct {
		*tls.Conn
		counts []int // makes the type unfit for a map's key
	}
	for _, p := range []protocol{secureH1, secureH2} {
		onBothServers(t, func(t *testing.T, serve serveFunc) {
			srv, client := p.newServerAndClient(t, echoProtocolAndTLS)
			srv.TLSConfig.NextProtos = []string{"h2", "http/1.1"}
			config := srv.TLSConfig.Clone()
			_, body := servertest.Get(client, "https://"+serve(t, srv, wrappingListener{listen(t), func(c net.Conn) net.Conn {
				return metered{Conn: tls.Server(c, config), counts: []int{0}}
			}}))
			check.Equal(t, "the answer", body, p.proto+" true")
		})
	}
}

func TestAListenerWithNoTLSGetsTheServers(t *testing.T) {
	srv, client := secureH2.newServerAndClient(t, echoProtocolAndTLS)
	l := wrappingListener{listen(t), func(c net.Conn) net.Conn { return struct{ net.Conn }{c} }}
	_, body := servertest.Get(client, "https://"+serveOurs(t, srv, l))
	check.Equal(t, "the answer", body, "HTTP/2.0 true")
}

func TestHooksFindTheSocketBeneathTLS(t *testing.T) {
	for _, hook := range []string{"ConnContext", "ConnState", "GetConfigForClient", "GetCertificate"} {
		srv, client := secureH2.newServerAndClient(t, echoProtocol)
		seen := make(chan net.Conn, 20)
		certificate := srv.TLSConfig.Certificates[0]
		switch hook {
		case "ConnContext":
			srv.ConnContext = func(ctx context.Context, c net.Conn) context.Context { seen <- c.(*tls.Conn).NetConn(); return ctx }
		case "ConnState":
			srv.ConnState = func(c net.Conn, _ http.ConnState) { seen <- c.(*tls.Conn).NetConn() }
		case "GetConfigForClient":
			srv.TLSConfig.GetConfigForClient = func(h *tls.ClientHelloInfo) (*tls.Config, error) { seen <- h.Conn; return nil, nil }
		case "GetCertificate":
			srv.TLSConfig = &tls.Config{GetCertificate: func(h *tls.ClientHelloInfo) (*tls.Certificate, error) { seen <- h.Conn; return &certificate, nil }}
		}
		_, body := servertest.Get(client, "https://"+serveOurs(t, srv, listen(t)))
		check.Equal(t, hook, fmt.Sprintf("%s %T", body, <-seen), "HTTP/2.0 *net.TCPConn")
	}
}

func TestBaseContextGetsTheListenerThatWasGiven(t *testing.T) {
	given := listen(t)
	var seen net.Listener
	serveOurs(t, &http.Server{BaseContext: func(l net.Listener) context.Context { seen = l; return t.Context() }}, given)
	check.Equal(t, "the listener", seen, given)
}

func TestAHijackedConnectionHasEveryMethodOfItsSocket(t *testing.T) {
	for network, socket := range map[string]reflect.Type{"tcp": reflect.TypeFor[*net.TCPConn](), "unix": reflect.TypeFor[*net.UnixConn]()} {
		l := servertest.Listen(t, network)
		hijacked := make(chan net.Conn, 1)
		serveOurs(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			c, _, _ := http.NewResponseController(w).Hijack()
			hijacked <- c
		})}, l)
		fmt.Fprint(servertest.Dial(t, l.Addr()), getRoot)
		c := <-hijacked
		for method := range socket.Methods() {
			check.Equal(t, network+" has "+method.Name, reflect.ValueOf(c).MethodByName(method.Name).IsValid(), true)
		}
		c.Close()
	}
}

func TestAnIdleConnectionTakesAsMuchMemoryAsOnABareServer(t *testing.T) {
	cost := func(serve serveFunc) int {
		l := listen(t)
		serve(t, &http.Server{Handler: http.HandlerFunc(echoProtocol)}, l)
		return servertest.HeapPerCall(300, func() {
			c := servertest.Dial(t, l.Addr())
			fmt.Fprint(c, getRoot)
			readStatus(t, c)
		})
	}
	cost(serveBare) // a first round lets the Go runtime's own tables grow
	bare, ours := cost(serveBare), cost(serveOurs)
	t.Logf("bytes for a connection: bare %d, ours %d", bare, ours)
	if ours > bare+1024 {
		t.Error("ours takes over a kilobyte more")
	}
}

// BenchmarkOverhead compares HTTP/1.1 requests that do next to nothing with those of a bare server.
func BenchmarkOverhead(b *testing.B) {
	for _, callers := range []int{1, 16} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			get := func(serve serveFunc) func() {
				srv, client := plainH1.newServerAndClient(b, echoProtocol)
				client.Transport.(*http.Transport).MaxIdleConnsPerHost = callers
				url := "http://" + serve(b, srv, listen(b))
				return func() { servertest.Get(client, url) }
			}
			servertest.CompareTime(b, callers, get(serveBare), get(serveOurs))
		})
	}
}
