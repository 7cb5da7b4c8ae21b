package main

import (
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/curtain/curtain/runtime/httpserver"
)

// A feedServer streams items, from any point in the past.
type feedServer struct {
	sockets atomic.Int64 // how many WebSockets are open

	mu    sync.Mutex
	count int64
	news  chan struct{} // closed at the next item
}

func newFeedServer() *feedServer { return &feedServer{news: make(chan struct{})} }

func (f *feedServer) publish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count++
	close(f.news)
	f.news = make(chan struct{})
}

// latest returns the number of the newest item, and a channel that is closed at the next item.
func (f *feedServer) latest() (int64, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count, f.news
}

func (f *feedServer) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /feed", f.stream)
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	return mux
}

func (f *feedServer) stream(w http.ResponseWriter, r *http.Request) {
	sent, err := strconv.ParseInt(r.FormValue("after"), 10, 64)
	if err != nil || sent < 0 {
		http.Error(w, "after must be the number of an item", http.StatusBadRequest)
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	defer conn.CloseNow() //nolint:errcheck // the client may have gone
	f.sockets.Add(1)
	defer f.sockets.Add(-1)

	ctx := conn.CloseRead(r.Context())
	for {
		latest, news := f.latest()
		for ; sent < latest; sent++ {
			if wsjson.Write(ctx, conn, item{Number: sent + 1}) != nil {
				return
			}
		}
		select {
		case <-news:
		case <-ctx.Done():
			return
		case <-httpserver.Draining(ctx):
			return
		}
	}
}
