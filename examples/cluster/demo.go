//go:build !js

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

const (
	keys     = 30
	interval = 5 * time.Millisecond   // between a key's requests
	breather = 300 * time.Millisecond // between the steps of a restart
)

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

	// This process is a fourth node, which calls and hosts nothing.
	node := cluster.New("demo", etcd.Provider(server.Config()))
	traffic := &traffic{counters: cluster.Remote[int, Add](node, "counter")}
	rt := runtime.New(quiet)
	for i := range 3 {
		rt.Add(nodeName(i), &process{name: nodeName(i), args: []string{"-etcd", server.Endpoint, "-dir", dir}})
	}
	rt.Add("cluster", node)
	rt.Add("traffic", runtime.Func(traffic.run), runtime.Phase(phases.Ingress)) // first to stop
	if err = rt.Start(ctx); err == nil {
		err = restartEach(ctx, rt)
	}
	if err := errors.Join(err, rt.Close(ctx)); err != nil {
		return err
	}
	return traffic.report(dir)
}

func nodeName(i int) string { return fmt.Sprint("node ", i+1) }

func restartEach(ctx context.Context, rt *runtime.Runtime) error {
	defer time.Sleep(breather)
	for i := range 3 {
		for _, step := range []func(context.Context, string) error{rt.StopComponent, rt.StartComponent} {
			time.Sleep(breather)
			if err := errors.Join(ctx.Err(), step(ctx, nodeName(i))); err != nil {
				return err
			}
		}
	}
	return nil
}

// A process is a node in a process of its own, as a component of this one.
type process struct {
	name string
	args []string
	cmd  *exec.Cmd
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

func (p *process) Stop(context.Context) error {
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

// traffic has one sender for each key, which never sends a request again.
type traffic struct {
	counters       *cluster.Group[int, Add]
	sent, answered [keys]int
}

func (t *traffic) run(ctx context.Context) error {
	var senders sync.WaitGroup
	for key := range keys {
		senders.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(interval) {
				t.sent[key]++
				if err := t.add(scope.Grace(ctx), key); err != nil {
					log.Print(err)
				} else {
					t.answered[key]++
				}
			}
		})
	}
	senders.Wait()
	return nil
}

func (t *traffic) add(ctx context.Context, key int) error {
	_, err := cluster.Ask(ctx, t.counters.Ref(key), func(reply actors.Reply[int]) Add {
		return Add{Reply: reply}
	})
	return err
}

// report sets what was sent beside what the nodes saved.
func (t *traffic) report(dir string) error {
	var sent, answered, duplicated, lost int
	for key := range keys {
		saved, err := load(fileOf(dir, key))
		if err != nil {
			return err
		}
		sent, answered = sent+t.sent[key], answered+t.answered[key]
		duplicated, lost = duplicated+max(saved-t.sent[key], 0), lost+max(t.answered[key]-saved, 0)
	}
	fmt.Printf("sent %d, answered %d, duplicated %d\n", sent, answered, duplicated)
	if answered != sent || duplicated+lost > 0 {
		return fmt.Errorf("the counts do not agree; %d that were answered were not saved", lost)
	}
	return nil
}
