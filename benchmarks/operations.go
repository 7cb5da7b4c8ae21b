package main

import (
	"context"
	"errors"
	"runtime/metrics"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func operationTable() table {
	alone := func(name string, run trial) row { return row{name, map[string]trial{curtain: run}} }
	return table{"operations, ms", nil, []row{
		alone("pause and resume, 100 components", pauseAndResume(100, false)),
		alone("pause and resume, 10,000 components", pauseAndResume(10_000, false)),
		alone("pause and resume, 100 actors", pauseAndResume(100, true)),
		alone("pause and resume, 10,000 actors", pauseAndResume(10_000, true)),
		alone("wake-ups in 200 ms of pause (a count)", wakeUps),
		alone("a dependency chain of 1,000", dependencyChain(1000)),
		alone("a dependency chain of 10,000", dependencyChain(10_000)),
		alone("a dependency chain of 100,000", dependencyChain(100_000)),
		alone("attach and remove 1,000", attachments(1000)),
		alone("attach and remove 10,000", attachments(10_000)),
		alone("1,000 components, tracing unsampled", traced(sdktrace.NeverSample())),
		alone("1,000 components, tracing on", traced(sdktrace.AlwaysSample())),
		alone("excess over three 300 ms stops in one phase", stopOverhead(0)),
		alone("excess over three 300 ms stops in three phases", stopOverhead(1)),
		alone("excess over a hang under a 1 s timeout", timeoutOverhead),
	}}
}

// pauseAndResume times one pause and resume of n components, which are actors or else plain hooks.
func pauseAndResume(n int, ofActors bool) trial {
	return func() float64 {
		ctx, c, times := context.Background(), new(callCounts), max(20_000/n, 2)
		rt := inTenPhases(names(n), c)
		if ofActors {
			rt = runtime.New()
			for i, name := range names(n) {
				rt.Add(name, actors.New(doubler), runtime.Phase(phases.Phase(i%10)))
			}
		} else {
			defer c.check(n * (times + 1))
		}
		must(rt.Start(ctx))
		defer func() {
			expect("running", len(rt.Running()), n)
			must(rt.Close(ctx))
		}()
		return timeEach(times, time.Millisecond, func() {
			for range times {
				must(rt.Pause(ctx))
				must(rt.Resume(ctx))
			}
		})
	}
}

// ticking is an actor that a timer wakes every millisecond.
type ticking struct{ actors.Actor[question] }

func (ticking) OnStart(ctx context.Context) error {
	return actors.Every(ctx, "tick", time.Millisecond, question{})
}

// wakeUps counts the goroutines that are created while 100 actors with timers are paused.
// An idle runtime has no goroutine, so any timer or turn would have to create one.
func wakeUps() float64 {
	var components []runtime.Component
	for range 100 {
		components = append(components, actors.New(func() actors.Actor[question] { return ticking{doubler()} }))
	}
	a := startApp(components...)
	defer a.stop()
	createdIn := func(d time.Duration) uint64 {
		sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
		metrics.Read(sample)
		before := sample[0].Value.Uint64()
		time.Sleep(d)
		metrics.Read(sample)
		return sample[0].Value.Uint64() - before
	}
	expect("wake-ups are seen before the pause", createdIn(20*time.Millisecond) > 0, true)
	must(a.Pause(context.Background()))
	time.Sleep(10 * time.Millisecond) // for the pause's own goroutines to end
	return float64(createdIn(200 * time.Millisecond))
}

// dependencyChain times a chain of n components, each added before the component that it depends on.
func dependencyChain(n int) trial {
	return func() float64 {
		c, names := new(callCounts), names(n)
		defer c.check(n)
		return timeEach(1, time.Millisecond, func() {
			rt := runtime.New()
			for i, name := range names {
				rt.Add(name, runtime.Hooks{OnStart: c.start, OnStop: c.stop}, runtime.DependsOn(names[i+1:min(i+2, n)]...))
			}
			startAndClose(rt)
		})
	}
}

// attachments times attaching n components to a running runtime, and removing them again.
func attachments(n int) trial {
	return func() float64 {
		ctx, c, names, a := context.Background(), new(callCounts), names(n), startApp()
		defer a.stop()
		defer c.check(n)
		return timeEach(1, time.Millisecond, func() {
			for _, name := range names {
				must(a.Attach(ctx, name, runtime.Hooks{OnStart: c.start, OnStop: c.stop}))
			}
			for _, name := range names {
				must(a.Remove(ctx, name))
			}
		})
	}
}

// traced times the start and close of 1,000 components under a sampler.
func traced(sampler sdktrace.Sampler) trial {
	return func() float64 {
		const n = 1000
		exporter, c, names := tracetest.NewInMemoryExporter(), new(callCounts), names(n)
		provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithBatcher(exporter))
		took := timeEach(1, time.Millisecond, func() { startAndClose(inTenPhases(names, c, runtime.WithTracerProvider(provider))) })
		c.check(n)
		if sampler == sdktrace.AlwaysSample() {
			expect("spans", len(exporter.GetSpans()), 2*(1+10+n))
		}
		must(provider.Shutdown(context.Background()))
		return took
	}
}

// stopOverhead returns how much longer a close takes than the stops that it must wait for.
// The three components are the given number of phases apart: 0 or 1.
func stopOverhead(apart int) trial {
	return func() float64 {
		const each = 300 * time.Millisecond
		rt := runtime.New()
		for i, name := range names(3) {
			rt.Add(name, runtime.Hooks{OnStop: func(context.Context) error { time.Sleep(each); return nil }}, runtime.Phase(phases.Phase(i*apart)))
		}
		must(rt.Start(context.Background()))
		return timeEach(1, time.Millisecond, func() { must(rt.Close(context.Background())) }) - float64(int64(1+2*apart)*each.Milliseconds())
	}
}

// timeoutOverhead returns how much longer than its timeout a close takes, when a component
// never stops.
func timeoutOverhead() float64 {
	rt, never := runtime.New(runtime.WithStopTimeout(time.Second)), make(chan struct{})
	defer close(never)
	rt.Add("stuck", runtime.Hooks{OnStop: func(context.Context) error { <-never; return nil }})
	must(rt.Start(context.Background()))
	return timeEach(1, time.Millisecond, func() {
		expect("timed out", errors.Is(rt.Close(context.Background()), context.DeadlineExceeded), true)
	}) - 1000
}
