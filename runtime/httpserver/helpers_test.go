package httpserver_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echoProtocol(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }

// A protocol is a version of HTTP, with or without TLS. proto is the value of Request.Proto.
type protocol struct {
	name, proto string
	secure      bool
}

var (
	plainH1   = protocol{"http1", "HTTP/1.1", false}
	plainH2   = protocol{"h2c", "HTTP/2.0", false}
	secureH2  = protocol{"h2", "HTTP/2.0", true}
	secureH1  = protocol{"https1", "HTTP/1.1", true}
	protocols = []protocol{plainH1, secureH1, plainH2, secureH2}
)

// forEachProtocol runs a test as a subtest for each protocol.
func forEachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	for _, p := range protocols {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}

// newServerAndClient returns an http.Server that has not been started, and a client that speaks the
// protocol to that server.
func (p protocol) newServerAndClient(t testing.TB, h http.HandlerFunc) (*http.Server, *http.Client) {
	srv := &http.Server{Addr: servertest.Loopback, Handler: h, ErrorLog: log.New(io.Discard, "", 0)}
	client := servertest.NewClient(t)
	h2 := p.proto == "HTTP/2.0"
	transport := client.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(!h2)
	transport.Protocols.SetHTTP2(h2 && p.secure)
	transport.Protocols.SetUnencryptedHTTP2(h2 && !p.secure)
	if p.secure {
		donor := httptest.NewTLSServer(nil) // only for its certificate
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

// serve starts a runtime with a server for the handler.
func (p protocol) serve(t testing.TB, h http.HandlerFunc, opts ...runtime.Option) *service {
	srv, client := p.newServerAndClient(t, h)
	s := httpserver.New(srv)
	rt := servertest.StartAsAPI(t, s, opts...)
	return &service{s, rt, client, p.url(s)}
}

// get requests a path, and returns the body of the response or the text of the error.
func (s *service) get(path string) string { return s.beginGet(path)() }

// beginGet is get in the background. The returned function waits for the result.
func (s *service) beginGet(path string) func() string { return beginGet(s.client, s.url+path) }

// beginGet sends a request in the background. The returned function waits for the body of the
// response or the text of the error.
func beginGet(client *http.Client, url string) func() string {
	result := make(chan string, 1)
	go func() {
		_, body := servertest.Get(client, url)
		result <- body
	}()
	return func() string { return <-result }
}

func listen(t testing.TB) net.Listener { return servertest.Listen(t, "tcp") }

const getRoot = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"

// readStatus reads a whole response, and returns its status.
func readStatus(t testing.TB, c net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	check.NoError(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	check.NoError(t, err)
	return response.StatusCode
}
