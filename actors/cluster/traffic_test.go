package cluster_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/curtain/curtain/internal/check"
)

// trafficKeys is how many numbered keys get background traffic.
const trafficKeys = 24

// A traffic is the background load of a test, and the record of how its asks went.
type traffic struct {
	stop func() // ends the senders, and waits for them

	mu      sync.Mutex
	answers map[string][]Count
	slowest time.Duration
	errs    []error
}

// startTraffic starts a sender for each traffic key, which asks its key every 50 to 75 ms.
// Each ask sets off a chain of as many tells between keys as hops says, from 0 to 2.
func (c *testCluster) startTraffic(from runningNode, hops int) *traffic {
	ctx, cancel := context.WithCancel(c.Context())
	var senders sync.WaitGroup
	t := &traffic{answers: map[string][]Count{}, stop: func() { cancel(); senders.Wait() }}
	c.Cleanup(t.stop)
	for i := range trafficKeys {
		key, neighbour := numberedKey(i), numberedKey((i+1)%trafficKeys)
		add := Add{Work: time.Millisecond, Next: []string{neighbour, key}[:hops]}
		senders.Go(func() {
			for ctx.Err() == nil {
				began := time.Now()
				count, err := from.ask(c.Context(), key, add)
				t.record(key, count, err, time.Since(began))
				time.Sleep(time.Duration(50+i) * time.Millisecond)
			}
		})
	}
	return t
}

// record notes the outcome of one ask.
func (t *traffic) record(key string, count Count, err error, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowest = max(t.slowest, took)
	if err != nil {
		t.errs = append(t.errs, err)
		return
	}
	t.answers[key] = append(t.answers[key], count)
}

// expectAllAnswered stops the traffic. It checks that every ask was answered within
// the given time, and that no counter lost or repeated a value.
func (t *traffic) expectAllAnswered(c *testCluster, within time.Duration) {
	c.Helper()
	t.stop()
	check.NoError(c.T, errors.Join(t.errs...))
	if t.slowest > within || len(t.answers) != trafficKeys {
		c.Errorf("%d keys answered, and the slowest request took %v", len(t.answers), t.slowest)
	}
	for key, answers := range t.answers {
		for i, count := range answers {
			if count.N != i+1 {
				c.Fatalf("request %d to %s was answered with %+v", i+1, key, count)
			}
		}
	}
}
