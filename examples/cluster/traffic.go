//go:build !js

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/phases/scope"
)

const (
	keys     = 30
	interval = 5 * time.Millisecond // between a key's requests
)

// traffic has one sender for each key.
type traffic struct {
	counters       *cluster.Group[int, Add]
	sent, answered [keys]int
}

func (t *traffic) run(ctx context.Context) error {
	var senders sync.WaitGroup
	for key := range keys {
		senders.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(interval) {
				t.sent[key]++
				if _, err := add(scope.Grace(ctx), t.counters.Ref(key), 1); err != nil {
					log.Print(err)
				} else {
					t.answered[key]++
				}
			}
		})
	}
	senders.Wait()
	return nil
}

// add adds n to a counter, and repeats a request that was in flight when its node died. The
// idempotency key makes the repeat safe, whether or not the node had committed the request.
func add(ctx context.Context, counter *actors.Ref[Add], n int) (int, error) {
	ctx = durable.WithIdempotencyKey(ctx, rand.Text())
	for {
		count, err := actors.Ask(ctx, counter, func(r actors.Reply[int]) Add { return Add{n, r} })
		if !errors.Is(err, cluster.ErrUnknown) || ctx.Err() != nil {
			return count, err
		}
	}
}

// A tally compares the requests that were sent with the counts that the counters have.
type tally struct{ sent, answered, duplicated, lost int }

func (t *traffic) tally(ctx context.Context) (sum tally, _ error) {
	for key := range keys {
		count, err := add(ctx, t.counters.Ref(key), 0)
		if err != nil {
			return sum, err
		}
		sum.sent += t.sent[key]
		sum.answered += t.answered[key]
		sum.duplicated += max(count-t.sent[key], 0)
		sum.lost += max(t.answered[key]-count, 0)
	}
	return sum, nil
}

func (t tally) report() error {
	fmt.Printf("sent %d, answered %d, duplicated %d\n", t.sent, t.answered, t.duplicated)
	if t.answered != t.sent || t.duplicated+t.lost > 0 {
		return fmt.Errorf("the counts do not agree; %d that were answered were lost", t.lost)
	}
	return nil
}
