// Package clustertest runs a cluster in one process, with no etcd and no
// sockets, where a test can kill, freeze or cut off a node.
//
// Its nodes are real ones, down to gRPC. Only etcd and the network are made in
// memory. Under [testing/synctest] they run on fake time, so that waiting out a
// lease of ten seconds takes a few milliseconds.
package clustertest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/internal/backend"
	"github.com/curtain/curtain/internal/cond"
)

// TTL is that of the cluster's leases, as in package etcd, unless [WithTTL] gives another.
const TTL = 10 * time.Second

// An Option changes a cluster's defaults.
type Option func(*Cluster)

// WithTTL sets the TTL, and with it all the nodes' times. A node renews its
// lease twenty times in a TTL, so a test that covers days runs faster with a long one.
func WithTTL(ttl time.Duration) Option { return func(c *Cluster) { c.ttl = ttl } }

// A Cluster is an etcd and a network. Its methods name nodes as
// [Cluster.NewNode] did, and panic at any other name.
type Cluster struct {
	ttl     time.Duration
	etcd    *etcd
	changed cond.Signal // any fault

	mu          sync.Mutex
	machines    map[string]*machine
	partitioned map[[2]string]bool
	stalled     bool
}

// A machine is one node's process and its connection to the network. The cluster's lock guards it.
type machine struct {
	cluster  *Cluster
	name     string
	process  context.Context
	kill     context.CancelFunc
	listener *listener // nil while it does not listen

	frozen, noEtcd, noPeers bool
}

// New returns a cluster with no nodes. Give it the test's context: when that
// ends, which is before the test's runtimes close, the cluster heals so that they can.
func New(ctx context.Context, opts ...Option) *Cluster {
	c := &Cluster{ttl: TTL, etcd: newEtcd(), machines: map[string]*machine{}, partitioned: map[[2]string]bool{}}
	for _, opt := range opts {
		opt(c)
	}
	context.AfterFunc(ctx, c.Heal)
	return c
}

// NewNode returns a node to add to a runtime of its own. Its address is its
// name. The name of a node that has been killed, or has left, can be used again.
func (c *Cluster) NewNode(name string, opts ...cluster.Option) *cluster.Node {
	m := &machine{cluster: c, name: name}
	m.process, m.kill = context.WithCancel(context.Background())
	c.change(func() { c.machines[name] = m })
	return cluster.New("test", m, opts...)
}

// Kill ends a node as SIGKILL would. Its connections break, its actors get no
// OnStop, and its lease is left to run out. The messages that they had become dead
// letters. The rest of its runtime goes on until the test closes it.
func (c *Cluster) Kill(name string) {
	c.alter(name, func(m *machine) { m.kill() })
}

// Freeze stops a node as SIGSTOP would, until [Cluster.Heal]. It sends and
// receives nothing, notices nothing, and its ordinary actors begin no message
// and no hook. Code that is already running does go on.
func (c *Cluster) Freeze(name string) {
	c.alter(name, func(m *machine) { m.frozen = true })
}

// CutOff holds up all of a node's traffic, with etcd and its peers, until [Cluster.Heal].
func (c *Cluster) CutOff(name string) {
	c.alter(name, func(m *machine) { m.noEtcd, m.noPeers = true, true })
}

// CutOffFromEtcd holds up a node's traffic with etcd, until [Cluster.Heal].
func (c *Cluster) CutOffFromEtcd(name string) {
	c.alter(name, func(m *machine) { m.noEtcd = true })
}

// Partition holds up the traffic between two nodes, until [Cluster.Heal].
func (c *Cluster) Partition(a, b string) {
	c.alter(a, func(*machine) { c.partitioned[[2]string{a, b}] = true })
	c.alter(b, func(*machine) { c.partitioned[[2]string{b, a}] = true })
}

// StallEtcd has etcd answer no one, until [Cluster.Heal]. Its leases still run out.
func (c *Cluster) StallEtcd() { c.change(func() { c.stalled = true }) }

// EmptyEtcd has etcd lose all its keys and leases.
func (c *Cluster) EmptyEtcd() { c.etcd.empty() }

// Heal ends every freeze, cut, partition and stall.
func (c *Cluster) Heal() {
	c.change(func() {
		c.stalled = false
		clear(c.partitioned)
		for _, m := range c.machines {
			m.frozen, m.noEtcd, m.noPeers = false, false, false
		}
	})
}

func (c *Cluster) alter(name string, alter func(*machine)) {
	c.change(func() {
		if c.machines[name] == nil {
			panic(fmt.Sprintf("clustertest: the cluster has no node %q", name))
		}
		alter(c.machines[name])
	})
}

func (c *Cluster) change(change func()) {
	defer c.changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// await waits until nothing blocks what the machine is about to do. It fails if the machine is killed.
func (m *machine) await(ctx context.Context, blocked func() bool) error {
	c := m.cluster
	err := c.changed.Until(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return m.process.Err() != nil || !m.frozen && !blocked()
	})
	if m.process.Err() != nil {
		return fmt.Errorf("%s has been killed: %w", m.name, net.ErrClosed)
	}
	return err
}

// Backend implements [cluster.Provider].
func (m *machine) Backend() (backend.Backend, error) {
	if m.cluster.ttl < time.Second {
		return backend.Backend{}, fmt.Errorf("clustertest: the TTL must be a second or more, not %v", m.cluster.ttl)
	}
	return backend.Backend{
		TTL:     m.cluster.ttl,
		Open:    func() backend.Store { return store{m, m.cluster.etcd} },
		Listen:  m.listen,
		Dial:    m.dial,
		Now:     m.now,
		Process: m.process,
	}, nil
}

// now is how a freeze takes hold: a node reads the clock before each message, hook and decision.
func (m *machine) now() time.Time {
	_ = m.await(context.Background(), func() bool { return false }) // a killed node is told otherwise
	return time.Now()
}
