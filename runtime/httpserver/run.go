package httpserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/internal/serving"
)

// A run is the server from one start to its stop.
type run struct {
	settings *http.Server
	server   *http.Server
	handler  http.Handler
	loop     *serving.Loop

	life context.Context // cancels the requests
	end  context.CancelCauseFunc

	conns   sync.Map      // of *conn, by what Accept returned
	leaving atomic.Bool   // the drain has begun, or is about to
	changed chan struct{} // wakes the drain
}

type connKey struct{}

func newRun(settings *http.Server) *run {
	r := &run{settings: settings, server: clone(settings), handler: settings.Handler, changed: make(chan struct{}, 1)}
	if r.handler == nil {
		r.handler = http.DefaultServeMux
	}
	r.server.Handler, r.server.ConnContext, r.server.ConnState = r, r.connContext, r.connState
	return r
}

// clone copies by reflection, so as to miss no field of a later Go.
func clone(settings *http.Server) *http.Server {
	server := new(http.Server)
	for field, value := range reflect.ValueOf(settings).Elem().Fields() {
		if field.IsExported() {
			reflect.ValueOf(server).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	// Serve writes to these two.
	server.TLSConfig, server.TLSNextProto = settings.TLSConfig.Clone(), maps.Clone(settings.TLSNextProto)
	return server
}

func (r *run) speaksTLS() bool {
	c := r.settings.TLSConfig
	return c != nil && (len(c.Certificates) > 0 || c.GetCertificate != nil || c.GetConfigForClient != nil)
}

func (r *run) address() string {
	if r.speaksTLS() {
		return cmp.Or(r.settings.Addr, ":https")
	}
	return cmp.Or(r.settings.Addr, ":http")
}

func (r *run) start(ctx context.Context, l net.Listener) (err error) {
	parent := context.Background()
	if r.settings.BaseContext != nil {
		parent = r.settings.BaseContext(l)
	}
	r.life, r.end = context.WithCancelCause(parent)
	r.loop, err = serving.Serve(ctx, l, func(base context.Context) error {
		r.server.BaseContext = func(net.Listener) context.Context { return scope.Join(r.life, base) }
		if r.speaksTLS() {
			return r.server.ServeTLS(listener{l, r}, "", "")
		}
		return r.server.Serve(listener{l, r})
	})
	if err != nil {
		r.end(err)
	}
	return err
}

// ServeHTTP is all that is added to a request's path.
func (r *run) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	c := req.Context().Value(connKey{}).(*conn)
	slot, ok := c.begin(req)
	if !ok {
		panic(http.ErrAbortHandler) // no response could reach the client
	}
	defer c.finish(slot)
	// A client that is told to leave cannot be caught sending as its connection closes.
	if r.leaving.Load() && req.ProtoMajor == 1 && req.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close")
	}
	r.handler.ServeHTTP(w, req)
}

func (r *run) connContext(ctx context.Context, nc net.Conn) context.Context {
	c := r.find(nc)
	c.outer = nc
	if r.settings.ConnContext != nil {
		ctx = r.settings.ConnContext(ctx, unwrap(nc))
	}
	return context.WithValue(ctx, connKey{}, c)
}

func (r *run) connState(nc net.Conn, state http.ConnState) {
	if r.settings.ConnState != nil {
		r.settings.ConnState(unwrap(nc), state)
	}
	if c := r.find(nc); c != nil {
		c.enter(state)
	}
}

// find returns the record of a connection that net/http names.
func (r *run) find(nc net.Conn) *conn {
	inner := nc
	if secure, ok := nc.(*tls.Conn); ok {
		inner = secure.NetConn()
	}
	if c, ok := inner.(*conn); ok {
		return c
	}
	found, _ := r.conns.Load(nc)
	c, _ := found.(*conn)
	return c
}

// unwrap gives the user's hooks the type that their listener returned.
func unwrap(nc net.Conn) net.Conn {
	if c, ok := nc.(*conn); ok {
		return c.Conn
	}
	return nc
}

func (r *run) all(yield func(*conn) bool) {
	r.conns.Range(func(_, c any) bool { return yield(c.(*conn)) })
}
