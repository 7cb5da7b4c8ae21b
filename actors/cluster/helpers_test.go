package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/clustertest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ttl is the TTL of every lease in these tests.
const ttl = clustertest.TTL

// A testCluster is a running test, its cluster on fake time, and the database that
// the cluster's counters share. It records what the nodes' runtimes report.
type testCluster struct {
	*testing.T
	*clustertest.Cluster
	db *database

	mu          sync.Mutex
	deadLetters []phases.DeadLetter
	failures    []error
}

// withCluster runs a test on fake time, with a cluster that has no nodes yet.
func withCluster(t *testing.T, test func(c *testCluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&testCluster{T: t, Cluster: clustertest.New(t.Context()), db: newDatabase(t)})
	})
}

// newRuntime returns an empty runtime that closes when the test ends.
func (c *testCluster) newRuntime(opts ...runtime.Option) *runtime.Runtime {
	logger := slog.New(slog.NewTextHandler(c.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	rt := runtime.New(append([]runtime.Option{runtime.WithLogger(logger)}, opts...)...)
	rt.Observe(func(event phases.Event) {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch e := event.(type) {
		case phases.DeadLetter:
			c.deadLetters = append(c.deadLetters, e)
		case phases.Failed:
			c.failures = append(c.failures, e.Err)
		}
	})
	// A test that cares about the error calls Close itself.
	c.Cleanup(func() { _ = rt.Close(context.Background()) })
	return rt
}

// reported waits until every goroutine is blocked, and returns the dead letters and
// failures that the runtimes have reported so far.
func (c *testCluster) reported() ([]phases.DeadLetter, []error) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.deadLetters), slices.Clone(c.failures)
}

// expectNothingReported checks that no runtime has reported a dead letter or a failure.
func (c *testCluster) expectNothingReported() {
	c.Helper()
	if deadLetters, failures := c.reported(); len(deadLetters)+len(failures) > 0 {
		c.Errorf("%d dead letters, and the failures %v", len(deadLetters), failures)
	}
}

// startNode starts a node in a runtime of its own, and returns the runtime.
func (c *testCluster) startNode(node *cluster.Node, opts ...runtime.Option) *runtime.Runtime {
	c.Helper()
	rt := c.newRuntime(opts...)
	rt.Add("cluster", node)
	check.NoError(c.T, rt.Start(c.Context()))
	return rt
}

// startActorHost starts a node that hosts a group of the given actor. It returns the
// node's runtime, and the node's reference to one key, which is the same on every node.
func startActorHost[M any](c *testCluster, name string, actor actors.Actor[M]) (*runtime.Runtime, *actors.Ref[M]) {
	c.Helper()
	node := c.NewNode(name)
	group := cluster.NewGroup(node, "group", func(int) actors.Actor[M] { return actor })
	return c.startNode(node), group.Ref(1)
}

// inBackground starts a call, and returns when every goroutine is blocked.
// The channel gets the call's error.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

// numberedKey returns "key-0", "key-1" and so on.
func numberedKey(i int) string { return fmt.Sprint("key-", i) }
