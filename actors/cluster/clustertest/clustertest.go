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

// TTL is how long the cluster's leases last, unless [WithTTL] sets another time.
// Package etcd has the same default.
const TTL = 10 * time.Second

// An Option changes a cluster's defaults.
type Option func(*Cluster)

// WithTTL sets the TTL, from which the nodes derive all their other times. A node renews
// its lease twenty times in a TTL, so a test that covers days runs faster with a long TTL.
func WithTTL(ttl time.Duration) Option { return func(c *Cluster) { c.ttl = ttl } }

// A Cluster is an etcd and a network. Its methods name nodes as
// [Cluster.NewNode] did, and panic at any other name.
type Cluster struct {
	ttl     time.Duration
	etcd    *etcd
	changed cond.Signal // notified when a fault begins or ends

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
	listener *listener // nil until the node listens

	frozen, noEtcd, noPeers bool
}

// New returns a cluster with no nodes. Give New the test's context. That context ends
// before the test's runtimes close, and the cluster then heals, so that no fault holds up
// a close.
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
	c.update(func() { c.machines[name] = m })
	return cluster.New("test", m, opts...)
}

// Kill ends a node as SIGKILL would. Its connections break, its actors get no
// OnStop, and its lease is left to run out. The messages that they had become dead
// letters. The rest of its runtime goes on until the test closes it.
func (c *Cluster) Kill(name string) {
	c.updateMachine(name, func(m *machine) { m.kill() })
}

// Freeze stops a node as SIGSTOP would, until [Cluster.Heal]. It sends and
// receives nothing, notices nothing, and its ordinary actors begin no message
// and no hook. Code that is already running does go on.
func (c *Cluster) Freeze(name string) {
	c.updateMachine(name, func(m *machine) { m.frozen = true })
}

// CutOff holds up all of a node's traffic, with etcd and its peers, until [Cluster.Heal].
func (c *Cluster) CutOff(name string) {
	c.updateMachine(name, func(m *machine) { m.noEtcd, m.noPeers = true, true })
}

// CutOffFromEtcd holds up a node's traffic with etcd, until [Cluster.Heal].
func (c *Cluster) CutOffFromEtcd(name string) {
	c.updateMachine(name, func(m *machine) { m.noEtcd = true })
}

// Partition holds up the traffic between two nodes, until [Cluster.Heal].
func (c *Cluster) Partition(a, b string) {
	c.updateMachine(a, func(*machine) { c.partitioned[[2]string{a, b}] = true })
	c.updateMachine(b, func(*machine) { c.partitioned[[2]string{b, a}] = true })
}

// StallEtcd has etcd answer no one, until [Cluster.Heal]. Its leases still run out.
func (c *Cluster) StallEtcd() { c.update(func() { c.stalled = true }) }

// EmptyEtcd has etcd lose all its keys and leases.
func (c *Cluster) EmptyEtcd() { c.etcd.empty() }

// Heal ends every freeze, cut, partition and stall.
func (c *Cluster) Heal() {
	c.update(func() {
		c.stalled = false
		clear(c.partitioned)
		for _, m := range c.machines {
			m.frozen, m.noEtcd, m.noPeers = false, false, false
		}
	})
}

// updateMachine is update for the named node's machine.
func (c *Cluster) updateMachine(name string, update func(*machine)) {
	c.update(func() {
		if c.machines[name] == nil {
			panic(fmt.Sprintf("clustertest: the cluster has no node %q", name))
		}
		update(c.machines[name])
	})
}

// update makes a change under the cluster's lock, and wakes everything that a fault has blocked.
func (c *Cluster) update(change func()) {
	defer c.changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// await waits until the machine is not frozen and blocked returns false. It calls blocked
// under the cluster's lock, and fails if the machine is killed.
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

// now blocks while the machine is frozen. A node reads the clock before each message, hook
// and decision, so this is how a freeze stops the node.
func (m *machine) now() time.Time {
	_ = m.await(context.Background(), func() bool { return false }) // a killed node learns of the kill from its context
	return time.Now()
}
