package main

import (
	"context"
	"log/slog"
	"strconv"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
)

const (
	proto   = "protoactor-go"
	channel = "channel"
)

// A system is one contestant's actors, behind the few calls that the workloads need. Every
// contestant pays the same for this interface.
type system[M any] interface {
	spawn(handle func(from *sender, msg M)) (tell func(from *sender, msg M))
	// outside returns a sender that is not an actor.
	outside() *sender
	stop()
}

// A sender is the context from which a message is sent. Each contestant uses its own field.
type sender struct {
	ctx          context.Context
	protoContext actor.SenderContext
}

// onEachSystem runs one workload on each system. capacity is each mailbox's, or zero for the default.
func onEachSystem[M any](capacity int, workload func(system[M]) float64) map[string]trial {
	on := func(open func() system[M]) trial {
		return func() float64 {
			s := open()
			defer s.stop()
			return workload(s)
		}
	}
	return map[string]trial{
		curtain: on(func() system[M] { return openCurtain[M](capacity) }),
		proto:   on(func() system[M] { return &protoSystem[M]{capacity: capacity} }),
		channel: on(func() system[M] { return &channelSystem[M]{capacity: capacity} }),
	}
}

// An app is a running runtime. owner is a component's context, from which a trial spawns actors.
type app struct {
	*runtime.Runtime
	owner context.Context
}

func startApp(components ...runtime.Component) *app {
	a := &app{Runtime: runtime.New()}
	a.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error { a.owner = ctx; return nil }})
	for i, c := range components {
		a.Add(strconv.Itoa(i), c)
	}
	must(a.Start(context.Background()))
	return a
}

func (a *app) stop() { must(a.Close(context.Background())) }

type curtainSystem[M any] struct {
	*app
	opts    []actors.Option
	spawned int
}

func openCurtain[M any](capacity int) *curtainSystem[M] {
	s := &curtainSystem[M]{app: startApp()}
	if capacity > 0 {
		s.opts = append(s.opts, actors.Capacity(capacity))
	}
	return s
}

func (s *curtainSystem[M]) spawn(handle func(*sender, M)) func(*sender, M) {
	self := new(sender)
	s.spawned++
	ref, err := actors.Spawn(s.owner, strconv.Itoa(s.spawned), func() actors.Actor[M] {
		return actors.Func[M](func(ctx context.Context, msg M) error {
			self.ctx = ctx
			handle(self, msg)
			return nil
		})
	}, s.opts...)
	must(err)
	return func(from *sender, msg M) { must(ref.Tell(from.ctx, msg)) }
}

func (*curtainSystem[M]) outside() *sender { return &sender{ctx: cancellable} }

// cancellable is a context that could end, as a real caller's can.
var cancellable, _ = context.WithCancel(context.Background())

var protoRoot = sync.OnceValue(func() *actor.RootContext {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.Default() })).Root
})

type protoSystem[M any] struct {
	capacity int
	pids     []*actor.PID
}

func (s *protoSystem[M]) spawn(handle func(*sender, M)) func(*sender, M) {
	self := new(sender)
	props := actor.PropsFromFunc(func(c actor.Context) {
		if msg, ok := c.Message().(M); ok {
			self.protoContext = c
			handle(self, msg)
		}
	})
	if s.capacity > 0 {
		props.Configure(actor.WithMailbox(actor.Bounded(s.capacity)))
	}
	pid := protoRoot().Spawn(props)
	s.pids = append(s.pids, pid)
	return func(from *sender, msg M) { from.protoContext.Send(pid, msg) }
}

func (*protoSystem[M]) outside() *sender { return &sender{protoContext: protoRoot()} }

func (s *protoSystem[M]) stop() { stopPIDs(s.pids...) }

func stopPIDs(pids ...*actor.PID) {
	for _, pid := range pids {
		must(protoRoot().StopFuture(pid).Wait())
	}
}

type channelSystem[M any] struct {
	capacity int
	inboxes  []chan M
	running  sync.WaitGroup
}

func (s *channelSystem[M]) spawn(handle func(*sender, M)) func(*sender, M) {
	if s.capacity == 0 {
		s.capacity = 1024
	}
	inbox := make(chan M, s.capacity)
	s.inboxes = append(s.inboxes, inbox)
	s.running.Go(func() {
		for msg := range inbox {
			handle(nil, msg)
		}
	})
	return func(_ *sender, msg M) { inbox <- msg }
}

func (*channelSystem[M]) outside() *sender { return nil }

func (s *channelSystem[M]) stop() {
	for _, inbox := range s.inboxes {
		close(inbox)
	}
	s.running.Wait()
}
