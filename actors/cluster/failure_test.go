//go:build unix

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
)

func TestRollingRestartsLoseAndRepeatNothing(t *testing.T) {
	for name, hops := range map[string]int{"of actors that keep to themselves": 0, "of actors that tell each other": 2} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			addresses := testenv.FreeAddrs(t, 3) // each comes back where it was
			var nodes []process
			for i, address := range addresses {
				nodes = append(nodes, b.spawn(fmt.Sprint("node", i), address))
			}
			traffic := b.send(b.client(), hops)
			for round := range 9 {
				i := round % 3
				traffic.flows(b)
				nodes[i].terminate()
				if round < 3 {
					traffic.flows(b) // later ones are back at once
				}
				nodes[i] = b.spawn(fmt.Sprint("node", 3+round), addresses[i])
			}
			traffic.flows(b)
			traffic.stop()
			for _, node := range nodes {
				node.terminate()
			}

			must(t, errors.Join(traffic.errs...))
			var answered, saved, loads int
			for key, answers := range traffic.answers {
				answered, saved, loads = answered+len(answers), saved+b.store.count(key), loads+b.checkJournal(key, true)
				for i := 0; hops == 0 && i < len(answers); i++ {
					if answers[i].N != i+1 {
						t.Fatalf("request %d to %s was answered with %v", i+1, key, answers[i])
					}
				}
			}
			if saved != answered*(1+hops) || loads < 2*trafficKeys {
				t.Errorf("%d were answered and %d counted, in %d loads", answered, saved, loads)
			}
		})
	}
}

func TestAfterAKillEveryKeyAnswersWithinFiveSecondsAndCaughtCallsFail(t *testing.T) {
	b := newBench(t)
	address := testenv.FreeAddrs(t, 1)[0]
	victim := b.spawn("victim", address)
	b.spawn("second", anyPort)
	b.spawn("third", anyPort)
	client := b.client()
	keys := b.keysOn(client, "victim", 5)
	caught := make(chan error)
	for _, key := range keys {
		go func() { caught <- stall(t.Context(), client, key) }()
		b.awaitEvent(key, "stall")
	}
	traffic := b.send(client, 0)
	traffic.flows(b)

	must(t, victim.cmd.Process.Kill())
	killed := time.Now()
	for range keys {
		if err := <-caught; !errors.Is(err, cluster.ErrUnknown) {
			t.Errorf("a call that was caught returned %v", err)
		}
	}
	// A call that begins now is known not to have been handled, so it waits.
	for _, key := range keys {
		_, err := add(t.Context(), client, key)
		must(t, err)
	}
	traffic.flows(b)
	took := time.Since(killed)
	if t.Logf("every key answered %v after the kill", took); took > 5*time.Second {
		t.Error("that is too long")
	}
	traffic.stop()
	for _, err := range traffic.errs {
		if !errors.Is(err, cluster.ErrUnknown) {
			t.Errorf("a call failed with %v", err)
		}
	}
	for _, key := range keys {
		if stalls := slices.DeleteFunc(b.store.journal(key), func(e entry) bool { return e.event != "stall" }); len(stalls) != 1 {
			t.Errorf("the call that was caught was handled by %v", stalls)
		}
	}
}

func TestAKilledNodeComesBackAtItsOldAddress(t *testing.T) {
	b := newBench(t)
	address := testenv.FreeAddrs(t, 1)[0]
	old := b.spawn("old", address)
	b.spawn("other", anyPort)
	client := b.client()
	b.keysOn(client, "old", 1)
	must(t, old.cmd.Process.Kill())
	_ = old.cmd.Wait() // it was killed
	b.spawn("new", address)
	b.keysOn(client, "new", 3)
}

func TestAfterAFreezeNoKeyIsServedByTwoNodes(t *testing.T) {
	b := newBench(t)
	frozen := b.spawn("frozen", anyPort)
	b.spawn("second", anyPort)
	b.spawn("third", anyPort)
	client := b.client()
	// It freezes with state to save, messages in hand, and mail behind them.
	keys := b.keysOn(client, "frozen", 8)
	for _, key := range keys[:2] {
		must(t, client.Ref(key).Tell(t.Context(), Stall{Until: "go", Busy: true}))
		b.awaitEvent(key, "stall")
		for range 20 {
			must(t, client.Ref(key).Tell(t.Context(), Add{}))
		}
	}
	must(t, frozen.cmd.Process.Signal(syscall.SIGSTOP))
	// Its threads stop some time later, and code that a freeze catches midway does run on.
	_, err := syscall.Wait4(frozen.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	thaw := time.After(6 * time.Second)
	b.unstall()
	traffic := b.send(client, 0)
	for _, key := range keys {
		eventually(t, key+" moves", func() bool {
			count, err := add(t.Context(), client, key)
			return err == nil && count.Node != "frozen"
		})
	}
	<-thaw
	must(t, frozen.cmd.Process.Signal(syscall.SIGCONT))

	eventually(t, "it has rejoined", func() bool { return traffic.flows(b)["frozen"] })
	traffic.stop()
	frozen.terminate()
	for _, key := range keys {
		b.checkJournal(key, false)
	}
	for key := range traffic.answers {
		b.checkJournal(key, false)
	}
}

// A relay passes connections on to an address.
type relay struct {
	address string
	mute    atomic.Bool // it swallows what they carry
	conns   sync.Map
}

func newRelay(t *testing.T, to string) *relay {
	l, err := net.Listen("tcp", anyPort)
	must(t, err)
	r := &relay{address: l.Addr().String()}
	var copying sync.WaitGroup
	t.Cleanup(func() { _ = l.Close(); copying.Wait() })
	copying.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil || r.mute.Load() {
				_ = near.Close()
			}
			if r.conns.Store(near, nil); err == nil {
				copying.Go(func() { r.pass(far, near) })
				copying.Go(func() { r.pass(near, far) })
			}
		}
	})
	return r
}

func (r *relay) pass(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if r.mute.Load() {
			_, _ = io.Copy(io.Discard, from) // until it is closed
			return
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (r *relay) reset() {
	for conn := range r.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

func TestBrokenConnectionsFailTheirCallsRepeatNoneAndAreMadeAgain(t *testing.T) {
	b := newBench(t)
	addresses := testenv.FreeAddrs(t, 2)
	requests, answers := newRelay(t, addresses[0]), newRelay(t, addresses[1])
	rt, _ := b.host("node", cluster.Listen(addresses[0]), cluster.Advertise(requests.address))
	client := b.client(cluster.Listen(addresses[1]), cluster.Advertise(answers.address))
	defer b.unstall()
	traffic := b.send(client, 0)
	for i, r := range slices.Repeat([]*relay{requests, answers}, 10) {
		key, caught := fmt.Sprint("stalled-", i), make(chan error)
		go func() { caught <- stall(t.Context(), client, key) }()
		b.awaitEvent(key, "stall")
		r.reset()
		if err := <-caught; !errors.Is(err, cluster.ErrUnknown) {
			t.Fatalf("the call that was caught returned %v", err)
		}
		traffic.flows(b)
	}
	traffic.stop()
	b.unstall()
	must(t, rt.Close(t.Context()))
	unanswered := 0
	for key, answers := range traffic.answers {
		unanswered += b.store.count(key) - len(answers)
	}
	if unanswered < 0 || unanswered > len(traffic.errs) {
		t.Errorf("%d were counted and not answered, and %d failed", unanswered, len(traffic.errs))
	}
}

func TestANodeCutOffFromEtcdSavesAndHandsOverInTimeAndThenRejoins(t *testing.T) {
	b := newBench(t)
	relay := newRelay(t, b.etcd.Endpoint)
	node := cluster.New("test", provider(relay.address))
	counters(node, "cut", b.store)
	start(t, node)
	b.host("other")
	client := b.client()
	keys := b.keysOn(client, "cut", 3)
	traffic := b.send(client, 0)
	traffic.flows(b)

	relay.mute.Store(true)
	for _, key := range keys {
		b.awaitEvent(key, "save")
		if count, err := add(t.Context(), client, key); err != nil || count != (Count{2, "other"}) {
			t.Errorf("got %v, %v", count, err)
		}
	}
	if err := node.Check(t.Context()); err == nil {
		t.Error("it claims to be a member")
	}
	relay.mute.Store(false)
	eventually(t, "it has rejoined", func() bool { return node.Check(t.Context()) == nil })
	b.keysOn(client, "cut", 1)
	traffic.stop()
	must(t, errors.Join(traffic.errs...))
	for key := range traffic.answers {
		b.checkJournal(key, true)
	}
}

func TestANodeWhoseKeyIsDeletedSavesNothingAndRejoins(t *testing.T) {
	b := newBench(t)
	_, group := b.host("node")
	b.keysOn(group, "node", 1)
	client, err := clientv3.New(b.etcd.Config())
	must(t, err)
	defer client.Close()
	_, err = client.Delete(t.Context(), "/curtain/", clientv3.WithPrefix())
	must(t, err)
	eventually(t, "the actor has started anew", func() bool {
		count, err := add(t.Context(), group, "for-node-0")
		return err == nil && count.N == 1
	})
}

func TestAnEtcdOutageDoesNotHoldClosePastItsTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		signal  syscall.Signal
		evicted bool
	}{
		"just killed": {syscall.SIGKILL, false},
		"just frozen": {syscall.SIGSTOP, false},
		"long frozen": {syscall.SIGSTOP, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.host("other")
			node := b.node()
			group := counters(node, "closing", b.store)
			rt := start(t, node, runtime.WithStopTimeout(time.Second))
			key := b.keysOn(group, "closing", 1)[0]
			must(t, b.etcd.Process.Signal(test.signal))
			defer b.etcd.Close()
			eventually(t, "it is out", func() bool { return !test.evicted || node.Check(t.Context()) != nil })
			must(t, rt.Close(t.Context())) // a stop that ran out of time would be an error
			if count := b.store.count(key); count != 1 {
				t.Errorf("it saved %d", count)
			}
		})
	}
}

func TestAnEtcdOutageBoundsStartAndIsNamed(t *testing.T) {
	b := newBench(t)
	must(t, b.etcd.Process.Signal(syscall.SIGSTOP))
	rt := runtimeOf(t, runtime.WithStartTimeout(200*time.Millisecond))
	rt.Add("cluster", b.node())
	if err := rt.Start(t.Context()); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "cluster") {
		t.Errorf("got %v", err)
	}
}

func TestTheClusterKeepsItsStateThroughAnEtcdOutage(t *testing.T) {
	b := newBench(t)
	b.host("first")
	b.host("second")
	client := b.client()
	keys := append(b.keysOn(client, "first", 2), b.keysOn(client, "second", 2)...)
	must(t, b.etcd.Process.Signal(syscall.SIGSTOP))
	for _, key := range keys {
		b.awaitEvent(key, "save")
	}
	must(t, b.etcd.Process.Signal(syscall.SIGCONT))
	for _, key := range keys {
		var count Count
		eventually(t, key+" answers", func() (answered bool) {
			var err error
			count, err = add(t.Context(), client, key)
			return !errors.Is(err, cluster.ErrUnavailable)
		})
		if b.checkJournal(key, true); count.N != 2 {
			t.Errorf("%s is at %v", key, count)
		}
	}
}
