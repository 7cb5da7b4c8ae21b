package actors_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAChildHandlesAllThatItsStoppedParentHandedIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child ref
		var handled atomic.Int32
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		work := func(context.Context) error {
			time.Sleep(time.Millisecond)
			handled.Add(1)
			return nil
		}
		mustTell(t, a, func(ctx context.Context) error {
			time.Sleep(time.Second)
			for range 100 {
				equal(t, child.Tell(ctx, work), nil)
			}
			return nil
		})
		mustDo(t, a.Stop)
		equal(t, handled.Load(), 100)
	})
}

func TestALongDrainIsWaitedForAsItsPhaseAllows(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child ref
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		for range 15 {
			mustTell(t, child, busyFor(time.Second))
		}
		mustTake(t, 15*time.Second, child.Stop)
		for range 15 {
			mustTell(t, a, busyFor(time.Second))
		}
		mustTake(t, 15*time.Second, rt.Close)
	}, runtime.WithStopTimeout(30*time.Second))
}

func TestACycleOfPeersLosesNothing(t *testing.T) {
	for name, opts := range map[string][]runtime.ComponentOption{"in one phase": {runtime.Phase(1)}, "added together": nil} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var arrived list[int]
				var ring []*actors.Ref[int]
				passOn := handler(func(ctx context.Context, hopsLeft int) error {
					time.Sleep(time.Millisecond)
					if hopsLeft == 0 {
						arrived.add(hopsLeft)
						return nil
					}
					return ring[(hopsLeft-1)%3].Tell(ctx, hopsLeft-1)
				})
				ring = append(ring, actors.New(passOn), actors.NewPool(2, actors.ByLoad[int](), passOn), actors.New(passOn))
				for i, name := range []string{"a", "b", "c"} {
					rt.Add(name, ring[i], opts...)
				}
				mustDo(t, rt.Start)
				mustTell(t, ring[2], 29)

				began := time.Now()
				closed := inBackground(rt.Close)
				for _, peer := range ring {
					wantError(t, peer.Tell(t.Context(), 0), actors.ErrStopped)
				}
				check.NoError(t, <-closed)
				equal(t, time.Since(began), 30*time.Millisecond)
				wantItems(t, &arrived, 0)
			})
		})
	}
}

func TestAnotherComponentSplitsADrainGroup(t *testing.T) {
	for name, add := range map[string]func(rt *runtimetest.Runtime, low, between, high runtime.Component){
		"added between the actors": func(rt *runtimetest.Runtime, low, between, high runtime.Component) {
			rt.Add("low", low)
			rt.Add("between", between)
			rt.Add("high", high)
		},
		"a dependency between the actors": func(rt *runtimetest.Runtime, low, between, high runtime.Component) {
			rt.Add("high", high, runtime.Phase(1), runtime.DependsOn("between"))
			rt.Add("low", low, runtime.Phase(1))
			rt.Add("between", between, runtime.Phase(1), runtime.DependsOn("low"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				low := actors.New(jobRunner)
				high := actors.New(hooks{stop: record(&seen, "stop high")}.produce)
				between := runtime.Hooks{OnStop: func(ctx context.Context) error {
					wantError(t, high.Tell(ctx, doNothing), actors.ErrStopped)
					return ask(ctx, low, record(&seen, "low serves"))
				}}
				add(rt, low, between, high)
				mustDo(t, rt.Start)
				mustDo(t, rt.Close)
				wantNew(t, &seen, "stop high", "low serves")
			})
		})
	}
}

func TestStopHooksRunDependentsFirstWithADrainAfterEach(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		sink := actors.New(hooks{stop: record(&seen, "stop sink")}.produce)
		middle := actors.New(hooks{stop: record(&seen, "stop middle")}.produce)
		source := actors.New(hooks{stop: func(ctx context.Context) error {
			seen.add("stop source")
			return middle.Tell(ctx, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return sink.Tell(ctx, record(&seen, "flushed"))
			})
		}}.produce)
		rt.Add("source", source, runtime.Phase(1), runtime.DependsOn("sink"))
		rt.Add("middle", middle, runtime.Phase(1))
		rt.Add("sink", sink, runtime.Phase(1), runtime.DependsOn("middle"))
		mustDo(t, rt.Start)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "stop source", "flushed", "stop sink", "stop middle")
	})
}

func TestAnActorTakesNothingOnceItsStopHookHasBegun(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var a ref
		var toldBack error
		tellBack := func(ctx context.Context) error {
			toldBack = a.Tell(ctx, doNothing)
			return nil
		}
		b := addActor(rt, "b", jobRunner)
		a = addAndStart(t, rt, "a", hooks{stop: func(ctx context.Context) error { return ask(ctx, b, tellBack) }}.produce)
		mustDo(t, rt.Close)
		wantError(t, toldBack, actors.ErrStopped)
	})
}

func TestAStoppingActorsSendsToItselfAreRefused(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var toldItself error
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, func(ctx context.Context) error {
			time.Sleep(time.Second)
			toldItself = a.Tell(ctx, record(&seen, "never"))
			return nil
		})
		mustDo(t, rt.Close)
		wantError(t, toldItself, actors.ErrStopped)
		wantNew(t, &seen)
	})
}

func TestAnExternalSenderThatWaitsForRoomIsRefusedWhenTheDrainBegins(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(1))
		mustTell(t, a, busyFor(time.Second))
		mustTell(t, a, busyFor(time.Second))
		waiting := inBackground(func(ctx context.Context) error { return a.Tell(ctx, doNothing) })
		began := time.Now()
		closed := inBackground(rt.Close)
		wantError(t, <-waiting, actors.ErrStopped)
		equal(t, time.Since(began), 0)
		check.NoError(t, <-closed)
	})
}

func TestAWorkerMaySendToItsPoolInADrain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var handled atomic.Int32
		pool := actors.NewPool(2, actors.ByLoad[job](), jobRunner)
		rt.Add("pool", pool)
		mustDo(t, rt.Start)
		work := func(context.Context) error {
			time.Sleep(time.Millisecond)
			handled.Add(1)
			return nil
		}
		mustTell(t, pool, func(ctx context.Context) error {
			time.Sleep(time.Second)
			for range 10 {
				equal(t, pool.Tell(ctx, work), nil)
			}
			return nil
		})
		mustCloseWithin(t, rt, 2*time.Second)
		equal(t, handled.Load(), 10)
	})
}

func TestAPanicInADrainRestartsAtOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.Supervise(phases.Policy{MinBackoff: time.Hour, MaxRestarts: 1}))
		mustTell(t, a, busyFor(time.Second))
		for range 20 {
			mustTell(t, a, panicBoom)
		}
		mustTell(t, a, record(&seen, "last"))
		check.ErrorContains(t, rt.ExpectFailure(), `"a"`, "20 message(s) became dead letters")
		wantDeadLetters(t, rt, 20, "a", errBoom)
		wantNew(t, &seen, "last")
	})
}

func TestAnActorThatCannotRestartInADrainMakesDeadLettersOfItsMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var starts atomic.Int32
		a := addAndStart(t, rt, "a", hooks{start: func(context.Context) error {
			if starts.Add(1) > 1 {
				return errDown
			}
			return nil
		}}.produce)
		mustCrash(t, a)
		mustTell(t, a, doNothing)
		check.ErrorContains(t, rt.ExpectFailure(), errDown.Error(), "1 message(s)")
		wantDeadLetters(t, rt, 1, "a", actors.ErrStopped, errDown.Error())
		equal(t, starts.Load(), 2)
	})
}

func TestStopReportsTheDeadLettersOfItsDrain(t *testing.T) {
	for name, doomed := range map[string]job{
		"an error": func(context.Context) error {
			time.Sleep(time.Second)
			return errBoom
		},
		"a stash": stash,
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var child ref
				a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
				for _, stopping := range []ref{child, a} {
					mustTell(t, stopping, doomed)
					check.ErrorContains(t, stopping.Stop(t.Context()), "1 message(s) became dead letters")
					wantDeadLetters(t, rt, 1, stopping.Path(), nil)
				}
			})
		})
	}
}

func TestAFailingStopHookIsReportedAndTheOtherHooksRun(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var x, y ref
		a := addAndStart(t, rt, "a", hooks{stop: record(&seen, "stop a")}.produce)
		mustAsk(t, a, spawnInto(&x, "x", hooks{stop: panicBoom}.produce))
		mustAsk(t, a, spawnInto(&y, "y", hooks{stop: returnBoom}.produce))
		wantError(t, rt.ExpectFailure(), errBoom, `actor "a/x": panic: boom`, `actor "a/y": boom`)
		wantNew(t, &seen, "stop a")
	})
}

func TestCloseDoesNotWaitOnAnActorThatWillTakeNoMessages(t *testing.T) {
	for name, addIdle := range map[string]func(*testing.T, *runtimetest.Runtime, ref){
		"never started": func(t *testing.T, rt *runtimetest.Runtime, idle ref) {
			rt.Add("idle", idle, runtime.Manual())
			mustDo(t, rt.Start)
		},
		"strictly held": func(t *testing.T, rt *runtimetest.Runtime, idle ref) {
			rt.Add("idle", idle, runtime.Phase(0))
			mustDo(t, rt.Start)
			check.NoError(t, rt.Hold(t.Context(), "follower", pause.Strict()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var asked error
				asker, idle := actors.New(jobRunner), actors.New(jobRunner)
				rt.Add("asker", asker, runtime.NotPauseable())
				addIdle(t, rt, idle)
				mustTell(t, asker, func(ctx context.Context) error {
					asked = ask(ctx, idle, doNothing)
					return nil
				})
				mustTake(t, 0, rt.Close)
				wantError(t, asked, actors.ErrStopped)
			})
		})
	}
}
