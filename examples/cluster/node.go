//go:build !js

package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/runtime"
)

// ttl is short, so that the demonstration does not wait ten seconds for the node that it kills.
const ttl = 3 * time.Second

func newNode(endpoint string) *cluster.Node {
	return cluster.New("demo", etcd.Provider(clientv3.Config{Endpoints: []string{endpoint}}, etcd.TTL(ttl)))
}

// Add adds to a counter, and is answered with the count.
type Add struct {
	N     int
	Reply actors.Reply[int]
}

// quiet logs only what goes wrong.
var quiet = runtime.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))

// serve is one node, until SIGTERM. Nodes on one machine can share a SQLite
// file. On several, they share a PostgreSQL database.
func serve(endpoint, database string) error {
	node := newNode(endpoint)
	store := sqlite.New(database)
	rt := runtime.New(quiet)

	counters := durable.NewGroup(store, "counter", func(_ context.Context, _ int, count *int, add Add) error {
		*count += add.N
		add.Reply.Send(*count)
		return nil
	})
	cluster.Host(node, counters) // in place of rt.Add("counters", counters)

	rt.Add("store", store)
	rt.Add("cluster", node)
	rt.Add("announce", runtime.Hooks{OnStart: func(context.Context) error {
		_, err := fmt.Println("joined")
		return err
	}})
	return rt.Run(context.Background())
}
