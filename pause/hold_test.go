package pause_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { pausetest.Main(m) }

func TestAComponentRunsOnlyWhenNoHoldCoversIt(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	w := new(pausetest.Worker)
	rt.Add("worker", w)
	rt.Add("heartbeat", runtime.Hooks{}, runtime.NotPauseable())
	check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "background"), rt.Hold(ctx, "offline"), rt.Hold(ctx, "offline"))
	if holds := rt.Holds(); len(holds) != 2 || holds[0].Reason != "background" || holds[1].Reason != "offline" {
		t.Errorf("holds: %v", holds)
	}
	check.NoError(t, rt.Release(ctx, "background"), rt.Release(ctx, "unknown"), rt.Resume(ctx), rt.Restart(ctx), rt.StartAll(ctx))
	pausetest.ExpectRunning(t, rt, "heartbeat")
	check.NoError(t, rt.Release(ctx, "offline"))
	pausetest.ExpectRunning(t, rt, "heartbeat", "worker")
	if w.Starts.Load() != 2 || !rt.IsRunning() {
		t.Errorf("%d starts; %s", w.Starts.Load(), rt.Why())
	}
}

func TestHoldSetBeforeStartKeepsComponentsFromStarting(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	w := new(pausetest.Worker)
	rt.Add("worker", w)
	check.NoError(t, rt.Hold(ctx, "follower"), rt.Start(ctx))
	if w.Starts.Load() != 0 || rt.IsRunning() {
		t.Error("the worker or the runtime started under a hold")
	}
	check.NoError(t, rt.Release(ctx, "follower"))
	pausetest.ExpectRunning(t, rt, "worker")
}

func TestHoldCanCoverOneGroup(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	rt.Add("feed", runtime.Hooks{}, runtime.Group("network"))
	rt.Add("sync", runtime.Hooks{}, runtime.Group("network", "battery"))
	rt.Add("editor", runtime.Hooks{})
	check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "offline", pause.Only("network")), rt.Hold(ctx, "low", pause.Only("battery")))
	pausetest.ExpectRunning(t, rt, "editor")
	if !rt.IsRunning() {
		t.Error(rt.Why())
	}
	check.NoError(t, rt.Release(ctx, "offline"))
	pausetest.ExpectRunning(t, rt, "editor", "feed")
}

func TestMistakenHoldIsRefusedAndDoesNotStand(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	check.NoError(t, rt.Start(ctx))
	for want, err := range map[string]error{
		"needs a reason": rt.Hold(ctx, ""),
		"nil":            rt.Hold(ctx, "r", nil),
		"names nothing":  rt.Hold(ctx, "r", pause.Only()),
		`"nobody"`:       rt.Hold(ctx, "r", pause.Only("nobody")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if len(rt.Holds()) > 0 {
		t.Errorf("holds: %v", rt.Holds())
	}
}

// newCountingActor returns an actor that adds 1 to handled for each message.
func newCountingActor(handled *atomic.Int64, opts ...actors.Option) *actors.Ref[int] {
	count := func(context.Context, int) error {
		handled.Add(1)
		return nil
	}
	return actors.New(func() actors.Actor[int] { return actors.Func[int](count) }, opts...)
}

func TestCloseDrainsWaitingMessagesUnlessTheHoldIsStrict(t *testing.T) {
	for _, strict := range []bool{false, true} {
		rt := pausetest.CloseAtEnd(t, runtime.New())
		ctx := t.Context()
		db := new(pausetest.Worker)
		var handled atomic.Int64
		ledger := newCountingActor(&handled)
		rt.Add("db", db)
		rt.Add("ledger", ledger)
		var opts []pause.Option
		wantHandled, wantStarts := int64(2), int64(2)
		if strict {
			opts, wantHandled, wantStarts = append(opts, pause.Strict()), 0, 1
		}
		check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "follower", opts...), ledger.Tell(ctx, 1), ledger.Tell(ctx, 2))
		err := rt.Close(ctx)
		if (err != nil) != strict || handled.Load() != wantHandled || db.Starts.Load() != wantStarts || db.Up.Load() {
			t.Errorf("strict %v: Close: %v; %d handled, %d starts of the db", strict, err, handled.Load(), db.Starts.Load())
		}
	}
}

func TestSenderThatWaitsOnAPausedMailboxDoesNotHoldUpClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := pausetest.CloseAtEnd(t, runtime.New())
		ctx := t.Context()
		var handled atomic.Int64
		ledger := newCountingActor(&handled, actors.Capacity(1))
		var request sync.WaitGroup
		rt.Add("ledger", ledger)
		rt.Add("api", runtime.Hooks{OnStop: func(context.Context) error { request.Wait(); return nil }}, runtime.NotPauseable())
		check.NoError(t, rt.Start(ctx), rt.Pause(ctx), ledger.Tell(ctx, 1))
		request.Go(func() { _ = ledger.Tell(ctx, 2) })
		synctest.Wait()
		if err := rt.Close(ctx); err != nil || handled.Load() != 2 {
			t.Errorf("Close: %v; %d handled", err, handled.Load())
		}
	})
}

func TestABurstOfHoldsAndReleasesEndsAsTheLastAsksWithoutACycleForEach(t *testing.T) {
	for requests, wantStarts := range map[int]int64{100: 2, 101: 1} {
		synctest.Test(t, func(t *testing.T) {
			rt := pausetest.CloseAtEnd(t, runtime.New())
			ctx := t.Context()
			w := new(pausetest.Worker)
			w.OnStop = pausetest.Sleeps(time.Second)
			rt.Add("worker", w)
			check.NoError(t, rt.Start(ctx))
			errs := make([]error, requests)
			var burst sync.WaitGroup
			for i := range requests {
				burst.Go(func() {
					if i%2 == 0 {
						errs[i] = rt.Hold(ctx, "background")
					} else {
						errs[i] = rt.Release(ctx, "background")
					}
				})
				synctest.Wait()
			}
			burst.Wait()
			check.NoError(t, errs...)
			if w.Starts.Load() != wantStarts || rt.IsRunning() != (requests%2 == 0) {
				t.Errorf("after %d requests: %d starts; %q", requests, w.Starts.Load(), rt.Why())
			}
		})
	}
}

func TestReleaseNeverOverridesAPauseAStopOrAClose(t *testing.T) {
	for name, down := range map[string]func(*runtime.Runtime, context.Context) error{
		"Pause": (*runtime.Runtime).Pause, "Stop": (*runtime.Runtime).Stop, "Close": (*runtime.Runtime).Close,
	} {
		rt := pausetest.CloseAtEnd(t, runtime.New())
		ctx := t.Context()
		rt.Add("worker", runtime.Hooks{})
		check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "background"), down(rt, ctx))
		err := rt.Release(ctx, "background")
		if len(rt.Running()) > 0 || rt.IsRunning() || errors.Is(err, runtime.ErrClosed) != (name == "Close") {
			t.Errorf("after %s: Release: %v; running %q", name, err, rt.Running())
		}
	}
}

func TestResumeThatFailsIsReportedAndCanBeTriedAgain(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	noRoute := errors.New("no route")
	rt.Add("cache", runtime.Hooks{})
	rt.Add("feed", runtime.Hooks{OnStart: pausetest.FailsAtCall(2, noRoute)})
	check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "offline"))
	if err := rt.Release(ctx, "offline"); !errors.Is(err, noRoute) || !strings.Contains(rt.Why(), "resume") {
		t.Errorf("Release: %v; why: %s", err, rt.Why())
	}
	pausetest.ExpectRunning(t, rt)
	check.NoError(t, rt.Release(ctx, "offline"))
	pausetest.ExpectRunning(t, rt, "cache", "feed")
}

func TestTheRuntimeSaysWhyItIsNotRunning(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	got := []string{rt.Why()}
	hold := func(ctx context.Context) error { return rt.Hold(ctx, "offline") }
	for _, step := range []func(context.Context) error{rt.Start, hold, rt.Pause, rt.Stop, rt.Close} {
		check.NoError(t, step(ctx))
		got = append(got, rt.Why())
	}
	want := []string{"not started", "", `paused: held for "offline"`, `paused: Pause was called, held for "offline"`, "stopped", "closed"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCodeThatIsNotPauseableCanWaitForTheResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := pausetest.CloseAtEnd(t, runtime.New())
		ctx := t.Context()
		check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "offline"))
		began := time.Now()
		time.AfterFunc(time.Hour, func() { _ = rt.Release(ctx, "offline") })
		if err := rt.AwaitRunning(ctx); err != nil || time.Since(began) != time.Hour {
			t.Errorf("%v after %v", err, time.Since(began))
		}
		check.NoError(t, rt.Pause(ctx))
		time.AfterFunc(time.Hour, func() { _ = rt.Close(ctx) })
		if err := rt.AwaitRunning(ctx); !errors.Is(err, runtime.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestOnlyGivenTwiceCoversBoth(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	for _, name := range []string{"feed", "sync", "editor"} {
		rt.Add(name, runtime.Hooks{})
	}
	check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "offline", pause.Only("feed"), pause.Only("sync")))
	pausetest.ExpectRunning(t, rt, "editor")
}
