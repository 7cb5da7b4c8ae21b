package actors_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// A slowStart is an actor, or a pool of three, of which one start takes three seconds.
type slowStart struct {
	kind          string
	number        int32 // of the slow start, counting from 1
	ignoresCancel bool
}

var slowStarts = map[string]slowStart{
	"actor":               {"actor", 1, false},
	"actor starts late":   {"actor", 1, true},
	"first worker":        {"pool", 1, false},
	"second worker":       {"pool", 2, false},
	"last worker is late": {"pool", 3, true},
}

const backlog = 12

// add adds the component as "a" with a backlog, and starts the runtime without it.
func (s slowStart) add(t *testing.T, rt *runtimetest.Runtime) (handled *list[int]) {
	handled = new(list[int])
	var starts atomic.Int32
	a := actorAndPool[s.kind](script[int]{
		start: func(ctx context.Context) error {
			if starts.Add(1) != s.number {
				return nil
			} else if s.ignoresCancel {
				ctx = context.Background()
			}
			return sleepUnlessCancelled(ctx, 3*time.Second)
		},
		receive: func(ctx context.Context, n int) error {
			err := sleepUnlessCancelled(ctx, 400*time.Millisecond)
			if err == nil {
				handled.add(n)
			}
			return err
		},
	}.produce)
	rt.Add("a", a, runtime.Manual())
	mustDo(t, rt.Start)
	for n := range backlog {
		mustTell(t, a, n)
	}
	return handled
}

func TestStrictHoldDuringAStartKeepsTheMessagesForTheRelease(t *testing.T) {
	for name, s := range slowStarts {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				ctx, handled := context.Background(), s.add(t, rt)
				starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "a") })
				synctest.Sleep(time.Second)
				check.NoError(t, rt.Hold(ctx, "follower", pause.Strict()), <-starting, rt.Release(ctx, "follower"))
				synctest.Sleep(time.Minute)
				equal(t, len(handled.all()), backlog)
			})
		})
	}
}

func TestCancelledStartHandlesNoMessageWithItsDeadContext(t *testing.T) {
	for name, s := range slowStarts {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				ctx, handled := context.Background(), s.add(t, rt)
				short, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				wantError(t, rt.StartComponent(short, "a"), context.DeadlineExceeded)
				check.NoError(t, rt.StartComponent(ctx, "a"), rt.Close(ctx))
				equal(t, len(handled.all()), backlog)
			})
		})
	}
}

func TestCloseDuringAStartReportsTheWholeBacklog(t *testing.T) {
	for name, s := range slowStarts {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				s.add(t, rt)
				starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "a") })
				synctest.Sleep(time.Second)
				check.ErrorContains(t, rt.Close(context.Background()), "12 message(s) became dead letters")
				wantError(t, <-starting, context.Canceled)
				_ = rt.ExpectFailure()
				for range backlog {
					wantError(t, rt.ExpectDeadLetter().Reason, actors.ErrStopped)
				}
			})
		})
	}
}

func TestChildWhoseStarterGivesUpDoesNotRunOn(t *testing.T) {
	for kind, newChild := range actorAndPool {
		t.Run(kind, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				child := newChild(script[int]{start: busyFor(2 * time.Second)}.produce)
				parent := addAndStart(t, rt, "parent", jobRunner)
				mustAsk(t, parent, func(ctx context.Context) error {
					short, cancel := context.WithTimeout(ctx, time.Second)
					defer cancel()
					wantError(t, child.Start(short), context.DeadlineExceeded)
					return nil
				})
				synctest.Sleep(time.Minute)
				wantError(t, child.Tell(context.Background(), 1), actors.ErrStopped)
				mustAsk(t, parent, child.Start)
			})
		})
	}
}

func TestWorkerThatAsksItsOwnPoolInOnStartGetsAnErrorAtOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var pool ref
		pool = actors.NewPool(3, actors.ByKey(func(job) int { return 0 }), hooks{start: func(ctx context.Context) error {
			wantError(t, ask(ctx, pool, doNothing), actors.ErrDeadlock)
			return nil
		}}.produce)
		rt.Add("pool", pool)
		mustTake(t, 0, rt.Start)
	})
}
