package actors_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// recordEndOf returns a job that watches target, and adds "ended: " and the reason to a list when target ends.
func recordEndOf(seen *list[string], target ref) job {
	return func(ctx context.Context) error {
		return actors.Watch(ctx, target, func(reason error) job { return record(seen, fmt.Sprint("ended: ", reason)) })
	}
}

func TestAWatcherHearsOfAnEndAndNotOfARestart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var x, y ref
		a := addAndStart(t, rt, "a", jobRunner)
		mustAsk(t, a, spawnInto(&x, "x", jobRunner))
		mustAsk(t, a, spawnInto(&y, "y", jobRunner))
		mustAsk(t, a, recordEndOf(&seen, x))
		mustAsk(t, a, recordEndOf(&seen, y))

		mustCrash(t, x)
		mustAsk(t, x, doNothing)
		wantNew(t, &seen)

		mustDo(t, x.Stop)
		wantNew(t, &seen, "ended: <nil>")
		mustAsk(t, a, recordEndOf(&seen, x)) // The target has ended already.
		wantNew(t, &seen, "ended: <nil>")

		mustDo(t, rt.Close) // The watcher shares this stop with y.
		wantNew(t, &seen)
	})
}

func TestAWatchEndsWithTheWatchingInstance(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner)
		mustAsk(t, a, recordEndOf(&seen, b))
		mustCrash(t, a)
		mustAsk(t, a, doNothing)
		mustDo(t, b.Stop)
		wantNew(t, &seen)
	})
}

func TestAWatcherHearsThatAStopRanOutOfTime(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		mustAsk(t, a, recordEndOf(&seen, child))
		mustTell(t, child, busyFor(time.Hour))
		wantError(t, child.Stop(t.Context()), context.DeadlineExceeded)
		wantNew(t, &seen, "ended: "+scope.ErrStopping.Error()+": out of time: context deadline exceeded")
	})
}

func TestAWatcherWithAFullMailboxStillHears(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(1))
		mustAsk(t, a, recordEndOf(&seen, b))
		mustTell(t, a, busyFor(time.Second))
		mustTell(t, a, record(&seen, "message"))
		mustDo(t, b.Stop)
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "message", "ended: <nil>")
	})
}

func TestUnwatchWithdrawsANoticeEvenIfTheNoticeIsQueued(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := actors.NewGroup(func(int) actors.Actor[job] { return jobRunner() })
		rt.Add("g", g)
		watcher := addAndStart(t, rt, "watcher", jobRunner)
		mustTell(t, watcher, func(ctx context.Context) error {
			for key := range 3 {
				check.NoError(t, actors.Watch(ctx, g.Ref(key), func(error) job { return record(&seen, fmt.Sprint("ended ", key)) }))
			}
			// Key 0 is unwatched before it ends, key 1 after it has ended, and key 2 not at all.
			check.NoError(t, actors.Unwatch(ctx, g.Ref(0)), g.Ref(0).Stop(ctx), g.Ref(1).Stop(ctx), g.Ref(2).Stop(ctx))
			return watcher.Tell(ctx, func(ctx context.Context) error { return actors.Unwatch(ctx, g.Ref(1)) })
		})
		wantNew(t, &seen, "ended 2")
	})
}
