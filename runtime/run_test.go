package runtime_test

import (
	"context"
	"os"
	"os/signal"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

func TestRunWorksOnFakeTimeOnceSignalsHaveBeenUsedOutsideIt(t *testing.T) {
	_, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	stop()
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", hooks{"stop": sleeps(time.Second)})
		rt.ctx = rt.withTimeout(time.Hour)
		rt.mustTake(time.Hour+time.Second, rt.Run)
		rt.expectCalls("start a, stop a")
	})
}

func TestRunReturnsNilWhenItsContextEnds(t *testing.T) {
	for _, when := range []string{"before the start", "during the start", "after the start"} {
		t.Run(when, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			rt, up := newQuietRuntime(), 0
			rt.Add("a", runtime.Hooks{
				OnStart: func(context.Context) error { up++; return nil },
				OnStop:  func(ctx context.Context) error { up--; check.NoError(t, ctx.Err()); return nil },
			})
			switch when {
			case "before the start":
				cancel()
			case "during the start":
				rt.Add("b", runtime.Hooks{OnStart: func(ctx context.Context) error { cancel(); return waitsForCancel(ctx) }})
			default:
				rt.Add("b", runtime.Func(func(ctx context.Context) error { defer cancel(); return rt.AwaitRunning(ctx) }))
			}
			check.NoError(t, rt.Run(ctx))
			check.Equal(t, "starts less stops", up, 0)
		})
	}
}

func TestRunReturnsTheCauseOfAFailureOnce(t *testing.T) {
	for verb, c := range map[string]runtime.Component{"start": runtime.Hooks{OnStart: fails}, "run": runtime.Func(fails)} {
		rt := newQuietRuntime()
		rt.Add("a", c)
		check.Equal(t, "the error", rt.Run(t.Context()).Error(), verb+` "a" (phase default): boom`)
	}
}
