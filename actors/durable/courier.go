package durable

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/phases/scope"
)

const (
	// maxAwake bounds the keys that work on stored messages at once. The rest of a backlog stays in the store.
	maxAwake = 1024
	// sweepGap is the least time between two sweeps, however close the reminders are.
	sweepGap = 10 * time.Millisecond
	never    = math.MaxInt64
)

// A courier wakes the keys that have stored messages due. It is told of those
// that this process stores, and sweeps the store for the rest. It carries no
// message, so a wake-up that is lost or repeated does no harm.
type courier struct {
	group    *core
	interval time.Duration
	halt     func() // ends the sweeps; belongs to the lifecycle's calls

	replan chan struct{} // sweepAt has come forward
	awake  atomic.Int32  // wake-ups that are not yet handled and committed
	room   cond.Signal   // awake has gone down

	mu      sync.Mutex
	unread  [codec.Shards]map[string]*atomic.Bool // each live member's flag
	queued  map[string]struct{}                   // the keys with a wake-up in their mailbox
	sweepAt int64
}

func (c *courier) init(group *core) {
	c.group, c.interval, c.halt = group, time.Second, func() {}
	c.replan, c.queued = make(chan struct{}, 1), map[string]struct{}{}
}

// register has a member's flag set whenever a message may have been stored for it.
func (c *courier) register(key storage.Address, unread *atomic.Bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unread[key.Shard] == nil {
		c.unread[key.Shard] = map[string]*atomic.Bool{}
	}
	c.unread[key.Shard][key.Key] = unread
}

func (c *courier) unregister(key storage.Address, unread *atomic.Bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unread[key.Shard][key.Key] == unread {
		delete(c.unread[key.Shard], key.Key)
	}
	if len(c.unread[key.Shard]) == 0 {
		c.unread[key.Shard] = nil // a map never shrinks
	}
}

func (c *courier) liveKeys(shard int) (keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.unread[shard] {
		keys = append(keys, key)
	}
	return keys
}

// announce wakes a key for which a message has been stored, on whichever node serves it.
func (c *courier) announce(key string) {
	c.wake(key)
	if !c.group.serves(codec.Shard(key)) {
		c.group.router.Nudge(key)
	}
}

// wake has a key look for stored messages, before its next ask and soon in any case. It never blocks.
func (c *courier) wake(key string) {
	shard := codec.Shard(key)
	wanted := c.group.is(running) && c.group.serves(shard)
	c.mu.Lock()
	if unread := c.unread[shard][key]; unread != nil {
		unread.Store(true)
	}
	_, queued := c.queued[key]
	room := c.awake.Load() < maxAwake
	if wanted && !queued && room {
		c.queued[key] = struct{}{}
		c.awake.Add(1)
	}
	c.mu.Unlock()
	switch {
	case !wanted || queued:
	case room:
		c.post(key)
	default:
		c.sweepBy(0)
	}
}

func (c *courier) post(key string) {
	r := &request{Key: key, posted: proxy.NewCall()}
	r.posted.OnAnswer = func(_ any, err error) {
		if err != nil { // the member never took it
			c.dequeue(key)
			c.sweepBy(0)
		}
		c.awake.Add(-1)
		c.room.Notify()
	}
	if err := proxy.TryPost(c.group.context(), c.group.members.Ref(key), r.posted, r); err != nil {
		r.refuse(err)
	}
}

// dequeue says that a key's wake-up has left its mailbox.
func (c *courier) dequeue(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.queued, key)
}

// sweepBy has a sweep begin at a time, unless one will before it.
func (c *courier) sweepBy(at int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at < c.sweepAt {
		c.sweepAt = at
		select {
		case c.replan <- struct{}{}:
		default:
		}
	}
}

func (c *courier) start(ctx context.Context) error {
	c.stop()
	halted, halt := context.WithCancelCause(context.Background())
	ended := make(chan struct{})
	err := scope.Go(ctx, "courier", func(ctx context.Context) error {
		defer close(ended)
		defer context.AfterFunc(ctx, func() { halt(errHalted) })()
		c.work(halted)
		return nil
	})
	if err != nil {
		close(ended)
	}
	c.halt = func() { halt(errHalted); <-ended }
	return err
}

func (c *courier) stop() { c.halt() }

func (c *courier) work(ctx context.Context) {
	failing := false
	for ctx.Err() == nil {
		c.mu.Lock()
		c.sweepAt = never
		c.mu.Unlock()
		err := c.sweep(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.group.report(fmt.Errorf("look for stored messages: %w", err))
		}
		failing = err != nil
		c.rest(ctx)
	}
}

// rest waits until the next sweep is due.
func (c *courier) rest(ctx context.Context) {
	began := time.Now()
	for {
		c.mu.Lock()
		planned := time.UnixMicro(min(c.sweepAt, latestDue.UnixMicro()))
		c.mu.Unlock()
		timer := time.NewTimer(min(max(planned.Sub(began), sweepGap), c.interval) - time.Since(began))
		select {
		case <-c.replan:
			timer.Stop()
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// sweep wakes every key that has a message due in a shard that is served here,
// and plans the sweep for the first message that is not due yet.
func (c *courier) sweep(ctx context.Context) error {
	earliest, err := read(ctx, func(ctx context.Context) (map[int]int64, error) {
		return c.group.store.Earliest(ctx, c.group.name)
	})
	for shard, due := range earliest {
		switch {
		case shard < 0 || shard >= codec.Shards:
			err = errors.Join(err, fmt.Errorf("a stored message has the shard %d, which no key has", shard))
		case !c.group.serves(shard):
		case due > time.Now().UnixMicro():
			c.sweepBy(due)
		default:
			if err := c.sweepShard(ctx, shard); err != nil {
				return err
			}
		}
	}
	return err
}

func (c *courier) sweepShard(ctx context.Context, shard int) error {
	for after := (storage.Entry{Due: -1}); ; {
		page, err := read(ctx, func(ctx context.Context) ([]storage.Entry, error) {
			return c.group.store.Schedule(ctx, c.group.name, shard, after, storage.PageRows)
		})
		if err != nil {
			return err
		}
		for _, entry := range page {
			if entry.Due > time.Now().UnixMicro() {
				c.sweepBy(entry.Due)
				return nil
			}
			if err := c.room.Until(ctx, func() bool { return c.awake.Load() < maxAwake }); err != nil {
				return err
			}
			if entry != after {
				c.wake(entry.Key)
			}
			after = entry
		}
		if len(page) < storage.PageRows {
			return nil
		}
	}
}
