//go:build unix

package health_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

func TestTwentyRollingRestartsFailNoRequest(t *testing.T) {
	t.Parallel()
	b := newBalancer(t, "default", 200*time.Millisecond)
	replicas := []*replica{b.launch(), b.launch()}
	load := b.startLoad()
	for i := range 20 {
		replicas = append(replicas, b.launch())
		replicas[i].terminate(t)
	}
	booked := 0
	for _, r := range replicas[:20] {
		booked += r.wait(t)
	}
	check.NoError(t, load.stop())
	for _, r := range replicas[20:] {
		r.terminate(t)
	}
	booked += replicas[20].wait(t) + replicas[21].wait(t)

	t.Logf("%d HTTP and %d gRPC requests, %d of them sent after SIGTERM", load.http.Load(), load.grpc.Load(), b.sentAfterSIGTERM.Load())
	check.Equal(t, "orders booked", int64(booked), load.http.Load()+load.grpc.Load())
	check.Equal(t, "each kind of request was made", min(load.http.Load(), load.grpc.Load(), b.sentAfterSIGTERM.Load()) > 0, true)
}

func TestABalancerThatLagsByTwoSecondsFailsNoRequest(t *testing.T) {
	t.Parallel()
	b := newBalancer(t, "default", 2*time.Second)
	old, load := b.launch(), b.startLoad()
	b.launch()
	old.terminate(t)
	old.wait(t)
	check.NoError(t, load.stop())
	check.Equal(t, "some were sent after SIGTERM", b.sentAfterSIGTERM.Load() > 0, true)
}

// This shows that the tests above can fail: nothing between the clients and
// the replicas hides a failure.
func TestWithoutTheDrainDelayRequestsFail(t *testing.T) {
	t.Parallel()
	b := newBalancer(t, "no drain delay", time.Hour)
	only, load := b.launch(), b.startLoad()
	only.terminate(t)
	only.wait(t)
	load.clients.Wait() // each client ends at its first failure
	check.ErrorContains(t, load.stop(), "HTTP: 502", "gRPC: ")
}

// A replica is a process of the service.
type replica struct {
	cmd              *exec.Cmd
	out              io.Reader
	logs             bytes.Buffer
	probes, api, rpc string
	terminated       atomic.Bool
}

func (r *replica) terminate(t *testing.T) {
	r.terminated.Store(true)
	check.NoError(t, r.cmd.Process.Signal(syscall.SIGTERM))
}

// wait waits for the replica to exit, and returns how many orders the replica booked.
func (r *replica) wait(t *testing.T) (booked int) {
	_, err := fmt.Fscanln(r.out, &booked)
	if err = errors.Join(err, r.cmd.Wait()); err != nil {
		t.Fatalf("a replica failed: %v\n%s", err, &r.logs)
	}
	return booked
}

// A balancer is a load balancer that sends each request once, to the next replica on its list of ready
// replicas. A replica stays on that list for the balancer's lag after its probe has failed.
type balancer struct {
	t                *testing.T
	mode             string // the value of replicaVariable
	lag              time.Duration
	server           *httptest.Server
	sentAfterSIGTERM atomic.Int64

	mu       sync.Mutex
	ready    []*replica
	requests int
}

func newBalancer(t *testing.T, mode string, lag time.Duration) *balancer {
	b := &balancer{t: t, mode: mode, lag: lag}
	http1 := servertest.NewClient(t)
	http2 := servertest.NewClient(t)
	both := new(http.Protocols)
	both.SetUnencryptedHTTP2(true)
	http2.Transport.(*http.Transport).Protocols = new(*both)
	both.SetHTTP1(true)
	b.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to := b.pick()
		host, client := to.api, http1
		if r.ProtoMajor == 2 {
			host, client = to.rpc, http2
		}
		(&httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", host },
			Transport: client.Transport,
			ErrorLog:  log.New(t.Output(), "", 0),
		}).ServeHTTP(w, r)
	}))
	b.server.Config.Protocols = both
	b.server.Start()
	t.Cleanup(b.server.Close)
	return b
}

func (b *balancer) pick() *replica {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	r := b.ready[b.requests%len(b.ready)]
	if r.terminated.Load() {
		b.sentAfterSIGTERM.Add(1)
	}
	return r
}

// launch starts a replica, and returns once the balancer sends the replica traffic.
func (b *balancer) launch() *replica {
	t, client := b.t, servertest.NewClient(b.t)
	r := &replica{cmd: exec.CommandContext(t.Context(), os.Args[0])}
	r.cmd.Env = append(os.Environ(), replicaVariable+"="+b.mode, "GORACE=atexit_sleep_ms=0")
	r.cmd.Stderr = &r.logs
	var err error
	r.out, err = r.cmd.StdoutPipe()
	check.NoError(t, errors.Join(err, r.cmd.Start()))
	t.Cleanup(func() { _ = r.cmd.Wait() })
	_, err = fmt.Fscanln(r.out, &r.probes, &r.api, &r.rpc)
	check.NoError(t, err)

	ready := func() bool {
		code, _ := servertest.Get(client, "http://"+r.probes+"/readyz")
		return code == http.StatusOK
	}
	check.Equal(t, "ready once it runs", ready(), true)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready = append(b.ready, r)

	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	following.Go(func() {
		for ready() {
			time.Sleep(20 * time.Millisecond)
		}
		select {
		case <-time.After(b.lag):
			b.mu.Lock()
			defer b.mu.Unlock()
			b.ready = slices.DeleteFunc(b.ready, func(other *replica) bool { return other == r })
		case <-t.Context().Done():
		}
	})
	return r
}

// A load is four clients of each protocol, which never retry.
type load struct {
	http, grpc atomic.Int64
	clients    sync.WaitGroup
	stop       func() error
}

// startLoad sends requests through the balancer until the load is stopped, for two minutes at most.
func (b *balancer) startLoad() *load {
	conn, err := grpc.NewClient(b.server.Listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry())
	check.NoError(b.t, err)
	client := servertest.NewClient(b.t)
	post := func() error {
		response, err := client.Post(b.server.URL, "text/plain", strings.NewReader("an order"))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	}
	call := func() error {
		_, err := testpb.NewTestServiceClient(conn).EmptyCall(b.t.Context(), new(testpb.Empty))
		return err
	}

	ctx, cancel := context.WithTimeout(b.t.Context(), 2*time.Minute)
	l, failures := new(load), make([]error, 8)
	repeat := func(i int, kind string, send func() error, count *atomic.Int64) {
		for ; ctx.Err() == nil; count.Add(1) {
			if err := send(); err != nil {
				failures[i] = fmt.Errorf("%s: %w", kind, err)
				return
			}
		}
	}
	for i := range 4 {
		l.clients.Go(func() { repeat(i, "HTTP", post, &l.http) })
		l.clients.Go(func() { repeat(4+i, "gRPC", call, &l.grpc) })
	}
	l.stop = sync.OnceValue(func() error {
		cancel()
		l.clients.Wait()
		return errors.Join(append(failures, conn.Close())...)
	})
	b.t.Cleanup(func() { _ = l.stop() })
	return l
}
