package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors/cluster/internal/mesh"
	"github.com/curtain/curtain/actors/cluster/internal/wire"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// A session is one membership, with its connections and its actors. Nothing
// of it is used again.
type session struct {
	*tenure
	fence        *fence
	mesh         *mesh.Mesh
	wire         *wire.Wire
	registration *registration
	renewing     sync.WaitGroup
	roots        []*engine.Cell // one for each group

	leaving atomic.Bool
	mu      sync.Mutex
	faults  []error // of the actors that stopped in the leave
}

// join returns a session that must be left, even if it returns an error.
func (t *tenure) join(ctx context.Context) (*session, error) {
	s := &session{tenure: t, fence: newFence()}
	hosts := map[string]mesh.Host{}
	s.mesh = mesh.New(context.Background(), mesh.Config{
		Hosts:   hosts,
		Valid:   func() bool { return s.fence.check() == nil },
		Evicted: func() { s.fence.cut(ErrEvicted) },
	})
	for _, g := range t.groups {
		host, root, err := g.open(s)
		if err != nil {
			return s, fmt.Errorf("group %q: %w", g.name(), err)
		}
		hosts[g.name()], s.roots = host, append(s.roots, root)
	}
	config, err := t.node.settings.resolve()
	if err != nil {
		return s, err
	}
	if s.wire, err = wire.Open(config, s.mesh); err != nil {
		return s, err
	}
	if s.registration, err = register(t.node.provider, s.wire.Cluster); err != nil {
		return s, err
	}
	ttl := s.registration.TTL()
	t.node.ttl.Store(int64(ttl))
	ctx, cancel := context.WithTimeout(ctx, joinTTLs*ttl)
	defer cancel()
	defer context.AfterFunc(s.fence.doubt, cancel)()
	if err := s.registration.await(ctx); err != nil {
		return s, fmt.Errorf("register with the provider: %w", err)
	}
	s.renewing.Go(func() { s.fence.keep(s.registration) })
	if err = s.fence.await(ctx); err == nil {
		err = s.mesh.Join(ctx, s.wire)
	}
	if s.fence.doubt.Err() != nil {
		return s, context.Cause(s.fence.doubt)
	}
	return s, err
}

// leave is as orderly as ctx and the membership allow.
func (s *session) leave(ctx context.Context) error {
	s.leaving.Store(true)
	err := s.withdraw(ctx)
	if s.fence.check() != nil {
		err = nil // close counts what that has cost
	}
	err = errors.Join(err, s.close(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(append(s.faults, err)...)
}

func (s *session) withdraw(ctx context.Context) error {
	if err := cmp.Or(s.fence.check(), ctx.Err()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.fence.ctx, cancel)()
	if err := s.step(ctx, "hand over actors", s.handOver); err != nil {
		return err // a farewell now would let peers load what is not yet saved
	}
	return errors.Join(
		s.step(ctx, "finish calls", inHalfTheTime(s.mesh.Finish)),
		s.step(ctx, "await acknowledgements", inHalfTheTime(s.mesh.Depart)))
}

func (s *session) handOver(ctx context.Context) error {
	if s.fence.doubt.Err() == nil { // else all the time is needed for saving
		_ = inHalfTheTime(s.mesh.Settle)(ctx) // a peer's stuck actor must not keep ours from saving
	}
	if s.mesh.Alone() {
		// With nowhere to go the actors drain as one team, and can reach each other to the last.
		if err := engine.Retire(scope.ErrStopping, s.roots...).Wait(ctx); err != nil && ctx.Err() == nil {
			s.fault("", err)
		}
	}
	return s.mesh.HandOver(ctx)
}

// close cuts off whatever still runs, and only then deregisters.
func (s *session) close(ctx context.Context) (err error) {
	reason, doubted := cmp.Or(s.fence.check(), scope.ErrStopping), s.fence.doubt.Err() != nil
	s.fence.cut(reason)
	unsaved := 0
	for _, host := range s.mesh.Hosts {
		unsaved += len(host.Keys())
	}
	for _, root := range s.roots {
		root.Abandon(reason)
	}
	if unsaved > 0 {
		err = fmt.Errorf("%d actor(s) ended without their stop hooks: %w", unsaved, reason)
	}
	s.mesh.Close()
	s.renewing.Wait()
	if s.wire != nil {
		s.wire.Close()
	}
	if s.registration != nil {
		s.deregister(ctx, doubted)
	}
	return err
}

// deregister is not worth a long wait, nor an error: a registration runs out by itself.
func (s *session) deregister(ctx context.Context, doubted bool) {
	patience, hopeless := s.registration.TTL(), doubted || ctx.Err() != nil
	if hopeless { // the time is up, or the provider is probably out of reach
		patience /= 5
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.step(ctx, "deregister", inHalfTheTime(s.registration.end)); !hopeless {
		s.report("", err, phases.ActionStop)
	}
}

// fault keeps an actor's failure to stop for the leave's result, or else reports it.
func (s *session) fault(path string, err error) {
	if !s.leaving.Load() {
		s.report(path, err, phases.ActionStop)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, err)
}

func (s *session) step(ctx context.Context, name string, do func(context.Context) error) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil {
		// At the deadline itself those that are stuck are cut off, and can be named no more.
		late := time.AfterFunc(time.Until(deadline)*3/4, func() { s.node.delay.Store(new(s.describe(name))) })
		defer late.Stop()
	}
	ctx, span := startSpan(ctx, name)
	err := do(ctx)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	endSpan(span, err)
	return err
}

// describe names a step, and the actors that hold it up.
func (s *session) describe(step string) string {
	var busy []*engine.Cell
	for _, root := range s.roots {
		root.Walk(func(c *engine.Cell) bool {
			if team := c.Draining(); team != nil {
				busy = append(busy, team.Stuck()...)
				return false
			}
			return true
		})
	}
	return strings.TrimSuffix("it was slow to "+step+": "+engine.Describe(busy), ": ")
}

// inHalfTheTime keeps one step from starving those after it.
func inHalfTheTime(do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
			defer cancel()
		}
		return do(ctx)
	}
}
