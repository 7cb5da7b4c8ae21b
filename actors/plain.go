package actors

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

// manage gives props, and those of all its descendants, mailboxes that are
// cells beneath parent. Proto.Actor keeps its own tree, so ours can be flat.
func manage(props *actor.Props, parent *engine.Cell) *actor.Props {
	return props.Clone(
		actor.WithMailbox(func() actor.Mailbox { return newPlain(parent) }),
		actor.WithSpawnMiddleware(func(next actor.SpawnFunc) actor.SpawnFunc {
			return func(s *actor.ActorSystem, id string, child *actor.Props, by actor.SpawnerContext) (*actor.PID, error) {
				return next(s, id, manage(child, parent), by)
			}
		}),
		// A panic while it stops would bring the actor back, or leave its watchers untold.
		actor.WithReceiverMiddleware(func(next actor.ReceiverFunc) actor.ReceiverFunc {
			return func(c actor.ReceiverContext, e *actor.MessageEnvelope) {
				switch e.Message.(type) {
				case *actor.Stopping, *actor.Stopped, *actor.Restarting:
					if err := guard.Try(func() error { next(c, e); return nil }); err != nil {
						blame(parent, err)
					}
				default:
					next(c, e)
				}
			}
		}))
}

func blame(c *engine.Cell, err error) {
	if c.Draining() != nil {
		c.Escalate(err)
	} else {
		c.Host().Failed(c.Path(), err, string(phases.ActionStop), 0, trace.SpanContext{})
	}
}

// plain is the mailbox of a plain actor.
type plain struct {
	box      engine.Mailbox[any]
	parent   *engine.Cell
	invoker  actor.MessageInvoker
	ready    chan struct{} // a send by name can come before RegisterHandlers
	poisoned bool          // its Stop has been put behind its messages
	stopped  bool          // it has seen Stop
}

func newPlain(parent *engine.Cell) *plain {
	p := &plain{parent: parent, ready: make(chan struct{})}
	p.box.Init("", maxCapacity, engine.Block, p, p)
	p.box.AddTraits(engine.Anonymous)
	p.box.Enter(engine.Unstarted)
	p.box.Bind(parent.Host())
	return p
}

func (p *plain) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	p.invoker = invoker
	_ = p.parent.Adopt(&p.box.Cell, engine.Unstarted) // one that is spawned after the drain is Proto.Actor's to stop
	close(p.ready)
}

func (p *plain) Start()                { p.box.Enter(engine.Running) }
func (p *plain) UserMessageCount() int { return p.box.Waiting() }

func (p *plain) PostUserMessage(message any) {
	_, msg, sender := actor.UnwrapEnvelope(message)
	if batch, ok := msg.(actor.MessageBatch); ok {
		for _, each := range batch.GetMessages() {
			p.PostUserMessage(each)
		}
	}
	e := engine.Envelope[any]{Msg: message}
	if sender != nil {
		e.Meta = &engine.Meta{Sender: sender}
	}
	err := p.box.Post(context.Background(), &e, engine.Unnamed)
	switch msg.(type) {
	case *actor.ReceiveTimeout, *actor.DeadLetterResponse:
	case *actor.PoisonPill:
		if err != nil { // its sender may be waiting for the end
			p.PostSystemMessage(&actor.Stop{})
		}
	default:
		if err != nil {
			p.box.Bounce(msg, sender, err)
		}
	}
}

func (p *plain) PostSystemMessage(message any) {
	if _, ok := message.(*actor.SuspendMailbox); ok { // at once: it comes from the turn that failed
		p.box.Enter(engine.Unstarted)
		return
	}
	p.box.Do(func() {
		<-p.ready
		switch message.(type) {
		case *actor.ResumeMailbox:
			p.box.Enter(engine.Running)
			return
		case *actor.Restart:
			if p.stopped { // it would override the stop
				return
			}
		case *actor.Stop:
			if !p.poisoned && p.box.Draining() != nil && p.box.Waiting() > 0 && p.box.State() != engine.Unstarted {
				p.poisoned = true // its parent's last words come first
				p.PostUserMessage(&actor.PoisonPill{})
				return
			}
			p.stopped = true
			p.box.Shut(ErrStopped)
		}
		if err := guard.Try(func() error { p.invoker.InvokeSystemMessage(message); return nil }); err != nil {
			p.escalate(err.(*guard.Panic), message) //nolint:errorlint // Try's own
		}
		if _, alive := System().ProcessRegistry.GetLocal(p.invoker.(actor.Context).Self().GetId()); p.stopped && !alive {
			p.box.Finish(ErrStopped)
		}
	})
}

func (p *plain) escalate(panicked *guard.Panic, message any) {
	var reason any = panicked
	if panicked.Value != nil {
		reason = panicked.Value // what its supervisor's decider expects
	}
	p.invoker.EscalateFailure(reason, message)
}

func (p *plain) Handle(e *engine.Envelope[any]) { p.invoker.InvokeUserMessage(e.Msg) }

func (p *plain) Crashed(e *engine.Envelope[any], panicked *guard.Panic) {
	p.box.Fail(e, panicked)
	p.escalate(panicked, e.Msg)
}

// A plain actor has no instance, task or hook of ours, so the engine has nothing to tell it.

func (*plain) Wake()                                   {}
func (*plain) Interrupt(error)                         {}
func (*plain) Cancel(error)                            {}
func (*plain) Preempt(error)                           {}
func (*plain) Hook(context.Context, engine.Hook) error { return nil }
func (*plain) Fail(error)                              {}
func (*plain) Passivate()                              {}
func (*plain) End(error)                               {}
func (*plain) Gone()                                   {}
