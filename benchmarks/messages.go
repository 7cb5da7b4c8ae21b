package main

import (
	"sync"
	"time"
)

// A payload carries a number, so that its receiver can check the sum.
type payload interface{ number() int }

type (
	tiny  struct{ n int }
	small struct{ n, _ int }
	large struct {
		n int
		_ [1016]byte
	}
)

func (m tiny) number() int  { return m.n }
func (m small) number() int { return m.n }
func (m large) number() int { return m.n }

func newSmall(n int) small { return small{n: n} }

func messageTable() table {
	tellSmall := func(senders, receivers, n int) func(system[small]) float64 {
		return tells(senders, receivers, n, newSmall, func(m small) int { return m.n })
	}
	return table{"messages, ns", []string{proto, channel}, []row{
		{"tell, 1 sender to 1 actor", onEachSystem(0, tellSmall(1, 1, 2e6))},
		{"tell, 4 to 1", onEachSystem(0, tellSmall(4, 1, 2e6))},
		{"tell, 2 to 1,000", onEachSystem(0, tellSmall(2, 1000, 2e6))},
		{"ping-pong, per round trip", onEachSystem(0, func(s system[small]) float64 { return 2 * rings(1, 2, 5e5)(s) })},
		{"ring of 1,000, per hop", onEachSystem(0, rings(1, 1000, 5e5))},
		{"64 ping-pong pairs, per hop", onEachSystem(0, rings(64, 2, 1e4))},
		{"ask, 1 caller", askTrials(timedAsks(1))},
		{"ask, 16 callers", askTrials(timedAsks(16))},
		{"ask with AskTimeout", withAskTimeout()},
		{"ask with a deadline of its own", withTimeouts(askTrials(timedAsks(1)))},
		{"spawn and stop, 100,000 actors", spawnTrials(1e5, spawnTime)},
		{"spawn and stop, 1,000,000 actors", spawnTrials(1e6, spawnTime)},
		{"bytes per idle actor", spawnTrials(1e5, idleBytes)},
		{"allocations per tell", onEachSystem(0, func(s system[small]) float64 { return allocations(2e6, func() { tellSmall(1, 1, 2e6)(s) }) })},
		{"allocations per ask", askTrials(func(ask asker) float64 { return allocations(asks, func() { timedAsks(1)(ask) }) })},
		{"tell, 8 B", onEachSystem(0, tells(1, 1, 2e6, func(n int) tiny { return tiny{n} }, tiny.number))},
		{"tell, 1 KiB", onEachSystem(0, tells(1, 1, 2e5, func(n int) large { return large{n: n} }, func(m large) int { return m.n }))},
		{"tell, interface-typed", onEachSystem(0, tells(1, 1, 2e6, func(n int) payload { return small{n: n} }, payload.number))},
		{"tell, 4 to a full mailbox of 16", onEachSystem(16, tellSmall(4, 1, 4e5))},
	}}
}

// tells has every sender tell every receiver in turn, and returns the time for each of the
// total messages.
func tells[M any](senders, receivers, total int, wrap func(int) M, unwrap func(M) int) func(system[M]) float64 {
	return func(s system[M]) float64 {
		each := total / senders / receivers
		var done sync.WaitGroup
		targets := make([]func(*sender, M), receivers)
		for i := range targets {
			t := newTally(&done, senders*each, senders*sumBelow(each))
			targets[i] = s.spawn(func(_ *sender, msg M) { t.add(unwrap(msg)) })
		}
		return timeEach(total, time.Nanosecond, func() {
			inParallel(senders, func(int) {
				from := s.outside()
				for n := range each {
					for _, tell := range targets {
						tell(from, wrap(n))
					}
				}
			})
			done.Wait()
		})
	}
}

// rings passes a token round each of count rings of size actors, and returns the time for each hop.
func rings(count, size, hops int) func(system[small]) float64 {
	return func(s system[small]) float64 {
		var done sync.WaitGroup
		var firsts []func(*sender, small)
		for range count {
			t, ring := newTally(&done, hops, sumBelow(hops)), make([]func(*sender, small), size)
			for i := range ring {
				next := &ring[(i+1)%size]
				ring[i] = s.spawn(func(self *sender, msg small) {
					if t.add(msg.n); msg.n+1 < hops {
						(*next)(self, small{n: msg.n + 1})
					}
				})
			}
			firsts = append(firsts, ring[0])
		}
		return timeEach(count*hops, time.Nanosecond, func() {
			for _, tell := range firsts {
				tell(s.outside(), small{})
			}
			done.Wait()
		})
	}
}
