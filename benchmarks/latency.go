package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors"
)

func latencyTable() table {
	percentile := func(q float64) map[string]trial {
		return askTrials(func(newCaller asker) float64 { return quantile(askLatencies(newCaller), q) })
	}
	return table{"latency, µs", []string{proto, channel}, []row{
		{"latency of ask among 16 callers, p50", percentile(0.5)},
		{"latency of ask among 16 callers, p99", percentile(0.99)},
		{"latency of ask among 16 callers, p99.9", percentile(0.999)},
		{"latency of a tell whose sender then blocks, p99", onEachSystem(0, tellLatency(func(delivered *atomic.Bool, done chan struct{}) { <-done }))},
		{"latency of a tell whose sender then spins, p99", onEachSystem(0, tellLatency(func(delivered *atomic.Bool, done chan struct{}) {
			for !delivered.Load() {
			}
			<-done
		}))},
		{"latency of Close under a flood", map[string]trial{curtain: closeUnderFlood}},
	}}
}

func microsSince(since time.Time) float64 {
	return float64(time.Since(since)) / float64(time.Microsecond)
}

// askLatencies returns the microseconds that each ask took, among 16 callers.
func askLatencies(newCaller asker) []float64 {
	const callers = 16
	samples := make([]float64, asks)
	inParallel(callers, func(caller int) {
		ask := newCaller()
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for n := range asks / callers {
			began := time.Now()
			expect("answer", ask(ctx, n), 2*n)
			samples[caller*asks/callers+n] = microsSince(began)
		}
	})
	return samples
}

// tellLatency returns the 99th percentile of the time from a tell to its handling. The
// sender is a handler, which calls wait and so does not return until the tell has been
// handled.
func tellLatency(wait func(*atomic.Bool, chan struct{})) func(system[small]) float64 {
	return func(s system[small]) float64 {
		var (
			samples   []float64
			sent      time.Time
			delivered atomic.Bool
		)
		handled, returned := make(chan struct{}, 1), make(chan struct{})
		second := s.spawn(func(*sender, small) {
			samples = append(samples, microsSince(sent))
			delivered.Store(true)
			handled <- struct{}{}
		})
		first := s.spawn(func(self *sender, m small) {
			delivered.Store(false)
			sent = time.Now()
			second(self, m)
			wait(&delivered, handled)
			returned <- struct{}{}
		})
		for began := time.Now(); len(samples) < 2000 && time.Since(began) < time.Second; <-returned {
			first(s.outside(), small{})
		}
		return quantile(samples, 0.99)
	}
}

// closeUnderFlood times Close while four senders keep a mailbox full. The time includes
// draining that mailbox.
func closeUnderFlood() float64 {
	var accepted atomic.Int64
	var handled int64
	flooded := make(chan struct{})
	ref := actors.New(func() actors.Actor[small] {
		return receiver(func(context.Context, small) {
			if handled++; handled == 100_000 {
				close(flooded)
			}
		})
	})
	a := startApp(ref)
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			err := ref.Tell(cancellable, small{})
			for ; err == nil; err = ref.Tell(cancellable, small{}) {
				accepted.Add(1)
			}
			expect("refused as stopped", errors.Is(err, actors.ErrStopped), true)
		})
	}
	<-flooded
	took := timeEach(1, time.Microsecond, a.stop)
	senders.Wait()
	expect("handled", handled, accepted.Load())
	return took
}
