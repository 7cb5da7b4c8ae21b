package actors

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/curtain/curtain/internal/engine"
)

// A Topic is an actor that tells each of its messages to every subscriber. It
// goes at the pace of the slowest, unless that one's mailbox refuses or drops.
// A message that a subscriber refuses is that subscriber's dead letter.
type Topic[M any] struct {
	handle // its own, so that a zero Topic has one
	*Ref[M]

	mu          sync.Mutex
	subscribers map[any]*subscription[M]
	snapshot    []*subscription[M] // nil after a change
}

type subscription[M any] struct {
	to      *Ref[M]
	unwatch context.CancelFunc
}

// NewTopic returns a topic to add to a runtime. Tell publishes.
func NewTopic[M any](opts ...Option) *Topic[M] {
	t := &Topic[M]{subscribers: map[any]*subscription[M]{}}
	t.Ref = New(func() Actor[M] { return Func[M](t.deliver) }, opts...)
	t.handle = t.Ref.handle
	return t
}

// Subscribe adds a subscriber, once however often it is called. An actor from
// [Spawn] is taken off when it ends; any other stays until [Topic.Unsubscribe].
func (t *Topic[M]) Subscribe(to *Ref[M]) error {
	if t == nil || t.Ref == nil || to == nil || to.node == nil {
		return errNoActor
	}
	if to == t.Ref {
		return errors.New("a topic cannot subscribe to itself")
	}
	ctx, unwatch := context.WithCancel(context.Background())
	t.change(to, &subscription[M]{to, unwatch})
	if to.router == nil && to.node.box.Name() != "" {
		to.node.watch(ctx, func(*engine.Team, error) { t.Unsubscribe(to) })
	}
	return nil
}

// Unsubscribe takes a subscriber off. It may still get the message that is being delivered.
func (t *Topic[M]) Unsubscribe(to *Ref[M]) {
	if t != nil {
		t.change(to, nil)
	}
}

func (t *Topic[M]) change(to *Ref[M], s *subscription[M]) {
	var key any = to
	if member, ok := to.routing().(interface{ identity() any }); ok {
		key = member.identity()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.subscribers[key]; old != nil {
		old.unwatch()
	}
	if delete(t.subscribers, key); s != nil {
		t.subscribers[key] = s
	}
	t.snapshot = nil
}

func (t *Topic[M]) deliver(ctx context.Context, msg M) error {
	t.mu.Lock()
	if t.snapshot == nil {
		t.snapshot = slices.Collect(maps.Values(t.subscribers))
	}
	subscribers := t.snapshot
	t.mu.Unlock()
	for _, s := range subscribers {
		if err := s.to.Tell(ctx, msg); err != nil {
			s.to.node.box.DeadLetter(msg, err)
		}
	}
	return nil
}
