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
		return askers(func(newCaller asker) float64 { return quantile(askLatencies(newCaller), q) })
	}
	return table{"latency, µs", []string{proto, channel}, []row{
		{"latency of ask among 16 callers, p50", percentile(0.5)},
		{"latency of ask among 16 callers, p99", percentile(0.99)},
		{"latency of ask among 16 callers, p99.9", percentile(0.999)},
		{"latency of a tell whose sender then blocks, p99", contest(0, handover(func(delivered *atomic.Bool, done chan struct{}) { <-done }))},
		{"latency of a tell whose sender then spins, p99", contest(0, handover(func(delivered *atomic.Bool, done chan struct{}) {
			for !delivered.Load() {
			}
			<-done
		}))},
		{"latency of Close under a flood", map[string]trial{us: closeUnderFlood}},
	}}
}

func micros(since time.Time) float64 { return float64(time.Since(since)) / float64(time.Microsecond) }

func askLatencies(newCaller asker) []float64 {
	const callers = 16
	samples := make([]float64, asks)
	together(callers, func(caller int) {
		ask := newCaller()
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for n := range asks / callers {
			began := time.Now()
			expect("answer", ask(ctx, n), 2*n)
			samples[caller*asks/callers+n] = micros(began)
		}
	})
	return samples
}

// handover times a message from a handler that does not return until it has been handled.
func handover(wait func(*atomic.Bool, chan struct{})) func(system[small]) float64 {
	return func(s system[small]) float64 {
		var (
			samples   []float64
			sent      time.Time
			delivered atomic.Bool
		)
		handled, returned := make(chan struct{}, 1), make(chan struct{})
		second := s.spawn(func(*origin, small) {
			samples = append(samples, micros(sent))
			delivered.Store(true)
			handled <- struct{}{}
		})
		first := s.spawn(func(self *origin, m small) {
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

// closeUnderFlood includes draining the full mailbox.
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
	h := startHost(ref)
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
	took := per(1, time.Microsecond, h.stop)
	senders.Wait()
	expect("handled", handled, accepted.Load())
	return took
}
