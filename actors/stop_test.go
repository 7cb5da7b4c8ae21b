package actors_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAnInstancesContextLastsUntilItsStopIsOver(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var instanceCtx context.Context
		a := addAndStart(t, rt, "a", hooks{
			start: func(ctx context.Context) error {
				instanceCtx = ctx
				return nil
			},
			stop: func(context.Context) error { return instanceCtx.Err() },
		}.produce)
		mustDo(t, rt.Pause)
		check.NoError(t, instanceCtx.Err())
		mustDo(t, rt.Resume)
		mustTell(t, a, func(context.Context) error {
			time.Sleep(time.Second)
			return instanceCtx.Err()
		})
		mustDo(t, rt.Close) // An error from the message or from the stop hook would fail the close.
		wantError(t, context.Cause(instanceCtx), scope.ErrStopping)
	})
}

func TestAnActorStoppedTwiceRunsItsStopHookOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		slowToStop := hooks{stop: func(context.Context) error {
			time.Sleep(time.Second)
			seen.add("stop child")
			return nil
		}}
		a := addAndStart(t, rt, "a", hooks{stop: record(&seen, "stop a")}.produce)
		mustAsk(t, a, spawnInto(&child, "child", slowToStop.produce))

		firstStop := inBackground(child.Stop)
		mustTake(t, time.Second, child.Stop)
		check.NoError(t, <-firstStop)
		mustDo(t, child.Stop)

		mustDo(t, a.Stop)
		mustDo(t, a.Stop)
		equal(t, len(rt.Running()), 0)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "stop child", "stop a")
	})
}

func TestAStopThatWouldWaitForItsCallerIsPending(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child, other ref
		a := addAndStart(t, rt, "a", hooks{stop: record(&seen, "stop a")}.produce)
		mustAsk(t, a, spawnInto(&child, "child", hooks{stop: record(&seen, "stop child")}.produce))
		mustAsk(t, a, spawnInto(&other, "other", jobRunner))

		mustTell(t, child, func(ctx context.Context) error { // The child stops itself.
			time.Sleep(time.Second)
			return child.Stop(ctx)
		})
		mustTell(t, child, record(&seen, "queued"))
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "queued", "stop child")

		mustAsk(t, other, func(ctx context.Context) error { // The other child stops its parent.
			wantError(t, a.Stop(ctx), runtime.ErrPending)
			return nil
		})
		wantNew(t, &seen, "stop a")
	})
}

func TestAStoppedActorStartsAgainAtTheSameAddress(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", recordingHooks(&seen, "a").produce)
		mustDo(t, rt.Stop)
		wantError(t, a.Tell(t.Context(), doNothing), actors.ErrStopped)
		mustDo(t, rt.Start)
		mustTell(t, a, record(&seen, "again"))
		wantNew(t, &seen, "start a", "stop a", "start a", "again")
	})
}

func TestAChildsStopWithADoneContextStillAwaitsItsDrain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child ref
		addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		mustTell(t, child, busyFor(time.Second))
		expired, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		began := time.Now()
		check.NoError(t, child.Stop(expired))
		equal(t, time.Since(began), time.Second)
	})
}
