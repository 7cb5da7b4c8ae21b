package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
)

// Self returns the actor that ctx belongs to. For a group's member that is the
// address of its key. It is nil, on which every method fails, unless ctx belongs
// to an actor whose messages are of type M.
func Self[M any](ctx context.Context) *Ref[M] {
	if n, err := nodeOf[M](ctx); err == nil {
		return n.self()
	}
	alias, _ := proxy.AliasOf(proxy.Instance(ctx)).(*Ref[M]) // a durable actor's own messages wrap its users'
	return alias
}

// Lookup returns the actor at a path in ctx's runtime.
func Lookup[M any](ctx context.Context, path string) (*Ref[M], error) {
	ref, err := lookup[M](ctx, strings.Split(path, "/"))
	if err != nil {
		return nil, fmt.Errorf("look up %q: %w", path, err)
	}
	return ref, nil
}

func lookup[M any](ctx context.Context, names []string) (*Ref[M], error) {
	caller, err := ownerOf(ctx)
	if err != nil {
		return nil, err
	}
	for i := range names { // a component's name may have slashes of its own
		c := descend(caller.Host().Find(strings.Join(names[:i+1], "/")), names[i+1:])
		if c == nil {
			continue
		}
		n, err := typed[M](c)
		if err != nil {
			return nil, err
		}
		if n.cfg.role == keyedRoot && n.ref.router == nil {
			return nil, errors.New("it is a group: only its members take messages")
		}
		return n.self(), nil
	}
	return nil, errors.New("no actor has that path")
}

// descend follows names down from any of the cells. Those with no name take no step.
func descend(cells []*engine.Cell, names []string) *engine.Cell {
	for _, c := range cells {
		if len(names) == 0 && !c.IsHost() {
			return c
		}
		if len(names) > 0 {
			if child := c.Child(names[0]); child != nil {
				return descend([]*engine.Cell{child}, names[1:])
			}
		}
		if found := descend(c.Unnamed(), names); found != nil {
			return found
		}
	}
	return nil
}

// ownerOf returns the component's or actor's cell that ctx belongs to.
func ownerOf(ctx context.Context) (*engine.Cell, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	if c, _ := engine.CallerOf(ctx); c != nil {
		return c, nil
	}
	return nil, errors.New("the context belongs to no component or actor")
}

func anyNodeOf(ctx context.Context) (anyNode, error) {
	c, err := ownerOf(ctx)
	if err != nil {
		return nil, err
	}
	return untyped(c)
}

func nodeOf[M any](ctx context.Context) (*node[M], error) {
	c, err := ownerOf(ctx)
	if err != nil {
		return nil, err
	}
	return typed[M](c)
}

// changeable is nodeOf for a call that sets something going in the present
// instance. It fails if that has ended, or if the actor allows no such calls.
func changeable[M any](ctx context.Context) (*node[M], error) {
	n, err := anyNodeOf(ctx)
	if err == nil {
		err = cmp.Or(n.settings().Restricted, ctx.Err())
	}
	if err != nil {
		return nil, err
	}
	return typed[M](n.cell())
}

func untyped(c *engine.Cell) (anyNode, error) {
	if n, ok := c.Life().(anyNode); ok {
		return n, nil
	}
	return nil, fmt.Errorf("%q is not a typed actor", c.Path())
}

func typed[M any](c *engine.Cell) (*node[M], error) {
	if n, ok := c.Life().(*node[M]); ok {
		return n, nil
	}
	n, err := untyped(c)
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("actor %q takes %v, not %v", c.Path(), n.messageType(), reflect.TypeFor[M]())
}
