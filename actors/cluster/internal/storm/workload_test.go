//go:build unix

package storm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// A workload calls the cluster from the test's own process, and records what happens.
type workload struct {
	*testing.T
	counters *cluster.Group[string, Count]
	ledgers  *cluster.Group[string, Enter]
	began    time.Time

	mu      sync.Mutex
	history map[string][]porcupine.Operation // by counter
	entries map[string]map[string]outcome    // by ledger and ID
}

// An outcome is what a caller knows of a call.
type outcome string

const (
	handled    outcome = "handled"
	notHandled outcome = "not handled"
	unknown    outcome = "unknown"
)

// newWorkload starts a node that hosts nothing, from which the workload's clients call.
func newWorkload(t *testing.T, servers etcdtest.Cluster) *workload {
	node := cluster.New("storm", etcd.Provider(servers.Config(), etcd.TTL(ttl)))
	w := &workload{
		T: t, counters: cluster.Remote[string, Count](node, "counter"), ledgers: cluster.Remote[string, Enter](node, "ledger"),
		began: time.Now(), history: map[string][]porcupine.Operation{}, entries: map[string]map[string]outcome{},
	}
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	rt.Add("cluster", node)
	t.Cleanup(func() { check.NoError(t, rt.Close(context.Background())) })
	check.NoError(t, rt.Start(t.Context()))
	return w
}

// start starts sixteen clients. stop ends the clients, and waits for them.
func (w *workload) start() (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var clients sync.WaitGroup
	for client := range 16 {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(1+client)))
			for n := 0; ctx.Err() == nil; n++ {
				w.call(random, client, fmt.Sprint(client, "-", n))
				time.Sleep(30 * time.Millisecond)
			}
		})
	}
	return func() { cancel(); clients.Wait() }
}

// call makes one random call: a tell to a ledger, a read of a counter, or an addition to
// a counter. Half of the calls have an idempotency key, and are repeated until handled.
//
// Only two clients share a counter, so a node that is down holds up only some clients.
// The keys change every ten seconds, which keeps each key's history small enough to check.
func (w *workload) call(random *rand.Rand, client int, id string) {
	period := int(time.Since(w.began) / (10 * time.Second))
	counter, ledger := fmt.Sprint(period, "-", client/2), fmt.Sprint(period, "-", client)
	ctx, repeat := w.Context(), random.IntN(2) == 0
	if repeat {
		ctx = durable.WithIdempotencyKey(ctx, id)
	}
	switch random.IntN(4) {
	case 0:
		result := w.try(repeat, func() error { return w.ledgers.Ref(ledger).Tell(ctx, Enter{ID: id}) })
		w.recordEntry(ledger, id, result)
	case 1:
		result := w.askCounter(ctx, repeat, counter, Count{ID: id, Ledger: ledger, Later: true})
		w.recordEntry(ledger, id, result)
	case 2:
		w.askCounter(w.Context(), repeat, counter, Count{}) // a read needs no idempotency key
	case 3:
		result := w.askCounter(ctx, repeat, counter, Count{ID: id, Ledger: ledger})
		w.recordEntry(ledger, id, result)
	}
}

// askCounter asks a counter, and adds the call to the counter's history. An addition with
// an unknown outcome may take effect at any later time, so it is recorded as never returning.
func (w *workload) askCounter(ctx context.Context, repeat bool, counter string, count Count) outcome {
	adds := count.ID != ""
	op := porcupine.Operation{Input: adds, Call: int64(time.Since(w.began))}
	result := w.try(repeat, func() (err error) {
		op.Output, err = actors.Ask(ctx, w.counters.Ref(counter), func(r actors.Reply[int]) Count { count.Reply = r; return count })
		return err
	})
	switch {
	case result == handled:
		op.Return = int64(time.Since(w.began))
	case result == unknown && adds:
		op.Output, op.Return = nil, math.MaxInt64
	default: // the call changed nothing and saw nothing
		return result
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history[counter] = append(w.history[counter], op)
	return result
}

// try makes a call once or, if repeat is true, until the call is known to have been handled.
func (w *workload) try(repeat bool, call func() error) outcome {
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(50 * time.Millisecond) {
		switch err := call(); {
		case err == nil:
			return handled
		case !errors.Is(err, cluster.ErrUnavailable) && !errors.Is(err, cluster.ErrUnknown):
			w.Errorf("an error that is neither ErrUnavailable nor ErrUnknown: %v", err)
			return unknown
		case !repeat && errors.Is(err, cluster.ErrUnknown):
			return unknown
		case !repeat:
			return notHandled
		}
	}
	w.Error("a key was not served for a minute")
	return unknown
}

// recordEntry notes the outcome of a call that enters an ID in a ledger.
func (w *workload) recordEntry(ledger, id string, result outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.entries[ledger] == nil {
		w.entries[ledger] = map[string]outcome{}
	}
	w.entries[ledger][id] = result
}

// expectEachMessageAppliedOnce checks each ID's count in its ledger against the outcome of
// its call. It reads only the ledgers, so the counters' reminders must fire by themselves.
func (w *workload) expectEachMessageAppliedOnce() {
	outcomes, deadline := map[outcome]int{}, time.Now().Add(time.Minute)
	for ledger, sent := range w.entries {
		got := w.readLedger(ledger)
		for !hasEveryHandledID(got, sent) && time.Now().Before(deadline) {
			got = w.readLedger(ledger)
		}
		for id, result := range sent {
			outcomes[result]++
			if got[id] > 1 || result == handled && got[id] == 0 || result == notHandled && got[id] == 1 {
				w.Errorf("%s, whose outcome was %q, is in the ledger %s %d times", id, result, ledger, got[id])
			}
		}
	}
	w.Logf("stored messages: %v", outcomes)
	if outcomes[handled] == 0 {
		w.Error("no call was handled")
	}
}

// readLedger returns how often each ID has been entered in a ledger. A failure ends the test.
func (w *workload) readLedger(ledger string) (entries map[string]int) {
	result := w.try(true, func() (err error) {
		entries, err = actors.Ask(w.Context(), w.ledgers.Ref(ledger), func(r actors.Reply[map[string]int]) Enter { return Enter{Reply: r} })
		return err
	})
	if result != handled {
		w.Fatalf("the ledger %s could not be read", ledger)
	}
	return entries
}

// hasEveryHandledID reports whether a ledger has the ID of every call that is known to have been handled.
func hasEveryHandledID(entries map[string]int, sent map[string]outcome) bool {
	for id, result := range sent {
		if result == handled && entries[id] == 0 {
			return false
		}
	}
	return true
}

// counterModel's input says whether a call adds. Its output is the count, or nil if that is unknown.
var counterModel = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, adds, output any) (bool, any) {
		n := state.(int)
		if adds.(bool) {
			n++
		}
		return output == nil || output == n, n
	},
}

// expectLinearizable checks each counter's history against counterModel.
func (w *workload) expectLinearizable() {
	calls := 0
	for counter, history := range w.history {
		if result := porcupine.CheckOperationsTimeout(counterModel, history, time.Minute); result != porcupine.Ok {
			w.Errorf("the history of %s is %s: %v", counter, result, history)
		}
		calls += len(history)
	}
	if calls == 0 {
		w.Error("no call to a counter was recorded")
	}
	w.Logf("linearizable: %d calls to %d keys", calls, len(w.history))
}
