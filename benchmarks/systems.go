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

// A system is one contestant's actors, behind the few calls that the workloads
// need. Each pays the same for that.
type system[M any] interface {
	spawn(handle func(from *origin, msg M)) (tell func(from *origin, msg M))
	outside() *origin
	stop()
}

// An origin is the sender's own context.
type origin struct {
	ctx   context.Context
	plain actor.SenderContext
}

// contest runs one workload on each system. capacity is zero for the default.
func contest[M any](capacity int, workload func(system[M]) float64) map[string]trial {
	on := func(open func() system[M]) trial {
		return func() float64 {
			s := open()
			defer s.stop()
			return workload(s)
		}
	}
	return map[string]trial{
		us:      on(func() system[M] { return openCurtain[M](capacity) }),
		proto:   on(func() system[M] { return &protoSystem[M]{capacity: capacity} }),
		channel: on(func() system[M] { return &channelSystem[M]{capacity: capacity} }),
	}
}

// host is a running runtime, with a component that actors can be spawned from.
type host struct {
	*runtime.Runtime
	owner context.Context
}

func startHost(components ...runtime.Component) *host {
	h := &host{Runtime: runtime.New()}
	h.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error { h.owner = ctx; return nil }})
	for i, c := range components {
		h.Add(strconv.Itoa(i), c)
	}
	must(h.Start(context.Background()))
	return h
}

func (h *host) stop() { must(h.Close(context.Background())) }

type curtainSystem[M any] struct {
	*host
	opts    []actors.Option
	spawned int
}

func openCurtain[M any](capacity int) *curtainSystem[M] {
	s := &curtainSystem[M]{host: startHost()}
	if capacity > 0 {
		s.opts = append(s.opts, actors.Capacity(capacity))
	}
	return s
}

func (s *curtainSystem[M]) spawn(handle func(*origin, M)) func(*origin, M) {
	self := new(origin)
	s.spawned++
	ref, err := actors.Spawn(s.owner, strconv.Itoa(s.spawned), func() actors.Actor[M] {
		return actors.Func[M](func(ctx context.Context, msg M) error {
			self.ctx = ctx
			handle(self, msg)
			return nil
		})
	}, s.opts...)
	must(err)
	return func(from *origin, msg M) { must(ref.Tell(from.ctx, msg)) }
}

func (*curtainSystem[M]) outside() *origin { return &origin{ctx: cancellable} }

// cancellable is what callers have: a context that could end.
var cancellable, _ = context.WithCancel(context.Background())

var protoRoot = sync.OnceValue(func() *actor.RootContext {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.Default() })).Root
})

type protoSystem[M any] struct {
	capacity int
	pids     []*actor.PID
}

func (s *protoSystem[M]) spawn(handle func(*origin, M)) func(*origin, M) {
	self := new(origin)
	props := actor.PropsFromFunc(func(c actor.Context) {
		if msg, ok := c.Message().(M); ok {
			self.plain = c
			handle(self, msg)
		}
	})
	if s.capacity > 0 {
		props.Configure(actor.WithMailbox(actor.Bounded(s.capacity)))
	}
	pid := protoRoot().Spawn(props)
	s.pids = append(s.pids, pid)
	return func(from *origin, msg M) { from.plain.Send(pid, msg) }
}

func (*protoSystem[M]) outside() *origin { return &origin{plain: protoRoot()} }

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

func (s *channelSystem[M]) spawn(handle func(*origin, M)) func(*origin, M) {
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
	return func(_ *origin, msg M) { inbox <- msg }
}

func (*channelSystem[M]) outside() *origin { return nil }

func (s *channelSystem[M]) stop() {
	for _, inbox := range s.inboxes {
		close(inbox)
	}
	s.running.Wait()
}
