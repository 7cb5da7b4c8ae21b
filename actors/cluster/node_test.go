package cluster_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	protocluster "github.com/asynkron/protoactor-go/cluster"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
)

func (b *bench) registered() int64 {
	client, err := clientv3.New(b.etcd.Config())
	must(b.T, err)
	defer client.Close()
	list, err := client.Get(b.Context(), "/curtain/", clientv3.WithPrefix())
	must(b.T, err)
	return list.Count
}

func TestANodeStopsAndStartsAgainAndLeavesNothingBehind(t *testing.T) {
	b := newBench(t)
	before := goleak.IgnoreCurrent()
	other, _ := b.host("other")
	rt, group := b.host("node", cluster.Listen(testenv.FreeAddrs(t, 1)[0]))
	for cycle := range 20 {
		for i := range 4 {
			if count, err := add(t.Context(), group, keyOf(i)); err != nil || count.N != cycle+1 {
				t.Fatalf("cycle %d: got %v, %v", cycle, count, err)
			}
		}
		must(t, rt.Pause(t.Context()))
		if members := b.registered(); members != 1 {
			t.Fatalf("%d members after a leave", members)
		}
		must(t, rt.Resume(t.Context()))
	}
	must(t, errors.Join(rt.Close(t.Context()), other.Close(t.Context())))
	goleak.VerifyNone(t, before)
	if _, err := add(t.Context(), group, "late"); !errors.Is(err, actors.ErrStopped) || !errors.Is(err, cluster.ErrUnavailable) {
		t.Errorf("a call after Close returned %v", err)
	}
}

func TestNodesThatJoinAtOnceAllFindEachOther(t *testing.T) {
	b := newBench(t)
	groups := make([]*cluster.Group[string, message], 8)
	var joins sync.WaitGroup
	for i := range groups {
		node, rt := b.node(), runtimeOf(t)
		groups[i] = counters(node, keyOf(i), b.store)
		rt.Add("cluster", node)
		joins.Go(func() {
			err := rt.Start(t.Context())
			for key := 0; err == nil && key < trafficKeys; key++ {
				_, err = add(t.Context(), groups[i], keyOf(key))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	joins.Wait()
	for key := range trafficKeys {
		if count, err := add(t.Context(), groups[0], keyOf(key)); err != nil || count.N != len(groups)+1 {
			t.Errorf("got %v, %v", count, err)
		}
		b.checkJournal(keyOf(key), true)
	}
}

func TestCallsWorkFromComponentsOnEitherSideOfTheNodeAsTheyStop(t *testing.T) {
	b := newBench(t)
	b.host("other")
	node, rt := b.node(), runtimeOf(t)
	group := counters(node, "node", b.store)
	call := func(ctx context.Context) (err error) {
		for i := 0; err == nil && i < trafficKeys; i++ {
			_, err = add(ctx, group, keyOf(i))
		}
		return err
	}
	rt.Add("before", runtime.Hooks{OnStart: call, OnStop: call})
	rt.Add("cluster", node)
	rt.Add("after", runtime.Hooks{OnStart: call, OnStop: call})
	must(t, rt.Start(t.Context()))
	must(t, rt.Close(t.Context()))
	if members := b.registered(); members != 1 {
		t.Errorf("%d members are left", members)
	}
	client := b.client()
	for i := range trafficKeys {
		if count, err := add(t.Context(), client, keyOf(i)); err != nil || count.N != 5 {
			t.Errorf("got %v, %v", count, err)
		}
	}
}

func TestTheLastNodesActorsReachEachOtherToTheEnd(t *testing.T) {
	b := newBench(t)
	rt, group := b.host("last")
	must(t, group.Ref("a").Tell(t.Context(), Stall{Until: "go"}))
	must(t, group.Ref("a").Tell(t.Context(), Add{Next: []string{"b", "a", "c"}}))
	closed := make(chan error)
	go func() { closed <- rt.Close(t.Context()) }()
	eventually(t, "it refuses outsiders", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		return errors.Is(group.Ref("outsider").Tell(ctx, Add{}), cluster.ErrUnavailable)
	})
	b.unstall()
	must(t, <-closed)
	if got := [...]int{b.store.count("a"), b.store.count("b"), b.store.count("c")}; got != [...]int{2, 1, 1} {
		t.Errorf("saved %v", got)
	}
}

func TestAStuckActorIsNamedAndTheOthersAreHandedOver(t *testing.T) {
	b := newBench(t)
	b.host("other")
	node := b.node()
	counters(node, "stuck", b.store)
	rt := start(t, node, runtime.WithStopTimeout(time.Second))
	client := b.client()
	keys := b.keysOn(client, "stuck", 3)
	caught := make(chan error)
	go func() { caught <- stall(t.Context(), client, keys[0]) }()
	b.awaitEvent(keys[0], "stall")
	defer b.unstall()

	if err := rt.Close(t.Context()); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), keys[0]) {
		t.Errorf("Close returned %v", err)
	}
	if err := <-caught; err == nil {
		t.Error("the call that was in hand returned nil")
	}
	for _, key := range keys[1:] {
		if count, err := add(t.Context(), client, key); err != nil || count != (Count{2, "other"}) {
			t.Errorf("got %v, %v", count, err)
		}
	}
}

func TestAFailedSaveIsAnErrorOfTheLeave(t *testing.T) {
	for name, others := range map[string]int{"alone": 0, "with a peer": 1} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			for range others {
				b.host("other")
			}
			rt, group := b.host("node")
			key := b.keysOn(group, "node", 1)[0]
			must(t, os.Mkdir(b.store.path(key), 0o700))
			if err := rt.Close(t.Context()); err == nil || !strings.Contains(err.Error(), "cluster/counter/"+key) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnIdleActorSavesAndIsLoadedAgain(t *testing.T) {
	b := newBench(t)
	node := b.node()
	group := counters(node, "node", b.store, actors.IdleTimeout(time.Millisecond))
	start(t, node)
	for i := range 3 {
		count, err := add(t.Context(), group, "key")
		if err != nil || count.N != i+1 {
			t.Fatalf("got %v, %v", count, err)
		}
		eventually(t, "it saves", func() bool { return b.store.count("key") == count.N })
	}
}

func TestClustersWhoseNamesBeginAlikeStayApart(t *testing.T) {
	b := newBench(t)
	node := cluster.New("test2", provider(b.etcd.Endpoint))
	counters(node, "stranger", b.store)
	start(t, node)
	if _, err := add(t.Context(), b.client(), "key"); !errors.Is(err, cluster.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestAProviderWithNoLeaseFits(t *testing.T) {
	needNodes(t)
	b := &bench{T: t, store: store(t.TempDir())}
	directory := &directory{members: map[*protocluster.Cluster]*protocluster.Member{}}
	host := func(name string) (*runtime.Runtime, *cluster.Group[string, message]) {
		node := cluster.New("test", func(context.Context) (protocluster.ClusterProvider, error) {
			return &listing{directory: directory}, nil
		})
		group := counters(node, name, b.store)
		return start(t, node), group
	}
	_, group := host("first")
	rt, _ := host("second")
	key := b.keysOn(group, "second", 1)[0]
	must(t, rt.Close(t.Context()))
	if count, err := add(t.Context(), group, key); err != nil || count != (Count{2, "first"}) {
		t.Errorf("got %v, %v", count, err)
	}
}

// A directory is to its listings what Consul is to its providers.
type directory struct {
	mu      sync.Mutex
	members map[*protocluster.Cluster]*protocluster.Member
}

func (d *directory) change(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	for c := range d.members {
		c.MemberList.UpdateClusterTopology(slices.Collect(maps.Values(d.members)))
	}
}

type listing struct {
	protocluster.ClusterProvider
	*directory
	cluster *protocluster.Cluster
}

func (l *listing) StartMember(c *protocluster.Cluster) error {
	host, port, err := c.ActorSystem.GetHostPort()
	l.cluster = c
	l.change(func() { l.members[c] = &protocluster.Member{Id: c.ActorSystem.ID, Host: host, Port: int32(port)} })
	return err
}

func (l *listing) Shutdown(bool) error {
	l.change(func() { delete(l.members, l.cluster) })
	return nil
}

func TestAJoinThatCannotBeginFailsStart(t *testing.T) {
	b := newBench(t)
	taken, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer taken.Close()
	for want, node := range map[string]*cluster.Node{
		taken.Addr().String(): b.node(cluster.Listen(taken.Addr().String())),
		"whole seconds":       cluster.New("test", etcd.Provider(b.etcd.Config(), etcd.TTL(time.Second))),
		"endpoints":           cluster.New("test", etcd.Provider(clientv3.Config{})),
		"provider is nil":     cluster.New("test", func(context.Context) (protocluster.ClusterProvider, error) { return nil, nil }),
	} {
		rt := runtimeOf(t)
		rt.Add("cluster", node)
		if err := rt.Start(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
