// Hello is the smallest whole service: an API, an actor and a file. It runs
// until Ctrl-C, and then writes every order that it accepted before it exits.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

// A Ledger is an actor: it gets its messages one at a time.
type Ledger struct{ file *os.File }

// Receive writes an order down.
func (l *Ledger) Receive(_ context.Context, item string) error {
	_, err := fmt.Fprintf(l.file, "%q\n", item)
	return err
}

func serve(ctx context.Context, addr string) error {
	file, err := os.OpenFile("orders.txt", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	ledger := actors.New(func() actors.Actor[string] { return &Ledger{file} })

	routes := http.NewServeMux()
	routes.HandleFunc("POST /orders/{item}", func(w http.ResponseWriter, r *http.Request) {
		if err := ledger.Tell(r.Context(), r.PathValue("item")); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})

	rt := runtime.New()
	rt.Add("file", runtime.Closer(file))
	rt.Add("ledger", ledger)
	rt.Add("api", httpserver.New(&http.Server{Addr: addr, Handler: routes}))
	return rt.Run(ctx)
}

func main() {
	if err := serve(context.Background(), "localhost:8080"); err != nil {
		log.Fatal(err)
	}
}
