package actors_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

var errNoConnection = errors.New("no connection")

// poolThatFailsOnce returns a pool of three workers, in which the start with
// that number fails. The workers add their messages to handled.
func poolThatFailsOnce(failingStart int32, handled *list[int]) *actors.Ref[int] {
	var starts atomic.Int32
	return actors.NewPool(3, actors.RoundRobin[int](), script[int]{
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
	}.produce)
}

func TestPoolThatCannotStartKeepsItsMessagesForTheNextStart(t *testing.T) {
	for failingStart := int32(1); failingStart <= 3; failingStart++ {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			ctx, handled := context.Background(), new(list[int])
			pool := poolThatFailsOnce(failingStart, handled)
			rt.Add("pool", pool, runtime.Manual())
			must(t, rt.Start(ctx))
			for n := range 3 {
				must(t, pool.Tell(ctx, n))
			}

			wantError(t, rt.StartComponent(ctx, "pool"), errNoConnection)
			equal(t, len(handled.all()), int(failingStart-1))
			must(t, pool.Tell(ctx, 3), rt.StartComponent(ctx, "pool"), rt.Close(ctx))
			equal(t, len(handled.all()), 4)
		})
	}
}

func TestCloseReportsTheMessagesOfAPoolThatCouldNotStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		ctx := context.Background()
		pool := poolThatFailsOnce(1, new(list[int]))
		rt.Add("pool", pool)
		must(t, pool.Tell(ctx, 7))
		wantError(t, rt.Start(ctx), errNoConnection)

		if err := rt.ExpectFailure(); !strings.Contains(err.Error(), "1 message(s) became dead letters") {
			t.Errorf("the close hid the lost message: %v", err)
		}
		equal(t, rt.ExpectDeadLetter().Message, any(7))
	})
}

func TestPoolThatItsOwnerCannotStartReportsItsMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		ctx := context.Background()
		pool := poolThatFailsOnce(1, new(list[int]))
		rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
			wantError(t, pool.Start(ctx), errNoConnection)
			return nil
		}})
		must(t, pool.Tell(ctx, 7), rt.Start(ctx))

		letter := rt.ExpectDeadLetter()
		equal(t, letter.Message, any(7))
		wantError(t, letter.Reason, errNoConnection)
		wantError(t, pool.Tell(ctx, 8), actors.ErrStopped)
	})
}
