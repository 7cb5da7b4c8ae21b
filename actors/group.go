package actors

import (
	"context"
	"time"

	"github.com/curtain/curtain/internal/engine"
)

// A Group has an actor for each key, such as an account or a device. A member
// starts with its first message, and passivates when it has been idle. It can
// load its state in OnStart and save it in OnStop; if either fails, it is tried
// again while the member's messages wait. A member that fails for good ends
// alone. A Group is a component, and its members' hooks run concurrently.
type Group[K comparable, M any] struct {
	handle
	keyed *keyed[K, M]
}

// NewGroup returns a group to add to a runtime. The options apply to each member.
func NewGroup[K comparable, M any](produce func(key K) Actor[M], opts ...Option) *Group[K, M] {
	base := defaults
	base.IdleTimeout, base.role = 5*time.Minute, member
	k := newKeyed(produce, base.with(opts))
	k.root.box.AddTraits(engine.Unordered)
	return &Group[K, M]{k.root.ref.handle, k}
}

func (g *Group[K, M]) root() *Ref[M] {
	if g == nil || g.keyed == nil {
		return nil
	}
	return &g.keyed.root.ref
}

// Start is as for [Ref.Start].
func (g *Group[K, M]) Start(ctx context.Context) error { return g.root().Start(ctx) }

// Stop is as for [Ref.Stop], of all the members together.
func (g *Group[K, M]) Stop(ctx context.Context) error { return g.root().Stop(ctx) }

// Ref returns the address of a key, which outlives passivation. Each message to
// it finds the member, or starts one, from any goroutine. Its Stop ends only the
// present member.
func (g *Group[K, M]) Ref(key K) *Ref[M] {
	if g.root() == nil {
		return nil
	}
	return &g.keyed.addressOf(key).ref
}

// Keys returns those that have a member now, in no order.
func (g *Group[K, M]) Keys() (keys []K) {
	if g.root() == nil {
		return nil
	}
	for _, a := range g.keyed.taken.Range {
		keys = append(keys, a.(*address[K, M]).key)
	}
	return keys
}
