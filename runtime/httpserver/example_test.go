package httpserver_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

// A stream that would never end by itself learns of the drain, and says goodbye.
func Example() {
	events := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "data: hello")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-httpserver.Draining(r.Context()):
			fmt.Fprintln(w, "data: reconnect elsewhere")
		case <-r.Context().Done():
		}
	}
	api := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: http.HandlerFunc(events)})

	rt := runtime.New()
	rt.Add("api", api)
	if err := rt.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	response, err := http.Get("http://" + api.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()

	fmt.Println("closed:", rt.Close(context.Background()))
	body, _ := io.ReadAll(response.Body)
	fmt.Print(string(body))
	// Output:
	// closed: <nil>
	// data: hello
	// data: reconnect elsewhere
}
