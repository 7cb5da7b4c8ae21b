package actors_test

import (
	"context"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func untilStopped(ctx context.Context) error { <-ctx.Done(); return nil }

func graceful(j job) job { return func(ctx context.Context) error { return j(scope.Grace(ctx)) } }

func lookup[M any](found **actors.Ref[M], path string) job {
	return func(ctx context.Context) (err error) {
		*found, err = actors.Lookup[M](ctx, path)
		return err
	}
}

func TestActorsHavePathsAndCanBeLookedUp(t *testing.T) {
	inWorld(t, func(w *world) {
		var child, grandchild, found ref
		w.rt.Add("svc/1", runtime.Hooks{OnStart: spawn(&child, "child", hooks{start: spawn(&grandchild, "leaf", bare)}.produce)})
		a := w.started(bare)
		equal(w, grandchild.Path(), "svc/1/child/leaf")
		for _, want := range []ref{a, child, grandchild} {
			w.do(ask(a, lookup(&found, want.Path())))
			equal(w, found, want)
			w.do(ask(want, func(ctx context.Context) error {
				equal(w, actors.Self[job](ctx), want)
				equal(w, actors.Self[int](ctx), nil)
				return nil
			}))
		}
		w.fails(ask(a, lookup(new(*actors.Ref[int]), "svc/1/child")), nil, "takes actors_test.job, not int")
		w.do(grandchild.Stop)
		w.fails(ask(a, lookup(&found, "svc/1/child/leaf")), nil, "no actor has that path")
	})
}

func TestAnActorThatAComponentOwnsHasThatComponentsPath(t *testing.T) {
	inWorld(t, func(w *world) {
		var leaf, found ref
		inner := actors.New(hooks{start: spawn(&leaf, "leaf", bare)}.produce)
		w.rt.Add("owner", runtime.Hooks{OnStart: inner.Start})
		a := w.started(bare)
		for path, want := range map[string]ref{"owner": inner, "owner/leaf": leaf} {
			w.do(ask(a, lookup(&found, path)))
			equal(w, found, want)
		}
	})
}

func TestANameIsUniqueAmongLivingSiblings(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(bare)
		w.do(ask(a, spawn(&child, "x", hooks{}.produce)))
		w.do(ask(child, spawn(new(ref), "x", bare)))
		w.fails(ask(a, spawn(new(ref), "x", bare)), nil, `spawn "x"`, "a sibling has that name")
		w.do(ask(a, steps(child.Stop, spawn(&child, "x", bare))))
	})
}

func TestAFailedSpawnLeavesNothingBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		failing := hooks{start: steps(spawn(new(ref), "leaf", hooks{stop: w.note("stop leaf")}.produce), refuse), stop: w.note("never")}
		w.do(ask(a, w.expecting(spawn(new(ref), "x", failing.produce), errBoom)))
		w.saw("stop leaf")
		w.do(ask(a, times(2000, w.expecting(spawn(new(ref), "x", hooks{start: crash}.produce), errBoom))))
		equal(w, w.rt.Components(0)[0].Actors, 1)
	})
}

func TestHooksRunParentsFirstOnTheWayUpAndChildrenFirstOnTheWayDown(t *testing.T) {
	inWorld(t, func(w *world) {
		var b ref
		a := w.started(w.noted("a").produce)
		w.do(ask(a, steps(spawn(&b, "b", w.noted("b").produce), spawn(new(ref), "c", w.noted("c").produce))))
		w.do(ask(b, spawn(new(ref), "b1", w.noted("b1").produce)))
		w.saw("start a", "start b", "start c", "start b1")
		w.do(w.rt.Pause)
		w.saw("pause c", "pause b1", "pause b", "pause a")
		w.do(w.rt.Resume)
		w.saw("resume a", "resume b", "resume b1", "resume c")
		w.do(w.rt.Close)
		w.saw("stop c", "stop b1", "stop b", "stop a")
	})
}

func TestATaskHandsBackItsResultEvenDuringAStop(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{stop: w.note("stop")}.produce)
		w.do(tell(a, task(tell(a, w.note("result")))))
		w.do(tell(a, task(steps(untilStopped, sleep(time.Second), graceful(tell(a, w.note("last result")))))))
		w.takes(time.Second, w.rt.Close)
		w.saw("result", "last result", "stop")
	})
}

func TestAnInstancesContextLastsUntilItsStopIsOver(t *testing.T) {
	inWorld(t, func(w *world) {
		var life context.Context
		alive := func(context.Context) error { return life.Err() }
		a := w.started(hooks{start: func(ctx context.Context) error { life = ctx; return nil }, stop: alive}.produce)
		w.do(w.rt.Pause, alive, w.rt.Resume, tell(a, steps(sleep(time.Second), alive)), w.rt.Close)
		w.is(context.Cause(life), scope.ErrStopping)
	})
}

func TestAnActorStoppedTwiceRunsItsStopHookOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(hooks{stop: w.note("stop a")}.produce)
		w.do(ask(a, spawn(&child, "child", hooks{stop: steps(sleep(time.Second), w.note("stop child"))}.produce)))
		first := w.meanwhile(child.Stop)
		w.takes(time.Second, child.Stop)
		w.do(first, child.Stop, a.Stop, a.Stop)
		equal(w, len(w.rt.Running()), 0)
		w.do(w.rt.Close)
		w.saw("stop child", "stop a")
	})
}

func TestAStopThatWouldWaitForItsCallerIsPending(t *testing.T) {
	inWorld(t, func(w *world) {
		var child, other ref
		a := w.started(hooks{stop: w.note("stop a")}.produce)
		w.do(ask(a, steps(spawn(&child, "child", hooks{stop: w.note("stop child")}.produce), spawn(&other, "other", bare))))
		w.do(tell(child, steps(sleep(time.Second), child.Stop)), tell(child, w.note("queued")), sleep(time.Second))
		w.saw("queued", "stop child")
		w.do(ask(other, w.expecting(a.Stop, runtime.ErrPending)))
		w.saw("stop a")
	})
}

func TestAStoppedActorStartsAgainAtTheSameAddress(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(w.noted("a").produce)
		w.do(w.rt.Stop)
		w.fails(tell(a, nothing), actors.ErrStopped)
		w.do(w.rt.Start, tell(a, w.note("again")))
		w.saw("start a", "stop a", "start a", "again")
	})
}

func TestTheMailOfAnOwnedActorThatCannotStartIsDeadLetters(t *testing.T) {
	inWorld(t, func(w *world) {
		inner := actors.New(hooks{start: refuse}.produce)
		w.do(tell(inner, nothing))
		w.fails(ask(w.started(bare), inner.Start), errBoom)
		w.lost(1, "a", actors.ErrStopped, "boom")
	})
}

func TestAComponentMayOwnAnActorFromNew(t *testing.T) {
	inWorld(t, func(w *world) {
		inner := actors.NewPool(2, actors.RoundRobin[job](), bare)
		w.rt.Add("owner", runtime.Hooks{OnStart: inner.Start, OnStop: steps(inner.Stop, w.note("drained"))})
		for range 2 {
			w.do(w.rt.Start, tell(inner, steps(sleep(time.Second), w.note("handled"))), w.rt.Stop)
			w.saw("handled", "drained")
		}
	})
}

func TestAnActorThatWasCutOffCannotStartUntilItHasReturned(t *testing.T) {
	inWorld(t, func(w *world) {
		a, owned := w.started(bare), actors.New(bare)
		w.do(ask(a, owned.Start), tell(owned, hang))
		w.fails(owned.Stop, context.DeadlineExceeded)
		w.fails(ask(a, owned.Start), nil, "already running")
		w.do(hang, ask(a, owned.Start), ask(owned, nothing))
	})
}

func TestAChildWhoseSpawnerGaveUpIsStoppedOnceItHasStarted(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a, slow := w.started(bare), hooks{start: sleep(2 * time.Second), stop: w.note("stop")}
		w.fails(ask(a, within(time.Second, spawn(&child, "child", slow.produce))), context.DeadlineExceeded)
		w.do(sleep(time.Second))
		w.saw("stop")
	})
}

func TestAChildsStopWithADoneContextStillAwaitsItsDrain(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		w.started(hooks{start: spawn(&child, "child", bare)}.produce)
		w.do(tell(child, sleep(time.Second)))
		w.takes(time.Second, within(0, child.Stop))
	})
}
