package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestANodeStopsAndStartsAgain(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		other, node := c.startHost("other"), c.startHost("node")
		for cycle := range 10 {
			for i := range 4 {
				if count := c.add(node, numberedKey(i)); count.N != cycle+1 {
					c.Fatalf("cycle %d: got %v", cycle, count)
				}
			}
			check.NoError(c.T, node.Pause(c.Context()))
			if synctest.Wait(); len(other.node.Members()) != 1 {
				c.Fatalf("the members after a leave are %v", other.node.Members())
			}
			check.NoError(c.T, node.Resume(c.Context()))
		}
		check.NoError(c.T, node.Close(c.Context()))
		if _, err := node.ask(c.Context(), "late", Add{}); !errors.Is(err, actors.ErrStopped) || !errors.Is(err, cluster.ErrUnavailable) {
			c.Errorf("a call after Close returned %v", err)
		}
	})
}

func TestNodesThatJoinAtOnceAllFindEachOther(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		nodes := make([]runningNode, 8)
		var joins sync.WaitGroup
		for i := range nodes {
			node, rt := c.NewNode(numberedKey(i)), c.newRuntime()
			nodes[i] = runningNode{rt, node, c.hostCounters(node, numberedKey(i))}
			rt.Add("cluster", node)
			joins.Go(func() {
				err := rt.Start(c.Context())
				for key := 0; err == nil && key < trafficKeys; key++ {
					_, err = nodes[i].ask(c.Context(), numberedKey(key), Add{})
				}
				if err != nil {
					c.Error(err)
				}
			})
		}
		joins.Wait()
		for key := range trafficKeys {
			if count := c.add(nodes[0], numberedKey(key)); count.N != len(nodes)+1 {
				c.Errorf("got %v", count)
			}
		}
	})
}

func TestCallsWorkFromComponentsOnEitherSideOfTheNode(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		other := c.startHost("other")
		node, rt := c.NewNode("node"), c.newRuntime()
		host := runningNode{rt, node, c.hostCounters(node, "node")}
		call := func(ctx context.Context) (err error) {
			for i := 0; err == nil && i < trafficKeys; i++ {
				_, err = host.ask(ctx, numberedKey(i), Add{})
			}
			return err
		}
		rt.Add("before", runtime.Hooks{OnStart: call, OnStop: call})
		rt.Add("cluster", node)
		rt.Add("after", runtime.Hooks{OnStart: call, OnStop: call})
		check.NoError(c.T, errors.Join(rt.Start(c.Context()), rt.Close(c.Context())))
		for i := range trafficKeys {
			if count := c.add(other, numberedKey(i)); count.N != 5 {
				c.Errorf("got %v", count)
			}
		}
	})
}

func TestACallThatIsInFlightOutlivesItsOwnNodesStop(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("other")
		node := c.startHost("node")
		key := c.keyOn(node, "other")
		answered := node.askInBackground(c.Context(), key, Add{Work: 20 * time.Second})
		check.NoError(c.T, errors.Join(node.Stop(c.Context()), <-answered))
	})
}

func TestAnIdleActorSavesAndIsLoadedAgain(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		node := c.startHost("node")
		for i := range 3 {
			count := c.add(node, "key")
			time.Sleep(6 * time.Minute)
			if saved := c.db.saved("key"); count.N != i+1 || len(saved) != count.N {
				c.Fatalf("the key counted %d, and saved %v", count.N, saved)
			}
		}
	})
}

func TestACallToAGroupThatNoNodeHostsFailsAtOnce(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		caller, began := c.startCaller(), time.Now()
		if _, err := caller.ask(c.Context(), "key", Add{}); !errors.Is(err, cluster.ErrUnavailable) || time.Since(began) > 0 {
			c.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestMembersAreListedAndTheirChangesToldInOrder(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.db.allowCrashes()
		c.startHost("a")
		caller := c.startCaller()
		var changes []string
		go func() {
			for change, member := range caller.node.WatchMembers(c.Context()) {
				changes = append(changes, fmt.Sprint(member.Address, " ", change))
			}
		}()
		synctest.Wait()

		leaver := c.startHost("b")
		c.keyOn(caller, "b") // a key to save makes the leave take time
		if members := caller.node.Members(); len(members) != 2 || members[1].Address != "b" || !slices.Equal(members[1].Hosts, []string{"counter"}) {
			c.Errorf("the members are %v", members)
		}
		check.NoError(c.T, leaver.Close(c.Context()))
		c.Kill("a")
		time.Sleep(ttl)

		synctest.Wait()
		if want := []string{"a joined", "b joined", "b leaving", "b left", "a left"}; !slices.Equal(changes, want) {
			c.Errorf("got %q", changes)
		}
	})
}

func TestMetricsCountMembersAndShards(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		reader := metric.NewManualReader()
		gauge := func(name, state string) (value int64) {
			var got metricdata.ResourceMetrics
			check.NoError(c.T, reader.Collect(c.Context(), &got))
			for _, m := range got.ScopeMetrics[0].Metrics {
				for _, point := range m.Data.(metricdata.Gauge[int64]).DataPoints {
					if pointState, _ := point.Attributes.Value("curtain.state"); m.Name == name && pointState == attribute.StringValue(state) {
						value += point.Value
					}
				}
			}
			return value
		}
		node := c.NewNode("node", cluster.Metrics(metric.NewMeterProvider(metric.WithReader(reader))))
		c.hostCounters(node, "node")
		c.startNode(node)
		if members, shards := gauge("curtain.cluster.members", "up"), gauge("curtain.cluster.shards", "serving"); members != 1 || shards != 256 {
			c.Errorf("alone, the node has %d members and %d shards", members, shards)
		}

		c.startHost("other")
		synctest.Wait()
		share := gauge("curtain.cluster.shards", "serving")
		if members := gauge("curtain.cluster.members", "up"); members != 2 || share < 100 || share > 156 {
			c.Errorf("with a peer, the node has %d members and %d shards", members, share)
		}

		c.CutOff("node")
		time.Sleep(7 * time.Second)
		if suspended := gauge("curtain.cluster.shards", "suspended"); suspended != share {
			c.Errorf("in doubt, the node has suspended %d shards of %d", suspended, share)
		}
	})
}

func TestTheLiveViewHasTheMembersAndTheNodesShards(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		details, err := c.startHost("node").Components(0)[0].Details(c.Context())
		want := []phases.Detail{{Name: "members", Value: "1: node"}, {Name: "counter: shards", Value: "256 serving, 0 passing, 0 suspended"}}
		if err != nil || !slices.Equal(details, want) {
			c.Errorf("got %v, %v", details, err)
		}
	})
}

func TestANodeThatItsPeersCannotReachDoesNotJoin(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		first := c.startHost("first")
		node, rt := c.NewNode("node", cluster.Listen("127.0.0.1:7000"), cluster.Advertise("misspelt:7000")), c.newRuntime()
		c.hostCounters(node, "node")
		rt.Add("cluster", node)
		if err := rt.Start(c.Context()); err == nil || !strings.Contains(err.Error(), "misspelt:7000") {
			c.Errorf("got %v", err)
		}
		if members := first.node.Members(); len(members) != 1 {
			c.Errorf("the members are %v", members)
		}
	})
}

func TestAnOutageOfEtcdBoundsStart(t *testing.T) {
	for want, opts := range map[time.Duration][]runtime.Option{5 * ttl: nil, time.Second: {runtime.WithStartTimeout(time.Second)}} {
		withCluster(t, func(c *testCluster) {
			c.StallEtcd()
			rt, began := c.newRuntime(opts...), time.Now()
			rt.Add("cluster", c.NewNode("node"))
			if err := rt.Start(c.Context()); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != want {
				c.Errorf("got %v after %v", err, time.Since(began))
			}
		})
	}
}

func TestWhatIsDeclaredTooLateSaysSo(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		host := c.startHost("node")
		if err := cluster.Remote[int, int](host.node, "late").Ref(1).Tell(c.Context(), 1); err == nil || !strings.Contains(err.Error(), "after its node had started") {
			c.Errorf("a call returned %v", err)
		}
		cluster.Singleton(host.node, "late", runtime.Hooks{})
		if _, failures := c.reported(); len(failures) != 1 || host.node.Check(c.Context()) == nil {
			c.Errorf("the failures are %v, and the check gives %v", failures, host.node.Check(c.Context()))
		}
	})
}

func TestMistakesFailInitSoThatNothingListens(t *testing.T) {
	good := testenv.SelfSigned(t)
	withCluster(t, func(c *testCluster) {
		withOptions := func(opts ...cluster.Option) *cluster.Node { return c.NewNode("node", opts...) }
		declaring := func(declare func(*cluster.Node)) *cluster.Node {
			node := withOptions()
			declare(node)
			return node
		}
		produce := func(int) actors.Actor[int] { return nil }
		for want, node := range map[string]*cluster.Node{
			`":7000", beyond loopback`:          withOptions(cluster.Listen(":7000")),
			`"0.0.0.0:7000", beyond loopback`:   withOptions(cluster.Listen("0.0.0.0:7000")),
			`"192.0.2.1:7000", beyond loopback`: withOptions(cluster.Listen("192.0.2.1:7000")),
			"needs Advertise":                   withOptions(cluster.Listen(":7000"), cluster.MutualTLS(good)),
			"a port of its own":                 withOptions(cluster.Advertise("127.0.0.1:7000")),
			"a host and a port":                 withOptions(cluster.Advertise("127.0.0.1")),
			"missing port":                      withOptions(cluster.Listen("127.0.0.1")),
			"needs a certificate":               withOptions(cluster.MutualTLS(nil)),
			"needs RootCAs":                     withOptions(cluster.MutualTLS(&tls.Config{Certificates: good.Certificates})),
			"InsecureSkipVerify":                withOptions(cluster.MutualTLS(&tls.Config{Certificates: good.Certificates, RootCAs: good.RootCAs, InsecureSkipVerify: true})),
			"option is nil":                     withOptions(nil),
			"Errors is nil":                     withOptions(cluster.Errors(nil)),
			"Epoch must be":                     withOptions(cluster.Epoch(-1)),
			"meter provider is nil":             withOptions(cluster.Metrics(nil)),
			"provider is nil":                   cluster.New("test", nil),
			"cluster's name":                    cluster.New("a/b", nil),
			"group's name":                      declaring(func(n *cluster.Node) { cluster.NewGroup(n, "", produce) }),
			"Capacity must be":                  declaring(func(n *cluster.Node) { cluster.NewGroup(n, "g", produce, actors.Capacity(0)) }),
			"produces the actors":               declaring(func(n *cluster.Node) { cluster.NewGroup[int, int](n, "g", nil) }),
			"secret":                            declaring(func(n *cluster.Node) { cluster.Remote[int, struct{ secret int }](n, "g") }),
			"singleton's name":                  declaring(func(n *cluster.Node) { cluster.Singleton(n, "a b", runtime.Hooks{}) }),
			"component is nil":                  declaring(func(n *cluster.Node) { cluster.Singleton(n, "s", runtime.Func(nil)) }),
			"durable group":                     declaring(func(n *cluster.Node) { cluster.Host(n, nil) }),
			"another of that name": declaring(func(n *cluster.Node) {
				cluster.NewGroup(n, "g", produce)
				cluster.Singleton(n, "g", runtime.Hooks{})
			}),
		} {
			rt := c.newRuntime()
			rt.Add("init alone", runtime.Resource(node.Init, node.Destroy))
			if err := rt.Start(c.Context()); err == nil || !strings.Contains(err.Error(), want) {
				c.Errorf("got %v, want %q in it", err, want)
			}
		}
	})
}
