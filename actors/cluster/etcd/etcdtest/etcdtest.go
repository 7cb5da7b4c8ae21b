//go:build !js

// Package etcdtest runs a throwaway etcd on loopback, for tests and demonstrations.
package etcdtest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/curtain/curtain/internal/ports"
)

// A Server is one etcd process, with its data in a temporary folder.
type Server struct {
	Endpoint string      // the host and port for clients
	Process  *os.Process // for a test to freeze or kill

	program, dir string
	args         []string
	log          bytes.Buffer
	exited       chan struct{}
	proxy        *peerProxy
}

// Start runs the etcd on the PATH, on free ports, and returns when it answers.
// If the PATH has no etcd, the error matches [exec.ErrNotFound].
func Start(ctx context.Context) (*Server, error) {
	// A lone member has no peer to wait for, so its election can be quick.
	servers, err := StartCluster(ctx, 1, "--heartbeat-interval", "20", "--election-timeout", "100")
	if err != nil {
		return nil, err
	}
	return servers[0], nil
}

// A Cluster is the members of one etcd.
type Cluster []*Server

// StartCluster is [Start] for several members. Each member is given the flags.
func StartCluster(ctx context.Context, members int, flags ...string) (c Cluster, err error) {
	program, err := exec.LookPath("etcd")
	if err != nil {
		return nil, err
	}
	addresses, err := ports.Free(2 * members)
	if err != nil {
		return nil, err
	}
	proxies := startPeerProxies(addresses[members:])
	var peers []string
	for i, p := range proxies {
		peers = append(peers, fmt.Sprintf("m%d=%s", i, p.URL))
	}
	for i := range members {
		client, peer := "http://"+addresses[i], "http://"+addresses[members+i]
		s := &Server{Endpoint: addresses[i], program: program, proxy: proxies[i], args: append([]string{
			"--name", fmt.Sprint("m", i), "--initial-cluster", strings.Join(peers, ","), "--log-level", "error",
			"--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", proxies[i].URL,
		}, flags...)}
		c = append(c, s)
	}
	if err := c.Empty(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// launch starts a process on the server's data folder, and does not wait for an answer.
func (s *Server) launch() error {
	cmd := exec.Command(s.program, append([]string{"--data-dir", s.dir}, s.args...)...)
	s.log.Reset()
	cmd.Stdout, cmd.Stderr = &s.log, &s.log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.Process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the error only reports the kill
	}()
	return nil
}

// kill ends the server's process, if there is one, and waits for the exit.
func (s *Server) kill() {
	if s.Process != nil {
		_ = s.Process.Kill() // the process may have ended already
		<-s.exited
	}
}

// awaitReady waits up to a minute for every member to answer. The error has the log of the
// member that did not.
func (c Cluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, s := range c {
		for err := s.ping(ctx); err != nil; err = s.ping(ctx) {
			select {
			case <-time.After(10 * time.Millisecond):
				continue
			case <-ctx.Done():
			case <-s.exited:
			}
			s.kill()
			return fmt.Errorf("etcd did not start: %w\n%s", err, &s.log)
		}
	}
	return nil
}

// ping reads a key. Because gRPC waits a second after a refused connection, ping first
// tries a plain dial.
func (s *Server) ping(ctx context.Context) error {
	conn, err := net.Dial("tcp", s.Endpoint)
	if err != nil {
		return err
	}
	_ = conn.Close()
	client, err := clientv3.New(s.Config())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err = client.Get(ctx, "ready")
	return err
}

// Config is a client's configuration for the server.
func (s *Server) Config() clientv3.Config { return Cluster{s}.Config() }

// Config is a client's configuration for all the members.
func (c Cluster) Config() clientv3.Config {
	config := clientv3.Config{Logger: zap.NewNop()}
	for _, s := range c {
		config.Endpoints = append(config.Endpoints, s.Endpoint)
	}
	return config
}

// Restart kills the process, and returns when a new one answers with the same data.
func (s *Server) Restart(ctx context.Context) error {
	s.kill()
	if err := s.launch(); err != nil {
		return err
	}
	return Cluster{s}.awaitReady(ctx)
}

// Empty kills every member, and returns when they answer again with no data.
func (c Cluster) Empty(ctx context.Context) (err error) {
	for _, s := range c {
		s.erase()
	}
	for _, s := range c {
		if s.dir, err = os.MkdirTemp("", "etcd"); err != nil {
			return err
		}
		if err := s.launch(); err != nil {
			return err
		}
	}
	return c.awaitReady(ctx)
}

// CutOff ends the member's traffic with its peers, or lets it go on. The member still answers clients.
func (s *Server) CutOff(cut bool) { s.proxy.cutOff(cut) }

// erase kills the process, and removes the server's data.
func (s *Server) erase() {
	s.kill()
	_ = os.RemoveAll(s.dir)
}

// Close ends the process, and removes its data.
func (s *Server) Close() {
	s.erase()
	s.proxy.close()
}

// Close closes every member.
func (c Cluster) Close() {
	for _, s := range c {
		s.Close()
	}
}
