package actors

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/curtain/curtain/internal/engine"
)

// A Topic is an actor that tells each of its messages to every subscriber. It
// goes at the pace of the slowest, unless that one's mailbox refuses or drops.
// A message that a subscriber refuses is that subscriber's dead letter.
type Topic[M any] struct {
	*Ref[M]

	mu          sync.Mutex
	subscribers map[*Ref[M]]*subscription
	snapshot    []*Ref[M] // nil after a change
}

type subscription struct{ unwatch context.CancelFunc }

// NewTopic returns a topic to add to a runtime. Tell publishes.
func NewTopic[M any](opts ...Option) *Topic[M] {
	t := &Topic[M]{subscribers: map[*Ref[M]]*subscription{}}
	t.Ref = New(func() Actor[M] { return Func[M](t.deliver) }, opts...)
	return t
}

// Subscribe adds a subscriber, once however often it is called. An actor from
// [Spawn] is taken off when it ends; any other stays until [Topic.Unsubscribe].
func (t *Topic[M]) Subscribe(to *Ref[M]) error {
	if t == nil || t.Ref == nil || to == nil || to.node == nil {
		return errNoActor
	}
	ctx, unwatch := context.WithCancel(context.Background())
	t.change(to, &subscription{unwatch})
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

func (t *Topic[M]) change(to *Ref[M], s *subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.subscribers[to]; old != nil {
		old.unwatch()
	}
	if delete(t.subscribers, to); s != nil {
		t.subscribers[to] = s
	}
	t.snapshot = nil
}

func (t *Topic[M]) deliver(ctx context.Context, msg M) error {
	t.mu.Lock()
	if t.snapshot == nil {
		t.snapshot = slices.Collect(maps.Keys(t.subscribers))
	}
	subscribers := t.snapshot
	t.mu.Unlock()
	for _, to := range subscribers {
		if err := to.Tell(ctx, msg); err != nil {
			to.node.box.DeadLetter(msg, err)
		}
	}
	return nil
}
