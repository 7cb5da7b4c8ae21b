//go:build !js

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// stepGap is the time between two steps of the demonstration.
const stepGap = 300 * time.Millisecond

func demonstrate(ctx context.Context) error {
	server, err := etcdtest.Start(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("this example needs etcd on the PATH: see https://etcd.io/docs/latest/install/")
	}
	if err != nil {
		return err
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "counters")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// This process hosts no counters, and only sends requests.
	node := newNode(server.Endpoint)
	traffic := &traffic{counters: cluster.Remote[int, Add](node, "counter")}
	rt := runtime.New(quiet)
	var nodes [3]*process
	for i := range nodes {
		nodes[i] = &process{name: nodeName(i), args: []string{"-etcd", server.Endpoint, "-database", filepath.Join(dir, "counters.db")}}
		rt.Add(nodeName(i), nodes[i])
	}
	rt.Add("cluster", node)
	rt.Add("traffic", runtime.Func(traffic.run), runtime.Phase(phases.Ingress)) // first to stop
	// This Close is for an early return, whose own error matters more.
	defer rt.Close(ctx)
	if err := rt.Start(ctx); err != nil {
		return err
	}
	if err := restartEach(ctx, rt); err != nil {
		return err
	}
	if err := nodes[0].kill(); err != nil {
		return err
	}
	killed := time.Now()
	time.Sleep(stepGap)
	if err := rt.StopComponent(ctx, "traffic"); err != nil { // waits for the requests in flight
		return err
	}
	fmt.Printf("every key had answered %v after the kill, with a TTL of %v\n", time.Since(killed).Round(100*time.Millisecond), ttl)

	tally, err := traffic.tally(ctx)
	if err := errors.Join(err, rt.Close(ctx)); err != nil {
		return err
	}
	return tally.report()
}

func nodeName(i int) string { return fmt.Sprint("node ", i+1) }

// restartEach stops each node with SIGTERM and starts it again, one node at a time.
func restartEach(ctx context.Context, rt *runtime.Runtime) error {
	defer time.Sleep(stepGap)
	for i := range 3 {
		for _, step := range []func(context.Context, string) error{rt.StopComponent, rt.StartComponent} {
			time.Sleep(stepGap)
			if err := errors.Join(ctx.Err(), step(ctx, nodeName(i))); err != nil {
				return err
			}
		}
	}
	return nil
}

// A process is a node in a process of its own, as a component of the demonstration.
type process struct {
	name   string
	args   []string
	cmd    *exec.Cmd
	killed atomic.Bool
}

func (p *process) Start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	began := time.Now()
	p.cmd = exec.CommandContext(ctx, self, p.args...)
	p.cmd.Stderr = os.Stderr
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	if !bufio.NewScanner(out).Scan() {
		return errors.Join(errors.New("it ended before it had joined"), p.cmd.Wait())
	}
	fmt.Printf("%s started and joined in %v\n", p.name, time.Since(began).Round(time.Millisecond))
	return nil
}

func (p *process) kill() error {
	p.killed.Store(true)
	if err := p.cmd.Process.Kill(); err != nil {
		return err
	}
	_ = p.cmd.Wait() // the error says only that the process was killed
	fmt.Printf("%s was killed with SIGKILL\n", p.name)
	return nil
}

func (p *process) Stop(context.Context) error {
	if p.killed.Load() {
		return nil
	}
	began := time.Now()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	if err := p.cmd.Wait(); err != nil {
		return err
	}
	fmt.Printf("%s left on SIGTERM in %v\n", p.name, time.Since(began).Round(time.Millisecond))
	return nil
}
