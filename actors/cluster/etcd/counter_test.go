//go:build unix

package etcd_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/internal/check"
)

// Add makes a counter count one.
type Add struct {
	Compute time.Duration // the counter first keeps a processor busy for this long
	Next    string        // the counter then tells this key
	Reply   actors.Reply[Count]
}

// Count is a counter's answer. A counter saves nothing, so N begins again at 1 when a key
// gets a new actor.
type Count struct {
	N     int
	Node  string
	Token int64
}

// hostCounters declares the group of counters on a node. The counters answer with the given name.
func hostCounters(node *cluster.Node, name string) (group *cluster.Group[string, Add]) {
	group = cluster.NewGroup(node, "counter", func(string) actors.Actor[Add] {
		n := 0
		return actors.Func[Add](func(ctx context.Context, add Add) error {
			for began := time.Now(); time.Since(began) < add.Compute; {
			}
			if n++; add.Next != "" {
				if err := group.Ref(add.Next).Tell(ctx, Add{}); err != nil {
					return err
				}
			}
			add.Reply.Send(Count{n, name, cluster.Token(ctx)})
			return nil
		})
	})
	return group
}

// A runningNode is a node in this process, and its reference to the group of counters.
type runningNode struct {
	t        *testing.T
	node     *cluster.Node
	counters *cluster.Group[string, Add]
}

// startHost starts a node in this process that hosts counters, which answer with the given name.
func startHost(t *testing.T, name string, config clientv3.Config, opts ...cluster.Option) runningNode {
	t.Helper()
	node := cluster.New("test", etcd.Provider(config), opts...)
	counters := cluster.Remote[string, Add](node, "counter")
	hostCounters(node, name)
	check.NoError(t, startNode(t, node))
	return runningNode{t, node, counters}
}

// startCaller starts a node in this process that calls counters, and hosts nothing.
func startCaller(t *testing.T, config clientv3.Config, opts ...cluster.Option) runningNode {
	t.Helper()
	node := cluster.New("test", etcd.Provider(config), opts...)
	counters := cluster.Remote[string, Add](node, "counter")
	check.NoError(t, startNode(t, node))
	return runningNode{t, node, counters}
}

// ask sends a message from the node to a key's counter, and waits for the answer.
func (n runningNode) ask(ctx context.Context, key string, add Add) (Count, error) {
	return actors.Ask(ctx, n.counters.Ref(key), func(r actors.Reply[Count]) Add {
		add.Reply = r
		return add
	})
}

// add makes a key's counter count one, and returns the new count. An error ends the test.
func (n runningNode) add(key string) Count {
	n.t.Helper()
	count, err := n.ask(n.t.Context(), key, Add{})
	check.NoError(n.t, err)
	return count
}

// keyOn finds a new key that the named node owns. It finds the key by asking, so the key
// already has a count of 1.
func (n runningNode) keyOn(node string) string {
	n.t.Helper()
	for i := range 1000 {
		if key := fmt.Sprint("for-", node, "-", i); n.add(key).Node == node {
			return key
		}
	}
	n.t.Fatalf("%s owns no key", node)
	return ""
}

// expectUndisturbedBy injects a fault, and calls twelve keys for a TTL and a second from
// then on. It checks that no call fails, that no key gets a new actor, and that none of
// the hosts falls into doubt.
func (n runningNode) expectUndisturbedBy(fault func(), hosts ...runningNode) {
	n.t.Helper()
	const keys = 12
	for i := range keys {
		n.add(fmt.Sprint("key-", i))
	}
	var injecting sync.WaitGroup
	defer injecting.Wait()
	injecting.Go(fault)
	for began, round := time.Now(), 2; time.Since(began) < ttl+time.Second; round++ {
		for _, host := range hosts {
			check.NoError(n.t, host.node.Check(n.t.Context()))
		}
		for i := range keys {
			if count := n.add(fmt.Sprint("key-", i)); count.N != round {
				n.t.Fatalf("in round %d a key answered %v", round, count)
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
}
