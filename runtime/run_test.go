package runtime_test

import (
	"context"
	"testing"

	"github.com/curtain/curtain/runtime"
)

// These run on real time, as os/signal cannot be used in a synctest bubble.

func TestRunReturnsNilWhenItsContextEnds(t *testing.T) {
	for _, when := range []string{"before the start", "during the start", "after the start"} {
		t.Run(when, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			rt, up := quietRuntime(), 0
			rt.Add("a", runtime.Hooks{
				OnStart: func(context.Context) error { up++; return nil },
				OnStop:  func(ctx context.Context) error { up--; succeeds(t, ctx.Err()); return nil },
			})
			switch when {
			case "before the start":
				cancel()
			case "during the start":
				rt.Add("b", runtime.Hooks{OnStart: func(ctx context.Context) error { cancel(); return untilCancelled(ctx) }})
			default:
				rt.Add("b", runtime.Func(func(ctx context.Context) error { defer cancel(); return rt.AwaitRunning(ctx) }))
			}
			succeeds(t, rt.Run(ctx))
			equal(t, "starts less stops", up, 0)
		})
	}
}

func TestRunReturnsTheCauseOfAFailureOnce(t *testing.T) {
	for verb, c := range map[string]runtime.Component{"start": runtime.Hooks{OnStart: fails}, "run": runtime.Func(fails)} {
		rt := quietRuntime()
		rt.Add("a", c)
		equal(t, "the error", rt.Run(t.Context()).Error(), verb+` "a" (phase default): boom`)
	}
}
