package porting_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
)

// The service that is wired with fx and then with Curtain. It knows of neither.

// A Store keeps the visits.
type Store struct{ visits []string }

func NewStore() *Store { return new(Store) }

func (*Store) Open(context.Context) error {
	fmt.Println("store opened")
	return nil
}

func (s *Store) Close(context.Context) error {
	fmt.Println("store closed, with", s.visits)
	return nil
}

// A Recorder writes visits to the store in the background.
type Recorder struct {
	store  *Store
	visits chan string
}

func NewRecorder(store *Store) *Recorder { return &Recorder{store, make(chan string)} }

func (r *Recorder) ServeHTTP(_ http.ResponseWriter, req *http.Request) { r.visits <- req.URL.Path }

func (r *Recorder) Run(ctx context.Context) error {
	for {
		select {
		case visit := <-r.visits:
			r.store.visits = append(r.store.visits, visit)
		case <-ctx.Done():
			fmt.Println("recorder stopped")
			return nil
		}
	}
}

func NewServer(recorder *Recorder) *http.Server {
	return &http.Server{Addr: "localhost:0", Handler: recorder}
}

func visit(addr string) {
	response, err := http.Get("http://" + addr + "/home")
	check(err)
	check(response.Body.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
