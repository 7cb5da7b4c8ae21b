package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grafana/dskit/services"
	"github.com/oklog/run"
	"github.com/thejerf/suture/v4"
	"go.uber.org/fx"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func lifecycleTable() table {
	repeated := func(n int) map[string]trial {
		trials, times := map[string]trial{}, max(10_000/n, 1)
		for name, cycle := range lifecycles(n) {
			trials[name] = func() float64 {
				return timeEach(times, time.Millisecond, func() {
					for range times {
						cycle()
					}
				})
			}
		}
		return trials
	}
	huge := repeated(100_000)
	delete(huge, "dskit") // dskit's time grows with the square of n, and would take minutes
	return table{"build, start and stop, ms", []string{"fx", "dskit", "suture", "oklog/run"}, []row{
		{"100 components", repeated(100)},
		{"1,000 components", repeated(1000)},
		{"10,000 components", repeated(10_000)},
		{"100,000 components", huge},
		{"cold start: a new process with 10", coldStarts()},
	}}
}

// callCounts counts the starts and stops of all the components of a trial.
type callCounts struct{ starts, stops atomic.Int64 }

func (c *callCounts) start(context.Context) error { c.starts.Add(1); return nil }
func (c *callCounts) stop(context.Context) error  { c.stops.Add(1); return nil }

func (c *callCounts) check(n int) {
	expect("starts", c.starts.Load(), int64(n))
	expect("stops", c.stops.Load(), int64(n))
}

func names(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = "component-" + strconv.Itoa(i)
	}
	return names
}

// inTenPhases returns a runtime whose components only count their calls, spread over ten phases.
func inTenPhases(names []string, c *callCounts, opts ...runtime.Option) *runtime.Runtime {
	rt := runtime.New(opts...)
	var component runtime.Component = runtime.Hooks{OnStart: c.start, OnStop: c.stop}
	for i, name := range names {
		rt.Add(name, component, runtime.Phase(phases.Phase(i%10)))
	}
	return rt
}

func startAndClose(rt *runtime.Runtime) {
	must(rt.Start(context.Background()))
	must(rt.Close(context.Background()))
}

// lifecycles returns how each contestant builds, starts and stops n components that do nothing.
func lifecycles(n int) map[string]func() {
	ctx, names := context.Background(), names(n)
	checked := func(cycle func(*callCounts)) func() {
		return func() {
			c := new(callCounts)
			cycle(c)
			c.check(n)
		}
	}
	return map[string]func(){
		curtain: checked(func(c *callCounts) { startAndClose(inTenPhases(names, c)) }),
		"fx": checked(func(c *callCounts) {
			opts := []fx.Option{fx.NopLogger}
			for range n {
				opts = append(opts, fx.Invoke(func(l fx.Lifecycle) { l.Append(fx.Hook{OnStart: c.start, OnStop: c.stop}) }))
			}
			app := fx.New(opts...)
			must(app.Start(ctx))
			must(app.Stop(ctx))
		}),
		"dskit": checked(func(c *callCounts) {
			all := make([]services.Service, n)
			for i := range all {
				all[i] = services.NewIdleService(c.start, func(error) error { return c.stop(ctx) })
			}
			manager, err := services.NewManager(all...)
			must(err)
			must(services.StartManagerAndAwaitHealthy(ctx, manager))
			must(services.StopManagerAndAwaitStopped(ctx, manager))
		}),
		"suture": checked(func(c *callCounts) {
			supervisor, s := suture.New("root", suture.Spec{EventHook: func(suture.Event) {}}), newService(c, n)
			for range n {
				supervisor.Add(s)
			}
			ctx, cancel := context.WithCancel(ctx)
			ended := supervisor.ServeBackground(ctx)
			s.started.Wait()
			cancel()
			if err := <-ended; !errors.Is(err, context.Canceled) {
				must(err)
			}
		}),
		"oklog/run": checked(func(c *callCounts) {
			var group run.Group
			s := newService(c, n)
			for range n {
				ctx, cancel := context.WithCancel(ctx)
				group.Add(func() error { return s.Serve(ctx) }, func(error) { cancel() })
			}
			group.Add(func() error { s.started.Wait(); return nil }, func(error) {})
			must(group.Run())
		}),
	}
}

// A service is a component for the peers that run a function until it is cancelled.
type service struct {
	*callCounts
	started sync.WaitGroup
}

func newService(c *callCounts, n int) *service {
	s := &service{callCounts: c}
	s.started.Add(n)
	return s
}

func (*service) String() string { return "service" }

func (s *service) Serve(ctx context.Context) error {
	must(s.start(ctx))
	s.started.Done()
	<-ctx.Done()
	return s.stop(ctx)
}

// coldStarts times a new process for each contestant. The process is this same binary, so
// all pay alike for loading it.
func coldStarts() map[string]trial {
	self, err := os.Executable()
	must(err)
	trials := map[string]trial{}
	for name := range lifecycles(0) {
		trials[name] = func() float64 {
			return timeEach(10, time.Millisecond, func() {
				for range 10 {
					must(exec.Command(self, "-cold", name).Run())
				}
			})
		}
	}
	return trials
}
