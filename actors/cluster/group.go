package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/codec"
	"github.com/curtain/curtain/actors/cluster/internal/mesh"
)

// A Key tells a group's actors apart. A string may have up to 1,024 bytes.
type Key interface {
	~string | ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64
}

var (
	errNilContext = errors.New("the context is nil")
	errNoGroup    = errors.New("the reference is nil, or its group or node is")
)

// A Group is an [actors.Group] that spans the cluster.
//
// A protobuf message travels as it is, and any other as JSON, wherever its
// actor is. A struct's fields must be exported, or tagged `json:"-"` to stay
// behind, and one of them may be an [actors.Reply].
type Group[K Key, M any] struct {
	node     *Node
	kind     string
	produce  func(K) actors.Actor[M]
	opts     []actors.Option
	messages codec.Set
	err      error
}

// NewGroup returns a group that the node hosts, along with every other that
// has one of that name. It must be called before the runtime starts. The
// options apply to each actor.
func NewGroup[K Key, M any](node *Node, name string, produce func(key K) actors.Actor[M], opts ...actors.Option) *Group[K, M] {
	g := Remote[K, M](node, name)
	g.produce, g.opts = produce, opts
	g.declare(func() error {
		switch {
		case produce == nil:
			return errors.New("the function that produces the actors is nil")
		case slices.ContainsFunc(node.groups, func(other hosted) bool { return other.name() == name }):
			return errors.New("the node has another of that name")
		}
		node.groups = append(node.groups, g)
		return nil
	})
	return g
}

// Remote returns a group that the node calls, and only others host. It must be
// called before the runtime starts.
func Remote[K Key, M any](node *Node, name string) *Group[K, M] {
	messages, err := codec.NewSet(reflect.TypeFor[M]())
	g := &Group[K, M]{node: node, kind: name, messages: messages}
	g.declare(func() error { return errors.Join(checkName("group", name), err) })
	return g
}

// Carries names the types of a group whose M is an interface, by a value of
// each. Protobuf messages need no naming. It must be called before the runtime
// starts, and returns the group.
func (g *Group[K, M]) Carries(messages ...M) *Group[K, M] {
	for _, m := range messages {
		g.declare(func() error { return g.messages.Add(reflect.TypeOf(m)) })
	}
	return g
}

// declare makes a change while that is allowed. A mistake fails the node's
// start, or if it is too late for that, each call.
func (g *Group[K, M]) declare(change func() error) {
	if g == nil || g.node == nil {
		return
	}
	g.node.mu.Lock()
	defer g.node.mu.Unlock()
	if g.node.fixed {
		g.err = errors.New("the group was declared after its node had started")
	} else if err := change(); err != nil {
		g.node.mistakes = append(g.node.mistakes, fmt.Errorf("group %q: %w", g.kind, err))
	}
}

// A Ref is the address of one key, wherever its actor is. It is safe for concurrent use.
type Ref[M any] struct {
	node      *Node
	kind, key string
	messages  codec.Set
	err       error
}

// Ref returns the address of a key.
func (g *Group[K, M]) Ref(key K) *Ref[M] {
	if g == nil {
		return nil
	}
	text, err := codec.EncodeKey(key)
	return &Ref[M]{node: g.node, kind: g.kind, key: text, messages: g.messages, err: cmp.Or(g.err, err)}
}

// Tell returns nil when the message is in its actor's mailbox. It is then
// handled once, in its sender's order, or is a dead letter on that node, unless
// the node dies first. Tell waits while the key is moving or the mailbox is full.
func (r *Ref[M]) Tell(ctx context.Context, msg M) error {
	return r.send(ctx, "tell", msg, nil)
}

// Ask is [actors.Ask] across the cluster. If the message has no room for the
// Reply, as a protobuf message has not, the actor answers with [actors.Respond].
// An actor's error arrives as text, but for those named by [Errors].
func Ask[M, R any](ctx context.Context, to *Ref[M], build func(actors.Reply[R]) M) (result R, err error) {
	if build == nil {
		return result, errors.New("the function that builds the message is nil")
	}
	answers, err := codec.NewSet(reflect.TypeFor[R]())
	if err != nil {
		return result, fmt.Errorf("the answer could not come back: %w", err)
	}
	err = to.send(ctx, "ask", build(actors.Reply[R]{}), func(answer mesh.Message) error {
		if answer.Type == "" {
			return nil
		}
		value, err := answers.Decode(answer.Type, answer.Body, nil)
		if err != nil {
			return fmt.Errorf("the answer: %w", err)
		}
		result = value.(R)
		return nil
	})
	return result, err
}

// send is an ask if there is a function to take the answer.
func (r *Ref[M]) send(ctx context.Context, verb string, msg M, take func(mesh.Message) error) (err error) {
	switch {
	case r == nil || r.node == nil:
		return errNoGroup
	case ctx == nil:
		return errNilContext
	}
	span := noSpan
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s %s %q: %w", verb, r.kind, r.key, err)
		}
		endSpan(span, err)
	}()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if r.err != nil {
		return r.err
	}
	m := mesh.Message{Kind: r.kind, Key: r.key}
	if m.Type, m.Body, err = r.messages.Encode(msg); err != nil {
		return err
	}
	t, err := r.node.present()
	if err != nil {
		return err
	}
	ctx, span = t.depart(ctx, verb, &m)
	answer, err := r.node.call(ctx, m, take != nil)
	switch {
	case err != nil:
		return err
	case answer.Type == codec.ErrorType:
		return codec.DecodeError(answer.Body, r.node.settings.sentinels)
	case take != nil:
		return take(answer)
	}
	return nil
}
