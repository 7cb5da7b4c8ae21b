package mesh

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

type result struct {
	Message
	err error
}

// Call makes one attempt to take a message to its key's node. After
// [ErrNotHandled] it is safe to try again.
func (m *Mesh) Call(ctx context.Context, msg Message, ask bool) (Message, error) {
	m.mu.Lock()
	owner := m.owner(address{msg.Kind, msg.Key})
	switch {
	case !m.ready || m.sealed || owner != nil && owner != m.self && !owner.linked:
		m.mu.Unlock()
		return Message{}, ErrNotHandled
	case owner == nil:
		m.mu.Unlock()
		return Message{}, ErrNoHost
	case owner == m.self:
		m.inbound++
		m.mu.Unlock()
		defer m.served()
		return m.deliver(ctx, msg, ask)
	}
	m.outbound++
	owner.owes++
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.outbound--
		if owner.owes--; m.sealed || owner.Stage == gone { // else nobody waits, and every peer's goroutine would wake
			m.changed.Notify()
		}
	}()
	f := frame{op: opTell, Message: msg}
	if ask {
		f.op = opAsk
	}
	return m.roundTrip(ctx, owner, &f)
}

func (m *Mesh) served() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inbound--; m.self.Stage >= leaving {
		m.changed.Notify()
	}
}

// roundTrip is entered with the lock, so that no break goes unnoticed.
func (m *Mesh) roundTrip(ctx context.Context, p *peer, f *frame) (Message, error) {
	answer := m.answers.Get().(chan result)
	f.id = m.tick()
	p.calls[f.id] = answer
	m.mu.Unlock()
	m.send(p, f)
	select {
	case r := <-answer:
		m.answers.Put(answer)
		return r.Message, r.err
	case <-ctx.Done():
	}
	m.mu.Lock()
	delete(p.calls, f.id)
	linked := p.linked
	m.mu.Unlock()
	if linked {
		m.send(p, &frame{op: opCancel, id: f.id})
	}
	return Message{}, fmt.Errorf("%w: %w", ErrUnknown, ctx.Err())
}

func (m *Mesh) send(p *peer, f *frame) {
	if p.ctx.Err() == nil {
		f.from, f.to = m.self.hash, p.hash
		buffer := buffers.Get().(*[]byte)
		*buffer = f.encode((*buffer)[:0])
		m.transport.Send(p.address, *buffer)
		buffers.Put(buffer)
	}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Receive takes a frame. It drops one that is malformed, is from no member, or
// is for an earlier node at this address.
func (m *Mesh) Receive(data []byte) {
	var f frame
	if f.decode(data) != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[f.from]
	switch {
	case p == nil || f.to != m.self.hash:
	case f.op >= opAnswer:
		m.answered(p, &f)
	case f.op == opCancel:
		if cancel := p.serving[f.id]; cancel != nil {
			cancel()
		}
	default:
		m.dispatch(p, &f)
	}
}

// A worker serves one request after another: a new goroutine would spend a
// third of its time on growing its stack. It ends if one of them is cancelled.
type worker struct {
	next   chan request
	cancel context.CancelFunc
}

type request struct {
	sender *peer
	frame
}

const maxIdle = 256

// dispatch needs the lock. No request waits for another.
func (m *Mesh) dispatch(p *peer, f *frame) {
	var w worker
	if last := len(m.idle) - 1; last >= 0 {
		w, m.idle = m.idle[last], m.idle[:last]
	} else {
		w = m.hire()
	}
	if f.op <= opAsk {
		m.inbound++
	}
	p.serving[f.id] = w.cancel
	w.next <- request{p, *f}
}

func (m *Mesh) hire() worker {
	ctx, cancel := context.WithCancel(m.ctx)
	w := worker{make(chan request, 1), cancel}
	m.spawn(func() {
		defer cancel()
		for r := range w.next {
			m.serve(ctx, r.sender, &r.frame)
			m.mu.Lock()
			if delete(r.sender.serving, r.id); len(m.idle) < maxIdle && ctx.Err() == nil {
				m.idle = append(m.idle, w)
			} else {
				close(w.next)
			}
			m.mu.Unlock()
		}
	})
	return w
}

func (m *Mesh) answered(p *peer, f *frame) {
	answer := p.calls[f.id]
	if answer == nil {
		return
	}
	delete(p.calls, f.id)
	r := result{Message: f.Message}
	switch f.op {
	case opAnswer:
	case opReport:
		_, r.err = m.learn(p, f.Body)
	case opNotHandled:
		r.err = ErrNotHandled
	default:
		r.err = fmt.Errorf("%w: node %s gave it up", ErrUnknown, p.address)
	}
	answer <- r
	if !p.linked && r.err == nil {
		p.linked, p.fault = true, nil
		m.changed.Notify()
	}
}

func (m *Mesh) serve(ctx context.Context, p *peer, f *frame) {
	reply := frame{op: opAnswer, id: f.id}
	var err error
	if f.op <= opAsk {
		defer m.served() // after the answer is queued, so that it goes ahead of our farewell
		reply.Message, err = m.deliver(ctx, f.Message, f.op == opAsk)
	} else {
		reply.op = opReport
		reply.Body, err = m.acknowledge(ctx, p, f)
	}
	if errors.Is(err, ErrNotHandled) {
		reply.op = opNotHandled
	} else if err != nil {
		reply.op = opUnknown
	}
	m.send(p, &reply)
}

// deliver gives a message to an actor of this node.
func (m *Mesh) deliver(ctx context.Context, msg Message, ask bool) (Message, error) {
	at := address{msg.Kind, msg.Key}
	h := m.admit(at)
	if h == nil {
		return Message{}, ErrNotHandled
	}
	await, err := m.Hosts[msg.Kind].Post(ctx, msg, ask)
	m.posted(at, h)
	if err != nil {
		return Message{}, ErrNotHandled
	}
	answer, err := await()
	if err == nil && !m.Valid() { // the key's next holder may know better by now
		return Message{}, fmt.Errorf("%w: its node is no longer a member", ErrUnknown)
	}
	return answer, err
}

// acknowledge learns a peer's status, waits for what it asks, and returns ours.
func (m *Mesh) acknowledge(ctx context.Context, p *peer, f *frame) ([]byte, error) {
	m.mu.Lock()
	saw, err := m.learn(p, f.Body)
	before, departs := p.since, p.Stage == gone
	m.mu.Unlock()
	if saw >= leaving {
		before = ^uint64(0)
	}
	switch {
	case err != nil:
	case f.op == opRelease:
		err = m.release(ctx, address{f.Kind, f.Key}, before)
	case f.op == opSettle:
		err = m.releaseAll(ctx, before)
	case departs:
		err = m.until(ctx, func() bool { return p.owes == 0 })
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report(0), err
}
