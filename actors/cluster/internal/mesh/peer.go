package mesh

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A stage only ever rises, so reports of it may come in any order.
type stage uint8

const (
	joining stage = iota + 1
	hosting
	leaving
	gone
)

// A status is what a node says of itself.
type status struct {
	Stage stage
	Kinds []string
	Saw   stage `json:",omitempty"` // in a release: the receiver's stage when the holding began
}

// A peer is another member, or this one, as this node knows it.
type peer struct {
	id, address string
	hash        uint64
	ctx         context.Context // ends when it is no longer a member
	end         context.CancelFunc

	status
	since   uint64 // the clock, when it was first known to host
	told    stage  // the last stage of ours that it has acknowledged
	settled bool   // it holds no key for which we outrank it
	linked  bool   // it has answered since the last break
	fault   error  // why not
	owes    int    // answers to tells and asks

	calls   map[uint64]chan result        // ours to it
	serving map[uint64]context.CancelFunc // its to us
}

func newPeer(ctx context.Context, id, address string) *peer {
	p := &peer{
		id: id, address: address, hash: xxhash.Sum64String(id),
		calls: map[uint64]chan result{}, serving: map[uint64]context.CancelFunc{},
	}
	p.ctx, p.end = context.WithCancel(ctx)
	return p
}

func (p *peer) String() string {
	if p.fault == nil {
		return p.address
	}
	return fmt.Sprintf("%s (%v)", p.address, p.fault)
}

// Broken fails the calls to an address. New ones are held back until it answers again.
func (m *Mesh) Broken(address string, cause error) {
	m.mu.Lock()
	defer m.unlock()
	for _, p := range m.peers {
		if p.address == address {
			p.drop(cause)
		}
	}
}

func (p *peer) drop(cause error) {
	if p.linked || p.fault == nil {
		p.fault = cause // the first says most
	}
	p.linked = false
	for id, answer := range p.calls {
		answer <- result{err: fmt.Errorf("%w: node %s: %s", ErrUnknown, p.address, cause.Error())}
		delete(p.calls, id)
	}
	p.abandon()
}

func (p *peer) abandon() {
	for _, cancel := range p.serving {
		cancel()
	}
}

// tend keeps a peer linked and told of our stage. A greeting is ignored by a
// peer whose provider has yet to list us, so each has a time limit.
func (m *Mesh) tend(p *peer) {
	const first, most = 25 * time.Millisecond, time.Second
	due := func() bool { return p.Stage != gone && !p.linked || p.linked && p.told < m.self.Stage }
	for patience := first; m.until(p.ctx, due) == nil && p.ctx.Err() == nil; {
		ctx, cancel := context.WithTimeout(p.ctx, patience)
		if m.exchange(ctx, p, frame{op: opStatus}, 0) == nil {
			patience = first
		} else {
			<-ctx.Done()
			patience = min(2*patience, most)
		}
		cancel()
	}
}

// insist repeats an exchange until it is answered, or needless holds.
func (m *Mesh) insist(ctx context.Context, p *peer, f frame, saw stage, needless func() bool) error {
	for done := false; !done; {
		if err := m.until(ctx, func() bool { done = needless(); return done || p.linked }); err != nil {
			return err
		}
		if err := m.ctx.Err(); err != nil {
			return err
		}
		if done = done || m.exchange(ctx, p, f, saw) == nil; ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// exchange sends our status, and learns the peer's from its answer.
func (m *Mesh) exchange(ctx context.Context, p *peer, f frame, saw stage) error {
	m.mu.Lock()
	if f.op != opStatus && !p.linked || p.ctx.Err() != nil {
		m.mu.Unlock()
		return ErrNotHandled
	}
	told := m.self.Stage
	f.Body = m.report(saw)
	if _, err := m.roundTrip(ctx, p, &f); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.unlock()
	if p.told < hosting && told == hosting {
		m.spawn(func() { m.settle(p) })
	}
	p.told = max(p.told, told)
	return nil
}

func (m *Mesh) report(saw stage) []byte {
	body, _ := json.Marshal(status{m.self.Stage, m.self.Kinds, saw}) // it cannot fail
	return body
}

// learn takes in what a peer says of itself.
func (m *Mesh) learn(p *peer, body []byte) (saw stage, err error) {
	var s status
	if json.Unmarshal(body, &s) != nil || s.Stage < joining || s.Stage > gone {
		return 0, errMalformed
	}
	if s.Stage > p.Stage {
		p.Stage, p.Kinds = s.Stage, s.Kinds
		if m.rank(); p.since == 0 && s.Stage >= hosting {
			p.since = m.tick()
			m.sweep()
		}
		m.changed.Notify()
	}
	return s.Saw, nil
}

func (m *Mesh) tick() uint64 {
	m.clock++
	return m.clock
}
