//go:build unix

package etcd_test

import (
	"context"
	"flag"
	"io"
	"log"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
)

// TestMain runs the tests, or runs one node if spawnHost has started this process.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "node" {
		if err := runChildNode(os.Args[2], os.Args[3:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	// These tests wait on real leases, and use next to no CPU.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m)
}

// ttl is the provider's default TTL, which these tests do not change.
const ttl = 10 * time.Second

// eventually waits for a condition to hold, and ends the test after a minute.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute, and it is still not so that %s", what)
		}
	}
}

// startEtcd starts an etcd with etcd's default timing, and makes the test parallel. It
// skips the test if etcd is not installed.
func startEtcd(t *testing.T, members int, flags ...string) etcdtest.Cluster {
	t.Helper()
	testenv.Program(t, "etcd")
	t.Parallel()
	servers, err := etcdtest.StartCluster(t.Context(), members, flags...)
	check.NoError(t, err)
	t.Cleanup(servers.Close)
	return servers
}

// newEtcdClient returns a client that closes when the test ends.
func newEtcdClient(t *testing.T, config clientv3.Config) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(config)
	check.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// leaderLast returns etcd's members with the leader last, so that a node which is given
// the list uses a follower.
func leaderLast(t *testing.T, servers etcdtest.Cluster) etcdtest.Cluster {
	t.Helper()
	for i, s := range servers {
		status, err := newEtcdClient(t, s.Config()).Status(t.Context(), s.Endpoint)
		if check.NoError(t, err); status.Leader == status.Header.MemberId {
			return append(slices.Delete(slices.Clone(servers), i, i+1), s)
		}
	}
	t.Fatal("etcd has no leader")
	return nil
}

// logWarnings makes a runtime write its warnings and errors to out.
func logWarnings(out io.Writer) runtime.Option {
	return runtime.WithLogger(slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn})))
}

// startNode starts a node in a runtime that closes when the test ends.
func startNode(t *testing.T, node *cluster.Node) error {
	rt := runtime.New(logWarnings(t.Output()))
	t.Cleanup(func() { _ = rt.Close(context.Background()) }) // a test may leave etcd broken
	rt.Add("cluster", node)
	return rt.Start(t.Context())
}
