package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/guard"
)

// Token returns the fencing token of the cluster's actor or singleton that ctx
// belongs to or descends from, or else zero. It is higher than that of any node
// that had the key before. So a database can refuse the late write of a node that was
// frozen: record the token when loading, and write only where it still stands.
//
// Tokens follow the clock, so they rise even if etcd loses its data.
func Token(ctx context.Context) int64 {
	if ctx == nil {
		return 0
	}
	if r := residentOf(ctx); r != nil {
		return r.token
	}
	return 0
}

// A resident is what a keyed actor or a singleton knows of its shard. Its children share it.
type resident struct {
	run          *run
	token, since int64 // of the hold under which it started
}

func (r *resident) self() *resident { return r }

func residentOf(ctx context.Context) *resident {
	if r, ok := proxy.Nearest[interface{ self() *resident }](ctx); ok {
		return r.self()
	}
	return nil
}

// hosts reports whether ctx belongs to something that this node hosts.
func (r *run) hosts(ctx context.Context) bool {
	caller := residentOf(ctx)
	return caller != nil && caller.run == r
}

// A keyed runs the user's actor while this node, and no other, holds its key.
type keyed[K Key, M any] struct {
	actors.Actor[M]
	proxy.Guard
	proxy.Alias
	resident
	shard   *shard[K, M]
	key     K
	produce func(K) actors.Actor[M]
}

func newKeyed[K Key, M any](h *host[K, M], key K, produce func(K) actors.Actor[M]) *keyed[K, M] {
	k := &keyed[K, M]{shard: h.shardOf(key), key: key, produce: produce}
	k.run, k.Alias = h.run, proxy.Alias{Ref: h.group.Ref(key)}
	k.Guard = func() error { return k.awaitLease(context.Background()) }
	return k
}

var errLost = fmt.Errorf("%w: %w", errNotHeld, ErrEvicted)

// awaitLease returns nil while the node can be sure that it holds the key.
// While it is cut off the actor waits, with its state, to learn whether another
// node has had the key meanwhile.
func (k *keyed[K, M]) awaitLease(ctx context.Context) error {
	lost := func() bool { return k.shard.state().Since != k.since }
	sure := func() bool {
		hold := k.shard.state()
		return hold.Since == k.since && hold.Standing != ownership.CutOff && hold.Lease.Standing() != ownership.CutOff
	}
	if sure() {
		return nil
	}
	if err := k.run.reconciler.Until(ctx, func(ownership.Status) bool { return sure() || lost() }); err != nil || !lost() {
		return err
	}
	return errLost
}

// A startError marks an error of OnStart, so that an asker is told that its message was not handled.
type startError struct{ error }

func (e *startError) Unwrap() error { return e.error }

// OnStart makes the actor only now, in case that is where it loads.
func (k *keyed[K, M]) OnStart(ctx context.Context) error {
	k.shard.mu.Lock()
	hold, move := k.shard.state(), k.shard.moves[k.key]
	here := move == nil && hold.Held() && !hold.Passing || move != nil && move.stage != sending
	k.shard.mu.Unlock()
	if !here { // its message went round the shard's gate, by an address from actors.Lookup
		return errNotHeld
	}
	k.token, k.since = hold.Token, hold.Since
	if err := k.awaitLease(ctx); err != nil {
		return err
	}
	if err := guard.Catch(func() error { return k.start(ctx) }); err != nil {
		return &startError{err}
	}
	return nil
}

func (k *keyed[K, M]) start(ctx context.Context) error {
	if k.Actor = k.produce(k.key); k.Actor == nil {
		return errors.New("the function that produces the actors returned nil")
	}
	if starter, ok := k.Actor.(actors.Starter); ok {
		return starter.OnStart(ctx)
	}
	return nil
}

// OnStop does not let a node that is cut off save over what the next has saved.
func (k *keyed[K, M]) OnStop(ctx context.Context) error {
	stopper, ok := k.Actor.(actors.Stopper)
	if !ok {
		return nil
	}
	if err := k.awaitLease(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(k.shard.state().saving.Context, func() { cancel(ErrEvicted) })()
	err := stopper.OnStop(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrEvicted) {
		err = ErrEvicted // a bare cancellation would pass for a clean stop, and not be tried again
	}
	k.shard.mu.Lock()
	defer k.shard.mu.Unlock()
	if move := k.shard.moves[k.key]; move != nil {
		move.unsaved = err
	}
	return err
}
