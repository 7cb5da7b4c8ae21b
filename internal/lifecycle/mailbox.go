package lifecycle

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/serial"
)

// A mailbox is the [actor.Mailbox] of a component or a supervisor. It differs
// from Proto.Actor's own in three ways:
//
//   - It outlives a runtime.Goexit in the user's code.
//   - System messages wait their turn, so the requests that Abort has sent are
//     handled before the actor ends.
//   - It ignores Stop and Poison until the runtime allows them.
type mailbox struct {
	queue   serial.Queue[any]
	invoker actor.MessageInvoker
	mayStop atomic.Bool
	// neverBlocks says that the actor runs none of the user's code, so that its
	// sender's goroutine may deliver a message if no other is doing so.
	neverBlocks bool
}

// resolve is a message that a mailbox drops. A PID is looked up in the registry
// at its first use, which costs a tenth as much straight after the spawn.
type resolve struct{}

// A spawner gives Proto.Actor the props of actors that already exist, one after
// another. An actor keeps its props for life, so it is worth sharing them.
type spawner struct {
	props   *actor.Props
	actor   actor.Actor
	mailbox *mailbox
}

// propsOf returns props that are good for one spawn, of an actor that is never restarted.
func (n *spawner) propsOf(a actor.Actor, m *mailbox) *actor.Props {
	if n.actor, n.mailbox = a, m; n.props == nil {
		n.props = actor.PropsFromProducer(func() actor.Actor { return n.actor }, actor.WithMailbox(func() actor.Mailbox { return n.mailbox }))
	}
	return n.props
}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker, m.queue.Handle = invoker, m.deliver
}

func (*mailbox) Start()                  {}
func (m *mailbox) UserMessageCount() int { return m.queue.Len() }

func (m *mailbox) PostUserMessage(message any) {
	switch actor.UnwrapEnvelopeMessage(message).(type) {
	case *actor.PoisonPill, resolve:
		return
	}
	if m.neverBlocks {
		m.queue.Do(message)
	} else {
		m.queue.Push(message)
	}
}

func (m *mailbox) PostSystemMessage(message any) {
	switch message.(type) {
	case *actor.Started: // neither kind of actor has a use for it, and it would cost each a goroutine
	case *actor.Stop:
		if m.mayStop.Load() {
			m.queue.Do(message)
		}
	default:
		m.queue.Do(message)
	}
}

func (m *mailbox) deliver(message any) {
	if _, system := message.(actor.SystemMessage); system {
		m.invoker.InvokeSystemMessage(message)
	} else if self := m.invoker.(actor.Context).Self(); m.mayStop.Load() && !registered(self) {
		engine.Core().DeadLetter.SendUserMessage(self, message) // which tells an asker
	} else {
		m.invoker.InvokeUserMessage(message)
	}
}

func registered(pid *actor.PID) bool {
	_, ok := engine.Core().ProcessRegistry.GetLocal(pid.Id)
	return ok
}

// tell sends a supervisor a message.
func tell(to *actor.PID, message any) { engine.Core().Root.Send(to, message) }

// ask sends a supervisor a message, and waits for its response. That is the zero
// T if the supervisor has ended. No timeout is needed, as a supervisor never blocks.
func ask[T any](to *actor.PID, message any) T {
	response, _ := engine.Core().Root.RequestFuture(to, message, -1).Result()
	typed, _ := response.(T)
	return typed
}
