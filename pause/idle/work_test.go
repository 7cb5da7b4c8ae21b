package idle_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/idle"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// A job is a message that says how it is to be handled.
type job func(context.Context) error

func newWorker() *actors.Ref[job] {
	return actors.New(func() actors.Actor[job] {
		return actors.Func[job](func(ctx context.Context, j job) error { return j(ctx) })
	})
}

func TestTheRuntimeFallsAsleepOnlyWhenWorkIsOver(t *testing.T) {
	const quiet, long = time.Minute, 10 * time.Minute
	var pingPong func(a, b *actors.Ref[job], left time.Duration) job
	pingPong = func(a, b *actors.Ref[job], left time.Duration) job {
		return func(ctx context.Context) error {
			if left == 0 {
				return nil
			}
			time.Sleep(time.Second)
			return b.Tell(ctx, pingPong(b, a, left-time.Second))
		}
	}
	for name, c := range map[string]struct {
		begin func(a, b *actors.Ref[job]) job
		awake time.Duration
	}{
		"a long message":                  {func(_, _ *actors.Ref[job]) job { return pausetest.Sleeps(long) }, long},
		"messages that go back and forth": {func(a, b *actors.Ref[job]) job { return pingPong(a, b, long) }, long},
		"a message's task": {func(_, _ *actors.Ref[job]) job {
			return func(ctx context.Context) error { return scope.Go(ctx, "export", pausetest.Sleeps(long)) }
		}, long},
		"but not ticks, though they send messages": {func(_, b *actors.Ref[job]) job {
			return func(ctx context.Context) error {
				return actors.Every(ctx, "poll", time.Second, job(func(ctx context.Context) error { return b.Tell(ctx, pausetest.Sleeps(time.Millisecond)) }))
			}
		}, quiet},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := pausetest.CloseAtEnd(t, runtime.New())
				a := newWorker()
				b := newWorker()
				rt.Add("a", a)
				rt.Add("b", b)
				rt.Add("idle", idle.New(rt, quiet))
				check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), c.begin(a, b)))
				time.Sleep(c.awake - time.Second)
				pausetest.ExpectRunning(t, rt, "a", "b", "idle")
				time.Sleep(2 * time.Second)
				pausetest.ExpectRunning(t, rt, "idle")
			})
		})
	}
}

func TestAScheduledRunInProgressPutsOffTheSleepAndResetsNoQuietTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var finished atomic.Int32
		rt := pausetest.CloseAtEnd(t, runtime.New())
		rt.Add("report", runtime.Func(schedule.Every(50*time.Second, func(ctx context.Context) error {
			if pausetest.Sleeps(40*time.Second)(ctx) == nil {
				finished.Add(1)
			}
			return nil
		})))
		rt.Add("idle", idle.New(rt, time.Minute))
		check.NoError(t, rt.Start(t.Context()))
		time.Sleep(91 * time.Second)
		pausetest.ExpectRunning(t, rt, "idle")
		if n := finished.Load(); n != 1 {
			t.Errorf("%d runs finished, want 1", n)
		}
	})
}
