package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/curtain/curtain/internal/engine"
)

// A Topic is an actor that tells each of its messages to those who were
// subscribed when it accepted the message. It goes at the pace of the slowest,
// unless that one's mailbox refuses or drops. A message that a subscriber
// refuses is that subscriber's dead letter.
type Topic[M any] struct {
	handle // its own, so that a zero Topic has one
	*Ref[M]

	mu          sync.Mutex
	subscribers map[any]*subscription[M] // by the identity of the reference
	snapshot    []*subscription[M]       // nil after a change
	catchUps    []catchUp[M]
	interrupt   context.CancelFunc // ends the turn's wait for a slow subscriber
	lastLeft    uint64             // the number of the next message, when a subscriber last left
}

type subscription[M any] struct {
	to   *Ref[M]
	undo func()
	next uint64 // the number of the first message that it is still owed; it belongs to the turn
}

// A catchUp is a request to give a subscriber its part of the backlog at once,
// past its mailbox's bound. That is how a subscriber can leave or stop before
// the topic, with nothing lost and no one waiting.
type catchUp[M any] struct {
	*subscription[M]
	until uint64
	done  func()
}

// NewTopic returns a topic to add to a runtime. Tell publishes.
func NewTopic[M any](opts ...Option) *Topic[M] {
	t := &Topic[M]{subscribers: map[any]*subscription[M]{}}
	base := defaults
	base.role = publisher
	t.Ref = &newRoot(func() Actor[M] { return Func[M](t.publish) }, base.with(opts)).ref
	t.handle = t.Ref.handle
	return t
}

// Subscribe adds a subscriber, once however often it is called. One that is
// added before the topic starts also gets the messages that are waiting. An
// actor from [Spawn] is taken off when it stops; any other stays until
// [Topic.Unsubscribe].
func (t *Topic[M]) Subscribe(to *Ref[M]) error {
	if t == nil || t.Ref == nil || !to.isSet() {
		return errNoActor
	}
	if to == t.Ref {
		return errors.New("a topic cannot subscribe to itself")
	}
	s := &subscription[M]{to: to}
	if !t.add(s) || to.node == nil {
		return nil
	}
	spawned := to.router == nil && to.node.box.Name() != ""
	to.node.box.BeforeDrain(s, func(drain *engine.Drain) {
		if drain != t.node.box.Draining() { // else it drains with the topic
			t.catchUp(s, spawned, drain.Hold())
		}
	})
	undo := func() {}
	if spawned {
		undo = to.node.addWatcher(func(*engine.Drain, error) { t.catchUp(s, true, func() {}) })
	}
	t.setUndo(s, func() {
		undo()
		to.node.box.BeforeDrain(s, nil)
	})
	return nil
}

// add reports whether s is new.
func (t *Topic[M]) add(s *subscription[M]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscribers[s.to.identity()] != nil {
		return false
	}
	if _, s.next = t.node.box.Positions(); t.node.box.State() == engine.Unstarted {
		s.next = t.lastLeft // or one that leaves and comes back would get some twice
	}
	t.subscribers[s.to.identity()], t.snapshot = s, nil
	return true
}

// setUndo has undo called when s has left and caught up.
func (t *Topic[M]) setUndo(s *subscription[M], undo func()) {
	t.mu.Lock()
	subscribed := t.subscribers[s.to.identity()] == s
	s.undo = undo
	t.mu.Unlock()
	if !subscribed {
		undo()
	}
}

// Unsubscribe takes a subscriber off. It still gets the messages that the topic
// has accepted so far, and the topic no longer waits for room in its mailbox.
func (t *Topic[M]) Unsubscribe(to *Ref[M]) {
	if t == nil || t.Ref == nil || !to.isSet() {
		return
	}
	t.mu.Lock()
	s := t.subscribers[to.identity()]
	t.mu.Unlock()
	if s != nil {
		t.catchUp(s, true, func() {})
	}
}

// catchUp asks the turn to catch a subscriber up, and calls done after that.
func (t *Topic[M]) catchUp(s *subscription[M], leaves bool, done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := catchUp[M]{subscription: s, done: done}
	if t.subscribers[s.to.identity()] == s { // else it has left, and this only waits for the catching up of that
		if _, c.until = t.node.box.Positions(); leaves {
			delete(t.subscribers, s.to.identity())
			t.snapshot, t.lastLeft = nil, c.until
		}
	}
	if t.catchUps = append(t.catchUps, c); t.interrupt != nil {
		t.interrupt()
	}
	t.node.box.Do(func() { t.runCatchUps() })
}

// runCatchUps runs on the turn, and reports whether there were any.
func (t *Topic[M]) runCatchUps() bool {
	t.mu.Lock()
	catchUps := t.catchUps
	t.catchUps = nil
	t.mu.Unlock()
	for _, c := range catchUps {
		messages, traces := t.node.box.Between(c.next, c.until)
		for i, msg := range messages {
			if err := c.to.tell(traces[i].Into(t.node.box.Context()), &engine.Envelope[M]{Msg: msg}, engine.Force); err != nil {
				t.refused(c.subscription, msg, err)
			}
		}
		c.next = max(c.next, c.until)
		t.mu.Lock()
		undo, left := c.undo, t.subscribers[c.to.identity()] != c.subscription
		t.mu.Unlock()
		if left && undo != nil {
			undo()
		}
		c.done()
	}
	return len(catchUps) > 0
}

func (t *Topic[M]) publish(ctx context.Context, msg M) error {
	t.mu.Lock()
	if t.snapshot == nil {
		t.snapshot = slices.Collect(maps.Values(t.subscribers))
	}
	subscribers, behind := t.snapshot, len(t.catchUps) > 0
	t.mu.Unlock()
	if behind { // those that have left are owed this message too
		t.runCatchUps()
	}
	number, _ := t.node.box.Positions()
	for _, s := range subscribers {
		for s.next <= number {
			err := t.send(ctx, s.to, msg)
			if err != nil && t.runCatchUps() { // one of those may be why it failed
				continue
			}
			if s.next = number + 1; err != nil {
				t.refused(s, msg, err)
			}
		}
	}
	return nil
}

// send is Tell, but a request to catch up ends its wait for room.
func (t *Topic[M]) send(ctx context.Context, to *Ref[M], msg M) error {
	if to.node == nil { // the outcome of a call to a store or a peer would be unknown if it were cut short
		return to.Tell(ctx, msg)
	}
	if err := to.TryTell(ctx, msg); !errors.Is(err, ErrFull) {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t.mu.Lock()
	if t.interrupt = cancel; len(t.catchUps) > 0 {
		cancel()
	}
	t.mu.Unlock()
	return to.Tell(ctx, msg)
}

func (t *Topic[M]) refused(s *subscription[M], msg M, reason error) {
	if s.to.node == nil {
		t.node.box.DeadLetter(msg, fmt.Errorf("subscriber %q: %w", s.to.Path(), reason))
	} else {
		s.to.node.box.DeadLetter(msg, reason)
	}
}
