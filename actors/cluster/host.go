package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/proxy"
)

// A host is one node's share of a group of ordinary actors.
type host[K Key, M any] struct {
	run    *run
	group  *Group[K, M]
	actors *actors.Group[K, M]
	shards [codec.Shards]shard[K, M]
	moving chan struct{} // a semaphore
}

func newHost[K Key, M any](r *run, g *Group[K, M], produce func(K) actors.Actor[M], opts []actors.Option) *host[K, M] {
	h := &host[K, M]{run: r, group: g, moving: make(chan struct{}, concurrentMoves)}
	h.actors = actors.NewGroup(func(key K) actors.Actor[M] { return newKeyed(h, key, produce) }, opts...)
	for i := range h.shards {
		h.shards[i].set(ownership.Hold{})
	}
	return h
}

// start puts an actor above the group's, so that their paths have the group's name.
func (h *host[K, M]) start(root context.Context) error {
	_, err := actors.Spawn(root, h.group.name, func() actors.Actor[struct{}] { return parent(h.actors.Start) })
	return err
}

func (h *host[K, M]) shardOf(key K) *shard[K, M] {
	text, _ := codec.EncodeKey(key) // one that is too long has no actor in any shard
	return &h.shards[codec.Shard(text)]
}

// errWouldWait says that a call can be taken only by waiting.
var errWouldWait = errors.New("the call would have to wait")

func (h *host[K, M]) serve(ctx context.Context, call transport.Call, reply transport.Reply, wait bool) bool {
	var ask *proxy.Call
	if call.Kind == transport.Ask {
		ask = proxy.NewCall()
		ask.OnAnswer = func(value any, err error) { reply.Send(h.answer(value, err)) }
	}
	key, badKey := codec.DecodeKey[K](call.Key)
	msg, err := h.group.messages.Decode(codec.Value{Type: call.Type, Data: call.Body}, ask)
	if err != nil || badKey != nil {
		reply.Send(h.run.node.answerOf(transport.Refused, errors.Join(badKey, err)))
		return true
	}
	if ask != nil {
		reply.Await(ask)
	}
	switch err := h.admit(ctx, &call, key, msg, ask, wait); {
	case errors.Is(err, errWouldWait):
		return false
	case err == nil && ask == nil:
		reply.Send(transport.Answer{Status: transport.Done})
	case err != nil && ask == nil:
		reply.Send(h.refusal(ctx, err))
	case err != nil:
		ask.Fail(&refused{h.refusal(ctx, err)})
	}
	return true
}

// errPassed says that a key is now for the shard's next holder.
var errPassed = errors.New("the key has moved on")

// admit puts a message into its key's mailbox, or says why it has not.
func (h *host[K, M]) admit(ctx context.Context, call *transport.Call, key K, msg M, ask *proxy.Call, wait bool) error {
	s := &h.shards[codec.Shard(call.Key)]
	sound := s.state().Lease.Standing() == ownership.Sound
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		hold, move := s.state(), s.moves[key]
		switch {
		case !hold.Held() || hold.Token != call.Token:
			return errNotHeld
		case move == nil && hold.Passing:
			return errPassed
		case !sound || hold.Standing != ownership.Sound:
			return errDoubtful
		case move == nil:
			return h.post(ctx, s, call.Kind, key, msg, ask, wait)
		}
		move.begin() // a key that is wanted goes ahead of the rest
		switch {
		case ask == nil && move.accept(ctx, msg):
			return nil
		case call.Kind == transport.TryTell:
			return actors.ErrFull
		case !wait:
			return errWouldWait
		}
		if err := move.await(ctx); err != nil {
			return err
		}
	}
}

// post needs the shard's lock.
func (h *host[K, M]) post(ctx context.Context, s *shard[K, M], kind transport.Kind, key K, msg M, ask *proxy.Call, wait bool) (err error) {
	ref := h.actors.Ref(key)
	if ask == nil {
		err = ref.TryTell(ctx, msg)
	} else {
		err = proxy.TryPost(ctx, ref, ask, msg)
	}
	switch {
	case err == nil || !errors.Is(err, actors.ErrFull) || kind == transport.TryTell:
		return err
	case !wait:
		return errWouldWait
	}
	return s.post(ctx, func(ctx context.Context) error {
		if ask == nil {
			return ref.Tell(ctx, msg)
		}
		return proxy.Post(ctx, ref, ask, msg)
	})
}

// refusal returns the answer to a call that admit did not take.
func (h *host[K, M]) refusal(ctx context.Context, err error) transport.Answer {
	status := transport.Later
	stopping := errors.Is(err, actors.ErrStopped) || errors.Is(err, errDoubtful) && h.run.reconciler.Status().Standing == ownership.InDoubt
	switch {
	case errors.Is(err, errPassed):
		return transport.Answer{Status: transport.Passed}
	case errors.Is(err, actors.ErrFull), errors.Is(err, actors.ErrDeadlock):
		status = transport.Failed
	case stopping && h.run.hosts(ctx): // if the caller waited, it would miss its own chance to save
		status = transport.Refused
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		status, err = transport.Busy, errors.New("its mailbox has had no room")
	}
	return h.run.node.answerOf(status, err)
}

// A refused is an ask's outcome when the ask never reached its actor's Receive.
type refused struct{ answer transport.Answer }

func (*refused) Error() string { return ErrUnavailable.Error() }

// answer returns the answer for an ask's outcome.
func (h *host[K, M]) answer(value any, err error) transport.Answer {
	n := h.run.node
	if err == nil {
		encoded, err := codec.Encode(value)
		if err != nil {
			return n.answerOf(transport.Failed, fmt.Errorf("the answer: %w", err))
		}
		return transport.Answer{Status: transport.Done, Type: encoded.Type, Body: encoded.Data}
	}
	if r, ok := errors.AsType[*refused](err); ok {
		return r.answer
	}
	_, unstarted := errors.AsType[*startError](err)
	switch {
	case errors.Is(err, errMoving), errors.Is(err, errNotHeld):
		return n.answerOf(transport.Later, err)
	case unstarted:
		return n.answerOf(transport.Refused, err)
	case errors.Is(err, transport.ErrAbandoned):
		return transport.Answer{Status: transport.Unknown}
	case errors.Is(err, ErrEvicted):
		return n.answerOf(transport.Unknown, err)
	}
	return n.answerOf(transport.Failed, err)
}

// Update implements [ownership.Tenant].
func (h *host[K, M]) Update(holds []ownership.Hold) {
	lost, emptied := map[*shard[K, M]]bool{}, map[*shard[K, M]]bool{}
	for i, hold := range holds {
		s := &h.shards[i]
		was := s.state().Hold
		if hold == was {
			continue
		}
		s.mu.Lock()
		defer s.mu.Unlock() // only when its keys have their moves may a call see its new state
		switch {
		case was.Held() && was.Since != hold.Since:
			s.set(ownership.Hold{})
			if !was.Passing || len(s.moves) > 0 {
				lost[s] = true
			}
		case hold.Passing && !was.Passing, hold.Standing == ownership.InDoubt && was.Standing == ownership.Sound:
			emptied[s] = true
		}
		s.set(hold)
	}
	h.abandon(lost)
	h.empty(emptied)
}

// keysIn returns the keys that have an actor in some shards.
func (h *host[K, M]) keysIn(shards map[*shard[K, M]]bool) (keys []K) {
	if len(shards) == 0 {
		return nil
	}
	for _, key := range h.actors.Keys() {
		if shards[h.shardOf(key)] {
			keys = append(keys, key)
		}
	}
	return keys
}

// abandon ends the actors of shards that others may have served, with no
// OnStop, since a late save would overwrite their successors'. It needs the
// shards' locks.
func (h *host[K, M]) abandon(shards map[*shard[K, M]]bool) {
	var paths []string
	for _, key := range h.keysIn(shards) {
		paths = append(paths, h.pathOf(key))
		proxy.Abandon(h.actors.Ref(key), ErrEvicted)
	}
	reason := ErrEvicted
	for s := range shards {
		for _, move := range s.moves {
			if move.cancel(ErrEvicted); move.unsaved != nil {
				reason = move.unsaved
			}
		}
		s.moves = nil
	}
	if paths != nil {
		h.run.fault(h.group.name, fmt.Errorf("%s ended without saving: %w", list(paths), reason))
	}
}

// Vacant implements [ownership.Tenant].
func (h *host[K, M]) Vacant(shard int) bool {
	s := &h.shards[shard]
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.moves) == 0
}

func (h *host[K, M]) hurry() {
	all := map[*shard[K, M]]bool{}
	for i := range h.shards {
		s := &h.shards[i]
		s.mu.Lock()
		defer s.mu.Unlock()
		all[s] = s.state().Held()
	}
	h.empty(all)
}

// stop waits until the keys that are moving have sent their messages on.
func (h *host[K, M]) stop(ctx context.Context) error {
	return h.run.reconciler.Until(ctx, func(ownership.Status) bool {
		for i := range h.shards {
			if !h.Vacant(i) {
				return false
			}
		}
		return true
	})
}

func (h *host[K, M]) remaining() (paths []string) {
	for _, key := range h.actors.Keys() {
		paths = append(paths, h.pathOf(key))
	}
	return paths
}

func (h *host[K, M]) pathOf(key K) string {
	return h.run.pathOf(target[K, M]{h.group, key}.Path())
}
