package httpserver_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func hello(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }

type protocol struct {
	name, proto string
	secure      bool
}

var (
	plain     = protocol{"http1", "HTTP/1.1", false}
	secureH2  = protocol{"h2", "HTTP/2.0", true}
	secureH1  = protocol{"https1", "HTTP/1.1", true}
	protocols = []protocol{plain, secureH1, {"h2c", "HTTP/2.0", false}, secureH2}
)

func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	for _, p := range protocols {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}

// settings returns a server's settings, and a client that speaks p to it.
func (p protocol) settings(t testing.TB, h http.HandlerFunc) (*http.Server, *http.Client) {
	srv := &http.Server{Addr: servertest.Loopback, Handler: h, ErrorLog: log.New(io.Discard, "", 0)}
	client, h2 := servertest.NewClient(t), p.proto == "HTTP/2.0"
	transport := client.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(!h2)
	transport.Protocols.SetHTTP2(h2 && p.secure)
	transport.Protocols.SetUnencryptedHTTP2(h2 && !p.secure)
	if p.secure {
		donor := httptest.NewTLSServer(nil)
		donor.Close()
		srv.TLSConfig = &tls.Config{Certificates: donor.TLS.Certificates}
		transport.TLSClientConfig = &tls.Config{RootCAs: donor.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	} else {
		srv.Protocols = transport.Protocols
	}
	return srv, client
}

func (p protocol) url(s *httpserver.Server) string {
	if p.secure {
		return "https://" + s.Addr().String()
	}
	return "http://" + s.Addr().String()
}

// A service is a running server and its client.
type service struct {
	*httpserver.Server
	rt     *runtime.Runtime
	client *http.Client
	url    string
}

func (p protocol) serve(t testing.TB, h http.HandlerFunc, opts ...runtime.Option) *service {
	srv, client := p.settings(t, h)
	s := httpserver.New(srv)
	rt := servertest.StartAsAPI(t, s, opts...)
	return &service{s, rt, client, p.url(s)}
}

// get sends a request, and returns a function that waits for the body or the error.
func (s *service) get(path string) func() string {
	result := make(chan string, 1)
	go func() {
		_, body := servertest.Get(s.client, s.url+path)
		result <- body
	}()
	return func() string { return <-result }
}
