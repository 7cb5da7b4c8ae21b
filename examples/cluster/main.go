//go:build !js

// Command cluster starts etcd and three nodes on loopback, and restarts each
// in turn with SIGTERM while it sends them requests. It needs etcd on the PATH.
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
	dir := flag.String("dir", ".", "where a node keeps its counters")
	flag.Parse()

	if *endpoint != "" {
		if err := serve(*endpoint, *dir); err != nil {
			log.Fatal(err)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demonstrate(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
