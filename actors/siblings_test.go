package actors_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAStrategySaysWhichSiblingsRestart(t *testing.T) {
	for name, c := range map[string]struct {
		strategy phases.Strategy
		want     []string // The siblings are x, y and z, and y crashes.
	}{
		"one for one":  {phases.OneForOne, []string{"stop y", "start y"}},
		"rest for one": {phases.RestForOne, []string{"stop y", "start y", "stop z", "start z"}},
		"one for all":  {phases.OneForAll, []string{"stop x", "start x", "stop y", "start y", "stop z", "start z"}},
	} {
		policy := phases.Policy{Strategy: c.strategy}
		t.Run(name+" among children", func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				var y ref
				addAndStart(t, rt, "a", hooks{start: func(ctx context.Context) error {
					_, errX := actors.Spawn(ctx, "x", recordingHooks(&seen, "x").produce)
					spawned, errY := actors.Spawn(ctx, "y", recordingHooks(&seen, "y").produce, actors.Supervise(policy))
					_, errZ := actors.Spawn(ctx, "z", recordingHooks(&seen, "z").produce)
					y = spawned
					return errors.Join(errX, errY, errZ)
				}}.produce)
				wantNew(t, &seen, "start x", "start y", "start z")
				mustCrash(t, y)
				synctest.Sleep(time.Second)
				wantNewInAnyOrder(t, &seen, c.want...)
			})
		})
		t.Run(name+" among components", func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				y := actors.New(recordingHooks(&seen, "y").produce, actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
				addActor(rt, "x", recordingHooks(&seen, "x").produce)
				rt.Add("y", y, runtime.Supervise(policy))
				addAndStart(t, rt, "z", recordingHooks(&seen, "z").produce)
				wantNew(t, &seen, "start x", "start y", "start z")
				mustCrash(t, y)
				synctest.Sleep(time.Second)
				wantNewInAnyOrder(t, &seen, c.want...)
			})
		})
	}
}

func TestSiblingsThatRestartTogetherComeBackInTheirFirstOrder(t *testing.T) {
	for name, c := range map[string]struct {
		strategy     phases.Strategy
		crashes      int
		failedStarts int32 // Sibling 0 fails to start this many times after the crash.
		want         []int
	}{
		"rest for one":                      {phases.RestForOne, 1, 0, []int{1, 2}},
		"one for all":                       {phases.OneForAll, 2, 0, []int{0, 1, 2}},
		"when the first is slow to succeed": {phases.RestForOne, 0, 3, []int{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var started list[int]
				var failedStarts atomic.Int32
				sibling := func(i int) hooks {
					return hooks{start: func(context.Context) error {
						time.Sleep(time.Duration(2-i) * time.Second) // Started together, the siblings would finish in reverse.
						if i == 0 && failedStarts.Add(-1) >= 0 {
							return errBoom
						}
						started.add(i)
						return nil
					}}
				}
				policy := actors.Supervise(phases.Policy{Strategy: c.strategy})
				siblings := make([]ref, 3)
				addAndStart(t, rt, "parent", hooks{start: func(ctx context.Context) (err error) {
					for i := range siblings {
						if siblings[i], err = actors.Spawn(ctx, fmt.Sprint(i), sibling(i).produce, policy); err != nil {
							return err
						}
					}
					return nil
				}}.produce)
				failedStarts.Store(c.failedStarts)
				mustCrash(t, siblings[c.crashes])
				synctest.Sleep(time.Minute)
				wantItems(t, &started, append([]int{0, 1, 2}, c.want...)...)
			})
		})
	}
}

func TestASiblingThatAnEarlierSiblingWaitsForStartsOutOfOrder(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var first, second ref
		oneForAll := actors.Supervise(phases.Policy{Strategy: phases.OneForAll})
		addAndStart(t, rt, "parent", hooks{start: func(ctx context.Context) (err error) {
			if first, err = actors.Spawn(ctx, "first", jobRunner, oneForAll); err != nil {
				return err
			}
			second, err = actors.Spawn(ctx, "second", jobRunner, oneForAll)
			return err
		}}.produce)
		began := time.Now()
		mustAsk(t, first, func(ctx context.Context) error {
			wantError(t, ask(ctx, second, panicBoom), errBoom)
			time.Sleep(time.Second)
			return ask(ctx, second, doNothing)
		})
		equal(t, time.Since(began), time.Second)
	})
}
