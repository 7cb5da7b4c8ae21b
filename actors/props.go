package actors

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
)

// Props makes an unmodified Proto.Actor actor fit [New] and [Spawn]. It and its
// children are paused and drained for it, and then stopped as Proto.Actor does.
// For that they get unbounded mailboxes of ours, in place of their own.
func Props(props *actor.Props) func() Actor[any] {
	return func() Actor[any] { return &adapter{props: props, drained: true} }
}

// Protocol is [Props] for an actor that sees to its own lifecycle. It gets
// *[phases.Start], *[phases.Pause] and *[phases.Stop] as requests, each behind
// the messages before it, and answers their sender with *[phases.Started] or
// *[phases.Stopped], now or later.
func Protocol(props *actor.Props) func() Actor[any] {
	return func() Actor[any] { return &protocolAdapter{adapter{props: props}} }
}

// An adapter is the typed actor that stands for a plain one, and passes it its
// messages. The plain one's parent is a guardian, which the adapter spawns.
type adapter struct {
	props   *actor.Props
	drained bool

	node            *node[any]
	guardian, child *actor.PID
	answers         chan answer
	gone            chan struct{}
	stopping        atomic.Bool
	lastFailure     error // the guardian's
}

// An answer is a *phases.Started or *phases.Stopped, or the end of the spawning.
type answer struct{ err error }

func (a *adapter) OnStart(ctx context.Context) (err error) {
	if a.props == nil {
		return errors.New("the Props are nil")
	}
	if a.node, err = nodeOf[any](ctx); err != nil {
		return err
	}
	a.node.box.AddTraits(engine.Anonymous | engine.EndsChildren)
	a.answers, a.gone = make(chan answer, 1), make(chan struct{})
	props := actor.PropsFromProducer(func() actor.Actor { return (*guardian)(a) })
	if a.drained {
		props = manage(props, &a.node.box.Cell)
	}
	if a.guardian, err = System().Root.SpawnNamed(props, a.node.box.NewID()); err != nil {
		return err
	}
	context.AfterFunc(scopes.Of(ctx), a.halt) // for an end with no stop hook
	return a.await(ctx)
}

func (a *adapter) halt() {
	if !a.stopping.Swap(true) {
		System().Root.Stop(a.guardian)
	}
}

func (a *adapter) await(ctx context.Context) error {
	select {
	case got := <-a.answers:
		return got.err
	case <-a.gone:
		return errors.New("the actor ended without answering")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a *adapter) Receive(ctx context.Context, msg any) error {
	if sender, ok := ctx.Value(senderKey{}).(*actor.PID); ok {
		System().Root.RequestWithCustomSender(a.child, msg, sender)
	} else {
		System().Root.Send(a.child, msg)
	}
	return nil
}

// OnStop waits with no limit but ctx's, where Proto.Actor's futures give up after 10 s.
func (a *adapter) OnStop(ctx context.Context) error {
	a.halt()
	select {
	case <-a.gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type guardian adapter

func (g *guardian) Receive(c actor.Context) {
	switch msg := c.Message().(type) {
	case *actor.Started:
		g.answer(guard.Try(func() (err error) {
			g.child, err = c.SpawnNamed(g.props, "actor")
			return err
		}))
	case *phases.Started:
		g.answer(msg.Err)
	case *phases.Stopped:
		g.answer(msg.Err)
	case *actor.Terminated:
		if g.stopping.Swap(true) {
			return
		}
		if c.Stop(c.Self()); g.lastFailure != nil {
			g.node.box.Escalate(g.lastFailure)
		} else if g.node.box.Draining() == nil {
			g.node.stopSoon()
		}
	case *actor.Stopped:
		close(g.gone)
	}
}

func (g *guardian) answer(err error) {
	select {
	case g.answers <- answer{err}:
	default: // a second answer
	}
}

// HandleFailure restarts as Proto.Actor does by default. It never gives up during
// a drain, nor for bad messages unless the actor was given a policy.
func (g *guardian) HandleFailure(_ *actor.ActorSystem, s actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, reason, message any) {
	const restarts, within = 10, 10 * time.Second
	err := fmt.Errorf("panic: %v", reason)
	_, notByMessage := message.(actor.SystemMessage)
	if notByMessage || g.node.cfg.Policy != nil {
		if stats.Fail(); stats.NumberOfFailures(within) > restarts && g.node.box.Draining() == nil {
			g.lastFailure = err
			s.StopChildren(child)
			return
		}
	}
	g.node.report(err, phases.ActionRestart, 0)
	s.RestartChildren(child)
}

// A protocolAdapter is the adapter of an actor that answers the protocol.
type protocolAdapter struct{ adapter }

func (s *protocolAdapter) request(ctx context.Context, msg any) error {
	select {
	case <-s.answers: // too late for its own request
	default:
	}
	System().Root.RequestWithCustomSender(s.child, msg, s.guardian)
	return s.await(ctx)
}

func (s *protocolAdapter) OnStart(ctx context.Context) error {
	if err := s.adapter.OnStart(ctx); err != nil {
		return err
	}
	return s.OnResume(ctx)
}

func (s *protocolAdapter) OnResume(ctx context.Context) error {
	return s.request(ctx, &phases.Start{Context: ctx})
}

func (s *protocolAdapter) OnPause(ctx context.Context) error {
	return s.request(ctx, &phases.Pause{Context: ctx})
}

func (s *protocolAdapter) OnStop(ctx context.Context) (err error) {
	if !s.stopping.Load() {
		err = s.request(ctx, &phases.Stop{Context: ctx})
	}
	return errors.Join(err, s.adapter.OnStop(ctx))
}
