//go:build unix

package etcd_test

import (
	"context"
	"crypto/tls"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

func TestWithMutualTLSOnlyACallerWithATrustedCertificateIsServed(t *testing.T) {
	servers, trusted := startEtcd(t, 1), testenv.SelfSigned(t)
	startHost(t, "first", servers.Config(), cluster.MutualTLS(trusted))
	startHost(t, "second", servers.Config(), cluster.MutualTLS(trusted)).keyOn("first")

	stranger := &tls.Config{RootCAs: trusted.RootCAs, Certificates: testenv.SelfSigned(t).Certificates}
	for name, opts := range map[string][]cluster.Option{"no TLS": nil, "an untrusted certificate": {cluster.MutualTLS(stranger)}} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if _, err := startCaller(t, servers.Config(), opts...).ask(ctx, "key", Add{}); !errors.Is(err, cluster.ErrUnavailable) {
			t.Errorf("a caller with %s got %v", name, err)
		}
		cancel()
	}
}

func TestABrokenConnectionFailsItsCallsRepeatsNoneAndIsMadeAgain(t *testing.T) {
	servers, address := startEtcd(t, 1), testenv.FreeAddrs(t, 1)[0]
	relay, arrived := testenv.NewRelay(t, address), make(chan int, 100)
	host := cluster.New("test", etcd.Provider(servers.Config()), cluster.Listen(address), cluster.Advertise(relay.Address))
	cluster.NewGroup(host, "silent", func(int) actors.Actor[int] {
		return actors.Func[int](func(_ context.Context, n int) error { arrived <- n; return nil })
	})
	caller := cluster.New("test", etcd.Provider(servers.Config()))
	ref := cluster.Remote[int, int](caller, "silent").Ref(1)
	for _, node := range []*cluster.Node{host, caller} {
		check.NoError(t, startNode(t, node))
	}

	for n := range 10 {
		inFlight := make(chan error)
		go func() {
			_, err := actors.Ask(t.Context(), ref, func(actors.Reply[int]) int { return n })
			inFlight <- err
		}()
		got := <-arrived
		relay.Reset()
		if err := <-inFlight; got != n || !errors.Is(err, cluster.ErrUnknown) {
			t.Fatalf("call %d arrived as %d, and returned %v", n, got, err)
		}
	}
}

func TestJaegerHasOneTraceAcrossNodesAndTheStepsOfALeave(t *testing.T) {
	servers, jaeger := startEtcd(t, 1), testenv.Jaeger(t)
	var nodes []*exec.Cmd
	for _, name := range []string{"first", "second"} {
		nodes = append(nodes, spawnHost(t, name, servers.Config(), "OTEL_SERVICE_NAME="+name, "OTEL_EXPORTER_OTLP_ENDPOINT="+jaeger.HTTP))
	}
	caller := startCaller(t, servers.Config())
	from, to := caller.keyOn("first"), caller.keyOn("second")

	// The request comes with a span from outside, as it would from a proxy.
	outside := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled})
	_, err := caller.ask(trace.ContextWithRemoteSpanContext(t.Context(), outside), from, Add{Next: to})
	check.NoError(t, err)
	for _, node := range nodes {
		check.NoError(t, errors.Join(node.Process.Signal(syscall.SIGTERM), node.Wait()))
	}

	spans := jaeger.Trace(t, outside.TraceID().String())
	want := []string{"? › serve counter"} // Jaeger does not have the outside span
	for _, child := range []string{"handle etcd_test.Add", "tell counter", "serve counter", "handle etcd_test.Add"} {
		want = append(want, want[len(want)-1]+" › "+child)
	}
	services := map[string]int{}
	for _, span := range spans {
		services[span.Service]++
	}
	if !slices.Equal(spans.Paths(), want) || services["first"] != 3 || services["second"] != 2 {
		t.Errorf("the request's trace has %q, from %v", spans.Paths(), services)
	}

	leave := jaeger.Search(t, "first", "stop cluster").Paths()
	for _, step := range []string{"hand over actors", "drain", "finish calls", "deregister"} {
		if !slices.ContainsFunc(leave, func(path string) bool {
			return strings.HasPrefix(path, "close › ") && strings.HasSuffix(path, "stop cluster › "+step)
		}) {
			t.Errorf("no %q in %q", step, leave)
		}
	}
}
