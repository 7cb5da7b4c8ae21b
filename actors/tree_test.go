package actors_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestANameIsUniqueAmongLivingSiblings(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child, grandchild, twin ref
		a := addAndStart(t, rt, "a", jobRunner)
		mustAsk(t, a, spawnInto(&child, "x", hooks{}.produce))
		mustAsk(t, child, spawnInto(&grandchild, "x", jobRunner))
		check.ErrorContains(t, ask(t.Context(), a, spawnInto(&twin, "x", jobRunner)), `spawn "x"`, "a sibling has that name")
		mustAsk(t, a, func(ctx context.Context) error { // The name is free as soon as Stop returns.
			if err := child.Stop(ctx); err != nil {
				return err
			}
			_, err := actors.Spawn(ctx, "x", jobRunner)
			return err
		})
	})
}

func TestAFailedSpawnLeavesNothingBehind(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		a := addAndStart(t, rt, "a", jobRunner)
		failing := hooks{
			start: func(ctx context.Context) error {
				_, err := actors.Spawn(ctx, "leaf", hooks{stop: record(&seen, "stop leaf")}.produce)
				equal(t, err, nil)
				return errBoom
			},
			stop: record(&seen, "never"),
		}
		wantError(t, ask(t.Context(), a, spawnInto(&child, "x", failing.produce)), errBoom)
		wantNew(t, &seen, "stop leaf")

		mustAsk(t, a, func(ctx context.Context) error {
			for range 2000 {
				_, err := actors.Spawn(ctx, "x", hooks{start: panicBoom}.produce)
				wantError(t, err, errBoom)
			}
			return nil
		})
		equal(t, rt.Components(0)[0].Actors, 1)
	})
}

func TestAChildWhoseSpawnerGaveUpIsStoppedOnceItHasStarted(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		slow := hooks{start: busyFor(2 * time.Second), stop: record(&seen, "stop")}
		err := ask(t.Context(), a, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := actors.Spawn(ctx, "child", slow.produce)
			return err
		})
		wantError(t, err, context.DeadlineExceeded)
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "stop")
	})
}

func TestHooksRunParentsFirstOnTheWayUpAndChildrenFirstOnTheWayDown(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var b, c, b1 ref
		a := addAndStart(t, rt, "a", recordingHooks(&seen, "a").produce)
		mustAsk(t, a, spawnInto(&b, "b", recordingHooks(&seen, "b").produce))
		mustAsk(t, a, spawnInto(&c, "c", recordingHooks(&seen, "c").produce))
		mustAsk(t, b, spawnInto(&b1, "b1", recordingHooks(&seen, "b1").produce))
		wantNew(t, &seen, "start a", "start b", "start c", "start b1")
		mustDo(t, rt.Pause)
		wantNew(t, &seen, "pause c", "pause b1", "pause b", "pause a")
		mustDo(t, rt.Resume)
		wantNew(t, &seen, "resume a", "resume b", "resume b1", "resume c")
		mustDo(t, rt.Close)
		wantNew(t, &seen, "stop c", "stop b1", "stop b", "stop a")
	})
}

func TestADeepTreeEndsFromTheBottom(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var want []string
		deepest := addAndStart(t, rt, "a", jobRunner)
		for depth := range 2000 {
			name := strconv.Itoa(depth)
			mustAsk(t, deepest, spawnInto(&deepest, name, hooks{stop: record(&seen, name)}.produce))
			want = append(want, name)
		}
		slices.Reverse(want)
		mustDo(t, rt.Close)
		wantNew(t, &seen, want...)
	})
}

func TestAComponentMayOwnAnActorFromNew(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		owned := actors.NewPool(2, actors.RoundRobin[job](), jobRunner)
		rt.Add("owner", runtime.Hooks{OnStart: owned.Start, OnStop: func(ctx context.Context) error {
			err := owned.Stop(ctx)
			seen.add("drained")
			return err
		}})
		for range 2 {
			mustDo(t, rt.Start)
			mustTell(t, owned, func(context.Context) error {
				time.Sleep(time.Second)
				seen.add("handled")
				return nil
			})
			mustDo(t, rt.Stop)
			wantNew(t, &seen, "handled", "drained")
		}
	})
}
