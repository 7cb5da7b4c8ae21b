package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
)

// serviceTable has the patterns of messages that real services have.
func serviceTable() table {
	return table{"shapes of services, ns", []string{proto}, []row{
		{"actors that ask actors, 1 pair", askingPairs(1)},
		{"actors that ask actors, 40 pairs", askingPairs(40)},
		{"asks of 3,000 keys, 16 callers", keyedAsks(3000)},
		{"asks of 100,000 keys, 16 callers", keyedAsks(100_000)},
		{"a tree of 1,000 leaves, per actor", trees(3)},
		{"a tree of 100,000 leaves, per actor", trees(5)},
	}}
}

// askingPairs has each front actor ask its own back actor, once for each of its messages.
func askingPairs(pairs int) map[string]trial {
	each := asks / pairs
	measure := func(done *sync.WaitGroup, tell func(pair, n int)) float64 {
		return timeEach(asks, time.Nanosecond, func() {
			inParallel(pairs, func(pair int) {
				for n := range each {
					tell(pair, n)
				}
			})
			done.Wait()
		})
	}
	return map[string]trial{
		curtain: func() float64 {
			a, fronts := startApp(), make([]*actors.Ref[small], pairs)
			defer a.stop()
			var done sync.WaitGroup
			for i := range fronts {
				back, err := actors.Spawn(a.owner, "back"+strconv.Itoa(i), doubler)
				must(err)
				ask, t := askCurtain(back), newTally(&done, each, 2*sumBelow(each))
				fronts[i], err = actors.Spawn(a.owner, "front"+strconv.Itoa(i), func() actors.Actor[small] {
					return receiver(func(ctx context.Context, m small) { t.add(ask(ctx, m.n)) })
				})
				must(err)
			}
			return measure(&done, func(pair, n int) { must(fronts[pair].Tell(cancellable, small{n: n})) })
		},
		proto: func() float64 {
			fronts := make([]*actor.PID, pairs)
			var done sync.WaitGroup
			for i := range fronts {
				back, t := protoRoot().Spawn(protoDoubler), newTally(&done, each, 2*sumBelow(each))
				fronts[i] = protoRoot().Spawn(actor.PropsFromFunc(func(c actor.Context) {
					if m, ok := c.Message().(small); ok {
						t.add(askProto(c, back, m.n))
					}
				}))
				defer stopPIDs(fronts[i], back)
			}
			return measure(&done, func(pair, n int) { protoRoot().Send(fronts[pair], small{n: n}) })
		},
	}
}

// keyedAsks asks live keys in a scattered order, each caller under one deadline.
// Proto.Actor's contestant finds its PIDs in a sync.Map, which is quicker than a parent that routes.
func keyedAsks(keys int) map[string]trial {
	const callers, stride = 16, 7919
	measure := func(ask func(ctx context.Context, key, n int) int) float64 {
		for key := range keys {
			ask(cancellable, key, 0)
		}
		return timeEach(asks, time.Nanosecond, func() {
			inParallel(callers, func(caller int) {
				ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
				defer cancel()
				for n := range asks / callers {
					expect("answer", ask(ctx, (n*callers+caller)*stride%keys, n), 2*n)
				}
			})
		})
	}
	return map[string]trial{
		curtain: func() float64 {
			group := actors.NewGroup(func(int) actors.Actor[question] { return doubler() })
			defer startApp(group).stop()
			return measure(func(ctx context.Context, key, n int) int {
				answer, err := actors.Ask(ctx, group.Ref(key), func(r actors.Reply[int]) question { return question{n, r} })
				must(err)
				return answer
			})
		},
		proto: func() float64 {
			var pids sync.Map
			for key := range keys {
				pid := protoRoot().Spawn(protoDoubler)
				pids.Store(key, pid)
				defer protoRoot().Stop(pid)
			}
			return measure(func(_ context.Context, key, n int) int {
				pid, _ := pids.Load(key)
				return askProto(protoRoot(), pid.(*actor.PID), n)
			})
		},
	}
}
