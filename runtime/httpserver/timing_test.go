package httpserver_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestARequestOnItsWayAsTheDrainBeginsIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l pipeListener
		rt := servertest.StartAsAPI(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(echoProtocol)}, httpserver.Listen(l.open)))
		c, _ := l.dial(t.Context(), "", "")
		defer c.Close()
		closed := servertest.BeginClose(rt)
		time.Sleep(time.Millisecond / 2)
		fmt.Fprint(c, getRoot)
		response, _ := io.ReadAll(c)
		check.Equal(t, "answered", strings.HasPrefix(string(response), "HTTP/1.1 200"), true)
		check.NoError(t, closed())
	})
}

func TestAnHTTP2ResponseThatIsStillBeingWrittenIsNotCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := pipeListener{lag: 100 * time.Millisecond}
		srv, client := plainH2.newServerAndClient(t, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(2 * time.Second)
			w.WriteHeader(http.StatusNoContent)
		})
		client.Transport.(*http.Transport).DialContext = l.dial
		rt := servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listen(l.open)))
		answer := beginGet(client, "http://pipe")
		synctest.Sleep(time.Second)
		check.NoError(t, rt.Close(t.Context()))
		check.Equal(t, "the client's error", answer(), "")
	})
}

func TestAClientThatIsStillSendingAnUnwantedBodyGetsItsResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l pipeListener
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

func TestAFinishedRunCanBeGarbageCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type base struct{ context.Context }
		var bases []weak.Pointer[base]
		srv := &http.Server{BaseContext: func(net.Listener) context.Context {
			b := &base{context.Background()}
			bases = append(bases, weak.Make(b))
			return b
		}}
		rt := servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listen(new(pipeListener).open), httpserver.Pauseable()))
		check.NoError(t, rt.Restart(t.Context()))
		synctest.Wait()
		goruntime.GC()
		check.Equal(t, "the first run's context", bases[0].Value(), nil)
	})
}
