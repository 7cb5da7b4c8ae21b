package actors_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAPanicRestartsAFreshInstanceThatKeepsTheMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		instances := 0
		a := addAndStart(t, rt, "a", func() actors.Actor[job] {
			instances++
			instance := instances
			return hooks{
				start: func(ctx context.Context) error {
					seen.add(fmt.Sprint("start ", instance))
					if _, err := actors.Spawn(ctx, "child", hooks{stop: record(&seen, "stop child")}.produce); err != nil {
						return err
					}
					return scope.Go(ctx, "task", func(ctx context.Context) error {
						<-ctx.Done()
						seen.add("task ended")
						return nil
					})
				},
				stop: func(ctx context.Context) error {
					seen.add(fmt.Sprint("stop: ", actors.Failure(ctx)))
					return nil
				},
			}
		})
		mustTell(t, a, func(context.Context) error {
			time.Sleep(time.Second)
			seen.add("tried")
			panic(errBoom)
		})
		mustTell(t, a, record(&seen, "next"))
		synctest.Sleep(time.Minute)
		wantNew(t, &seen, "start 1", "tried", "task ended", "stop child", "stop: panic: boom", "start 2", "next")
		wantDeadLetters(t, rt, 1, "a", errBoom)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "task ended", "stop child", "stop: <nil>")
	})
}

func TestACrashedInstancesStopHookLeavesNoChildOrTaskBehind(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		a := addAndStart(t, rt, "a", hooks{stop: func(ctx context.Context) error {
			_, err := actors.Spawn(ctx, "orphan", jobRunner)
			wantError(t, err, actors.ErrStopped)
			wantError(t, scope.Go(ctx, "task", doNothing), actors.ErrStopped)
			seen.add("refused")
			return nil
		}}.produce)
		mustCrash(t, a)
		mustAsk(t, a, spawnInto(&child, "child", jobRunner))
		mustDo(t, rt.Close)
		wantNew(t, &seen, "refused", "refused")
	})
}

func TestFailuresThatMessagesCauseNeverCloseTheRuntime(t *testing.T) {
	for name, causeFailure := range map[string]func(*testing.T, ref){
		"a panic":        mustCrash,
		"a task's error": func(t *testing.T, a ref) { mustTell(t, a, startFailingTask) },
		"a tick's task": func(t *testing.T, a ref) {
			mustTell(t, a, func(ctx context.Context) error {
				return actors.Every(ctx, "t", time.Millisecond, job(startFailingTask))
			})
		},
		"a pipe's function": func(t *testing.T, a ref) {
			mustTell(t, a, func(ctx context.Context) error {
				return actors.Pipe(ctx,
					func(context.Context) (int, error) { return 0, nil },
					func(int, error) job { panic(errBoom) })
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				failures := eventsOf[phases.Failed](rt)
				pool := actors.NewPool(1, actors.RoundRobin[job](), jobRunner)
				rt.Add("pool", pool)
				mustDo(t, rt.Start)
				for range 30 {
					causeFailure(t, pool)
					synctest.Sleep(2 * time.Second)
				}
				equal(t, len(failures.all()), 30)
				equal(t, rt.IsRunning(), true)
			})
		})
	}
}

func TestFailuresThatNoMessageCausesStillEscalate(t *testing.T) {
	for name, start := range map[string]job{"of OnStart": returnBoom, "of OnStart's task": startFailingTask} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var starts atomic.Int32
				a := actors.New(func() actors.Actor[job] {
					if starts.Add(1) == 1 {
						return jobRunner()
					}
					return hooks{start: start}
				})
				rt.Add("a", a)
				check.NoError(t, rt.Start(t.Context()))
				wantError(t, ask(t.Context(), a, panicBoom), errBoom)
				<-rt.Done()
				wantError(t, rt.ExpectFailure(), errBoom)
				equal(t, starts.Load(), 1+11) // The eleventh failure in a row escalates.
			})
		})
	}
}

func TestOnlyAMessageThatIsHandledToItsEndClearsTheCountOfAPolicy(t *testing.T) {
	setTimer := func(ctx context.Context) error { return actors.After(ctx, "t", time.Millisecond, job(doNothing)) }
	startQuickTask := func(ctx context.Context) error { return scope.Go(ctx, "task", doNothing) }
	startEndlessTask := func(ctx context.Context) error {
		return scope.Go(ctx, "task", func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		})
	}
	for name, c := range map[string]struct {
		onStart, betweenCrashes job
		clears                  bool
	}{
		"a message":                           {betweenCrashes: doNothing, clears: true},
		"a timer's message":                   {onStart: setTimer, clears: true},
		"a message and its task":              {betweenCrashes: startQuickTask, clears: true},
		"not a stashed message":               {betweenCrashes: stash},
		"not a message whose task is running": {betweenCrashes: startEndlessTask},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				a := addAndStart(t, rt, "a", hooks{start: c.onStart}.produce, actors.Supervise(phases.Policy{MaxRestarts: 1}))
				mustCrash(t, a)
				if c.betweenCrashes != nil {
					inBackground(func(ctx context.Context) error { return ask(ctx, a, c.betweenCrashes) })
				}
				synctest.Sleep(time.Second)
				mustCrash(t, a)
				synctest.Sleep(time.Second)
				equal(t, rt.IsRunning(), c.clears)
				if !c.clears {
					wantError(t, rt.ExpectFailure(), errBoom)
				}
			})
		})
	}
}

func TestAHandledMessageEndsARowOfPanics(t *testing.T) {
	for name, opts := range map[string][]actors.Option{
		"with no policy":               nil,
		"with a limit of ten restarts": {actors.Supervise(phases.Policy{MaxRestarts: 10})},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				a := addAndStart(t, rt, "a", jobRunner, opts...)
				for range 5 {
					for range 10 {
						mustCrash(t, a)
					}
					mustAsk(t, a, doNothing)
				}
				equal(t, rt.IsRunning(), true)
			})
		})
	}
}

func TestMessagesClearTheCountOfFailuresAfterAFailedStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failures := eventsOf[phases.Failed](rt)
		var starts atomic.Int32
		failSecondStart := func(context.Context) error {
			if starts.Add(1) == 2 {
				return errBoom
			}
			return nil
		}
		a := addAndStart(t, rt, "a", hooks{start: failSecondStart}.produce, actors.Supervise(phases.Policy{MaxRestarts: 2}))
		mustCrash(t, a)
		for range 100 {
			mustAsk(t, a, doNothing)
		}
		mustCrash(t, a)
		equal(t, len(failures.all()), 3)
		for _, failure := range failures.all() {
			if failure.Action == phases.ActionEscalate {
				t.Fatal("the actor escalated, though it handled 100 messages between the two panics")
			}
		}
	})
}

func TestActorsThatShareAPolicyKeepTheirOwnCounts(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		shared := actors.Supervise(phases.Policy{MaxRestarts: 2})
		b := addActor(rt, "b", jobRunner, shared)
		a := addAndStart(t, rt, "a", jobRunner, shared)
		mustCrash(t, a)
		mustCrash(t, a)
		mustCrash(t, b)
		mustCrash(t, b)
		mustDo(t, b.Stop)
		equal(t, rt.IsRunning(), true)
		mustCrash(t, a)
		wantError(t, rt.ExpectFailure(), errBoom)
	})
}

func TestAPolicysZeroFieldsTakeTheActorsDefaults(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failures := eventsOf[phases.Failed](rt)
		a := addAndStart(t, rt, "a", jobRunner, actors.Supervise(phases.Policy{MaxRestarts: 20}))
		for range 20 {
			mustCrash(t, a)
		}
		first, last := failures.all()[0].Backoff, failures.all()[19].Backoff
		if first > time.Millisecond || last > time.Second || last < time.Second/2 {
			t.Errorf("the back-off went from %v to %v", first, last)
		}
	})
}

func TestBackoffDoublesWithJitterUntilTheLastRestartClosesTheRuntime(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failures := eventsOf[phases.Failed](rt)
		var child ref
		policy := phases.Policy{MaxRestarts: 5, MinBackoff: time.Second, MaxBackoff: 8 * time.Second}
		parent := hooks{start: spawnInto(&child, "child", jobRunner, actors.Supervise(policy))}
		addAndStart(t, rt, "a", parent.produce, actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
		mustCrash(t, child)
		jittered := false
		for i, most := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 8 * time.Second} {
			backoff := failures.all()[i].Backoff
			if backoff > most || backoff < most*3/4 {
				t.Errorf("back-off %d is %v, want a little under %v", i, backoff, most)
			}
			jittered = jittered || backoff != most
			began := time.Now()
			mustCrash(t, child)
			equal(t, time.Since(began), backoff)
		}
		equal(t, jittered, true)
		<-rt.Done()
		wantError(t, rt.ExpectFailure(), errBoom, `actor "a/child": panic: boom`)
	})
}

func TestNeitherAPauseNorAStopWaitsOutABackoff(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.Supervise(phases.Policy{MinBackoff: time.Hour}))
		mustCrash(t, a)
		mustTell(t, a, record(&seen, "kept"))
		mustTake(t, 0, rt.Pause)
		mustTake(t, 0, rt.Resume)
		wantNew(t, &seen)
		mustTake(t, 0, rt.Close)
		wantNew(t, &seen, "kept")
	})
}

func TestAnEscalationRestartsTheParent(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		addAndStart(t, rt, "a", hooks{start: func(ctx context.Context) (err error) {
			seen.add("start a")
			child, err = actors.Spawn(ctx, "child", jobRunner, actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
			return err
		}}.produce)
		firstChild := child
		mustTell(t, firstChild, func(context.Context) error {
			time.Sleep(time.Second)
			panic(errBoom)
		})
		mustTell(t, firstChild, record(&seen, "drained"))
		synctest.Sleep(time.Minute)
		wantNew(t, &seen, "start a", "drained", "start a")
		wantDeadLetters(t, rt, 1, "a/child", errBoom)
		wantError(t, firstChild.Tell(t.Context(), doNothing), actors.ErrStopped)
	})
}

func TestAnActorThatHasEscalatedHoldsUpNobody(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		escalate := actors.Supervise(phases.Policy{Action: phases.ActionEscalate})
		a := addActor(rt, "a", hooks{start: spawnInto(&child, "child", jobRunner, escalate)}.produce, escalate)
		rt.Add("server", runtime.Hooks{OnStop: func(ctx context.Context) error { return ask(ctx, a, record(&seen, "request")) }})
		mustDo(t, rt.Start)
		mustAsk(t, a, func(ctx context.Context) error {
			wantError(t, ask(ctx, child, panicBoom), errBoom)
			return ask(ctx, child, record(&seen, "retry"))
		})
		wantError(t, rt.ExpectFailure(), errBoom)
		wantNew(t, &seen, "retry", "request")
	})
}

func TestTheStopPolicyEndsTheActorAlone(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		watcher := addActor(rt, "watcher", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner, actors.Supervise(phases.Policy{Action: phases.ActionStop}))
		mustAsk(t, watcher, recordEndOf(&seen, a))
		mustTell(t, a, func(context.Context) error {
			time.Sleep(time.Second)
			panic(errBoom)
		})
		mustTell(t, a, doNothing)
		synctest.Sleep(time.Minute)
		wantDeadLetters(t, rt, 1, "a", errBoom)
		wantDeadLetters(t, rt, 1, "a", actors.ErrStopped, "panic: boom")
		wantNew(t, &seen, "ended: panic: boom")
		equal(t, len(rt.Running()), 1)
	})
}
