package main

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
)

// An asker returns the ask function for one caller. The function returns the answer to n,
// which is twice n.
type asker func() func(ctx context.Context, n int) int

type question struct {
	n     int
	reply actors.Reply[int]
}

// doubler returns an actor that answers a number with twice the number.
func doubler() actors.Actor[question] {
	return actors.Func[question](func(_ context.Context, q question) error {
		q.reply.Send(2 * q.n)
		return nil
	})
}

func askCurtain(ref *actors.Ref[question]) func(context.Context, int) int {
	return func(ctx context.Context, n int) int {
		answer, err := actors.Ask(ctx, ref, func(r actors.Reply[int]) question { return question{n, r} })
		must(err)
		return answer
	}
}

// askTrials runs a workload against one doubler of each contestant. opts are for Curtain's actor.
func askTrials(workload func(asker) float64, opts ...actors.Option) map[string]trial {
	return map[string]trial{
		curtain: func() float64 {
			ref := actors.New(doubler, opts...)
			defer startApp(ref).stop()
			return workload(func() func(context.Context, int) int { return askCurtain(ref) })
		},
		proto: func() float64 {
			pid := protoRoot().Spawn(protoDoubler)
			defer stopPIDs(pid)
			return workload(func() func(context.Context, int) int {
				return func(_ context.Context, n int) int { return askProto(protoRoot(), pid, n) }
			})
		},
		channel: func() float64 {
			type request struct {
				n     int
				reply chan int
			}
			requests := make(chan request, 1024)
			defer close(requests)
			go func() {
				for r := range requests {
					r.reply <- 2 * r.n
				}
			}()
			return workload(func() func(context.Context, int) int {
				reply := make(chan int, 1)
				return func(_ context.Context, n int) int {
					requests <- request{n, reply}
					return <-reply
				}
			})
		},
	}
}

// asks is how many asks a trial makes, over all its callers.
const asks = 160_000

// withTimeouts gives each of Curtain's asks a context with a timeout. A Proto.Actor ask
// always has a timer.
func withTimeouts(trials map[string]trial) map[string]trial {
	return map[string]trial{proto: trials[proto], curtain: func() float64 {
		ref := actors.New(doubler)
		defer startApp(ref).stop()
		ask := askCurtain(ref)
		return timedAsks(1)(func() func(context.Context, int) int {
			return func(ctx context.Context, n int) int {
				ctx, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				return ask(ctx, n)
			}
		})
	}}
}

// timedAsks shares the asks among callers, and returns the time for each ask.
func timedAsks(callers int) func(asker) float64 {
	return func(newCaller asker) float64 {
		return timeEach(asks, time.Nanosecond, func() {
			inParallel(callers, func(int) {
				ask := newCaller()
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				for n := range asks / callers {
					expect("answer", ask(ctx, n), 2*n)
				}
			})
		})
	}
}

var protoDoubler = actor.PropsFromFunc(func(c actor.Context) {
	if q, ok := c.Message().(small); ok {
		c.Respond(2 * q.n)
	}
})

func askProto(from actor.SenderContext, pid *actor.PID, n int) int {
	answer, err := from.RequestFuture(pid, small{n: n}, time.Minute).Result()
	must(err)
	return answer.(int)
}

// withAskTimeout bounds each of Curtain's asks by the actor's option. A Proto.Actor ask
// always has a timer.
func withAskTimeout() map[string]trial {
	return askTrials(timedAsks(1), actors.AskTimeout(time.Minute))
}
