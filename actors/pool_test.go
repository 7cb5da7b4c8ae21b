package actors_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAPoolSharesWorkByItsRoute(t *testing.T) {
	key := 0
	for name, c := range map[string]struct {
		route   actors.Route[job]
		workers int // This many of the three workers get any of six quick messages, while one worker is busy.
	}{
		"round-robin": {actors.RoundRobin[job](), 3},
		"by load":     {actors.ByLoad[job](), 2},
		"by key":      {actors.ByKey(func(job) int { return key }), 1},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var paths list[string]
				workersUsed := func() int {
					used := paths.take()
					slices.Sort(used)
					return len(slices.Compact(used))
				}
				pool := actors.NewPool(3, c.route, jobRunner)
				rt.Add("pool", pool)
				mustDo(t, rt.Start)

				mustTell(t, pool, busyFor(time.Second))
				for range 6 {
					mustTell(t, pool, recordPath(&paths))
				}
				synctest.Sleep(time.Second)
				equal(t, workersUsed(), c.workers)

				for range 100 {
					key++
					mustTell(t, pool, recordPath(&paths))
				}
				equal(t, workersUsed(), 3)
			})
		})
	}
}

func TestAPoolPassesOverAWorkerThatIsDown(t *testing.T) {
	for name, route := range map[string]actors.Route[job]{"round-robin": actors.RoundRobin[job](), "by load": actors.ByLoad[job]()} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				pool := actors.NewPool(3, route, jobRunner, actors.Supervise(phases.Policy{MinBackoff: 10 * time.Second}))
				rt.Add("pool", pool)
				check.NoError(t, rt.Start(t.Context()))
				began := time.Now()
				for range 3 {
					for range 6 {
						check.NoError(t, ask(t.Context(), pool, doNothing))
					}
					equal(t, time.Since(began), 0)
					wantError(t, ask(t.Context(), pool, panicBoom), errBoom)
				}
				check.NoError(t, ask(t.Context(), pool, doNothing)) // With every worker down, the ask waits for a restart.
			})
		})
	}
}

func TestAPoolFinishesWhatRequestsSubmitWhileTheServerDrains(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var handled atomic.Int32
		pool := actors.NewPool(2, actors.RoundRobin[job](), jobRunner)
		work := func(context.Context) error {
			time.Sleep(time.Second)
			handled.Add(1)
			return nil
		}
		server := runtime.Hooks{OnStop: func(ctx context.Context) error {
			time.Sleep(time.Second)
			for range 4 {
				equal(t, pool.Tell(ctx, work), nil)
			}
			return nil
		}}
		rt.Add("server", server, runtime.Phase(phases.Ingress))
		rt.Add("pool", pool)
		mustDo(t, rt.Start)
		mustTake(t, 3*time.Second, rt.Close)
		equal(t, handled.Load(), 4)
	})
}

func TestAWorkerThatCannotStartFailsThePool(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var made atomic.Int32
		rt.Add("pool", actors.NewPool(3, actors.RoundRobin[job](), func() actors.Actor[job] {
			if made.Add(1) == 1 {
				return recordingHooks(&seen, "0")
			}
			return hooks{start: returnBoom}
		}))
		wantError(t, rt.Start(t.Context()), errBoom, "worker 1")
		wantNew(t, &seen, "start 0", "stop 0")
		wantError(t, rt.ExpectFailure(), errBoom)
	})
}

func TestAPoolWhoseWorkerEscalatesServesUntilItsOwnerStopsIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var contextErrs list[error]
		pool := actors.NewPool(2, actors.RoundRobin[job](), jobRunner, actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
		work := func(ctx context.Context) error {
			contextErrs.add(ctx.Err())
			return nil
		}
		server := runtime.Hooks{OnStop: func(ctx context.Context) error {
			time.Sleep(time.Second)
			for range 4 {
				equal(t, pool.Tell(ctx, work), nil)
			}
			return nil
		}}
		rt.Add("pool", pool)
		rt.Add("server", server)
		mustDo(t, rt.Start)
		mustCrash(t, pool)
		wantError(t, rt.ExpectFailure(), errBoom, `actor "pool/0"`)
		wantItems(t, &contextErrs, nil, nil, nil, nil)
	})
}

func TestAPoolRestartsWithItsSibling(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var sibling ref
		pool := actors.NewPool(1, actors.RoundRobin[job](), recordingHooks(&seen, "worker").produce)
		addAndStart(t, rt, "a", hooks{start: func(ctx context.Context) (err error) {
			if err := pool.Start(ctx); err != nil {
				return err
			}
			sibling, err = actors.Spawn(ctx, "sibling", jobRunner, actors.Supervise(phases.Policy{Strategy: phases.OneForAll}))
			return err
		}}.produce)
		mustCrash(t, sibling)
		mustAsk(t, pool, func(ctx context.Context) error { return ctx.Err() })
		wantNew(t, &seen, "start worker", "stop worker", "start worker")
	})
}
