package actors_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func (w *world) crash(r ref) job { return w.expecting(ask(r, crash), errBoom) }

func (w *world) watch(target ref) job {
	return func(ctx context.Context) error {
		return actors.Watch(ctx, target, func(reason error) job { return w.note("ended:", reason) })
	}
}

func TestAPanicRestartsAFreshInstanceThatKeepsTheMail(t *testing.T) {
	inWorld(t, func(w *world) {
		instances := 0
		a := w.started(func() actors.Actor[job] {
			instances++
			return hooks{
				start: steps(w.note("start", instances), spawn(new(ref), "child", hooks{stop: w.note("stop child")}.produce),
					task(steps(untilStopped, w.note("task ended")))),
				stop: func(ctx context.Context) error { return w.note("stop:", actors.Failure(ctx))(ctx) },
			}
		})
		w.do(tell(a, steps(sleep(time.Second), w.note("tried"), crash)), tell(a, w.note("next")), sleep(time.Minute))
		w.saw("start 1", "tried", "task ended", "stop child", "stop: panic: boom", "start 2", "next")
		w.lost(1, "a", errBoom)
		w.do(w.rt.Close)
		w.saw("task ended", "stop child", "stop: <nil>")
	})
}

func TestAFailingTaskRestartsItsActor(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(w.noted("a").produce)
		w.do(tell(a, task(refuse)), sleep(time.Second))
		w.saw("start a", "stop a", "start a")
		w.is(w.failed()[0].Err, errBoom, `task "task"`)
	})
}

func TestAFailureInAPauseIsDealtWithAfterIt(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.add("b", bare)
		a := w.started(hooks{start: w.note("start"), stop: ask(b, w.note("flushed"))}.produce)
		failInPause := steps(ask(a, task(steps(sleep(time.Second), refuse))), w.rt.Pause, sleep(time.Hour))
		w.do(failInPause)
		w.saw("start")
		w.do(w.rt.Resume, sleep(time.Second))
		w.saw("flushed", "start")
		w.do(failInPause)
		w.is(w.rt.ExpectFailure(), errBoom)
		w.saw("flushed")
	})
}

func TestACrashedInstancesStopHookLeavesNoChildOrTaskBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{stop: steps(
			w.expecting(spawn(new(ref), "orphan", bare), actors.ErrStopped),
			w.expecting(task(nothing), actors.ErrStopped), w.note("refused"))}.produce)
		w.do(w.crash(a), ask(a, spawn(new(ref), "child", bare)), w.rt.Close)
		w.saw("refused", "refused")
	})
}

func TestAChildCannotDeadlockItsRestartingParent(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(bare)
		w.do(ask(a, spawn(&child, "child", bare)), tell(a, steps(sleep(time.Second), crash)))
		w.fails(ask(child, ask(a, nothing)), actors.ErrDeadlock)
		w.lost(1, "a", errBoom)
	})
}

func TestATaskCannotDeadlockItsRestartingActor(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		late := w.expecting(ask(a, nothing), actors.ErrDeadlock)
		w.do(tell(a, task(graceful(steps(sleep(time.Second), late)))), tell(a, task(graceful(steps(sleep(3*time.Second), late)))))
		w.takes(2*time.Second, w.expecting(ask(a, steps(sleep(2*time.Second), crash)), errBoom))
		w.do(sleep(2 * time.Second))
		w.takes(0, ask(a, nothing))
	})
}

func TestBackoffDoublesWithJitterUntilTheBudgetClosesTheRuntime(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		policy := phases.Policy{MaxRestarts: 5, MinBackoff: time.Second, MaxBackoff: 8 * time.Second}
		w.started(hooks{start: spawn(&child, "child", bare, actors.Supervise(policy))}.produce,
			actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
		w.do(w.crash(child))
		jittered := false
		for i, most := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 8 * time.Second} {
			backoff := w.failed()[i].Backoff
			if backoff > most || backoff < most*3/4 {
				w.Errorf("back-off %d is %v, want a little under %v", i, backoff, most)
			}
			jittered = jittered || backoff != most
			w.takes(backoff, w.crash(child))
		}
		equal(w, jittered, true)
		<-w.rt.Done()
		w.is(w.rt.ExpectFailure(), errBoom, `actor "a/child": panic: boom`)
	})
}

func TestAHandledMessageEndsARowOfPanics(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(times(5, steps(times(10, w.crash(a)), ask(a, nothing))))
		equal(w, w.rt.IsRunning(), true)
	})
}

func TestAnEscalationRestartsTheParent(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		w.started(hooks{start: steps(w.note("start a"), spawn(&child, "child", bare, actors.Supervise(phases.Policy{Action: phases.ActionEscalate})))}.produce)
		old := child
		w.do(tell(old, steps(sleep(time.Second), crash)), tell(old, w.note("drained")), sleep(time.Minute))
		w.saw("start a", "drained", "start a")
		w.lost(1, "a/child", errBoom)
		w.fails(tell(old, nothing), actors.ErrStopped)
	})
}

func TestAnActorThatHasEscalatedHoldsUpNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		escalate := actors.Supervise(phases.Policy{Action: phases.ActionEscalate})
		a := actors.New(hooks{start: spawn(&child, "child", bare, escalate)}.produce, escalate)
		w.rt.Add("a", a)
		w.rt.Add("server", runtime.Hooks{OnStop: ask(a, w.note("request"))})
		w.do(w.rt.Start)
		w.do(ask(a, steps(w.crash(child), ask(child, w.note("retry")))))
		w.is(w.rt.ExpectFailure(), errBoom)
		w.saw("retry", "request")
	})
}

func TestTheStopPolicyEndsTheActorAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		watcher := w.add("watcher", bare)
		a := w.started(bare, actors.Supervise(phases.Policy{Action: phases.ActionStop}))
		w.do(ask(watcher, w.watch(a)), tell(a, steps(sleep(time.Second), crash)), tell(a, nothing), sleep(time.Minute))
		w.lost(1, "a", errBoom)
		w.lost(1, "a", actors.ErrStopped, "panic: boom")
		w.saw("ended: panic: boom")
		equal(w, len(w.rt.Running()), 1)
	})
}

func TestAStrategySaysWhichSiblingsRestart(t *testing.T) {
	for strategy, restarted := range map[phases.Strategy][]string{
		phases.OneForOne: {"y"}, phases.RestForOne: {"y", "z"}, phases.OneForAll: {"x", "y", "z"},
	} {
		policy := phases.Policy{Strategy: strategy}
		check := func(w *world, fail job) {
			w.take()
			w.do(fail, sleep(time.Second))
			var want []string
			for _, name := range restarted {
				want = append(want, "stop "+name, "start "+name)
			}
			w.sawInAnyOrder(want...)
		}
		inWorld(t, func(w *world) {
			var y ref
			w.started(hooks{start: steps(spawn(new(ref), "x", w.noted("x").produce),
				spawn(&y, "y", w.noted("y").produce, actors.Supervise(policy)), spawn(new(ref), "z", w.noted("z").produce))}.produce)
			check(w, w.crash(y))
		})
		inWorld(t, func(w *world) { // and the same of components
			y := actors.New(w.noted("y").produce, actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
			w.add("x", w.noted("x").produce)
			w.rt.Add("y", y, runtime.Supervise(policy))
			w.add("z", w.noted("z").produce)
			w.do(w.rt.Start)
			check(w, w.crash(y))
		})
	}
}

func TestNeitherAPauseNorAStopWaitsOutABackoff(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare, actors.Supervise(phases.Policy{MinBackoff: time.Hour}))
		w.do(w.crash(a), tell(a, w.note("kept")))
		w.takes(0, steps(w.rt.Pause, w.rt.Resume))
		w.saw()
		w.takes(0, w.rt.Close)
		w.saw("kept")
	})
}

func TestActorsThatShareAPolicyKeepTheirOwnCounts(t *testing.T) {
	inWorld(t, func(w *world) {
		shared := actors.Supervise(phases.Policy{MaxRestarts: 2})
		b := w.add("b", bare, shared)
		a := w.started(bare, shared)
		w.do(times(2, w.crash(a)), times(2, w.crash(b)), b.Stop)
		equal(w, w.rt.IsRunning(), true)
		w.do(w.crash(a))
		w.is(w.rt.ExpectFailure(), errBoom)
	})
}

func TestAnActorThatCannotRestartInADrainMakesDeadLettersOfItsMail(t *testing.T) {
	inWorld(t, func(w *world) {
		starts := []job{nothing, func(context.Context) error { return errors.New("no database") }}
		a := w.started(func() actors.Actor[job] {
			defer func() { starts = starts[1:] }()
			return hooks{start: starts[0]}
		})
		w.do(w.crash(a), tell(a, nothing))
		w.is(w.rt.ExpectFailure(), nil, "no database", "1 message(s)")
		w.lost(1, "a", actors.ErrStopped, "no database")
	})
}

func TestAWatcherHearsOfAnEndAndNotOfARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		var x, y ref
		a := w.started(bare)
		w.do(ask(a, steps(spawn(&x, "x", bare), spawn(&y, "y", bare))))
		w.do(ask(a, steps(w.watch(x), w.watch(y))))
		w.do(w.crash(x), ask(x, nothing))
		w.saw()
		w.do(x.Stop, ask(a, w.watch(x)))
		w.saw("ended: <nil>", "ended: <nil>")
		w.do(w.rt.Close)
		w.saw()
	})
}

func TestAWatchEndsWithTheWatchingInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.add("b", bare)
		a := w.started(bare)
		w.do(ask(a, w.watch(b)), w.crash(a), ask(a, nothing), b.Stop)
		w.saw()
	})
}

func TestAWatcherHearsThatAStopRanOutOfTime(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(hooks{start: spawn(&child, "child", bare)}.produce)
		w.do(ask(a, w.watch(child)), tell(child, hang))
		w.fails(child.Stop, context.DeadlineExceeded)
		w.saw("ended: " + scope.ErrStopping.Error() + ": out of time: context deadline exceeded")
	})
}

func TestAWatcherWithAFullMailboxStillHears(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.add("b", bare)
		a := w.started(bare, actors.Capacity(1))
		w.do(tell(a, steps(w.watch(b), sleep(time.Second))), tell(a, w.note("mail")), b.Stop, sleep(time.Second))
		w.saw("mail", "ended: <nil>")
	})
}

func TestAFailureThatWaitedOutAPauseDoesNotEndALaterInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.add("b", bare)
		a := w.started(hooks{start: w.note("start")}.produce)
		w.do(ask(a, task(steps(sleep(time.Second), refuse))), tell(b, steps(sleep(2*time.Second), w.crash(a), ask(a, nothing))), w.rt.Pause)
		w.saw("start", "start")
		w.do(w.rt.Resume, sleep(time.Minute))
		w.saw()
	})
}
