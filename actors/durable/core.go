package durable

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// storeTimeout bounds each call to the store, so that a connection that has gone silent holds up no key for good.
const storeTimeout = 10 * time.Second

// A mode is where a group is in its lifecycle.
type mode int32

const (
	stopped mode = iota // or not yet started, or stopping
	running
	paused
)

// A call comes in through call.go, and goes as a request to its key's member,
// which first handles the key's stored messages (stored.go). What the handler
// does is collected in a transaction, which the committer commits together with
// all the others that wait. The courier wakes the keys that have messages due.

// A core is the part of a group that does not depend on its types. It has
// nearly all of the cluster's [placement.Group].
type core struct {
	// These are fixed before the group is used.
	store      Store
	name       string
	mistakes   error
	sentinels  []error
	remember   time.Duration
	askTimeout time.Duration
	router     placement.Router // nil outside a cluster
	members    *actors.Group[string, *request]

	committer committer
	courier   courier
	incoming  incoming

	// origin marks the tells that this group is sure to hear of before their Tell
	// returns. An ask need only check the store for tells with another origin.
	origin atomic.Int64
	// arrivals numbers the asks, so that a member knows which came before a load.
	arrivals atomic.Uint64

	run     atomic.Pointer[run] // nil until the first start
	mode    atomic.Int32
	inHand  atomic.Int32 // members that are in Receive
	changed cond.Signal  // of mode, and of inHand while the group is not running
}

// A run is what the runtime gave the group at its latest start.
type run struct {
	ctx   context.Context
	owner engine.Owner
	claim claim
}

// A claim is a running group's name, which no other in its runtime may have on
// its store: the two would take each other's messages.
type claim struct {
	runtime *engine.Engine
	store   Store
	name    string
}

var claims sync.Map // of claim to *core

func newCore(store Store, name string) *core {
	c := &core{store: store, name: name, remember: 24 * time.Hour}
	c.sentinels = []error{ErrUnavailable, ErrRefused, ErrUnknown, ErrUndecodable, ErrInvalid, ErrKeyReused, ErrTooLarge}
	c.committer.init(c)
	c.courier.init(c)
	c.changeOrigin()
	return c
}

// note records mistakes in the group's settings.
func (c *core) note(mistakes ...error) {
	if err := errors.Join(mistakes...); err != nil {
		c.mistakes = errors.Join(c.mistakes, fmt.Errorf("durable group %q: %w", c.name, err))
	}
}

func (c *core) changeOrigin() { c.origin.Store(rand.Int64() | 1) }

func (c *core) address(key string) storage.Address {
	return storage.Address{Group: c.name, Key: key, Shard: codec.Shard(key)}
}

func (c *core) serves(shard int) bool { return c.router == nil || c.router.Serves(shard) }

// context is that of a group that has started. Members read the store with it,
// since to derive from their own would cost each of them memory.
func (c *core) context() context.Context { return c.run.Load().ctx }

func (c *core) is(m mode) bool { return mode(c.mode.Load()) == m }

func (c *core) enter(m mode) {
	c.mode.Store(int32(m))
	if r := c.run.Load(); r != nil && m == stopped {
		claims.CompareAndDelete(r.claim, c)
	}
	c.changed.Notify()
	c.committer.nudge()
}

func (c *core) start(ctx context.Context) error {
	if c.mistakes != nil {
		return c.mistakes
	}
	caller, _ := engine.CallerOf(ctx)
	if caller == nil {
		return fmt.Errorf("durable group %q: add it to a runtime, which starts it", c.name)
	}
	name := claim{caller.Host().Engine, c.store, c.name}
	if other, taken := claims.LoadOrStore(name, c); taken && other != c && c.router == nil {
		return fmt.Errorf("durable group %q: another group in this runtime has that name on the same store", c.name)
	}
	c.run.Store(&run{ctx, caller.Host().Owner, name})
	c.enter(running) // first, for the asks that have been waiting in mailboxes
	if err := c.members.Start(ctx); err != nil {
		c.enter(stopped)
		return err
	}
	return c.resume(ctx)
}

func (c *core) resume(context.Context) error {
	r := c.run.Load()
	if r == nil {
		return errHalted
	}
	c.enter(running)
	err := c.courier.start(r.ctx)
	if err != nil {
		c.enter(stopped)
	}
	return err
}

func (c *core) pause(ctx context.Context) error {
	c.enter(paused)
	c.courier.stop()
	if err := c.changed.Until(ctx, func() bool { return c.inHand.Load() == 0 }); err != nil {
		return fmt.Errorf("%d handler(s) have not returned: %w", c.inHand.Load(), err)
	}
	return c.committer.flush(ctx)
}

func (c *core) stop(ctx context.Context) error {
	c.enter(stopped)
	c.courier.stop()
	return errors.Join(c.members.Stop(ctx), c.committer.flush(ctx))
}

// report tells the runtime of a failure that no caller hears of. The work is tried again.
func (c *core) report(err error) {
	if r := c.run.Load(); r != nil {
		proxy.Report(r.ctx, phases.Failed{Err: err, Action: phases.ActionRestart})
	}
}

// A commitMeter is an owner that wants to hear of commits.
type commitMeter interface{ Committed(phases.Committed) }

func (c *core) measure(messages int, outcome phases.Outcome) {
	if r := c.run.Load(); r != nil {
		if meter, ok := r.owner.(commitMeter); ok {
			meter.Committed(phases.Committed{Group: c.name, Messages: messages, Outcome: outcome})
		}
	}
}

// read calls one of the store's methods that do not write.
func read[T any](ctx context.Context, method func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	result, err := method(ctx)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return result, err
}

// Name is the name under which the group is stored.
func (c *core) Name() string { return c.name }

// Errors returns the errors that survive encoding.
func (c *core) Errors() []error { return c.sentinels }

// AskTimeout returns the option of that name, or zero.
func (c *core) AskTimeout() time.Duration { return c.askTimeout }

// Place makes the group serve only the router's shards.
func (c *core) Place(router placement.Router) { c.router = router }

// Wake has a key look for stored messages.
func (c *core) Wake(key string) { c.courier.wake(key) }

// Scan has the courier look for due messages soon.
func (c *core) Scan() { c.courier.sweepBy(0) }

// Release stops the members of a shard, each of which waits for its commits.
func (c *core) Release(ctx context.Context, shard int) (err error) {
	for _, key := range c.courier.liveKeys(shard) {
		err = errors.Join(err, proxy.Evict(ctx, c.members.Ref(key), func(_ context.Context, _ *proxy.Call, r *request) {
			r.refuse(placement.ErrNotServed)
		}))
	}
	return err
}
