package mesh

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
)

// maxEvictions is how many actors stop at once, besides those that a peer is waiting for.
const maxEvictions = 256

type address struct{ kind, key string }

// A holding is this node's claim to a key. It is on record only while mail is
// being posted to the key, or the key is coming or going.
type holding struct {
	born    uint64
	posting int
	after   []claim
	gone    chan struct{} // not nil once the key is to go
	going   atomic.Bool
}

// A claim is a peer that may hold the key still.
type claim struct {
	*peer
	saw stage
}

func (c claim) void() bool {
	return c.ctx.Err() != nil || c.Stage == gone || c.settled && c.saw == hosting
}

func (c claim) stands() bool { return !c.void() }

// rank follows any change of members or stages.
func (m *Mesh) rank() {
	m.hosting = map[string][]*peer{}
	for _, p := range append(slices.Collect(maps.Values(m.peers)), m.self) {
		if p.Stage == hosting {
			for _, kind := range p.Kinds {
				m.hosting[kind] = append(m.hosting[kind], p)
			}
		}
	}
	for at, h := range m.holdings {
		m.forget(at, h)
	}
	m.unsettled = m.unsettled[:0]
	for _, p := range m.peers {
		if c := (claim{p, p.Stage}); p.Stage >= hosting && c.stands() {
			m.unsettled = append(m.unsettled, c)
		}
	}
}

// owner does not use Proto.Cluster's rendezvous, whose 32-bit scores can tie,
// and then depend on the order of each node's list.
func (m *Mesh) owner(at address) (owner *peer) {
	key, best := xxhash.Sum64String(at.key), uint64(0)
	for _, p := range m.hosting[at.kind] {
		if score := mix(key ^ p.hash); score >= best {
			owner, best = p, score
		}
	}
	return owner
}

// mix is SplitMix64's last step. It is one to one, so scores do not tie.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// hold returns the record of a key, or nil if this node has no right to it.
func (m *Mesh) hold(at address) *holding {
	h := m.holdings[at]
	if h == nil && m.ready && m.owner(at) == m.self {
		h = &holding{born: m.tick(), after: slices.Clone(m.unsettled)}
		m.holdings[at] = h
	}
	return h
}

func (m *Mesh) forget(at address, h *holding) {
	if h.posting == 0 && h.gone == nil && !slices.ContainsFunc(h.after, claim.stands) {
		delete(m.holdings, at)
	}
}

// admit lets one message in, or returns nil.
func (m *Mesh) admit(at address) *holding {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.hold(at)
	if h == nil || h.gone != nil || !m.ready || !m.Valid() {
		return nil
	}
	h.posting++
	return h
}

func (m *Mesh) posted(at address, h *holding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if h.posting--; h.gone != nil {
		m.changed.Notify()
	}
	m.forget(at, h)
}

// Acquire waits until no other node holds a key. Its actor calls it before it loads.
func (m *Mesh) Acquire(ctx context.Context, kind, key string) error {
	at := address{kind, key}
	m.mu.Lock()
	h := m.hold(at)
	if h == nil {
		m.mu.Unlock()
		return errors.New("the key belongs to another node")
	}
	m.forget(at, h)
	m.mu.Unlock()
	var releases errgroup.Group
	for _, c := range h.after {
		releases.Go(func() error {
			return m.insist(ctx, c.peer, frame{op: opRelease, Message: Message{Kind: kind, Key: key}}, c.saw, c.void)
		})
	}
	if err := releases.Wait(); err != nil {
		return err
	}
	return m.ctx.Err() // Close voids every claim
}

// settle learns when a peer has given up all that is now ours.
func (m *Mesh) settle(p *peer) {
	if m.insist(p.ctx, p, frame{op: opSettle}, hosting, func() bool { return p.Stage == gone }) == nil {
		m.mu.Lock()
		defer m.unlock()
		p.settled = true
		m.rank()
	}
}

// sweep begins to evict the keys that are no longer this node's.
func (m *Mesh) sweep() {
	for kind, host := range m.Hosts {
		for _, key := range host.Keys() {
			if at := (address{kind, key}); m.holdings[at] == nil && m.owner(at) != m.self {
				m.holdings[at] = new(holding) // it waits for no one, so any release may wait for it
			}
		}
	}
	due := map[address]*holding{}
	for at, h := range m.holdings {
		if h.gone == nil && m.owner(at) != m.self {
			h.gone, due[at] = make(chan struct{}), h
		}
	}
	m.sweeps++
	m.spawn(func() {
		var evictions errgroup.Group
		evictions.SetLimit(maxEvictions)
		for at, h := range due {
			evictions.Go(func() error {
				m.evict(at, h)
				return h.await(m.ctx)
			})
		}
		_ = evictions.Wait() // it fails only at Close
		m.mu.Lock()
		defer m.unlock()
		m.sweeps--
	})
}

// evict does nothing if another has begun to.
func (m *Mesh) evict(at address, h *holding) {
	if h.going.Swap(true) || m.until(m.ctx, func() bool { return h.posting == 0 }) != nil {
		return
	}
	if m.Hosts[at.kind].Evict(m.ctx, at.key); m.ctx.Err() != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.holdings, at)
	close(h.gone)
}

// release waits until a key has gone, if its holding began before the given time.
func (m *Mesh) release(ctx context.Context, at address, before uint64) error {
	m.mu.Lock()
	h := m.holdings[at]
	if h == nil || h.gone == nil || h.born >= before {
		m.mu.Unlock()
		return nil
	}
	m.spawn(func() { m.evict(at, h) }) // ahead of the queue, whose head may be waiting for it
	m.mu.Unlock()
	return h.await(ctx)
}

func (m *Mesh) releaseAll(ctx context.Context, before uint64) error {
	m.mu.Lock()
	going := slices.DeleteFunc(slices.Collect(maps.Values(m.holdings)), func(h *holding) bool {
		return h.gone == nil || h.born >= before
	})
	m.mu.Unlock()
	for _, h := range going {
		if err := h.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *holding) await(ctx context.Context) error {
	select {
	case <-h.gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
