package engine

import (
	"log/slog"
	"strings"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
	"github.com/asynkron/protoactor-go/extensions"
	cmap "github.com/orcaman/concurrent-map"
)

// System is the one ActorSystem of the process. Its logger is silent, as
// Proto.Actor's prints payloads. Making one takes many milliseconds, so that
// is left until a program asks for it.
var System = sync.OnceValue(func() *actor.ActorSystem {
	s := NewSystem(slog.New(slog.DiscardHandler))
	s.ProcessRegistry, s.EventStream = Core().ProcessRegistry, Core().EventStream
	return s
})

// Core is the part of [System] that an [Address] needs: the same registry and
// the same events, but no logger, which only a plain actor's context calls.
var Core = sync.OnceValue(func() *actor.ActorSystem {
	s := &actor.ActorSystem{Config: actor.NewConfig(), Extensions: extensions.NewExtensions(), EventStream: eventstream.NewEventStream()}
	s.ProcessRegistry = &actor.ProcessRegistryValue{ActorSystem: s, Address: "nonhost"}
	s.Root = actor.NewRootContext(s, nil)
	smooth(s)
	return s
})

// NewSystem returns an ActorSystem with its rough edges taken off.
func NewSystem(logger *slog.Logger) *actor.ActorSystem {
	s := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return logger }))
	smooth(s)
	return s
}

func smooth(s *actor.ActorSystem) {
	// With more than one bucket its index can be negative on 32-bit targets. One is faster, too.
	s.ProcessRegistry.LocalPIDs = &actor.SliceMap{LocalPIDs: []cmap.ConcurrentMap{cmap.New()}}
	s.ProcessRegistry.Add(actor.NewEventStreamProcess(s), "eventstream")
	s.DeadLetter = actor.NewDeadLetter(s)
	// The subscriber that this has just added leaves a goroutine behind.
	s.EventStream = eventstream.NewEventStream()
	s.EventStream.Subscribe(func(event any) {
		if letter, ok := event.(*actor.DeadLetterEvent); ok {
			undelivered(s, letter)
		}
	})
}

// claimants holds, by engine id, who is told of messages for that engine's ended actors.
var claimants sync.Map

// Claim has messages for the PIDs of e's ended actors reported, until it is undone.
func (e *Engine) Claim(report func(path string, msg any)) (undo func()) {
	claimants.Store(e.id, report)
	return func() { claimants.Delete(e.id) }
}

func undelivered(s *actor.ActorSystem, letter *actor.DeadLetterEvent) {
	switch msg := letter.Message.(type) {
	case *actor.Watch:
		process, _ := s.ProcessRegistry.Get(msg.Watcher)
		process.SendSystemMessage(msg.Watcher, &actor.Terminated{Who: letter.PID, Why: actor.TerminatedReason_NotFound})
	case actor.SystemMessage, actor.MailboxMessage, *actor.PoisonPill, *actor.DeadLetterResponse:
	default:
		if letter.Sender != nil {
			s.Root.Send(letter.Sender, &actor.DeadLetterResponse{Target: letter.PID})
		}
		id, path, _ := strings.Cut(letter.PID.GetId(), "/")
		if report, ok := claimants.Load(id); ok {
			path, _, _ = strings.Cut(path, "$")
			report.(func(string, any))(path, msg)
		}
	}
}

// bounce tells a plain actor that its request will not be answered.
func bounce(sender *actor.PID) {
	if sender != nil {
		Core().Root.Send(sender, &actor.DeadLetterResponse{})
	}
}

// Bounce makes a dead letter of a plain actor's message.
func (c *Cell) Bounce(msg any, sender *actor.PID, reason error) {
	bounce(sender)
	c.DeadLetter(msg, reason)
}

// NewID returns an id for c's PID that no other actor of the process has.
func (c *Cell) NewID() string {
	if h := c.Host(); h != nil {
		return h.Engine.id + "/" + c.Path() + "$" + nextID()
	}
	return "curtain$" + nextID()
}

// ID is the id of the component's own PID.
func (h *Host) ID() string { return h.id }

// parentOnly is all that Proto.Actor's spawner needs of a parent. A real
// parent's context could only be used from that parent's own turn.
type parentOnly struct {
	actor.SpawnerContext
	pid *actor.PID
}

func (p *parentOnly) Self() *actor.PID { return p.pid }

// A Receiver takes what plain actors send to an [Address].
type Receiver interface {
	// Deliver takes a message.
	Deliver(msg any, sender *actor.PID)
	// Dismiss is told of Proto.Actor's Stop and Poison.
	Dismiss()
}

// An Address is the Proto.Actor side of one of our actors: its PID, its place
// beneath its parent, and its watchers. It is that actor's [actor.Mailbox], and
// passes messages to the typed one. No user code runs in Proto.Actor's context,
// so its restart can never race with its stop.
type Address struct {
	pid      *actor.PID
	receiver Receiver
	mu       sync.Mutex
	context  actor.MessageInvoker
}

// One Props serves every address, since each actor keeps its Props for life.
var spawning struct {
	sync.Mutex
	address *Address
	parent  parentOnly
}

var addressProps = actor.PropsFromFunc(func(actor.Context) {},
	actor.WithMailbox(func() actor.Mailbox { return (*addressMailbox)(spawning.address) }))

// Open registers a zero address under an id that is not in use.
func (a *Address) Open(id string, parent *actor.PID, receiver Receiver) {
	a.receiver = receiver
	system := Core()
	spawning.Lock()
	defer spawning.Unlock()
	spawning.address, spawning.parent.pid = a, parent
	a.pid, _ = actor.DefaultSpawner(system, id, addressProps, &spawning.parent) // fails only for an id in use
	spawning.address, spawning.parent.pid = nil, nil
}

// PID is nil before Open.
func (a *Address) PID() *actor.PID { return a.pid }

var stop = new(actor.Stop)

// Close removes the PID and tells its watchers.
func (a *Address) Close() { a.invoke(stop) }

func (a *Address) invoke(msg any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.context != nil {
		a.context.InvokeSystemMessage(msg)
	}
}

// addressMailbox keeps Proto.Actor's methods out of Address's.
type addressMailbox Address

func (a *addressMailbox) PostUserMessage(message any) {
	_, msg, sender := actor.UnwrapEnvelope(message)
	if _, ok := msg.(*actor.PoisonPill); ok {
		a.receiver.Dismiss()
		return
	}
	a.receiver.Deliver(msg, sender)
}

func (a *addressMailbox) PostSystemMessage(message any) {
	switch message.(type) {
	case *actor.Watch, *actor.Unwatch:
		(*Address)(a).invoke(message)
	case *actor.Stop:
		a.receiver.Dismiss()
	}
}

func (a *addressMailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.context = invoker
}

func (*addressMailbox) Start()                {}
func (*addressMailbox) UserMessageCount() int { return 0 }
