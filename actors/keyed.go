package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors/internal/options"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
)

// A keyed is a set of actors that are found, or else started, by key: a group's members
// or a pool's workers. They are the children of one root, so they drain and
// pause as one.
type keyed[K comparable, M any] struct {
	root    *node[M]
	produce func(K) Actor[M]
	cfg     *config
	eager   []*address[K, M] // started with the root

	taken sync.Map    // of each K that has an actor to its *address[K, M]; written under mu
	saves gate        // of the members that are passivating
	freed cond.Signal // a key has left taken

	mu      sync.Mutex
	started bool // the root has started
	clashes int  // how often two keys have printed alike
	pids    map[K]*engine.Address
}

func newKeyed[K comparable, M any](produce func(K) Actor[M], cfg *config) *keyed[K, M] {
	k := &keyed[K, M]{produce: produce, cfg: cfg}
	rootCfg := &config{options.Values{Capacity: 1, AskTimeout: cfg.AskTimeout, Err: cfg.Err}, keyedRoot}
	if produce == nil {
		rootCfg.Err = errors.New("the function that produces the actors is nil")
	}
	k.root = newRoot(func() Actor[M] { return k }, rootCfg)
	k.root.more().onEnd = k.end
	return k
}

// Receive is the root's, which gets no messages.
func (*keyed[K, M]) Receive(context.Context, M) error { return errors.ErrUnsupported }

// OnStart starts the workers, and lets go the members that have been waiting with their messages.
func (k *keyed[K, M]) OnStart(ctx context.Context) error {
	if err := k.startWorkers(ctx); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.started = true
	for _, c := range k.root.box.Children() {
		if c.State() == engine.Unstarted {
			c.Enter(engine.Dormant)
		}
	}
	return nil
}

func (k *keyed[K, M]) end() {
	k.mu.Lock()
	pids := k.pids
	k.started, k.pids = false, nil
	k.mu.Unlock()
	for _, pid := range pids {
		pid.Close()
	}
}

// addressOf returns the address of the key's actor, or a new one if it has none.
func (k *keyed[K, M]) addressOf(key K) *address[K, M] {
	if a, ok := k.taken.Load(key); ok {
		return a.(*address[K, M])
	}
	a := &address[K, M]{keyed: k, key: key}
	a.ref.init(k.root, a)
	return a
}

// A slot is a key of a group or a pool, as the actor that occupies it sees it.
type slot[M any] interface {
	reference() *Ref[M]
	gate() *gate
	// leave is called when the actor ends.
	leave(n *node[M], stopped bool)
	// free lets the key have another actor.
	free(n *node[M])
}

// An address stands for one key of a group or a pool, whichever actor that has now.
type address[K comparable, M any] struct {
	ref   Ref[M]
	keyed *keyed[K, M]
	key   K
	// actor is set in the address through which the present actor was started,
	// and spares messages to that address the look-up.
	actor atomic.Pointer[node[M]]
}

func (a *address[K, M]) reference() *Ref[M] { return &a.ref }

func (a *address[K, M]) gate() *gate { return &a.keyed.saves }

func (a *address[K, M]) present() *node[M] {
	if n := a.actor.Load(); n != nil {
		return n
	}
	if taken, ok := a.keyed.taken.Load(a.key); ok {
		return taken.(*address[K, M]).actor.Load()
	}
	return nil
}

func (a *address[K, M]) pick(ctx context.Context, _ M, mode engine.Mode) (*node[M], error) {
	return a.occupant(ctx, mode)
}

// asAsk stands for a message that is as welcome as any, where only the sender matters.
var asAsk = &engine.Meta{Request: new(engine.Request)}

// occupant finds or adds the key's actor. A new one starts on its own turn, when
// it has a message, so that a slow start holds up no other key.
func (a *address[K, M]) occupant(ctx context.Context, mode engine.Mode) (*node[M], error) {
	if n := a.present(); n != nil {
		return n, nil
	}
	k, key := a.keyed, a.key
	if key != key { //nolint:gocritic // a NaN could never be found again
		return nil, fmt.Errorf("the key %v is not equal to itself", key)
	}
	if err := k.root.box.Refuses(ctx, asAsk, mode); err != nil {
		return nil, err
	}
	name := nameOf(key)
	k.mu.Lock()
	defer k.mu.Unlock()
	if n := a.present(); n != nil {
		return n, nil
	}
	state := engine.Unstarted
	if k.started {
		state = engine.Dormant
	}
	for unique := name; ; unique = name + "~" + strconv.Itoa(k.clashes) {
		n := newNode(unique, func() Actor[M] { return k.produce(key) }, k.cfg)
		n.more().slot = a
		err := k.root.box.Adopt(&n.box.Cell, state)
		if errors.Is(err, engine.ErrNameTaken) {
			k.clashes++
			continue
		} else if err != nil {
			return nil, err
		}
		a.actor.Store(n)
		k.taken.Store(key, a)
		return n, nil
	}
}

// leave frees the key, unless the actor was abandoned: its code may still be
// running, and its stop hook must come before its successor's start.
func (a *address[K, M]) leave(n *node[M], stopped bool) {
	if stopped {
		a.release()
	}
	if n.box.State() != engine.Abandoned {
		a.free(n)
	} else {
		a.keyed.freed.Notify()
	}
}

func (a *address[K, M]) free(n *node[M]) {
	k := a.keyed
	k.mu.Lock()
	if a.actor.CompareAndSwap(n, nil) {
		k.taken.Delete(a.key)
	}
	k.mu.Unlock()
	k.freed.Notify()
}

// awaitFree waits until an actor that is ending has freed its key, and reports whether it has.
func (k *keyed[K, M]) awaitFree(ctx context.Context, n *node[M], evenIfAbandoned bool) bool {
	w, err := engine.AwaitingEnd(ctx, &n.box.Cell)
	if err != nil {
		return false
	}
	defer w.Unlink()
	a := n.more().slot.(*address[K, M])
	_ = k.freed.Until(ctx, func() bool { return a.actor.Load() != n || !evenIfAbandoned && n.box.State() == engine.Abandoned })
	return a.actor.Load() != n
}

func (a *address[K, M]) replaced(ctx context.Context, n *node[M]) bool {
	return a.keyed.awaitFree(ctx, n, false)
}

func (a *address[K, M]) evict(ctx context.Context, forward proxy.Forward[M]) error {
	n := a.present()
	if n == nil {
		return nil
	}
	e := &eviction[M]{forward: forward}
	n.box.Do(func() { n.evict(e) })
	if !a.keyed.awaitFree(ctx, n, true) {
		return cmp.Or(ctx.Err(), guard.ErrPending)
	}
	return e.err
}

// watched starts the key's actor if it has none, since only one that has started can end.
func (a *address[K, M]) watched() *node[M] {
	n, err := a.occupant(context.Background(), engine.Normal)
	if err != nil {
		return nil
	}
	n.box.Do(func() {
		if n.box.State() == engine.Dormant {
			n.box.Enter(engine.Waking)
		}
	})
	return n
}

// identity is equal for all the addresses of one key.
func (a *address[K, M]) identity() any { return [2]any{a.keyed, a.key} }

func (a *address[K, M]) path() string {
	if n := a.present(); n != nil {
		return n.box.Path()
	}
	return a.keyed.root.box.Path() + "/" + nameOf(a.key)
}

// pid returns the key's PID. It stays registered through passivation, until the
// key or the group is stopped.
func (a *address[K, M]) pid() *actor.PID {
	n, err := a.occupant(context.Background(), engine.Normal)
	if err != nil {
		if n = a.present(); n == nil {
			return nil
		}
	}
	k, parent := a.keyed, a.keyed.root.pid()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pids[a.key] == nil {
		if k.pids == nil {
			k.pids = map[K]*engine.Address{}
		}
		k.pids[a.key] = new(engine.Address)
		k.pids[a.key].Open(n.box.NewID(), parent, (*pidReceiver[M])(&a.ref))
	}
	return k.pids[a.key].PID()
}

// release takes the key's PID, if it has one, out of Proto.Actor's registry.
func (a *address[K, M]) release() {
	k := a.keyed
	k.mu.Lock()
	pid := k.pids[a.key]
	delete(k.pids, a.key)
	k.mu.Unlock()
	if pid != nil {
		pid.Close()
	}
}
