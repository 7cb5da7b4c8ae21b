package actors_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// startWithinASecond is a job that starts a child, and gives up after a second.
func startWithinASecond(child *actors.Ref[int]) job {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return child.Start(ctx)
	}
}

// slowAtFirst returns an actor whose first start hook is first, and whose later ones succeed at once.
func slowAtFirst(first job, handled *list[int]) script[int] {
	var starts atomic.Int32
	behaviour := failsOnce(0, handled)
	behaviour.start = func(ctx context.Context) error {
		if starts.Add(1) > 1 {
			return nil
		}
		return first(ctx)
	}
	return behaviour
}

func TestStartThatTimesOutKeepsItsTellsForARetry(t *testing.T) {
	for name, first := range map[string]job{
		"gives up":    func(ctx context.Context) error { return sleepUnlessCancelled(ctx, time.Hour) },
		"starts late": busyFor(3 * time.Second),
		"fails late":  func(context.Context) error { time.Sleep(3 * time.Second); return errNoConnection },
	} {
		for kind, newChild := range childKinds {
			t.Run(name+", "+kind, func(t *testing.T) {
				onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
					handled := new(list[int])
					child := newChild(slowAtFirst(first, handled).produce)
					check.NoError(t, child.Tell(t.Context(), 1), child.Tell(t.Context(), 2))
					owner := addAndStart(t, rt, "owner", jobRunner)

					wantError(t, ask(t.Context(), owner, startWithinASecond(child)), context.DeadlineExceeded)
					wantItems(t, handled)
					mustAsk(t, owner, child.Start)
					wantItems(t, handled, 1, 2)
				})
			})
		}
	}
}

func TestStopThatFollowsATimeoutDoesNotEndTheNextStart(t *testing.T) {
	for range 200 { // the retry races with the end of that stop
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			handled := new(list[int])
			child := actors.New(slowAtFirst(busyFor(3*time.Second), handled).produce)
			rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
				wantError(t, startWithinASecond(child)(ctx), context.DeadlineExceeded)
				time.Sleep(2 * time.Second)
				return child.Start(ctx)
			}})
			mustDo(t, rt.Start)
			synctest.Sleep(time.Minute)
			mustTell(t, child, 7)
			wantItems(t, handled, 7)
		})
	}
}

func TestTellsOfAChildWhoseStartIsRefusedAreReportedWhenItsOwnerEnds(t *testing.T) {
	for kind, newChild := range childKinds {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt, child := newSilentRuntime(), newChild(failsOnce(0, new(list[int])).produce)
				mustTell(t, child, 7)
				rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
					<-ctx.Done()
					return child.Start(ctx)
				}})
				inBackground(rt.Start)
				check.ErrorContains(t, rt.Close(t.Context()), "1 message(s) became dead letters")
				wantError(t, child.Tell(t.Context(), 8), actors.ErrStopped)
			})
		})
	}
}

func TestChildWhoseStartWasRefusedOutlivesThatOwnerUnderAnother(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		handled := new(list[int])
		child := actors.New(failsOnce(0, handled).produce)
		mustTell(t, child, 1)
		former, latest := addActor(rt, "former", jobRunner), addAndStart(t, rt, "latest", jobRunner)
		wantError(t, ask(t.Context(), former, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			return child.Start(ctx)
		}), context.Canceled)

		mustAsk(t, latest, child.Start)
		mustDo(t, former.Stop)
		mustTell(t, child, 2)
		wantItems(t, handled, 1, 2)
	})
}
