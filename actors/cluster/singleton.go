package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/checkpoint"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// Singleton runs a component on one of the nodes that declare it by that name,
// and on no other. Call it in place of the runtime's Add, before the runtime starts.
//
// The component stays on its node until that leaves or dies. [Token] gives it a
// fencing token. If its node falls into doubt its contexts end at once, with
// [ErrEvicted], well before another node can start it. Its failure is its
// node's, which by default closes the runtime, so that another takes over.
//
// A runtime.Func of package pause/schedule carries on from node to node.
func Singleton(node *Node, name string, component Component) {
	node.declareService("singleton", name, func() error {
		if guard.IsNil(component) {
			return errors.New("the component is nil")
		}
		return errors.Join(checkName("singleton", name), node.add(service{name: name, component: component, host: func(r *run) (ownership.Group, tenant) {
			return ownership.Group{Shards: 1, Sticky: true}, &singleton{run: r, name: name, component: component}
		}}))
	})
}

// A singleton runs its component whenever the node is the sole holder of its one shard.
type singleton struct {
	run       *run
	name      string
	component Component

	mu   sync.Mutex
	hold ownership.Hold
	term *term // nil while the component is not running here
}

// A term is one run of a singleton's component, and the owner of its tasks.
type term struct {
	*singleton
	token int64
	sole  period // until the component is to stop
	sound period // until it is to be cancelled
	tasks sync.WaitGroup
}

func (s *singleton) Update(holds []ownership.Hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold = holds[0]
	if t := s.term; t != nil && (s.hold.Standing != ownership.Sound || s.hold.Token != t.token) {
		t.sound.cancel(ErrEvicted)
	}
	if t := s.term; t != nil && (t.sound.Err() != nil || !s.hold.Sole()) {
		t.sole.cancel(scope.ErrStopping)
	}
}

func (s *singleton) Vacant(int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term == nil
}

// start makes the singleton a task of the node, so that it stops as soon as the node begins to.
func (s *singleton) start(context.Context) error {
	return scope.Go(s.run.home, s.name, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.run.ctx, cancel)()
		for ctx.Err() == nil {
			var t *term
			if s.run.reconciler.Until(ctx, func(ownership.Status) bool { t = s.begin(); return t != nil }) != nil {
				break
			}
			if err := t.serve(ctx); err != nil {
				return fmt.Errorf("start the singleton %q: %w", s.name, err)
			}
		}
		return nil
	})
}

// begin returns a new term, if the component should run here now.
func (s *singleton) begin() *term {
	s.mu.Lock()
	hold := s.hold
	s.mu.Unlock()
	sound := hold.Sole() && hold.Lease.Standing() == ownership.Sound

	s.mu.Lock()
	defer s.mu.Unlock()
	if sound && hold == s.hold {
		s.term = &term{singleton: s, token: hold.Token, sole: period{}.follow(true, nil), sound: period{}.follow(true, nil)}
	}
	return s.term
}

// serve runs the component for one term, as a runtime would, and returns the error of its start.
func (t *term) serve(node context.Context) error {
	defer t.end()
	instance := &seat{Guard: func() error { return nil }, run: t.run, token: t.token}
	owner, err := actors.Spawn(t.run.home, t.name, func() actors.Actor[struct{}] { return instance },
		actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
	if err != nil {
		return guard.Failure(err, node.Err() != nil)
	}
	ctx := new(scopes.Scope)
	ctx.Init(checkpoint.With(instance.ctx, t.run.client.mirror.Checkpoints(t.name, t.token)), t)
	defer ctx.End(scope.ErrStopping)
	evict := sync.OnceFunc(func() {
		ctx.End(ErrEvicted)
		proxy.Abandon(owner, ErrEvicted)
	})
	defer context.AfterFunc(t.sound, evict)()

	abandon := context.AfterFunc(node, func() { ctx.End(scope.ErrStopping) })
	started := guard.Try(func() error { return t.component.Start(ctx) })
	if abandon(); started == nil {
		select {
		case <-t.sole.Done():
		case <-node.Done():
		}
	}
	if t.sound.Err() != nil {
		evict() // now, or the stop below could be first to give the context its cause
	}
	cutShort := ctx.Err() != nil
	running, ok := t.component.(interface{ IsRunning() bool })
	stops := started == nil && (!ok || running.IsRunning())
	ctx.Interrupt(scope.ErrStopping)
	if stops {
		err = guard.Try(func() error { return t.component.Stop(ctx) })
	}
	t.tasks.Wait()
	if err = errors.Join(guard.Failure(err, true), owner.Stop(t.run.home)); err != nil && t.sound.Err() == nil {
		t.run.fault(t.name, fmt.Errorf("stop the singleton %q: %w", t.name, err))
	}
	if cutShort {
		return nil // which is no failure of the start
	}
	return started
}

// A seat is the actor to which a term's context belongs. It owns whatever actors
// the component is or starts, and gives them all the token.
type seat struct {
	proxy.Guard // by which Token finds it
	resident
	ctx context.Context
}

// OnStart wraps the actor's scope, since a scope that is directly beneath another has none of its owner's values.
func (s *seat) OnStart(ctx context.Context) error {
	s.ctx = scopes.Join(scopes.Of(ctx), scopes.Of(ctx))
	return nil
}

func (*seat) Receive(context.Context, struct{}) error { return errors.ErrUnsupported }

func (t *term) end() {
	t.mu.Lock()
	t.term = nil
	t.mu.Unlock()
	t.run.reconciler.Poke()
}

// Value implements [scopes.Owner].
func (*term) Value(any) any { return nil }

// Go implements [scopes.Owner]. The task is the node's too, so that its failure is.
func (t *term) Go(ctx context.Context, name string, task func(context.Context) error) error {
	t.tasks.Add(1)
	err := scope.Go(t.run.home, name, func(context.Context) error {
		defer t.tasks.Done()
		if err := task(ctx); t.sound.Err() == nil {
			return guard.Failure(err, ctx.Err() != nil)
		}
		return nil // whatever it says follows from its cancellation
	})
	if err != nil {
		t.tasks.Done()
	}
	return err
}

func (s *singleton) serve(_ context.Context, _ transport.Call, reply transport.Reply, _ bool) bool {
	reply.Send(s.run.node.answerOf(transport.Refused, errors.New("that is the name of a singleton, and not of a group")))
	return true
}

func (s *singleton) remaining() []string {
	if s.Vacant(0) {
		return nil
	}
	return []string{s.name}
}

func (*singleton) hurry() {}

func (s *singleton) stop(ctx context.Context) error {
	return s.run.reconciler.Until(ctx, func(ownership.Status) bool { return s.Vacant(0) })
}
