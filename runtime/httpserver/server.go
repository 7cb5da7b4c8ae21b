package httpserver

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime/internal/serving"
)

// A Server is a component that serves HTTP. It can stop and start again, on
// the same port.
type Server struct {
	base     serving.Server
	settings *http.Server
}

// An Option configures a [Server].
type Option func(*Server)

// Listener serves on l in place of the server's Addr, and closes l when the
// runtime closes or the server is removed. Through a pause or a stop l stays
// open, as a socket from systemd must, and new clients wait for the next start.
// That needs l to have a SetDeadline method, as TCP and Unix listeners do. Any
// other listener is closed by the first stop, and a later start fails: see [Listen].
func Listener(l net.Listener) Option { return func(s *Server) { s.base.Port.Adopt(l) } }

// Listen serves on what open returns, and calls it at each start.
func Listen(open func(ctx context.Context) (net.Listener, error)) Option {
	return func(s *Server) { s.base.ListenWith(open) }
}

// Pauseable lets a pause stop the server. By default it stays up, since it may
// have to take the request that resumes the service. On iOS, where no listener
// survives a suspension, a server is pauseable by default.
func Pauseable() Option { return func(s *Server) { s.base.Pauseable = true } }

// New returns a component, in phase [phases.Ingress], that serves as srv says.
//
// Addr is "host:port", or "unix:" and a path. If TLSConfig has a certificate,
// or a way to get one, the server speaks TLS, with HTTP/2. It adds no TLS to a
// listener whose connections have it already.
//
// An http.Server cannot be used twice, so each start serves a copy of srv's
// fields. Of its methods only RegisterOnShutdown has any effect, and Stop
// waits for the functions given to that.
func New(srv *http.Server, opts ...Option) *Server {
	s := &Server{settings: srv}
	s.base.Apply(s, opts)
	if srv == nil {
		s.base.Mistake = errors.New("the http.Server is nil")
		return s
	}
	s.base.Port.Address = func() string {
		if hasCertificate(srv) {
			return cmp.Or(srv.Addr, ":https")
		}
		return cmp.Or(srv.Addr, ":http")
	}
	return s
}

// Addr returns the address that the server has bound, or nil before its first start.
func (s *Server) Addr() net.Addr { return s.base.Port.Addr() }

// Phase returns [phases.Ingress].
func (*Server) Phase() phases.Phase { return phases.Ingress }

// Pauseable reports whether a pause stops the server.
func (s *Server) Pauseable() bool { return s.base.Pauseable }

// Start binds the address and begins to serve. If serving fails later, the
// component fails.
func (s *Server) Start(ctx context.Context) error { return s.base.Start(ctx, s.begin) }

// Stop drains the server. When ctx ends it cuts the connections that are left,
// and returns an error that names their requests.
func (s *Server) Stop(ctx context.Context) error { return s.base.Stop(ctx) }

// Explain says how many requests are active, and which, by method and route.
// The route is the pattern if the handler is an [http.ServeMux], and otherwise
// the path. It never has the query.
func (s *Server) Explain() string { return s.base.Explain() }

// Draining returns a channel that is closed when the server that is handling a
// request begins to drain. A handler that would not end by itself, such as an
// event stream or a WebSocket, selects on it. For any other context it is nil.
func Draining(ctx context.Context) <-chan struct{} { return serving.Draining(ctx) }
