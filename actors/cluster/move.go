package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/scopes"
)

// A move is one key's way out of a shard that has closed. Its actor finishes
// the message in hand and saves. The tells that were waiting then go to the
// shard's next holder, or back into a mailbox here if the shard has opened
// again. Until they have, no newer call gets past the move. Asks that were
// waiting go back to their callers, who send them again, so that no answer
// depends on a node that is leaving.
type move[K Key, M any] struct {
	host   *host[K, M]
	shard  *shard[K, M]
	key    K
	begin  func()
	ctx    context.Context // ends if the shard is lost
	cancel context.CancelCauseFunc
	done   chan struct{}

	// The shard's lock guards these.
	stage   stage
	evicted []letter[M] // from the mailbox
	arrived []letter[M] // since the shard closed
	unsaved error       // why the last try at saving failed
}

type stage uint8

const (
	// saving takes further tells, since two keys that move together may be
	// telling each other from the messages that they have in hand.
	saving stage = iota
	sending
	returning // the key may have an actor here again
)

// A letter is a tell that has been acknowledged, and not yet handled.
type letter[M any] struct {
	ctx context.Context // for its span and baggage
	msg M
}

// Only so many keys save at once, so that one for which a caller waits is not
// behind all the others in a database's queue. One that is slow stops counting.
const (
	concurrentMoves = 256
	slowMove        = time.Second
)

// empty moves every key of some shards. It needs their locks.
func (h *host[K, M]) empty(shards map[*shard[K, M]]bool) {
	for s := range shards {
		for _, m := range s.moves {
			if m.stage == returning {
				m.stage = saving
			}
		}
	}
	keys := h.keysIn(shards)
	queue := make(chan *move[K, M], len(keys))
	for _, key := range keys {
		if s := h.shardOf(key); s.moves[key] == nil {
			queue <- h.newMove(s, key)
		}
	}
	close(queue)
	for range min(len(queue), concurrentMoves) {
		go func() {
			for m := range queue {
				h.moving <- struct{}{}
				m.begin()
				select {
				case <-m.done:
				case <-time.After(slowMove):
				}
				<-h.moving
			}
		}()
	}
}

func (h *host[K, M]) newMove(s *shard[K, M], key K) *move[K, M] {
	m := &move[K, M]{host: h, shard: s, key: key, done: make(chan struct{})}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.begin = sync.OnceFunc(func() { go m.run() })
	h.run.tasks.Add(1)
	if s.moves == nil {
		s.moves = map[K]*move[K, M]{}
	}
	s.moves[key] = m
	return m
}

// accept takes a tell, if there is room. It needs the shard's lock.
func (m *move[K, M]) accept(ctx context.Context, msg M) bool {
	if m.stage != saving || len(m.arrived) >= int(m.host.group.options.Capacity) {
		return false
	}
	m.arrived = append(m.arrived, letter[M]{ctx, msg})
	return true
}

// await waits a while for the move to end. It needs the shard's lock, which it releases meanwhile.
func (m *move[K, M]) await(ctx context.Context) error {
	m.shard.mu.Unlock()
	defer m.shard.mu.Lock()
	select {
	case <-m.done:
		return nil
	case <-ctx.Done():
	case <-time.After(m.host.run.node.backend.TTL / 10):
	}
	return errMoving
}

func (m *move[K, M]) run() {
	defer m.host.run.tasks.Done()
	defer m.host.run.reconciler.Poke()
	defer close(m.done)
	defer m.cancel(nil)

	s := m.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	var letters []letter[M]
	for pause := shortestPause; m.stage == saving || len(letters) > 0; {
		if m.stage == saving {
			m.evict()
			letters = slices.Concat(m.evicted, letters, m.arrived)
			m.stage, m.evicted, m.arrived = sending, nil, nil
			continue
		}
		err := m.deliver(letters[0])
		if errors.Is(err, errMoving) {
			s.mu.Unlock()
			cond.Sleep(m.ctx, pause)
			s.mu.Lock()
			pause = min(2*pause, longestPause)
			continue
		}
		if err != nil {
			m.host.run.deadLetter(m.host.pathOf(m.key), letters[0].msg, err)
		}
		letters, pause = letters[1:], shortestPause
	}
	if s.moves[m.key] == m {
		delete(s.moves, m.key)
	}
}

// evict ends the key's actor. It needs the shard's lock, which it releases meanwhile.
func (m *move[K, M]) evict() {
	if m.ctx.Err() != nil {
		return
	}
	doubtful := m.shard.state().Standing == ownership.InDoubt
	m.shard.mu.Unlock()
	defer m.shard.mu.Lock()

	ref, r := m.host.actors.Ref(m.key), m.host.run
	if ttl := r.node.backend.TTL; doubtful { // the messages may never get another chance, so they have a part of the time that is left
		patience, cancel := context.WithTimeout(m.ctx, ttl/10)
		for proxy.Waiting(ref) > 0 && patience.Err() == nil {
			cond.Sleep(patience, ttl/1000)
		}
		cancel()
	}
	if err := proxy.Evict(m.ctx, ref, m.take); err != nil && m.ctx.Err() == nil {
		r.fault(m.host.group.name, err)
	}
}

// take is given each message that the evicted actor had not handled.
func (m *move[K, M]) take(ctx context.Context, ask *proxy.Call, msg M) {
	if ask != nil {
		ask.Fail(errMoving)
		return
	}
	m.shard.mu.Lock()
	defer m.shard.mu.Unlock()
	if m.ctx.Err() == nil {
		m.evicted = append(m.evicted, letter[M]{ctx, msg})
	} else { // no one is waiting for the eviction any more
		m.host.run.deadLetter(m.host.pathOf(m.key), msg, context.Cause(m.ctx))
	}
}

// deliver puts a letter into the key's next mailbox. It returns errMoving if it
// should be tried again. It needs the shard's lock, which it releases meanwhile.
func (m *move[K, M]) deliver(l letter[M]) error {
	ctx, hold := scopes.Join(m.ctx, traceOf(l.ctx)), m.shard.state()
	switch {
	case m.ctx.Err() != nil:
		return context.Cause(m.ctx)
	case hold.Open():
		m.stage = returning
		err := m.shard.post(ctx, func(ctx context.Context) error { return m.host.actors.Ref(m.key).Tell(ctx, l.msg) })
		if errors.Is(err, actors.ErrFull) {
			return errMoving
		}
		return err
	case !hold.Passing:
		return errMoving // the node is in doubt, and the shard's fate is not yet known
	}

	m.shard.mu.Unlock()
	defer m.shard.mu.Lock()
	call, err := target[K, M]{m.host.group, m.key}.encode(transport.Tell, l.msg)
	if err != nil {
		return fmt.Errorf("it could not follow its key: %w", err)
	}
	c := m.host.run.client
	inject(ctx, &call)
	answer := c.try(ctx, c.mirror.View(), &call, hold.Token, false)
	if err = c.node.errorOf(ctx, answer); answer.Status == transport.Later || answer.Status == transport.Busy || errors.Is(err, actors.ErrFull) {
		return errMoving
	}
	return err
}
