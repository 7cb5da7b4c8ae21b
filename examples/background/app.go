package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/runtime"
)

var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// An item is one entry of the feed. Items are numbered from 1.
type item struct{ Number int64 }

// An app has no code of its own for going to the background.
type app struct {
	rt       *runtime.Runtime
	server   string
	journal  *journal
	badge    badge
	registry registry

	seen         atomic.Int64 // the last item that every handler has had
	polls, beats atomic.Int64
}

func newApp(server, journalPath string) *app {
	a := &app{rt: runtime.New(runtime.WithLogger(warnings)), server: server, journal: &journal{path: journalPath}}
	add := func(name string, c runtime.Component, opts ...runtime.ComponentOption) {
		a.rt.Add(name, c, opts...)
		a.registry.components = append(a.registry.components, c)
	}
	add("registry", &a.registry)
	add("journal", a.journal)
	add("badge", &a.badge)
	add("feed", runtime.Func(a.follow))
	add("poller", runtime.Func(schedule.Every(100*time.Millisecond, a.poll)))
	add("heartbeat", runtime.Func(schedule.Every(50*time.Millisecond, a.beat)), runtime.NotPauseable())
	return a
}

// follow is called anew at each resume, and asks for the feed from where it left off.
func (a *app) follow(ctx context.Context) error {
	conn, _, err := websocket.Dial(ctx, fmt.Sprintf("%s/feed?after=%d", a.server, a.seen.Load()), nil) //nolint:bodyclose // the connection owns it
	if err != nil {
		return err
	}
	defer conn.CloseNow() //nolint:errcheck // a cancelled read has closed it already
	for {
		var next item
		if err := wsjson.Read(ctx, conn, &next); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if err := a.registry.dispatch(next); err != nil {
			return err
		}
		a.seen.Store(next.Number)
	}
}

func (a *app) poll(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.server+"/status", nil)
	if err != nil {
		return err
	}
	req.Close = true // so that no idle connection stays open in the background
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	a.polls.Add(1)
	return resp.Body.Close()
}

func (a *app) beat(context.Context) error {
	a.beats.Add(1)
	return nil
}

// catchUp waits until the app has seen that item, or until the app is not running.
func (a *app) catchUp(number int64) {
	for a.rt.IsRunning() && a.seen.Load() < number {
		time.Sleep(time.Millisecond)
	}
}
