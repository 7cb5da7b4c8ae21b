//go:build unix

package etcd_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

func TestNoCallerNoticesEtcdStall(t *testing.T) {
	servers := startEtcd(t, 1)
	a, b := startHost(t, "a", servers.Config()), startHost(t, "b", servers.Config())
	caller := startCaller(t, servers.Config())
	caller.expectUndisturbedBy(func() { freezeFor(t, servers[0].Process, 3*time.Second) }, a, b)
}

func TestNoCallerNoticesEtcdsLeaderHang(t *testing.T) {
	servers := leaderLast(t, startEtcd(t, 3))
	var hosts []runningNode
	for i := range servers { // each node tries a different member of etcd first
		config := slices.Concat(servers[i:], servers[:i]).Config()
		hosts = append(hosts, startHost(t, fmt.Sprint("node", i), config))
	}
	caller := startCaller(t, servers.Config())
	caller.expectUndisturbedBy(func() { freeze(t, servers[2].Process) }, hosts...)
}

func TestAKilledNodesKeysAreServedInTimeThoughTheFollowerInUseFails(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testing.T, *etcdtest.Server){
		"not at all":                      func(*testing.T, *etcdtest.Server) {},
		"by being cut off from its peers": func(_ *testing.T, s *etcdtest.Server) { s.CutOff(true) },
		"by hanging":                      func(t *testing.T, s *etcdtest.Server) { freeze(t, s.Process) },
	} {
		t.Run(name, func(t *testing.T) {
			servers := leaderLast(t, startEtcd(t, 3))
			expectFailOver(t, servers.Config(), func() { fail(t, servers[0]) })
		})
	}
}

// expectFailOver injects a fault into etcd, and then kills a node. It checks that the
// killed node's key is served again in time, that the survivor keeps its state, and that a
// new node can join.
func expectFailOver(t *testing.T, config clientv3.Config, fault func()) {
	victim, survivor := spawnHost(t, "victim", config), startHost(t, "survivor", config)
	moving, staying := survivor.keyOn("victim"), survivor.keyOn("survivor")
	fault()
	check.NoError(t, victim.Process.Kill())
	killed := time.Now()
	_ = victim.Wait() // the error only reports the kill

	eventually(t, "the key is served", func() bool {
		count, err := survivor.ask(t.Context(), moving, Add{})
		return err == nil && count.Node == "survivor"
	})
	took := time.Since(killed)
	t.Logf("the key was served %v after the kill", took)
	if limit := ttl + 5*time.Second; took > limit {
		t.Errorf("the failover took more than %v", limit)
	}
	if count := survivor.add(staying); count.N != 2 {
		t.Errorf("the survivor's own key has %v", count)
	}
	startHost(t, "joiner", config).keyOn("joiner")
}

func TestANodeListsAgainWhenItsFollowerRestartsAfterACompaction(t *testing.T) {
	servers := leaderLast(t, startEtcd(t, 3))
	node := startHost(t, "node", servers[0].Config())
	key := node.keyOn("node")

	check.NoError(t, servers[0].Process.Kill())
	client := newEtcdClient(t, servers[2].Config())
	var revision int64
	for range 3 {
		put, err := client.Put(t.Context(), "another program's key", "")
		check.NoError(t, err)
		revision = put.Header.Revision
	}
	_, err := client.Compact(t.Context(), revision)
	check.NoError(t, errors.Join(err, servers[0].Restart(t.Context())))

	other := cluster.New("test", etcd.Provider(servers.Config()))
	cluster.NewGroup[int, int](other, "another", func(int) actors.Actor[int] { return nil })
	check.NoError(t, startNode(t, other))
	eventually(t, "the node sees the new member", func() bool { return len(node.node.Members()) == 2 })
	if count := node.add(key); count.N != 2 {
		t.Errorf("the node has dropped its state: %v", count)
	}
}

func TestALoneNodeKeepsItsStateThroughAFreezeThatOutlastsItsLease(t *testing.T) {
	servers := startEtcd(t, 1)
	lone, caller := spawnHost(t, "lone", servers.Config()), startCaller(t, servers.Config())
	before := caller.add("key")

	freeze(t, lone.Process)
	eventually(t, "the node's lease has run out", func() bool { return len(caller.node.Members()) == 0 })
	check.NoError(t, lone.Process.Signal(syscall.SIGCONT))
	eventually(t, "the node has joined again", func() bool { return len(caller.node.Members()) == 1 })

	if after := caller.add("key"); after.N != 2 || after.Token != before.Token {
		t.Errorf("the key went from %v to %v", before, after)
	}
}

func TestANodeWhoseOneProcessorIsOverloadedStaysAMember(t *testing.T) {
	servers := startEtcd(t, 1)
	spawnHost(t, "busy", servers.Config(), "GOMAXPROCS=1")
	caller := startCaller(t, servers.Config())
	eventually(t, "the busy node is listed", func() bool { return len(caller.node.Members()) == 1 })
	member := caller.node.Members()[0]

	var callers sync.WaitGroup
	for i := range 250 {
		callers.Go(func() {
			for began := time.Now(); time.Since(began) < ttl; {
				if _, err := caller.ask(t.Context(), fmt.Sprint("key-", i), Add{Compute: 50 * time.Millisecond}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	if members := caller.node.Members(); len(members) != 1 || members[0].ID != member.ID {
		t.Errorf("the members went from %v to %v", member, members)
	}
}

func TestTokensStillRiseWhenEtcdComesBackEmpty(t *testing.T) {
	servers := startEtcd(t, 1)
	startHost(t, "node", servers.Config())
	caller := startCaller(t, servers.Config())
	before := caller.add("key")

	check.NoError(t, servers.Empty(t.Context()))
	eventually(t, "the key has a new actor", func() bool {
		after, err := caller.ask(t.Context(), "key", Add{})
		return err == nil && after.N == 1 && after.Token > before.Token
	})
}

// A leader of etcd revokes every lease when the leader wakes from a hang.
func TestNodesWhoseLeasesAreRevokedJoinAgainWithTheirState(t *testing.T) {
	servers := startEtcd(t, 1)
	first, second := startHost(t, "first", servers.Config()), startHost(t, "second", servers.Config())
	keys, before := []string{first.keyOn("first"), second.keyOn("second")}, second.node.Members()

	client := newEtcdClient(t, servers.Config())
	leases, err := client.Leases(t.Context())
	check.NoError(t, err)
	for _, lease := range leases.Leases {
		_, err := client.Revoke(t.Context(), lease.ID)
		check.NoError(t, err)
	}
	eventually(t, "both nodes have joined again", func() bool {
		now := first.node.Members()
		return len(now) == 2 && now[0].ID != before[0].ID && now[1].ID != before[1].ID
	})
	for _, key := range keys {
		if count := first.add(key); count.N != 2 {
			t.Errorf("%s never had another owner, but has %v", key, count)
		}
	}
}

// readMetric returns the value of the first of etcd's metrics whose line begins with the pattern.
func readMetric(t *testing.T, server *etcdtest.Server, pattern string) int {
	t.Helper()
	response, err := http.Get("http://" + server.Endpoint + "/metrics")
	check.NoError(t, err)
	defer http.DefaultClient.CloseIdleConnections()
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check.NoError(t, err)
	match := regexp.MustCompile(`(?m)^` + pattern + `.* (\d+)$`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("etcd has no metric %s", pattern)
	}
	value, err := strconv.Atoi(string(match[1]))
	check.NoError(t, err)
	return value
}

func TestWithAPasswordANodeLogsInOnlyAsItJoins(t *testing.T) {
	servers := startEtcd(t, 1, "--bcrypt-cost", "4")
	ctx, admin := t.Context(), newEtcdClient(t, servers.Config())
	_, err1 := admin.UserAdd(ctx, "root", "the password")
	_, err2 := admin.UserGrantRole(ctx, "root", "root")
	_, err3 := admin.AuthEnable(ctx)
	check.NoError(t, errors.Join(err1, err2, err3))
	const logins, renewals = `grpc_server_started_total\{grpc_method="Authenticate"`, `etcd_debugging_lease_renewed_total`

	config := servers.Config()
	config.Username, config.Password = "root", "a wrong one"
	if err := startNode(t, cluster.New("test", etcd.Provider(config))); err == nil || !strings.Contains(err.Error(), "invalid user ID or password") {
		t.Errorf("a wrong password gave %v", err)
	}

	config.Password = "the password"
	startHost(t, "node", config)
	eventually(t, "the node has renewed", func() bool { return readMetric(t, servers[0], renewals) >= 2 })
	before := readMetric(t, servers[0], logins)
	eventually(t, "the node has renewed ten times more", func() bool { return readMetric(t, servers[0], renewals) >= 12 })
	if more := readMetric(t, servers[0], logins) - before; more > 2 { // a renewal that is slow opens another stream
		t.Errorf("the node has logged in %d times more", more)
	}
}

func TestANodeDoesNotJoinBesideOneOfAnotherFormat(t *testing.T) {
	servers := startEtcd(t, 1)
	_, err := newEtcdClient(t, servers.Config()).Put(t.Context(), "/curtain/test/test/some-node", "{}")
	check.NoError(t, err)
	if err := startNode(t, cluster.New("test", etcd.Provider(servers.Config()))); err == nil || !strings.Contains(err.Error(), "must not run together") {
		t.Errorf("got %v", err)
	}
}

func TestClustersWhoseNamesBeginAlikeStayApart(t *testing.T) {
	servers := startEtcd(t, 1)
	stranger := cluster.New("test2", etcd.Provider(servers.Config()))
	hostCounters(stranger, "stranger")
	check.NoError(t, startNode(t, stranger))
	if _, err := startCaller(t, servers.Config()).ask(t.Context(), "key", Add{}); !errors.Is(err, cluster.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestEndpointsMayBeAListThatWasSplitAtItsCommas(t *testing.T) {
	servers := startEtcd(t, 1)
	nowhere := testenv.FreeAddrs(t, 1)[0]
	startHost(t, "node", clientv3.Config{Endpoints: strings.Split(nowhere+", http://"+servers[0].Endpoint+",", ",")}).add("key")
}

func TestAJoinThatCannotBeginFailsStartAndSaysWhy(t *testing.T) {
	servers := startEtcd(t, 1)
	nowhere := testenv.FreeAddrs(t, 1)
	for want, node := range map[string]*cluster.Node{
		"address already in use": cluster.New("test", etcd.Provider(servers.Config()), cluster.Listen(servers[0].Endpoint)),
		"whole seconds":          cluster.New("test", etcd.Provider(servers.Config(), etcd.TTL(time.Second))),
		"no endpoints":           cluster.New("test", etcd.Provider(clientv3.Config{})),
		"etcd at " + nowhere[0]:  cluster.New("test", etcd.Provider(clientv3.Config{Endpoints: nowhere}, etcd.TTL(2*time.Second))),
	} {
		hostCounters(node, "node")
		if err := startNode(t, node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
