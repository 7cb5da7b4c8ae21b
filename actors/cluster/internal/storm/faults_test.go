//go:build unix

package storm

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

// A storm is a running test, its cluster of processes, and the source of its random faults.
type storm struct {
	*testing.T
	*rand.Rand
	etcd     etcdtest.Cluster
	database string
	nodes    []*node        // the nodes that are running
	joined   int            // how many nodes have ever joined
	injected map[string]int // how often each fault has been injected
	underWay sync.WaitGroup // the faults that have not ended yet
}

// A node is a process. Its connections to etcd and from its peers go through relays, which
// a fault can cut.
type node struct {
	*exec.Cmd
	name      string
	toEtcd    []*testenv.Relay
	fromPeers *testenv.Relay
}

// join starts a node with a new name, and returns when the node has joined.
func (s *storm) join() {
	s.joined++
	listen := testenv.FreeAddrs(s, 1)[0]
	n := &node{name: fmt.Sprint("node-", s.joined), fromPeers: testenv.NewRelay(s, listen)}
	var endpoints []string
	for _, i := range s.Perm(len(s.etcd)) {
		relay := testenv.NewRelay(s, s.etcd[i].Endpoint)
		n.toEtcd, endpoints = append(n.toEtcd, relay), append(endpoints, relay.Address)
	}
	n.Cmd = exec.Command(os.Args[0], "node", n.name, s.database, listen, n.fromPeers.Address, strings.Join(endpoints, ","))
	n.Stderr = s.Output()
	out, err := n.StdoutPipe()
	check.NoError(s.T, errors.Join(err, n.Start()))
	s.Cleanup(n.kill)
	if !bufio.NewScanner(out).Scan() {
		s.Fatalf("%s did not join", n.name)
	}
	s.nodes = append(s.nodes, n)
}

func (n *node) kill() { _, _ = n.Process.Kill(), n.Wait() } // the process may have ended

// leave sends a node SIGTERM, and checks that the node exits cleanly.
func (s *storm) leave(n *node) {
	if err := errors.Join(n.Process.Signal(syscall.SIGTERM), n.Wait()); err != nil {
		s.Errorf("%s did not leave cleanly: %v", n.name, err)
	}
}

func (s *storm) anyNode() *node            { return s.nodes[s.IntN(len(s.nodes))] }
func (s *storm) anyEtcd() *etcdtest.Server { return s.etcd[s.IntN(len(s.etcd))] }

// takeNode takes a random node off the list of running nodes, for the caller to kill or
// stop. If that would leave fewer than two, another node joins first.
func (s *storm) takeNode() *node {
	if len(s.nodes) == 2 {
		s.join()
	}
	n := s.anyNode()
	s.nodes = slices.DeleteFunc(s.nodes, func(other *node) bool { return other == n })
	return n
}

// forAWhile turns a fault on, and returns. The fault is turned off after a random time of
// up to one and a half TTLs.
func (s *storm) forAWhile(set func(on bool)) {
	lasts := time.Duration(s.Int64N(int64(ttl * 3 / 2)))
	set(true)
	s.underWay.Go(func() {
		time.Sleep(lasts)
		set(false)
	})
}

// freeze returns a fault that stops a process with SIGSTOP.
func freeze(p *os.Process) func(bool) {
	return func(on bool) {
		signal := syscall.SIGCONT
		if on {
			signal = syscall.SIGSTOP
		}
		_ = p.Signal(signal) // the process may have been killed
	}
}

// cut returns a fault that holds up the traffic through the relays.
func cut(relays ...*testenv.Relay) func(bool) {
	return func(on bool) {
		for _, r := range relays {
			r.Cut(on)
		}
	}
}

type fault struct {
	name  string
	begin func()
}

// faults lists every kind of fault.
func (s *storm) faults() []fault {
	return []fault{
		{"join", func() {
			if s.join(); len(s.nodes) > 4 {
				s.leave(s.takeNode())
			}
		}},
		{"leave", func() { s.leave(s.takeNode()) }},
		{"kill", func() { s.takeNode().kill() }},
		{"freeze", func() { s.forAWhile(freeze(s.anyNode().Process)) }},
		{"cut from etcd", func() { s.forAWhile(cut(s.anyNode().toEtcd...)) }},
		{"cut from peers", func() { s.forAWhile(cut(s.anyNode().fromPeers)) }},
		{"cut from all", func() { n := s.anyNode(); s.forAWhile(cut(append(slices.Clone(n.toEtcd), n.fromPeers)...)) }},
		{"broken connections", func() { s.anyNode().fromPeers.Reset() }},
		{"etcd member hangs", func() { s.forAWhile(freeze(s.anyEtcd().Process)) }},
		{"etcd member cut off", func() { s.forAWhile(s.anyEtcd().CutOff) }},
		{"etcd member restarts", func() { check.NoError(s.T, s.anyEtcd().Restart(s.Context())) }},
		{"etcd stalls", func() {
			for _, member := range s.etcd {
				s.forAWhile(freeze(member.Process))
			}
		}},
		{"etcd emptied", func() { check.NoError(s.T, s.etcd.Empty(s.Context())) }},
	}
}

// injectFaults injects every kind of fault in a random order, and repeats that until d has
// passed. Faults overlap in pairs: after every second fault, it waits for both to end.
func (s *storm) injectFaults(d time.Duration) {
	var queue []fault
	for began, n := time.Now(), 1; time.Since(began) < d || len(queue) > 0 || n == 1; n++ {
		if len(queue) == 0 {
			queue = s.faults()
			s.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
		}
		s.Logf("%6.1f s: %s", time.Since(began).Seconds(), queue[0].name)
		s.injected[queue[0].name]++
		queue[0].begin()
		time.Sleep(time.Duration(s.Int64N(int64(time.Second))))
		if queue = queue[1:]; n%2 == 0 {
			s.underWay.Wait()
		}
	}
	s.underWay.Wait()
}
