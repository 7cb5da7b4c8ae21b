//go:build !js

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/runtime"
)

// Add adds one, and is answered with the count.
type Add struct{ Reply actors.Reply[int] }

// A counter is an ordinary actor. Its file stands for a database that every node can reach.
type counter struct {
	file  string
	count int
}

func (c *counter) OnStart(context.Context) (err error) {
	c.count, err = load(c.file)
	return err
}

func (c *counter) Receive(_ context.Context, add Add) error {
	c.count++
	add.Reply.Send(c.count)
	return nil
}

func (c *counter) OnStop(context.Context) error {
	return os.WriteFile(c.file, []byte(strconv.Itoa(c.count)), 0o600)
}

func load(file string) (int, error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

func fileOf(dir string, key int) string { return filepath.Join(dir, fmt.Sprint("counter-", key)) }

// quiet logs only what goes wrong.
var quiet = runtime.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))

// serve is one node, until SIGTERM.
func serve(endpoint, dir string) error {
	node := cluster.New("demo", etcd.Provider(clientv3.Config{Endpoints: []string{endpoint}}))
	cluster.NewGroup(node, "counter", func(key int) actors.Actor[Add] {
		return &counter{file: fileOf(dir, key)}
	})

	rt := runtime.New(quiet)
	rt.Add("cluster", node)
	rt.Add("announce", runtime.Hooks{OnStart: func(context.Context) error {
		_, err := fmt.Println("joined")
		return err
	}})
	return rt.Run(context.Background())
}
