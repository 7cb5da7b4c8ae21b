package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
)

func stash(context.Context) error { return actors.ErrStash }

func become(next actors.Actor[job]) job {
	return func(ctx context.Context) error { return actors.Become(ctx, next) }
}

func cancel(key string) job {
	return func(ctx context.Context) error { return actors.Cancel(ctx, key) }
}

// once is stashed the first time, and does j the second.
func once(j job) job {
	next := job(stash)
	return func(ctx context.Context) error {
		defer func() { next = j }()
		return next(ctx)
	}
}

func TestABehaviourLastsUntilARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{stop: w.note("stop")}.produce)
		loud := actors.Func[job](func(ctx context.Context, j job) error { return steps(w.note("loud"), j)(ctx) })
		w.do(tell(a, become(loud)), tell(a, w.note(1)), w.crash(a), ask(a, w.note(2)))
		w.saw("loud", "1", "loud", "stop", "2")
	})
}

func TestAStashComesBackOldestFirstAheadOfTheMailWithItsAskers(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(tell(a, once(w.note(1))))
		asked := w.meanwhile(ask(a, once(w.note(2))))
		w.do(tell(a, once(w.note(3))), tell(a, steps(sleep(time.Second), actors.Unstash)), tell(a, w.note(4)), asked)
		w.saw("1", "2", "3", "4")
	})
}

func TestAStashSurvivesARestartAndIsBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare, actors.Capacity(2))
		w.do(tell(a, once(w.note(1))), tell(a, once(w.note(2))))
		w.fails(ask(a, stash), actors.ErrFull, "stash")
		w.do(w.crash(a), ask(a, w.note(3)))
		w.saw("1", "2", "3")
	})
}

func TestTimersAreKeyed(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(tell(a, steps(after("x", time.Second, w.note("replaced")), after("x", 2500*time.Millisecond, w.note("once")),
			every("y", time.Second, w.note("tick")))), sleep(3*time.Second), tell(a, cancel("y")), sleep(time.Hour))
		w.saw("tick", "tick", "once", "tick")
	})
}

func TestATimerThatIsCancelledWhenAlreadyDueNeverComes(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(ask(a, steps(after("x", time.Second, w.note("never")), sleep(time.Minute), cancel("x"))))
		w.saw()
	})
}

func TestTicksNeitherPileUpNorStarveTheMail(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(ask(a, steps(every("x", time.Second, w.note("tick")), sleep(time.Minute))))
		w.saw("tick")
		w.do(ask(a, every("x", time.Millisecond, sleep(time.Second))), sleep(time.Minute), ask(a, nothing))
	})
}

func TestTimersEndWithTheirInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(tell(a, steps(after("x", time.Second, crash), every("y", time.Minute, w.note("never")))), sleep(time.Hour))
		w.lost(1, "a", errBoom)
		w.do(tell(a, every("y", time.Minute, w.note("never"))), a.Stop, sleep(time.Hour))
		w.saw()
	})
}

func TestTimersStandStillInAPause(t *testing.T) {
	inWorld(t, func(w *world) {
		w.started(hooks{start: after("x", 10*time.Second, w.note("x")), pause: after("y", 8*time.Second, w.note("y"))}.produce)
		w.do(sleep(4*time.Second), w.rt.Pause, sleep(time.Hour), w.rt.Resume, sleep(6*time.Second-1))
		w.saw()
		w.do(sleep(1))
		w.saw("x")
		w.do(sleep(2 * time.Second))
		w.saw("y")
	})
}

func TestAnIdleActorStops(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		idler := hooks{start: every("tick", time.Second, nothing), stop: w.note("stop")}
		w.started(hooks{start: spawn(&child, "child", idler.produce, actors.IdleTimeout(time.Minute))}.produce)
		w.do(times(3, steps(sleep(50*time.Second), tell(child, nothing))), w.rt.Pause, sleep(time.Hour), w.rt.Resume, sleep(59*time.Second))
		w.saw()
		w.do(sleep(time.Second))
		w.saw("stop")
		w.fails(tell(child, nothing), actors.ErrStopped)
	})
}

func TestAnActorThatOwesAReplyIsNotIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare, actors.IdleTimeout(time.Second))
		w.do(askFor(a, func(answer job) job { return after("later", time.Minute, answer) }), sleep(time.Minute))
		equal(w, len(w.rt.Running()), 0)
	})
}

func TestAnActorWithAStashIsNotIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare, actors.IdleTimeout(time.Second))
		w.do(tell(a, once(w.note("kept"))), sleep(time.Minute), tell(a, actors.Unstash))
		w.saw("kept")
	})
}

func TestTimersThatAreDueTogetherFireInTheOrderInWhichTheyWereSet(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		for _, key := range []string{"y", "z", "x"} {
			w.do(tell(a, after(key, time.Second, w.note(key))))
		}
		w.do(sleep(time.Second))
		w.saw("y", "z", "x")
	})
}
