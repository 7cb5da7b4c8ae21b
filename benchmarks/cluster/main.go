// Command cluster times a remote ask beside plain Proto.Cluster's, and measures
// what an idle node costs as the cluster grows. Each node is a process on
// loopback. It needs etcd on the PATH, and Linux for the costs.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"

	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/benchmarks/internal/park"
)

func main() {
	log.SetFlags(0)
	role := flag.String("serve", "", "be one node, curtain or plain, until standard input ends")
	endpoint := flag.String("etcd", "", "that node's etcd")
	nodes := flag.Int("nodes", 0, "measure the cost of a node, in clusters of up to so many, in place of timing asks")
	parked := flag.Bool("parked", false, "give that node the idle goroutines of a real program, as when timing asks")
	flag.Parse()
	if *parked {
		park.Goroutines()
	}

	var err error
	if *role == "" {
		err = measure(*nodes)
	} else {
		err = serve(*role, *endpoint)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func measure(nodes int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server, err := etcdtest.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	if nodes > 0 {
		return measureCost(ctx, server, nodes)
	}
	return compareAsks(ctx, server.Endpoint)
}

// A child is a node in another process. The child prints one line when it has joined, and
// one line in answer to each line of its input.
type child struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

// spawn starts a child in the given role, and returns when the child has joined.
func spawn(ctx context.Context, role, endpoint string, flags ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, append(flags, "-serve", role, "-etcd", endpoint)...)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	c := &child{cmd, in, bufio.NewScanner(out)}
	if !c.out.Scan() {
		return nil, errors.Join(errors.New("a node did not join"), cmd.Wait())
	}
	return c, nil
}

// leave ends the child's input, and waits for the child to leave the cluster and exit.
func (c *child) leave() error { return errors.Join(c.in.Close(), c.cmd.Wait()) }

func (c *child) kill() { _, _ = c.cmd.Process.Kill(), c.cmd.Wait() }
