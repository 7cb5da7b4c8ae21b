package httpserver_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	goruntime "runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

// pipes is a listener in memory. On fake time, it lets a test hit a moment
// that a socket reaches only by luck.
type pipes struct {
	conns chan net.Conn
	shut  func()
	lag   time.Duration // of each of the server's writes
}

func (p *pipes) open(context.Context) (net.Listener, error) {
	conns := make(chan net.Conn)
	p.conns = conns
	return &pipes{conns: conns, shut: sync.OnceFunc(func() { close(conns) })}, nil
}

func (p *pipes) Accept() (net.Conn, error) {
	if c, ok := <-p.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (p *pipes) Close() error { p.shut(); return nil }
func (*pipes) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p.conns <- lagging{server, p.lag}
	return client, nil
}

type lagging struct {
	net.Conn
	lag time.Duration
}

func (c lagging) Write(p []byte) (int, error) {
	time.Sleep(c.lag)
	return c.Conn.Write(p)
}

func TestARequestOnItsWayAsTheDrainBeginsIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l pipes
		rt := servertest.StartAsAPI(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(hello)}, httpserver.Listen(l.open)))
		c, _ := l.dial(t.Context(), "", "")
		defer c.Close()
		closed := servertest.BeginClose(rt)
		time.Sleep(time.Millisecond / 2)
		fmt.Fprint(c, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		response, _ := io.ReadAll(c)
		check.Equal(t, "answered", strings.HasPrefix(string(response), "HTTP/1.1 200"), true)
		check.NoError(t, closed())
	})
}

func TestAnHTTP2ResponseThatIsStillBeingWrittenIsNotCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, h2c := pipes{lag: 100 * time.Millisecond}, protocol{"h2c", "HTTP/2.0", false}
		srv, client := h2c.settings(t, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(2 * time.Second)
			w.WriteHeader(http.StatusNoContent)
		})
		client.Transport.(*http.Transport).DialContext = l.dial
		rt := servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listen(l.open)))
		answer := (&service{client: client, url: "http://pipe"}).get("/")
		time.Sleep(time.Second)
		synctest.Wait()
		check.NoError(t, rt.Close(t.Context()))
		check.Equal(t, "the client's error", answer(), "")
	})
}

func TestAClientThatIsStillSendingAnUnwantedBodyGetsItsResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l pipes
		rt := servertest.StartAsAPI(t, httpserver.New(&http.Server{Handler: http.NotFoundHandler()}, httpserver.Listen(l.open)))
		c, _ := l.dial(t.Context(), "", "")
		defer c.Close()
		fmt.Fprint(c, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\n")
		synctest.Wait()
		closed := servertest.BeginClose(rt)
		for range 10 {
			time.Sleep(300 * time.Millisecond)
			_, err := fmt.Fprint(c, "x")
			check.NoError(t, err)
		}
		check.Equal(t, "the status", readStatus(t, c), http.StatusNotFound)
		check.NoError(t, closed())
	})
}

func TestARunThatIsOverIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type base struct{ context.Context }
		var bases []weak.Pointer[base]
		srv := &http.Server{BaseContext: func(net.Listener) context.Context {
			b := &base{context.Background()}
			bases = append(bases, weak.Make(b))
			return b
		}}
		rt := servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listen(new(pipes).open), httpserver.Pauseable()))
		check.NoError(t, rt.Restart(t.Context()))
		synctest.Wait()
		goruntime.GC()
		check.Equal(t, "the first run's context", bases[0].Value(), nil)
	})
}
