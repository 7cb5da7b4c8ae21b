package actors_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

var (
	seeds     = flag.Uint64("seeds", 100, "how many random systems to try")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first")
)

func TestTheBooksBalanceOnFakeTime(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(*firstSeed+seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { storm(t, *firstSeed+seed, time.Millisecond) })
		})
	}
}

func TestTheBooksBalanceOnRealSchedules(t *testing.T) {
	for seed := range *seeds / 4 {
		t.Run(fmt.Sprint(*firstSeed+seed), func(t *testing.T) { storm(t, *firstSeed+seed, 5*time.Microsecond) })
	}
}

// A parcel is a message, and its own line in the books.
type parcel struct {
	from    string
	number  int // rises with each send
	seed    uint64
	hops    int
	reply   actors.Reply[int]
	stashed bool

	accepted, refused    bool // neither, if it was an ask that failed
	tried, handled, dead int
}

// books is a random system of actors, and the record of its messages.
type books struct {
	t        *testing.T
	tick     time.Duration
	oneGroup bool
	// One drain group can always make progress, so its sends have no timeout until it is divided.
	divided   context.Context
	hangs     bool // some parcels outlast every timeout, and only the balance is checked
	farewells atomic.Int32

	mu      sync.Mutex
	targets []*actors.Ref[*parcel]
	parcels []*parcel
	latest  map[[2]string]int // by sender and receiver
	living  map[string]bool
}

func (b *books) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

func (b *books) wrong(format string, args ...any) {
	if b.t.Helper(); !b.hangs {
		b.t.Errorf(format, args...)
	}
}

func random(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (b *books) dawdle(r *rand.Rand, most int) { time.Sleep(time.Duration(r.IntN(most)) * b.tick) }

func (b *books) target(r *rand.Rand) *actors.Ref[*parcel] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return oneOf(r, b.targets...)
}

func (b *books) send(ctx context.Context, r *rand.Rand, from string, hops int) {
	to, p := b.target(r), &parcel{from: from, seed: r.Uint64(), hops: hops}
	b.locked(func() { b.parcels = append(b.parcels, p); p.number = len(b.parcels) })
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.divided, func() { time.AfterFunc(50*b.tick, cancel) })()
	var err error
	how := oneOf(r, to.Tell, to.Tell, to.TryTell, nil)
	if how != nil {
		err = how(ctx, p)
	} else {
		var got int
		if got, err = actors.Ask(ctx, to, func(reply actors.Reply[int]) *parcel { p.reply = reply; return p }); err == nil && got != p.number {
			b.t.Errorf("parcel %d got the reply to %d", p.number, got)
		}
	}
	b.locked(func() { p.accepted, p.refused = err == nil, err != nil && how != nil })
}

// A clerk passes parcels on, and fails in every way.
type clerk struct {
	*books
	seed  uint64
	depth int
	path  string
	turns int // a race on it shows two turns at once
}

// A hookedClerk also has a stop hook and pause hooks.
type hookedClerk struct {
	clerk
	paused bool
}

func (b *books) clerks(seed uint64, depth int) func() actors.Actor[*parcel] {
	return func() actors.Actor[*parcel] {
		c := clerk{books: b, seed: seed, depth: depth}
		if seed%2 == 0 {
			return &hookedClerk{clerk: c}
		}
		return &c
	}
}

func (b *books) options(r *rand.Rand) []actors.Option {
	opts := []actors.Option{
		actors.Capacity(oneOf(r, 1, 2, 8, 1000)),
		actors.WhenFull(oneOf(r, actors.Wait, actors.Wait, actors.Refuse, actors.DropOldest)),
		actors.Supervise(phases.Policy{
			Action:      oneOf(r, "", "", "", "", phases.ActionStop, phases.ActionEscalate),
			Strategy:    oneOf(r, phases.OneForOne, phases.OneForOne, phases.OneForAll, phases.RestForOne),
			MaxRestarts: oneOf(r, 1, 10),
			MinBackoff:  b.tick, MaxBackoff: 8 * b.tick,
		}),
	}
	if r.IntN(4) == 0 {
		opts = append(opts, actors.IdleTimeout(oneOf(r, 3*b.tick, 40*b.tick)))
	}
	return opts
}

func (c *clerk) OnStart(ctx context.Context) error {
	c.path = actors.Self[*parcel](ctx).Path()
	r := random(c.seed)
	for i := range r.IntN(c.depth + 1) {
		child, err := actors.Spawn(ctx, fmt.Sprint(i), c.clerks(r.Uint64(), c.depth-1), c.options(r)...)
		if err != nil {
			return err
		}
		c.locked(func() { c.targets = append(c.targets, child) })
	}
	return nil
}

func (c *clerk) Receive(ctx context.Context, p *parcel) error {
	if c.turns++; errors.Is(context.Cause(ctx), scope.ErrStopping) { // an abandoned start has another cause
		c.wrong("%s got a parcel with a dead context: %v", c.path, context.Cause(ctx))
	}
	r := random(p.seed)
	fate := r.IntN(60)
	if fate == 0 && !p.stashed && p.reply == (actors.Reply[int]{}) {
		p.stashed = true
		return actors.ErrStash
	}
	c.locked(func() {
		p.tried++
		if route := [2]string{p.from, c.path}; !p.stashed {
			if c.latest[route] > p.number {
				c.wrong("%q: parcel %d came after %d", route, p.number, c.latest[route])
			}
			c.latest[route] = p.number
		}
	})
	c.dawdle(r, 3)
	for range r.IntN(min(p.hops, 2) + 1) {
		c.send(ctx, r, c.path, p.hops-1)
	}
	switch fate {
	case 1, 2:
		panic(errBoom)
	case 3:
		goruntime.Goexit()
	case 4, 5:
		return errBoom
	case 6, 7, 8, 9:
		_ = actors.Unstash(ctx)
	case 12:
		if c.hangs {
			time.Sleep(oneOf(r, 15*time.Second, time.Minute))
		}
	case 10, 11:
		_ = scope.Go(ctx, "task", func(ctx context.Context) error {
			c.dawdle(r, 5)
			c.send(oneOf(r, ctx, scope.Grace(ctx)), r, fmt.Sprint("task ", p.number), 0)
			return oneOf(r, nil, nil, errBoom)
		})
	}
	c.locked(func() { p.handled++ })
	p.reply.Send(p.number)
	return nil
}

func (c *hookedClerk) OnStart(ctx context.Context) error {
	err := c.clerk.OnStart(ctx)
	c.locked(func() {
		if c.living[c.path] {
			c.wrong("%s has two instances", c.path)
		}
		c.living[c.path] = err == nil
	})
	return err
}

func (c *hookedClerk) Receive(ctx context.Context, p *parcel) error {
	if c.paused {
		c.t.Errorf("%s got a parcel between OnPause and OnResume", c.path)
	}
	return c.clerk.Receive(ctx, p)
}

func (c *hookedClerk) OnPause(context.Context) error  { return c.setPaused(true) }
func (c *hookedClerk) OnResume(context.Context) error { return c.setPaused(false) }

func (c *hookedClerk) setPaused(paused bool) error {
	if c.paused == paused {
		c.t.Errorf("%s: OnPause and OnResume do not alternate", c.path)
	}
	c.paused = paused
	return nil
}

func (c *hookedClerk) OnStop(ctx context.Context) error {
	if c.farewells.Add(1) < 50 { // or stop hooks could start each other's members for ever
		c.send(ctx, random(c.seed+uint64(c.turns)), c.path, 0)
	}
	c.locked(func() {
		if !c.living[c.path] {
			c.wrong("%s stopped twice", c.path)
		}
		delete(c.living, c.path)
	})
	return nil
}

func (b *books) build(r *rand.Rand, rt *runtime.Runtime) {
	for i := range 1 + r.IntN(4) {
		var component runtime.Component
		switch seed := r.Uint64(); r.IntN(4) {
		case 0:
			g := actors.NewGroup(func(key uint64) actors.Actor[*parcel] { return b.clerks(seed+key, 1)() }, b.options(r)...)
			component, b.targets = g, append(b.targets, g.Ref(0), g.Ref(1), g.Ref(2))
		case 1:
			route := oneOf(r, actors.RoundRobin[*parcel](), actors.ByLoad[*parcel](), actors.ByKey(func(p *parcel) string { return p.from }))
			pool := actors.NewPool(3, route, b.clerks(seed, 1), b.options(r)...)
			component, b.targets = pool, append(b.targets, pool, pool)
		default:
			a := actors.New(b.clerks(seed, 3), b.options(r)...)
			component, b.targets = a, append(b.targets, a)
		}
		opts := []runtime.ComponentOption{runtime.Supervise(phases.Policy{MinBackoff: b.tick, MaxBackoff: b.tick})}
		if !b.oneGroup && r.IntN(2) == 0 {
			opts = append(opts, runtime.Phase(phases.Phase(r.IntN(2))))
		}
		rt.Add(fmt.Sprint("c", i), component, opts...)
	}
}

// storm sends through a random system while it fails, pauses and stops.
func storm(t *testing.T, seed uint64, tick time.Duration) {
	r, ctx := random(seed), context.Background()
	b := &books{t: t, tick: tick, oneGroup: r.IntN(2) == 0, latest: map[[2]string]int{}, living: map[string]bool{}}
	b.hangs = tick == time.Millisecond && seed%5 == 4
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	var divide context.CancelFunc
	b.divided, divide = context.WithCancel(ctx)
	defer divide()
	if !b.oneGroup {
		divide()
	}
	paused := false
	closed := make(chan struct{})
	rt.Observe(func(event phases.Event) {
		var err error
		switch e := event.(type) {
		case phases.DeadLetter:
			b.locked(func() { e.Message.(*parcel).dead++ })
		case phases.OperationBegan:
			if e.Component == "" {
				paused = e.Kind == phases.KindPause
			} else if paused { // one component goes on while the rest do not
				divide()
			}
		case phases.CallEnded:
			err = e.Err
		case phases.Failed:
			err = e.Err
		case phases.StateChanged:
			if e.State == phases.StateClosed {
				close(closed)
			}
		}
		if errors.Is(err, context.DeadlineExceeded) {
			b.wrong("a straggler: %v\n%s", err, stackOf(err))
		}
	})
	b.build(r, rt)
	var senders sync.WaitGroup
	for i := range 3 {
		r := random(r.Uint64())
		senders.Go(func() {
			for range 60 {
				b.send(ctx, r, fmt.Sprint("outsider ", i), 3)
				b.dawdle(r, 3)
			}
		})
	}
	_ = rt.Start(ctx) // here and below, failures and dead letters make errors, and the books judge them
	for range r.IntN(8) {
		b.dawdle(r, 30)
		switch r.IntN(5) {
		case 0, 1:
			_ = rt.Pause(ctx)
			b.dawdle(r, 10)
			_ = rt.Resume(ctx)
		case 2:
			_ = b.target(r).Stop(ctx)
		case 3:
			_, _ = rt.Stop(ctx), rt.Start(ctx)
		case 4:
			_ = rt.Restart(ctx)
		}
	}
	if b.dawdle(r, 30); r.IntN(3) == 0 {
		_ = rt.Pause(ctx)
	}
	_ = rt.Close(ctx)
	senders.Wait()
	if <-closed; b.hangs {
		time.Sleep(time.Hour)
	}
	b.locked(b.balance)
}

func stackOf(err error) string {
	if e, ok := errors.AsType[*phases.Error](err); ok {
		return e.Stack
	}
	return ""
}

func (b *books) balance() {
	for _, p := range b.parcels {
		if ends := p.handled + p.dead; p.tried > 1 || ends > 1 || p.accepted && ends != 1 || p.refused && ends+p.tried != 0 {
			b.t.Errorf("the books do not balance: %+v", *p)
		}
	}
	for path, living := range b.living {
		if living {
			b.wrong("%s never got its stop hook", path)
		}
	}
}
