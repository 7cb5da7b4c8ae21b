package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/options"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
)

// A Key tells a group's actors apart: an integer, or a string of up to 1,024 bytes.
type Key interface{ codec.Key }

// defaultAskTimeout frees actors that ask each other across nodes, where no one can see the cycle.
const defaultAskTimeout = 30 * time.Second

// A Group is an [actors.Group] that spans the cluster.
//
// A protobuf message travels as it is, and any other as JSON, wherever its
// actor is. A struct's fields must be exported, or tagged `json:"-"` to stay
// behind, and one of them may be an [actors.Reply].
type Group[K Key, M any] struct {
	node     *Node
	name     string
	options  options.Values
	messages *codec.Set[M]
	err      error // fails each call
}

// NewGroup returns a group that the node hosts, along with every other that
// has one of that name. It must be called before the runtime starts. The
// options apply to each actor, and [actors.AskTimeout] is 30 s unless set.
func NewGroup[K Key, M any](node *Node, name string, produce func(key K) actors.Actor[M], opts ...actors.Option) *Group[K, M] {
	g := Remote[K, M](node, name, opts...)
	g.declare(func() error {
		if produce == nil {
			return errors.New("the function that produces the actors is nil")
		}
		return node.add(service{name: name, host: func(r *run) (ownership.Group, tenant) {
			return ownership.Group{Shards: codec.Shards}, newHost(r, g, produce, opts)
		}})
	})
	return g
}

// Remote returns a group, durable or not, that the node calls and only others
// host. It must be called before the runtime starts. Of the options, only
// [actors.AskTimeout] applies.
func Remote[K Key, M any](node *Node, name string, opts ...actors.Option) *Group[K, M] {
	messages, err := codec.NewSet[M]()
	values := options.Apply(options.Values{Capacity: 4096, AskTimeout: defaultAskTimeout}, opts)
	g := &Group[K, M]{node: node, name: name, options: values, messages: messages}
	g.declare(func() error { return errors.Join(checkName("group", name), err, values.Err) })
	return g
}

// Carries names the types of a group whose M is an interface, by a value of
// each. Protobuf messages need no naming. It must be called before the runtime
// starts, and returns the group.
func (g *Group[K, M]) Carries(messages ...M) *Group[K, M] {
	if g != nil {
		g.declare(func() error { return g.messages.Add(messages...) })
	}
	return g
}

func (g *Group[K, M]) declare(change func() error) {
	g.err = cmp.Or(g.err, g.node.declare("group", g.name, change))
}

// Ref returns the address of a key, wherever its actor is.
//
// Its Tell returns nil when the message is in the actor's mailbox, and waits
// while the key is moving or the mailbox is full. An actor's error arrives as
// text, but for those named by [Errors]. If a message has no room for a Reply,
// as a protobuf message has not, the actor answers with [actors.Respond].
func (g *Group[K, M]) Ref(key K) *actors.Ref[M] {
	if g == nil {
		return nil
	}
	return proxy.Point[M](new(actors.Ref[M]), target[K, M]{g, key})
}

// A target is what stands behind a key's reference.
type target[K Key, M any] struct {
	group *Group[K, M]
	key   K
}

func (t target[K, M]) Tell(ctx context.Context, msg M, wait bool) error {
	kind := transport.Tell
	if !wait {
		kind = transport.TryTell
	}
	if _, err := t.send(ctx, kind, msg, 0); err != nil {
		return fmt.Errorf("tell %s: %w", t.Path(), err)
	}
	return nil
}

func (t target[K, M]) Ask(ctx context.Context, msg M, result any) error {
	if answers := reflect.TypeOf(result).Elem(); answers.Kind() != reflect.Interface {
		if err := codec.Check(answers); err != nil {
			return fmt.Errorf("ask %s: the answer could not come back: %w", t.Path(), err)
		}
	}
	answer, err := t.send(ctx, transport.Ask, msg, t.group.options.AskTimeout)
	if err == nil {
		if err = codec.Decode(answer, result); err != nil {
			err = fmt.Errorf("the answer: %w", err)
		}
	}
	if err != nil {
		return fmt.Errorf("ask %s: %w", t.Path(), err)
	}
	return nil
}

func (t target[K, M]) send(ctx context.Context, kind transport.Kind, msg M, timeout time.Duration) (codec.Value, error) {
	call, err := t.encode(kind, msg)
	if err != nil {
		return codec.Value{}, err
	}
	setIdempotencyKey(&call, placement.IdempotencyKey(ctx))
	return t.group.node.call(ctx, call, timeout)
}

func (t target[K, M]) encode(kind transport.Kind, msg M) (transport.Call, error) {
	key, err := codec.EncodeKey(t.key)
	if err = cmp.Or(t.group.err, err); err != nil {
		return transport.Call{}, err
	}
	value, err := t.group.messages.Encode(msg)
	return transport.Call{Kind: kind, Group: t.group.name, Key: key, Type: value.Type, Body: value.Data}, err
}

// Stop ends the key's actor if that is on this node, as when an actor stops itself.
func (t target[K, M]) Stop(ctx context.Context) error {
	if t.group.err != nil {
		return t.group.err
	}
	if r := t.group.node.run.Load(); r != nil {
		if h, ok := r.tenants[t.group.name].(*host[K, M]); ok && h.shardOf(t.key).state().Held() {
			return h.actors.Ref(t.key).Stop(ctx)
		}
	}
	return fmt.Errorf("stop %s: only its own node can stop an actor: %w", t.Path(), errors.ErrUnsupported)
}

func (t target[K, M]) Path() string {
	key, _ := codec.EncodeKey(t.key) // one that is too long is cut short
	return t.group.name + "/" + cmp.Or(url.PathEscape(key), `""`)
}
