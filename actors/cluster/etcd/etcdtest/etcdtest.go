//go:build !js

// Package etcdtest runs a throwaway etcd on loopback, for tests and demonstrations.
package etcdtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// A Server is one etcd process, with its data in a temporary folder.
type Server struct {
	Endpoint string      // its host and port
	Process  *os.Process // for a test to freeze or kill

	dir    string
	exited chan struct{}
}

// Start runs the etcd on the PATH, on free ports, and returns when it answers.
// If there is none, the error matches [exec.ErrNotFound].
func Start(ctx context.Context) (*Server, error) {
	program, err := exec.LookPath("etcd")
	if err != nil {
		return nil, err
	}
	client, peer, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "etcd")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "--data-dir", dir,
		"--listen-client-urls", "http://"+client, "--advertise-client-urls", "http://"+client,
		"--listen-peer-urls", "http://"+peer, "--initial-advertise-peer-urls", "http://"+peer,
		"--initial-cluster", "default=http://"+peer,
		"--heartbeat-interval", "20", "--election-timeout", "100") // it has only itself to elect
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	s := &Server{Endpoint: client, Process: cmd.Process, dir: dir, exited: make(chan struct{})}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	go func() {
		defer close(s.exited)
		defer cancel()
		_ = cmd.Wait() // it is killed
	}()
	if err := s.await(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("etcd did not start: %w\n%s", err, &log)
	}
	return s, nil
}

func freeAddresses() (first, second string, err error) {
	for _, address := range []*string{&first, &second} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", "", err
		}
		defer l.Close()
		*address = l.Addr().String()
	}
	return first, second, nil
}

// await dials by hand first, as gRPC waits a second after a refusal.
func (s *Server) await(ctx context.Context) error {
	for ctx.Err() == nil {
		if conn, err := net.Dial("tcp", s.Endpoint); err == nil {
			_ = conn.Close()
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	client, err := clientv3.New(s.Config())
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.Get(ctx, "ready")
	return err
}

// Config is a client's configuration for the server.
func (s *Server) Config() clientv3.Config {
	return clientv3.Config{Endpoints: []string{s.Endpoint}, Logger: zap.NewNop()}
}

// Close ends the process, and removes its data.
func (s *Server) Close() {
	_ = s.Process.Kill() // it may have ended already
	<-s.exited
	_ = os.RemoveAll(s.dir)
}
