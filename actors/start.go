package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/names"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases/scope"
)

// New returns an actor to add to a runtime as a component. It keeps its messages
// until it is started. produce is called for each start and restart.
func New[M any](produce func() Actor[M], opts ...Option) *Ref[M] {
	return &newRoot(produce, defaults.with(opts)).ref
}

func newRoot[M any](produce func() Actor[M], cfg *config) *node[M] {
	n := newNode("", produce, cfg)
	n.box.Enter(engine.Unstarted)
	n.ref.handle = engine.NewHandle(&n.box.Cell)
	return n
}

// Start starts an actor from [New], [NewPool] or [NewTopic] as a child of ctx's
// owner. A runtime calls it for a component.
func (r *Ref[M]) Start(ctx context.Context) error {
	if !r.isSet() || ctx == nil {
		return r.check(ctx)
	}
	if engine.RootActor(r) == nil {
		return fmt.Errorf("actor %q already has an owner", r.Path())
	}
	return r.node.start(ctx)
}

// start starts a node that New made. If that fails, its messages wait for the next
// start. A component also goes on accepting messages, since its runtime answers for them.
func (n *node[M]) start(ctx context.Context) error {
	owner, err := ownerOf(ctx)
	if err != nil {
		return err
	}
	if err := n.joinOwner(ctx, owner); err != nil {
		if n.box.IsUnowned() && !n.isComponent() {
			n.entrustBacklog(owner, err)
		}
		return err
	}
	n.reopenAddress()
	if n.isComponent() { // the runtime bounds the wait
		return n.callToTheEnd(ctx, func() error {
			err := n.startOrUndo(ctx, engine.TraceOf(ctx))
			if err != nil && n.box.Draining() == nil {
				n.box.Detach()
			}
			return err
		})
	}
	return n.startAsChild(ctx, contextForChildren(owner))
}

// joinOwner makes n a child of owner that has yet to start. It first waits for any stop of n that is under way.
func (n *node[M]) joinOwner(ctx context.Context, owner *engine.Cell) error {
	n.box.AwaitRetirement(ctx)
	if err := cmp.Or(ctx.Err(), n.checkStart(ctx, owner)); err != nil {
		return err
	}
	if err := context.Cause(contextForChildren(owner)); err != nil {
		return err
	}
	if !n.box.Bind(owner.Host()) && n.isComponent() {
		return fmt.Errorf("the actor has already been added, as %q", n.box.Host().Name)
	}
	return owner.Adopt(&n.box.Cell, engine.Unstarted)
}

// startAsChild ends n if its start fails. The start is cancelled if the caller gives up.
func (n *node[M]) startAsChild(ctx, ownersContext context.Context) error {
	n.entrustBacklog(&n.box.Cell, ErrStopped) // until it has started or failed, n answers for what it has kept
	err := n.callUnlessGivenUp(ctx, func() error {
		wanted, cancel := context.WithCancelCause(ownersContext)
		defer cancel(nil)
		defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
		err := n.startOrUndo(wanted, engine.TraceOf(ctx))
		if err != nil {
			n.endKeepingBacklog(err)
		}
		return err
	})
	if ctx.Err() != nil && errors.Is(err, context.Canceled) { // which is how the start hook sees even a deadline
		err = ctx.Err()
	}
	if err != nil && ownersContext.Err() != nil {
		// The start has been cancelled too. It must put its backlog away before the owner's stop discards that.
		_ = n.inTime(func(limit context.Context) error { return n.box.Call(limit, func() error { return nil }) })
	}
	return err
}

// startOrUndo starts n's first instance since it was made or stopped, on its turn.
// A group and a topic start at once, and a pool sees to its own workers.
func (n *node[M]) startOrUndo(wanted context.Context, cause engine.Trace) (err error) {
	n.instance, n.behaviour = nil, nil
	n.box.SetHooks(0)
	if r := n.rare.Load(); r != nil {
		r.supervision, n.hasFailed = supervision{}, false
	}
	n.restoreTells(n)
	if n.cfg.role == keyedRoot || n.cfg.role == publisher {
		n.more().wanted = wanted
		err = n.startInstance(context.Background(), nil, cause)
		n.more().wanted = nil
	} else if err = n.startInstance(wanted, nil, cause); err == nil {
		err = context.Cause(wanted) // or the actor would handle all its messages with a dead context
	}
	if err == nil {
		return nil
	}
	return errors.Join(err, n.undoStart())
}

// callToTheEnd does a job on n's turn, and waits for it even if ctx is cancelled.
// The cancellation reaches n's own context, and only the job's result shows whether n has started.
func (n *node[M]) callToTheEnd(ctx context.Context, job func() error) error {
	return n.box.Call(context.WithoutCancel(ctx), job)
}

// callUnlessGivenUp runs a child's start on its turn. If the caller gives up
// first, the child is stopped as soon as it has started.
func (n *node[M]) callUnlessGivenUp(ctx context.Context, start func() error) error {
	err := n.box.Call(ctx, start)
	if err != nil && !n.box.HasEnded() {
		engine.Retire(scope.ErrStopping, &n.box.Cell)
	}
	return err
}

// undoStart ends n's instance, if it has one, on its turn. n keeps its messages for its next start.
func (n *node[M]) undoStart() (err error) {
	if n.instance != nil && !n.box.HasEnded() {
		err = n.endInstance(nil)
	}
	n.box.Enter(engine.Unstarted)
	return err
}

// isComponent reports whether n was itself added to a runtime.
func (n *node[M]) isComponent() bool {
	h := n.box.Host()
	return h != nil && n.box.Name() == "" && slices.Contains(h.Find(h.Name), &n.box.Cell)
}

// Spawn starts an actor as a child of ctx's owner, a component or an actor,
// which it does not outlive. The name must be unique among its siblings.
func Spawn[M any](ctx context.Context, name string, produce func() Actor[M], opts ...Option) (*Ref[M], error) {
	n := newNode(name, produce, defaults.with(opts))
	err := names.Check(name)
	if strings.Contains(name, "/") {
		err = errors.New("a name cannot have a slash, which separates those in a path")
	}
	if err == nil {
		err = n.spawn(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("spawn %q: %w", name, err)
	}
	return &n.ref, nil
}

// spawn starts a new node. Only one with a start hook needs a turn for that.
func (n *node[M]) spawn(ctx context.Context) error {
	owner, err := ownerOf(ctx)
	if err == nil {
		err = n.checkStart(ctx, owner)
	}
	if err != nil {
		return err
	}
	var instance Actor[M]
	err = guard.Catch(func() (err error) { instance, err = n.makeInstance(); return err })
	if err != nil {
		return err
	}
	if _, hooked := instance.(Starter); !hooked && n.cfg.IdleTimeout == 0 {
		n.scope.Store(n.newScope(owner))
		n.install(instance)
		if err = owner.Adopt(&n.box.Cell, engine.Running); err == nil {
			n.catchUp()
		}
		return err
	}
	if err := owner.Adopt(&n.box.Cell, engine.Unstarted); err != nil {
		return err
	}
	trace := engine.TraceOf(ctx)
	return n.callUnlessGivenUp(ctx, func() error {
		err := n.startInstance(context.Background(), instance, trace)
		if err != nil {
			n.box.FailStart(err) // at once, so that the name is free for another try
		}
		return err
	})
}

// checkStart checks that n can start as a child of ctx's owner.
func (n *node[M]) checkStart(ctx context.Context, owner *engine.Cell) error {
	switch {
	case n.cfg.Err != nil:
		return n.cfg.Err
	case n.produce == nil:
		return errors.New("the function that produces the actor is nil")
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	if owner.IsHost() {
		owner.KeepScope(scopes.Of(ctx))
	}
	return nil
}
