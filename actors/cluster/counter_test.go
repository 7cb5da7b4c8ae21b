package cluster_test

import (
	"context"
	"fmt"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// Add makes a counter record a value. At most one of Next, Ask and Timer applies.
type Add struct {
	Value int
	Work  time.Duration // the counter first sleeps this long, even if its context ends
	Next  []string      // the counter tells the first of these keys, which tells the second, and so on
	Ask   string        // the counter asks this key
	Timer time.Duration // after this long, the counter tells itself the Value -1
	Reply actors.Reply[Count]
}

// Count is a counter's answer: its number of values, its node and its fencing token.
type Count struct {
	N     int
	Node  string
	Token int64
}

// A counter is the actor that most of these tests use. It loads its values from the
// database when it starts, and saves them when it stops.
type counter struct {
	db        *database
	group     *cluster.Group[string, Add]
	node, key string
	values    []int
}

// OnStart calls Become, so that the tests show that the lease also guards a handler
// other than the instance's own Receive.
func (c *counter) OnStart(ctx context.Context) error {
	c.db.load(c)
	return actors.Become(ctx, actors.Func[Add](c.Receive))
}

func (c *counter) OnStop(context.Context) error { return c.db.save(c) }

func (c *counter) Receive(ctx context.Context, add Add) (err error) {
	c.db.expectHolder(c)
	time.Sleep(add.Work)
	c.values = append(c.values, add.Value)
	switch {
	case len(add.Next) > 0:
		err = c.group.Ref(add.Next[0]).Tell(ctx, Add{Next: add.Next[1:]})
	case add.Ask != "":
		_, err = actors.Ask(ctx, c.group.Ref(add.Ask), func(r actors.Reply[Count]) Add { return Add{Reply: r} })
	case add.Timer > 0:
		err = actors.After(ctx, "timer", add.Timer, Add{Value: -1})
	}
	if err == nil {
		add.Reply.Send(Count{len(c.values), c.node, cluster.Token(ctx)})
	}
	return err
}

// hostCounters declares the group of counters on a node. The counters answer with the given name.
func (c *testCluster) hostCounters(node *cluster.Node, name string) (group *cluster.Group[string, Add]) {
	group = cluster.NewGroup(node, "counter", func(key string) actors.Actor[Add] {
		return &counter{db: c.db, group: group, node: name, key: key}
	})
	return group
}

// A runningNode is a node, its runtime, and its reference to the group of counters.
type runningNode struct {
	*runtime.Runtime
	node     *cluster.Node
	counters *cluster.Group[string, Add]
}

// startHost starts a node that hosts counters.
func (c *testCluster) startHost(name string, opts ...runtime.Option) runningNode {
	c.Helper()
	node := c.NewNode(name)
	counters := c.hostCounters(node, name)
	return runningNode{c.startNode(node, opts...), node, counters}
}

// startCaller starts a node named "caller", which calls counters and hosts nothing.
func (c *testCluster) startCaller() runningNode {
	c.Helper()
	node := c.NewNode("caller")
	counters := cluster.Remote[string, Add](node, "counter")
	return runningNode{c.startNode(node), node, counters}
}

// ask sends a message from the node to a key's counter, and waits for the answer.
func (n runningNode) ask(ctx context.Context, key string, add Add) (Count, error) {
	return actors.Ask(ctx, n.counters.Ref(key), func(r actors.Reply[Count]) Add {
		add.Reply = r
		return add
	})
}

// askInBackground begins an ask, and returns when every goroutine is blocked.
// The channel gets the ask's error.
func (n runningNode) askInBackground(ctx context.Context, key string, add Add) <-chan error {
	return inBackground(func() error {
		_, err := n.ask(ctx, key, add)
		return err
	})
}

// add makes a key's counter record a zero, and returns the new count. An error ends the test.
func (c *testCluster) add(from runningNode, key string) Count {
	c.Helper()
	count, err := from.ask(c.Context(), key, Add{})
	check.NoError(c.T, err)
	return count
}

// tellRange tells a key each value from first to last. Each message takes 10 ms to handle.
func (c *testCluster) tellRange(from runningNode, key string, first, last int) {
	c.Helper()
	for value := first; value <= last; value++ {
		check.NoError(c.T, from.counters.Ref(key).Tell(c.Context(), Add{Value: value, Work: 10 * time.Millisecond}))
	}
}

// expectSavedInOrder checks that a key's saved values, apart from zeros, are 1 to last.
func (c *testCluster) expectSavedInOrder(key string, last int) {
	c.Helper()
	values := c.db.savedNonZero(key)
	for i, value := range values {
		if value != i+1 {
			c.Fatalf("%s has %d in place %d", key, value, i+1)
		}
	}
	if len(values) != last {
		c.Errorf("%s has saved %d values of %d", key, len(values), last)
	}
}

// keysOn finds n new keys that the named node owns. It finds them by asking, so each
// key already has a count of 1.
func (c *testCluster) keysOn(from runningNode, owner string, n int) (keys []string) {
	c.Helper()
	for i := 0; len(keys) < n; i++ {
		if i == 1000*n {
			c.Fatalf("%s owns only %d of %d keys", owner, len(keys), i)
		}
		if key := fmt.Sprint("for-", owner, "-", i); c.add(from, key).Node == owner {
			keys = append(keys, key)
		}
	}
	return keys
}

// keyOn is keysOn for a single key.
func (c *testCluster) keyOn(from runningNode, owner string) string {
	c.Helper()
	return c.keysOn(from, owner, 1)[0]
}

// keysMovingTo finds n new keys that will move to the named node when that node joins.
// Each key already has a count of 1.
func (c *testCluster) keysMovingTo(from runningNode, joiner string, n int) []string {
	c.Helper()
	node := c.startHost(joiner)
	keys := c.keysOn(from, joiner, n)
	check.NoError(c.T, node.Close(c.Context()))
	return keys
}
