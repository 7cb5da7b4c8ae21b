package grpcserver

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime/internal/serving"
)

// A Server is a component that serves gRPC. It can stop and start again, on
// the same port.
type Server struct {
	base     serving.Server
	register func(*grpc.Server)
	options  []grpc.ServerOption
}

// An Option configures a [Server].
type Option func(*Server)

// ServerOptions are passed to [grpc.NewServer]. Add interceptors with
// [grpc.ChainUnaryInterceptor] and [grpc.ChainStreamInterceptor]: those added
// otherwise run before the call's context belongs to the component.
func ServerOptions(opts ...grpc.ServerOption) Option {
	return func(s *Server) { s.options = append(s.options, opts...) }
}

// Listener serves on l in place of the address. l stays open through a pause or
// a stop if it has a SetDeadline method, as with the option of package httpserver.
func Listener(l net.Listener) Option { return func(s *Server) { s.base.Port.Adopt(l) } }

// Listen serves on what open returns, and calls it at each start.
func Listen(open func(ctx context.Context) (net.Listener, error)) Option {
	return func(s *Server) { s.base.ListenWith(open) }
}

// Pauseable lets a pause stop the server, which by default stays up, except on iOS.
func Pauseable() Option { return func(s *Server) { s.base.Pauseable = true } }

// New returns a component, in phase [phases.Ingress], that serves at addr:
// "host:port", or "unix:" and a path. A [grpc.Server] cannot be used twice, so
// each start makes one and passes it to register. The health service is added
// unless register adds its own.
func New(addr string, register func(*grpc.Server), opts ...Option) *Server {
	s := &Server{register: register}
	s.base.Port.Address = func() string { return addr }
	s.base.Apply(s, opts)
	if register == nil {
		s.base.Mistake = errors.New("the function that registers the services is nil")
	}
	return s
}

// Start binds the address and begins to serve. If serving fails later, the
// component fails.
func (s *Server) Start(ctx context.Context) error { return s.base.Start(ctx, s.begin) }

// Stop drains the server. When ctx ends it cuts the calls that are left, and
// returns an error that names their methods.
func (s *Server) Stop(ctx context.Context) error { return s.base.Stop(ctx) }

// Explain says how many calls are active, and of which methods.
func (s *Server) Explain() string { return s.base.Explain() }

// Addr returns the address that the server has bound, or nil before its first start.
func (s *Server) Addr() net.Addr { return s.base.Port.Addr() }

// Phase returns [phases.Ingress].
func (*Server) Phase() phases.Phase { return phases.Ingress }

// Pauseable reports whether a pause stops the server.
func (s *Server) Pauseable() bool { return s.base.Pauseable }

// Draining returns a channel that is closed when the server that is handling a
// call begins to drain. A stream that would not end by itself selects on it.
// For any other context it is nil.
func Draining(ctx context.Context) <-chan struct{} { return serving.Draining(ctx) }
