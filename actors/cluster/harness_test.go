package cluster_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/otlp"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "node" {
		if err := serve(os.Args[2], os.Args[3], store(os.Args[4]), os.Args[5]); err != nil {
			log.Fatal(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// serve is the main function of a node in a process of its own.
func serve(name, endpoint string, s store, listen string) error {
	if os.Getenv("OTEL_SERVICE_NAME") == name {
		shutdown, err := otlp.Setup()
		if err != nil {
			return err
		}
		defer shutdown() //nolint:errcheck // the test misses any span that is lost
	}
	node := cluster.New("test", provider(endpoint), cluster.Listen(listen))
	counters(node, name, s)
	rt := runtime.New(runtime.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))))
	rt.Add("cluster", node)
	rt.Add("announce", runtime.Hooks{OnStart: func(context.Context) error {
		_, err := fmt.Println("joined")
		return err
	}})
	return rt.Run(context.Background())
}

func provider(endpoint string) cluster.Provider {
	return etcd.Provider(clientv3.Config{Endpoints: []string{endpoint}})
}

// A bench is an etcd and a store, for one test.
type bench struct {
	*testing.T
	etcd  *etcdtest.Server
	store store
}

func needNodes(t *testing.T) {
	t.Helper()
	if delegated {
		t.Skip("it runs under TestEverythingWithoutTheRaceDetector")
	}
}

func newBench(t *testing.T) *bench {
	t.Helper()
	needNodes(t)
	testenv.Program(t, "etcd")
	server, err := etcdtest.Start(t.Context())
	must(t, err)
	t.Cleanup(server.Close)
	return &bench{t, server, store(t.TempDir())}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}

func (b *bench) node(opts ...cluster.Option) *cluster.Node {
	return cluster.New("test", provider(b.etcd.Endpoint), opts...)
}

// runtimeOf returns a runtime that closes with the test.
func runtimeOf(t *testing.T, opts ...runtime.Option) *runtime.Runtime {
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	rt := runtime.New(append(opts, runtime.WithLogger(logger))...)
	t.Cleanup(func() { _ = rt.Close(context.Background()) }) // a test that cares has closed it
	return rt
}

func start(t *testing.T, node *cluster.Node, opts ...runtime.Option) *runtime.Runtime {
	t.Helper()
	rt := runtimeOf(t, opts...)
	rt.Add("cluster", node)
	must(t, rt.Start(t.Context()))
	return rt
}

// host starts a node of counters in this process.
func (b *bench) host(name string, opts ...cluster.Option) (*runtime.Runtime, *cluster.Group[string, message]) {
	b.Helper()
	node := b.node(opts...)
	group := counters(node, name, b.store)
	return start(b.T, node), group
}

// client starts a node that hosts nothing.
func (b *bench) client(opts ...cluster.Option) *cluster.Group[string, message] {
	b.Helper()
	node := b.node(opts...)
	group := cluster.Remote[string, message](node, "counter").Carries(Add{}, Stall{})
	start(b.T, node)
	return group
}

type process struct {
	*bench
	cmd *exec.Cmd
}

// spawn starts a node of counters in a process of its own.
func (b *bench) spawn(name, listen string, env ...string) process {
	b.Helper()
	cmd := exec.Command(os.Args[0], "node", name, b.etcd.Endpoint, string(b.store), listen)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), b.Output()
	out, err := cmd.StdoutPipe()
	must(b.T, err)
	must(b.T, cmd.Start())
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may have ended
	if !bufio.NewScanner(out).Scan() {
		b.Fatalf("%s did not join", name)
	}
	return process{b, cmd}
}

const anyPort = "127.0.0.1:0"

func (p process) terminate() {
	p.Helper()
	must(p.T, p.cmd.Process.Signal(syscall.SIGTERM))
	must(p.T, p.cmd.Wait())
}

func add(ctx context.Context, group *cluster.Group[string, message], key string, next ...string) (Count, error) {
	return cluster.Ask(ctx, group.Ref(key), func(r actors.Reply[Count]) message { return Add{next, r} })
}

func stall(ctx context.Context, group *cluster.Group[string, message], key string) error {
	_, err := cluster.Ask(ctx, group.Ref(key), func(r actors.Reply[Count]) message { return Stall{Until: "go", Reply: r} })
	return err
}

func (b *bench) awaitEvent(key, event string) {
	b.Helper()
	eventually(b.T, key+" notes "+event, func() bool {
		return slices.ContainsFunc(b.store.journal(key), func(e entry) bool { return e.event == event })
	})
}

func (b *bench) unstall() { must(b.T, os.WriteFile(b.store.path("go"), nil, 0o600)) }

// keysOn returns some new keys that are on a node, each counted once.
func (b *bench) keysOn(group *cluster.Group[string, message], node string, n int) (keys []string) {
	b.Helper()
	for i := 0; len(keys) < n; i++ {
		key := fmt.Sprint("for-", node, "-", i)
		count, err := add(b.Context(), group, key)
		if must(b.T, err); count.Node == node {
			keys = append(keys, key)
		}
	}
	return keys
}

// checkJournal fails if a key was touched by any but the last node to load it.
// If orderly, each load must also follow the save of the one before.
func (b *bench) checkJournal(key string, orderly bool) (loads int) {
	b.Helper()
	holder := ""
	journal := b.store.journal(key)
	for i, e := range journal {
		switch {
		case e.event == "load" && (holder == "" || !orderly):
			holder = e.node
			loads++
		case e.event == "load" || e.node != holder:
			b.Errorf("%s was held by %q at the last of %v", key, holder, journal[max(0, i-8):i+1])
			return loads
		case e.event == "save":
			holder = ""
		}
	}
	return loads
}

// traffic has a sender for each key, until it is stopped.
type traffic struct {
	stop    func()
	mu      sync.Mutex
	answers map[string][]Count
	errs    []error
}

const trafficKeys = 24

func keyOf(i int) string { return fmt.Sprint("key-", i%trafficKeys) }

// send has each request passed on to as many other keys as hops says.
func (b *bench) send(group *cluster.Group[string, message], hops int) *traffic {
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	var senders sync.WaitGroup
	t := &traffic{answers: map[string][]Count{}, stop: func() { cancel(); senders.Wait() }}
	b.Cleanup(t.stop)
	for i := range trafficKeys {
		senders.Go(func() {
			for next := []string{keyOf(i + 1), keyOf(i)}[:hops]; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				count, err := add(b.Context(), group, keyOf(i), next...)
				t.mu.Lock()
				if err == nil {
					t.answers[keyOf(i)] = append(t.answers[keyOf(i)], count)
				} else {
					t.errs = append(t.errs, err)
				}
				t.mu.Unlock()
			}
		})
	}
	return t
}

// flows waits until every key has answered a request that is sent from now on,
// and returns the nodes that did.
func (t *traffic) flows(b *bench) (nodes map[string]bool) {
	b.Helper()
	before := map[string]int{}
	eventually(b.T, "every key answers", func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		nodes = map[string]bool{}
		all := true
		for i := range trafficKeys {
			answers := t.answers[keyOf(i)]
			if _, counted := before[keyOf(i)]; !counted {
				before[keyOf(i)] = len(answers)
			}
			if all = all && len(answers) > before[keyOf(i)]+1; all {
				nodes[answers[len(answers)-1].Node] = true
			}
		}
		return all
	})
	return nodes
}
