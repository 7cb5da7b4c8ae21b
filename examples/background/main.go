// Background is an app that follows a feed over a WebSocket. It goes to the
// background and comes back, as on a phone, and shows what stopped, what kept
// running, and that no item was lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/curtain/curtain/pause/mobile"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

const allowed = 5 // the seconds that a phone gives an app on its way to the background

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "background")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// The server stands for a machine far away, so it has a runtime of its own.
	feed := newFeedServer()
	far := runtime.New(runtime.WithLogger(warnings))
	server := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: feed.routes(), ReadHeaderTimeout: time.Second})
	far.Add("server", server)
	if err := far.Start(ctx); err != nil {
		return err
	}
	defer far.Close(ctx)

	a := newApp(fmt.Sprint("http://", server.Addr()), filepath.Join(dir, "journal"))
	if err := visit(a, feed, out); err != nil {
		return err
	}
	published, _ := feed.latest()
	return a.journal.verify(out, published)
}

// completion is what a host app would implement in Kotlin or Swift.
type completion chan error

func (c completion) Done(err error) { c <- err }

// visit plays the host: it makes the calls that the OS's callbacks would, while the feed goes on.
func visit(a *app, feed *feedServer, out io.Writer) (err error) {
	host, done := mobile.New(a.rt), make(completion)
	defer func() {
		host.Terminate(allowed, done)
		err = errors.Join(err, <-done)
	}()

	fmt.Fprintf(out, "%-10s %7s %5s %5s %5s  %s\n", "", "sockets", "items", "polls", "beats", "running")
	for _, stage := range []struct {
		name  string
		enter func(mobile.Completion)
	}{
		{"started", host.Start},
		{"background", func(done mobile.Completion) { host.Background(allowed, done) }},
		{"foreground", host.Foreground},
	} {
		items := a.badge.Load() // before the resume brings the backlog
		stage.enter(done)
		if err := <-done; err != nil {
			return err
		}
		polls, beats := a.polls.Load(), a.beats.Load()
		for range 50 {
			feed.publish()
			time.Sleep(10 * time.Millisecond)
		}
		published, _ := feed.latest()
		a.catchUp(published)
		fmt.Fprintf(out, "%-10s %7d %5d %5d %5d  %v\n", stage.name, feed.sockets.Load(),
			a.badge.Load()-items, a.polls.Load()-polls, a.beats.Load()-beats, a.rt.Running())
	}
	return nil
}
