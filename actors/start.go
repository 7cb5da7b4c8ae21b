package actors

import (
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
	if err := r.check(ctx); err != nil {
		return err
	}
	if engine.RootActor(r) == nil {
		return fmt.Errorf("actor %q already has an owner", r.Path())
	}
	return r.node.start(ctx)
}

// start starts a node that New made. If that fails, its messages wait for the next
// start. A component also goes on accepting messages, since its runtime answers for them.
func (n *node[M]) start(ctx context.Context) error {
	owner, err := n.checkStart(ctx)
	if err != nil {
		return err
	}
	ownersContext := contextForChildren(owner)
	if ownersContext.Err() != nil {
		return context.Cause(ownersContext)
	}
	if !n.box.Bind(owner.Host()) && n.isComponent() {
		return fmt.Errorf("the actor has already been added, as %q", n.box.Host().Name)
	}
	if err := owner.Adopt(&n.box.Cell, engine.Unstarted); err != nil {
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
	return n.startAsChild(ctx, ownersContext)
}

// startAsChild ends n if its start fails.
func (n *node[M]) startAsChild(ctx, ownersContext context.Context) error {
	err := n.callUnlessGivenUp(ctx, func() error {
		err := n.startOrUndo(ownersContext, engine.TraceOf(ctx))
		if err != nil {
			n.endKeepingBacklog(err)
		} else {
			n.renewDiscard(nil)
		}
		return err
	})
	if err != nil && ownersContext.Err() != nil {
		// The start has been cancelled too. It must put its backlog away before the owner's stop discards that.
		_ = n.inTime(func(limit context.Context) error { return n.box.Call(limit, func() error { return nil }) })
	}
	return err
}

// startOrUndo starts n's first instance since it was made or stopped, on its turn.
// A start that succeeds after its owner's context was cancelled is undone, or the actor
// would handle all its messages with a dead context. That is for actors whose start runs the user's
// code, and so takes time. A group and a topic start at once, and a pool sees to its own workers.
func (n *node[M]) startOrUndo(ownersContext context.Context, cause engine.Trace) error {
	n.instance, n.behaviour = nil, nil
	n.box.SetHooks(0)
	if r := n.rare.Load(); r != nil {
		r.supervision, n.hasFailed = supervision{}, false
	}
	n.restoreTells(n)
	err := n.startInstance(nil, cause)
	if err == nil && n.cfg.role != keyedRoot && n.cfg.role != publisher {
		err = context.Cause(ownersContext)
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
	owner, err := n.checkStart(ctx)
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
		err := n.startInstance(instance, trace)
		if err != nil {
			n.box.FailStart(err) // at once, so that the name is free for another try
		}
		return err
	})
}

// checkStart checks that n can start as a child of ctx's owner, and returns that.
func (n *node[M]) checkStart(ctx context.Context) (*engine.Cell, error) {
	owner, err := ownerOf(ctx)
	switch {
	case err != nil:
		return nil, err
	case n.cfg.Err != nil:
		return nil, n.cfg.Err
	case n.produce == nil:
		return nil, errors.New("the function that produces the actor is nil")
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	if owner.IsHost() {
		owner.KeepScope(scopes.Of(ctx))
	}
	return owner, nil
}
