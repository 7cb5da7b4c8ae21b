package actors

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"sync/atomic"

	"github.com/curtain/curtain/internal/engine"
)

// A Route is how a pool shares its messages among its workers.
type Route[M any] struct{ choose func(*pool[M], M) int }

// RoundRobin gives each worker a message in turn. It passes over a worker that
// is down, unless all are.
func RoundRobin[M any]() Route[M] {
	return Route[M]{func(p *pool[M], _ M) int {
		first := p.nextTurn()
		for worker, left := first, len(p.eager); left > 0; worker, left = p.nextTurn(), left-1 {
			if !p.isDown(worker) {
				return worker
			}
		}
		return p.leastLoaded(first) // other senders may have taken the turns of those that are up
	}}
}

// ByLoad gives a message to the worker that has the fewest. It passes over a
// worker that is down, unless all are.
func ByLoad[M any]() Route[M] {
	return Route[M]{func(p *pool[M], _ M) int { return p.leastLoaded(p.nextTurn()) }}
}

// ByKey gives all messages with one key to one worker, so they keep their order.
func ByKey[M any, K comparable](key func(M) K) Route[M] {
	if key == nil {
		return Route[M]{}
	}
	seed := maphash.MakeSeed()
	return Route[M]{func(p *pool[M], msg M) int { return int(maphash.Comparable(seed, key(msg)) % uint64(len(p.eager))) }}
}

// NewPool returns size workers behind one address, to add to a runtime as a
// component. The options apply to each worker.
func NewPool[M any](size int, route Route[M], produce func() Actor[M], opts ...Option) *Ref[M] {
	var each func(int) Actor[M]
	if produce != nil {
		each = func(int) Actor[M] { return produce() }
	}
	base := defaults
	base.role = worker
	p := &pool[M]{keyed: newKeyed(each, base.with(opts)), route: route}
	for i := range size {
		p.eager = append(p.eager, p.addressOf(i))
	}
	if size <= 0 {
		p.root.cfg.Err = fmt.Errorf("the size of a pool must be positive, not %d", size)
	} else if route.choose == nil {
		p.root.cfg.Err = errors.New("the pool has no route")
	}
	p.root.ref.router = p
	return &p.root.ref
}

// A pool is the router of keyed actors whose keys are the numbers of its workers.
type pool[M any] struct {
	*keyed[int, M]
	route Route[M]
	turn  atomic.Uint64
}

func (p *pool[M]) nextTurn() int { return int((p.turn.Add(1) - 1) % uint64(len(p.eager))) }

// isDown reports whether a message would have to wait for a worker's restart or stop.
func (p *pool[M]) isDown(worker int) bool {
	n := p.eager[worker].actor.Load()
	if n == nil { // a message starts another at once
		return false
	}
	if d := n.box.Draining(); d != nil && d != p.root.box.Draining() { // it is stopping on its own
		return true
	}
	switch n.box.State() {
	case engine.Running, engine.Suspended, engine.Unstarted, engine.Dormant:
		return false
	}
	return true
}

// leastLoaded looks at the workers from first on, and prefers any that is up to any that is down.
func (p *pool[M]) leastLoaded(first int) int {
	best, least := first, math.MaxInt
	for i := 0; i < len(p.eager) && least > 0; i++ {
		worker, load := (first+i)%len(p.eager), 0
		if n := p.eager[worker].actor.Load(); n != nil {
			load = n.box.Load()
		}
		if p.isDown(worker) {
			load += math.MaxInt / 2
		}
		if load < least {
			best, least = worker, load
		}
	}
	return best
}

func (p *pool[M]) pick(ctx context.Context, msg M, mode engine.Mode) (*node[M], error) {
	if err := p.root.cfg.Err; err != nil {
		return nil, err
	}
	worker := p.eager[p.route.choose(p, msg)]
	if n := worker.actor.Load(); n != nil {
		return n, nil
	}
	return worker.occupant(ctx, mode)
}

func (p *pool[M]) replaced(ctx context.Context, n *node[M]) bool {
	return p.awaitFree(ctx, n, false)
}
