package actors_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

var errNoConnection = errors.New("no connection")

// failsOnce returns an actor whose start with that number fails, counting from 1
// over all its instances. It adds its messages to handled.
func failsOnce(failingStart int32, handled *list[int]) script[int] {
	var starts atomic.Int32
	return script[int]{
		start: func(context.Context) error {
			if starts.Add(1) == failingStart {
				return errNoConnection
			}
			return nil
		},
		receive: func(_ context.Context, n int) error {
			handled.add(n)
			return nil
		},
	}
}

// poolThatFailsOnce returns a pool of three such actors.
func poolThatFailsOnce(failingStart int32, handled *list[int]) *actors.Ref[int] {
	return actors.NewPool(3, actors.RoundRobin[int](), failsOnce(failingStart, handled).produce)
}

func TestPoolThatCannotStartKeepsItsMessagesForTheNextStart(t *testing.T) {
	for failingStart := int32(1); failingStart <= 3; failingStart++ {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			ctx, handled := context.Background(), new(list[int])
			pool := poolThatFailsOnce(failingStart, handled)
			rt.Add("pool", pool, runtime.Manual())
			check.NoError(t, rt.Start(ctx))
			for n := range 3 {
				check.NoError(t, pool.Tell(ctx, n))
			}

			wantError(t, rt.StartComponent(ctx, "pool"), errNoConnection)
			equal(t, len(handled.all()), 0)
			check.NoError(t, pool.Tell(ctx, 3), rt.StartComponent(ctx, "pool"), rt.Close(ctx))
			equal(t, len(handled.all()), 4)
		})
	}
}

func TestCloseReportsTheMessagesOfAPoolThatCouldNotStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		ctx := context.Background()
		pool := poolThatFailsOnce(1, new(list[int]))
		rt.Add("pool", pool)
		check.NoError(t, pool.Tell(ctx, 7))
		wantError(t, rt.Start(ctx), errNoConnection)

		if err := rt.ExpectFailure(); !strings.Contains(err.Error(), "1 message(s) became dead letters") {
			t.Errorf("the close hid the lost message: %v", err)
		}
		equal(t, rt.ExpectDeadLetter().Message, any(7))
	})
}

func TestCloseReportsTheMessagesOfAPoolThatItsOwnerCouldNotStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		ctx := context.Background()
		pool := poolThatFailsOnce(1, new(list[int]))
		rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
			wantError(t, pool.Start(ctx), errNoConnection)
			return nil
		}})
		check.NoError(t, pool.Tell(ctx, 7), rt.Start(ctx))
		wantError(t, pool.Tell(ctx, 8), actors.ErrStopped)

		check.ErrorContains(t, rt.Close(ctx), "1 message(s) became dead letters")
		_ = rt.ExpectFailure()
		letter := rt.ExpectDeadLetter()
		equal(t, letter.Message, any(7))
		wantError(t, letter.Reason, errNoConnection)
	})
}

func TestPoolThatItsOwnerCannotStartFailsTheAsksThatWaitForRoom(t *testing.T) {
	const workers, capacity, askers = 8, 64, 8*64 + 8
	for range 30 { // a sender that waits races with the pool's end
		synctest.Test(t, func(t *testing.T) {
			rt, failed := newSilentRuntime(), new(list[error])
			pool := actors.NewPool(workers, actors.RoundRobin[question](), script[question]{start: func(context.Context) error {
				time.Sleep(time.Second)
				return errNoConnection
			}}.produce, actors.Capacity(capacity))
			for range askers {
				go func() {
					_, err := askText(t.Context(), pool, "")
					failed.add(err)
				}()
			}
			rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
				wantError(t, pool.Start(ctx), errNoConnection)
				return nil
			}})

			mustDo(t, rt.Start)
			equal(t, len(failed.all()), askers)
			wantError(t, errors.Join(failed.all()...), actors.ErrStopped)
			mustDo(t, rt.Close)
		})
	}
}

func TestPoolAcceptsMessagesWhileItsFailedStartIsUndone(t *testing.T) {
	const senders = 20
	for range 200 { // a sender that waits for a worker's stop races with the end of the start
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			ctx, handled := context.Background(), new(list[int])
			worker := failsOnce(2, handled)
			worker.stop = busyFor(time.Second)
			pool := actors.NewPool(2, actors.ByKey(func(n int) int { return n }), worker.produce)
			rt.Add("pool", pool, runtime.Manual())
			check.NoError(t, rt.Start(ctx))

			starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "pool") })
			var tells []<-chan error
			for n := range senders {
				tells = append(tells, inBackground(func(ctx context.Context) error { return pool.Tell(ctx, n) }))
			}
			wantError(t, <-starting, errNoConnection)
			for _, told := range tells {
				check.NoError(t, <-told)
			}
			check.NoError(t, rt.StartComponent(ctx, "pool"), rt.Close(ctx))
			equal(t, len(handled.all()), senders)
		})
	}
}

// actorAndPool makes a component of each kind that has a start of its own.
var actorAndPool = map[string]func(produce func() actors.Actor[int]) *actors.Ref[int]{
	"actor": func(produce func() actors.Actor[int]) *actors.Ref[int] { return actors.New(produce) },
	"pool": func(produce func() actors.Actor[int]) *actors.Ref[int] {
		return actors.NewPool(3, actors.RoundRobin[int](), produce)
	},
}

func TestStartThatTimesOutKeepsTheMessagesForTheNextStart(t *testing.T) {
	for kind, newComponent := range actorAndPool {
		t.Run(kind, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				ctx, handled := context.Background(), new(list[int])
				var starts atomic.Int32
				actor := failsOnce(0, handled)
				actor.start = func(ctx context.Context) error {
					if starts.Add(1) > 1 {
						return nil
					}
					<-ctx.Done()
					time.Sleep(time.Millisecond) // as a dial takes a moment to give up
					return ctx.Err()
				}
				a := newComponent(actor.produce)
				rt.Add("a", a, runtime.Manual())
				check.NoError(t, rt.Start(ctx), a.Tell(ctx, 1), a.Tell(ctx, 2), a.Tell(ctx, 3))

				short, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				wantError(t, rt.StartComponent(short, "a"), context.DeadlineExceeded)
				check.NoError(t, rt.StartComponent(ctx, "a"), rt.Close(ctx))
				equal(t, len(handled.all()), 3)
			})
		})
	}
}

func TestStartThatHangsIsNamedAndItsMessagesAreReported(t *testing.T) {
	for kind, newComponent := range actorAndPool {
		t.Run(kind, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				ctx := context.Background()
				a := newComponent(script[int]{start: busyFor(time.Hour)}.produce)
				rt.Add("a", a)
				check.NoError(t, a.Tell(ctx, 7))

				began := time.Now()
				err := rt.Start(ctx)
				equal(t, time.Since(began), 11*time.Second)
				wantError(t, err, context.DeadlineExceeded, `start "a"`, "still running")
				if straggler, _ := errors.AsType[*phases.Error](err); !strings.Contains(straggler.Stack, "busyFor") {
					t.Errorf("the stack lacks the start hook:\n%s", straggler.Stack)
				}
				check.ErrorContains(t, rt.ExpectFailure(), "1 message(s) became dead letters")
				equal(t, rt.ExpectDeadLetter().Message, any(7))
			}, runtime.WithStartTimeout(time.Second))
		})
	}
}
