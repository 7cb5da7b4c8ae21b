package httpserver_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestEveryStopWaitsForTheShutdownHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := new(http.Server)
		srv.RegisterOnShutdown(func() { time.Sleep(time.Second) })
		srv.RegisterOnShutdown(func() { time.Sleep(2 * time.Second) })
		rt := servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listen(new(pipeListener).open), httpserver.Pauseable()))
		began := time.Now()
		check.NoError(t, rt.Restart(t.Context()))
		check.NoError(t, rt.Close(t.Context()))
		check.Equal(t, "two stops took", time.Since(began), 4*time.Second)
	})
}

func TestAHookThatAHandlerRegistersIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l pipeListener
		rt := servertest.StartAsAPI(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			r.Context().Value(http.ServerContextKey).(*http.Server).RegisterOnShutdown(func() { time.Sleep(time.Second) })
		})}, httpserver.Listen(l.open)))
		c, _ := l.dial(t.Context(), "", "")
		fmt.Fprint(c, getRoot)
		readStatus(t, c)
		c.Close()
		began := time.Now()
		check.NoError(t, rt.Close(t.Context()))
		check.Equal(t, "the stop took", time.Since(began).Round(time.Second), time.Second)
	})
}

func TestAHookThatHangsOrPanicsIsReported(t *testing.T) {
	for want, hook := range map[string]func(){
		"shutdown hooks running: 1":  func() { time.Sleep(time.Minute) },
		"shutdown hook: panic: boom": func() { panic("boom") },
	} {
		synctest.Test(t, func(t *testing.T) {
			srv := new(http.Server)
			srv.RegisterOnShutdown(hook)
			check.ErrorContains(t, servertest.StartAsAPI(t, httpserver.New(srv, httpserver.Listen(new(pipeListener).open))).Close(t.Context()), want)
			time.Sleep(time.Minute)
		})
	}
}
