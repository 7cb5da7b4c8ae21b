package idle_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/curtain/curtain/pause/idle"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

func Example() {
	ctx, rt, quiet := context.Background(), runtime.New(), 10*time.Millisecond
	defer rt.Close(ctx)
	asleep := make(chan struct{}, 1)
	rt.Add("pool", runtime.Hooks{OnStop: func(context.Context) error {
		select {
		case asleep <- struct{}{}:
		default:
		}
		return nil
	}})
	routes := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fmt.Println("serving with", rt.Running()) })

	watch := idle.New(rt, quiet)
	api := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: watch.Middleware(routes)})
	rt.Add("idle", watch)
	rt.Add("api", api)

	if err := rt.Start(ctx); err != nil {
		log.Panic(err)
	}
	<-asleep
	fmt.Println(rt.Holds()[0].Reason)
	resp, err := http.Get(fmt.Sprint("http://", api.Addr()))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	// Output:
	// idle
	// serving with [api idle pool]
}
