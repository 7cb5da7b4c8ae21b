package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/internal/serving"
)

const (
	// settle is how long what is on its way gets to arrive: the request of a
	// client that has just connected or been answered, and an HTTP/2 GOAWAY.
	settle = time.Millisecond
	// linger is how long net/http reckons that a response takes to reach its client.
	linger = time.Second
)

func (r *run) Drain(ctx context.Context) error {
	defer r.end(scope.ErrStopping)
	r.leaving.Store(true)
	failure := r.loop.Close(ctx)
	r.await(ctx, func(c *conn) bool { return !c.expectsRequest() })

	// Shutdown polls, so it is used only for what it does first: it turns off
	// keep-alives, closes idle HTTP/1 connections, sends GOAWAY and runs hooks.
	noWait, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = r.server.Shutdown(noWait), r.settings.Shutdown(noWait)

	var closing sync.WaitGroup
	defer closing.Wait()
	goAway := time.Now().Add(settle)
	drained := r.await(ctx, func(c *conn) bool {
		if dismiss := c.dismissal(time.Now().After(goAway)); dismiss != nil {
			closing.Go(dismiss) // it may have to wait for a write
		}
		return false // one that is done is no longer listed
	})
	if drained {
		return failure
	}
	err := fmt.Errorf("%s: %w", r.Explain(), context.Cause(ctx))
	for c := range r.all {
		c.cut()
	}
	return errors.Join(failure, err)
}

// await reports whether every connection was done before ctx ended. It looks
// whenever one changes, and once more when that change has settled.
func (r *run) await(ctx context.Context, done func(*conn) bool) bool {
	settled := time.After(settle)
	for {
		pending := false
		for c := range r.all {
			pending = !done(c) || pending
		}
		if !pending || ctx.Err() != nil {
			return !pending
		}
		select {
		case <-r.changed:
			settled = time.After(settle)
		case <-settled:
		case <-ctx.Done():
		}
	}
}

func (r *run) wake() {
	if r.leaving.Load() {
		select {
		case r.changed <- struct{}{}:
		default:
		}
	}
}

// expectsRequest reports whether closing c now might race with a request that
// the client would not know to send again.
func (c *conn) expectsRequest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.state == http.StateNew || c.state == http.StateIdle && c.major == 1
	arrived := c.state == http.StateActive && c.major == 0 // and has yet to reach its handler
	return (waiting || arrived) && time.Since(c.since) < settle
}

// dismissal returns how to end c, if it has no request under way and net/http
// would wait for it all the same: a silent connection, or an idle HTTP/2 one.
func (c *conn) dismissal(goAwaySent bool) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := c.state == http.StateIdle && c.major != 1 && goAwaySent
	switch {
	case c.closed || c.requests.Len() > 0:
		return nil
	case c.state == http.StateNew, idle && c.major == 0:
		c.closed = true
		return c.cut
	case !idle || c.flushed.Load() != c.lull.Load():
		return nil
	}
	c.closed = true
	delivered := time.Since(c.since) > linger
	return func() {
		// Closing a socket that the client still writes to discards what it has
		// yet to deliver. So after a recent response, the client closes first.
		if err := closeWrite(c.outer); err != nil || delivered {
			c.cut()
		}
	}
}

// cut closes the connection beneath any TLS, which would first try to write.
func (c *conn) cut() {
	if c.opaque {
		_ = c.Conn.(*tls.Conn).NetConn().Close()
		return
	}
	_ = c.Close()
}

func (r *run) Explain() string {
	var requests []request
	hijacked, sending := 0, 0
	for c := range r.all {
		c.mu.Lock()
		requests = slices.AppendSeq(requests, c.requests.All())
		if c.state == http.StateHijacked {
			hijacked++
		} else if c.requests.Len() == 0 && c.major != 0 && r.leaving.Load() {
			sending++
		}
		c.mu.Unlock()
	}
	names := make([]string, len(requests))
	for i, req := range requests {
		names[i] = req.method + " " + r.route(req)
	}
	text := serving.Describe(names)
	if hijacked > 0 {
		text += fmt.Sprintf("; hijacked connections: %d", hijacked)
	}
	if sending > 0 {
		text += fmt.Sprintf("; responses still being sent: %d", sending)
	}
	return text
}

// route matches the request again, since reading its Pattern would race with the mux.
func (r *run) route(req request) string {
	if mux, ok := r.handler.(*http.ServeMux); ok {
		_, pattern := mux.Handler(&http.Request{Method: req.method, Host: req.host, URL: &url.URL{Path: req.path}})
		if i := strings.IndexByte(pattern, '/'); i >= 0 {
			return pattern[i:]
		}
	}
	return req.path
}
