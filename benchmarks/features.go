package main

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/router"
	"github.com/asynkron/protoactor-go/scheduler"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
)

func featureTable() table {
	return table{"actor features, ns", []string{proto}, []row{
		{"pool of 4, per message", pools(4)},
		{"pool of 256, per message", pools(256)},
		{"topic of 4, per delivery", topics(4)},
		{"topic of 1,000, per delivery", topics(1000)},
		{"group of 10 keys, per message", groups(10)},
		{"group of 100,000 keys, per message", groups(1e5)},
		{"timers, 100 at once, each", timers(100, 500)},
		{"timers, 50,000 at once, each", timers(5e4, 1)},
		{"restart after a panic", restarts()},
		{"tell with a span", map[string]trial{curtain: tracedTell}},
		{"bytes kept after a burst of 4,000", map[string]trial{curtain: keptAfterBurst}},
	}}
}

// receiver makes an actor of a function that cannot fail.
func receiver[M any](handle func(context.Context, M)) actors.Actor[M] {
	return actors.Func[M](func(ctx context.Context, msg M) error { handle(ctx, msg); return nil })
}

// counters makes actors that each expect count messages with the value 1.
type counters struct {
	done  sync.WaitGroup
	count int
}

func newCounters(actors, count int) *counters {
	c := &counters{count: count}
	c.done.Add(actors)
	return c
}

func (c *counters) newCurtainActor() actors.Actor[small] {
	t := &tally{left: c.count, want: c.count, done: &c.done}
	return receiver(func(_ context.Context, m small) { t.add(m.n) })
}

func (c *counters) newProtoActor() actor.Actor {
	t := &tally{left: c.count, want: c.count, done: &c.done}
	return actor.ReceiveFunc(func(c actor.Context) {
		if m, ok := c.Message().(small); ok {
			t.add(m.n)
		}
	})
}

// time calls send so many times, waits for every counter, and returns the time for each delivery.
func (c *counters) time(sends, deliveries int, send func(i int)) float64 {
	return timeEach(deliveries, time.Nanosecond, func() {
		for i := range sends {
			send(i)
		}
		c.done.Wait()
	})
}

// timeRouter is time for a router of Proto.Actor.
func (c *counters) timeRouter(sends, deliveries int, props *actor.Props) float64 {
	pid := protoRoot().Spawn(props)
	defer stopPIDs(pid)
	return c.time(sends, deliveries, func(int) { protoRoot().Send(pid, small{n: 1}) })
}

var noBackoff = phases.Policy{MinBackoff: time.Nanosecond}

const deliveries = 1_024_000

func pools(size int) map[string]trial {
	return map[string]trial{
		curtain: func() float64 {
			c := newCounters(size, deliveries/size)
			pool := actors.NewPool(size, actors.RoundRobin[small](), c.newCurtainActor)
			defer startApp(pool).stop()
			return c.time(deliveries, deliveries, func(int) { must(pool.Tell(cancellable, small{n: 1})) })
		},
		proto: func() float64 {
			c := newCounters(size, deliveries/size)
			return c.timeRouter(deliveries, deliveries, router.NewRoundRobinPool(size, actor.WithProducer(c.newProtoActor)))
		},
	}
}

func topics(size int) map[string]trial {
	sends := deliveries / size
	return map[string]trial{
		curtain: func() float64 {
			c, topic := newCounters(size, sends), actors.NewTopic[small]()
			a := startApp(topic)
			defer a.stop()
			for i := range size {
				ref, err := actors.Spawn(a.owner, strconv.Itoa(i), c.newCurtainActor)
				must(err)
				must(topic.Subscribe(ref))
			}
			return c.time(sends, deliveries, func(int) { must(topic.Tell(cancellable, small{n: 1})) })
		},
		proto: func() float64 {
			c := newCounters(size, sends)
			return c.timeRouter(sends, deliveries, router.NewBroadcastPool(size, actor.WithProducer(c.newProtoActor)))
		},
	}
}

// groups times tells to keys, with the start of each member included. Proto.Actor has no
// local group, so its contestant is what its users write: a parent with a map of children.
func groups(keys int) map[string]trial {
	const sends = 1_000_000
	return map[string]trial{
		curtain: func() float64 {
			c := newCounters(keys, sends/keys)
			group := actors.NewGroup(func(int) actors.Actor[small] { return c.newCurtainActor() })
			defer startApp(group).stop()
			return c.time(sends, sends, func(i int) { must(group.Ref(i%keys).Tell(cancellable, small{n: 1})) })
		},
		proto: func() float64 {
			c, children := newCounters(keys, sends/keys), map[int]*actor.PID{}
			props := actor.PropsFromProducer(c.newProtoActor)
			parent := protoRoot().Spawn(actor.PropsFromFunc(func(c actor.Context) {
				if key, ok := c.Message().(tiny); ok {
					if children[key.n] == nil {
						children[key.n] = c.Spawn(props)
					}
					c.Send(children[key.n], small{n: 1})
				}
			}))
			defer stopPIDs(parent)
			return c.time(sends, sends, func(i int) { protoRoot().Send(parent, tiny{i % keys}) })
		},
	}
}

// timers has an actor set timers that are due at once, and receive their messages.
func timers(n, rounds int) map[string]trial {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	var done sync.WaitGroup
	var t *tally
	measure := func(begin func()) float64 {
		return timeEach(n*rounds, time.Nanosecond, func() {
			for range rounds {
				t = newTally(&done, n, n)
				begin()
				done.Wait()
			}
		})
	}
	return map[string]trial{
		curtain: func() float64 {
			ref := actors.New(func() actors.Actor[small] {
				return receiver(func(ctx context.Context, m small) {
					if m.n > 0 {
						t.add(m.n)
						return
					}
					for _, key := range keys {
						must(actors.After(ctx, key, time.Microsecond, small{n: 1}))
					}
				})
			})
			defer startApp(ref).stop()
			return measure(func() { must(ref.Tell(cancellable, small{})) })
		},
		proto: func() float64 {
			clock := scheduler.NewTimerScheduler(protoRoot())
			pid := protoRoot().Spawn(actor.PropsFromFunc(func(c actor.Context) {
				if m, ok := c.Message().(small); ok && m.n > 0 {
					t.add(m.n)
				} else if ok {
					for range keys {
						clock.SendOnce(time.Microsecond, c.Self(), small{n: 1})
					}
				}
			}))
			defer stopPIDs(pid)
			return measure(func() { protoRoot().Send(pid, small{}) })
		},
	}
}

// restarts makes every other message panic. Proto.Actor restarts with no back-off, so
// Curtain's back-off is set to the least there is.
func restarts() map[string]trial {
	const n = 20_000
	var instances atomic.Int64
	measure := func(c *counters, send func(small)) float64 {
		defer func() { expect("instances", instances.Swap(0), n+1) }()
		return c.time(2*n, n, func(i int) { send(small{n: i % 2}) })
	}
	handler := func(c *counters) func(small) {
		t := &tally{left: n, want: n, done: &c.done}
		return func(m small) {
			if m.n == 0 {
				panic("bad message")
			}
			t.add(m.n)
		}
	}
	return map[string]trial{
		curtain: func() float64 {
			c := newCounters(1, n)
			handle := handler(c)
			ref := actors.New(func() actors.Actor[small] {
				instances.Add(1)
				return receiver(func(_ context.Context, m small) { handle(m) })
			}, actors.Supervise(noBackoff))
			defer startApp(ref).stop()
			return measure(c, func(m small) { must(ref.Tell(cancellable, m)) })
		},
		proto: func() float64 {
			c := newCounters(1, n)
			handle := handler(c)
			pid := protoRoot().Spawn(actor.PropsFromProducer(func() actor.Actor {
				instances.Add(1)
				return actor.ReceiveFunc(func(c actor.Context) {
					if m, ok := c.Message().(small); ok {
						handle(m)
					}
				})
			}, actor.WithGuardian(actor.RestartingSupervisorStrategy())))
			defer stopPIDs(pid)
			return measure(c, func(m small) { protoRoot().Send(pid, m) })
		},
	}
}

func tracedTell() float64 {
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	ctx, c := trace.ContextWithSpanContext(cancellable, span), newCounters(1, deliveries)
	ref := actors.New(c.newCurtainActor)
	defer startApp(ref).stop()
	return c.time(deliveries, deliveries, func(int) { must(ref.Tell(ctx, small{n: 1})) })
}

// keptAfterBurst returns how many more bytes each actor holds after a burst than before the burst.
func keptAfterBurst() float64 {
	const n, burst = 1000, 4000
	a, c, refs := startApp(), newCounters(n, burst), make([]*actors.Ref[small], n)
	defer a.stop()
	for i := range refs {
		refs[i] = actors.New(c.newCurtainActor) // an actor keeps its messages until it is started
	}
	before := liveBytes()
	for _, ref := range refs {
		for range burst {
			must(ref.Tell(cancellable, small{n: 1}))
		}
		must(ref.Start(a.owner))
	}
	c.done.Wait()
	defer runtime.KeepAlive(refs)
	return (liveBytes() - before) / n
}
