//go:build !js

// Command cluster runs durable counters on three nodes on loopback. While it
// sends them requests, it restarts each with SIGTERM, and then kills one. It
// needs etcd on the PATH.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	log.SetFlags(0)
	endpoint := flag.String("etcd", "", "be one node, of the cluster at this etcd")
	database := flag.String("database", "counters.db", "the SQLite file that the nodes share")
	flag.Parse()

	if *endpoint != "" {
		if err := serve(*endpoint, *database); err != nil {
			log.Fatal(err)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demonstrate(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
