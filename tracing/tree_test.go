package tracing_test

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/runtime"
)

func TestEachOperationIsOneTraceOfPhasesAndComponents(t *testing.T) {
	rt := newTracedRuntime(t, runtime.WithPhaseName(1, "storage"))
	ctx := t.Context()
	rt.Add("db", runtime.Resource(nil, func(context.Context) error { return nil }))
	rt.Add("cache", runtime.Hooks{}, runtime.Phase(1), runtime.NotPauseable())
	rt.Add("ledger", runtime.Hooks{OnStop: func(ctx context.Context) error {
		_, span := rt.tracer.Start(ctx, "flush")
		span.End()
		return nil
	}}, runtime.Phase(100))
	check.NoError(t, rt.Start(ctx), rt.Pause(ctx), rt.Resume(ctx), rt.Close(ctx))

	rt.trace(t, "start").Expect(t, "start",
		"start › phase 1 storage", "start › phase 1 storage › start cache",
		"start › phase 100", "start › phase 100 › start ledger")
	rt.trace(t, "pause").Expect(t, "pause",
		"pause › phase 100", "pause › phase 100 › stop ledger", "pause › phase 100 › stop ledger › flush")
	rt.trace(t, "resume").Expect(t, "resume", "resume › phase 100", "resume › phase 100 › start ledger")
	rt.trace(t, "close").Expect(t, "close",
		"close › phase 100", "close › phase 100 › stop ledger", "close › phase 100 › stop ledger › flush",
		"close › phase 1 storage", "close › phase 1 storage › stop cache",
		"close › destroy", "close › destroy › destroy db")
}

func TestCloseCarriesItsTriggerAndBudget(t *testing.T) {
	rt := newTracedRuntime(t, runtime.WithShutdownBudget(time.Minute))
	rt.Add("poller", runtime.Func(func(context.Context) error { return errors.New("feed is gone") }))
	if err := rt.Run(t.Context()); err == nil {
		t.Fatal("the failure is not returned")
	}
	spans := rt.trace(t, "close")
	spans.Named(t, "close").Expect(t, "curtain.trigger", "poller")
	spans.Named(t, "close").Expect(t, "curtain.budget", "1m0s")
}

func TestCallsCarryTheirTimeoutAndOutcome(t *testing.T) {
	rt := newTracedRuntime(t, runtime.WithPhaseTimeout(100, 3*time.Second))
	rt.Add("ledger", runtime.Hooks{}, runtime.Phase(100))
	check.NoError(t, rt.Start(t.Context()), rt.Close(t.Context()))
	spans := rt.trace(t, "close")
	spans.Named(t, "phase 100").Expect(t, "curtain.phase", "100")
	for key, want := range map[string]string{"curtain.component": "ledger", "curtain.timeout": "3s", "curtain.outcome": "ok"} {
		spans.Named(t, "stop ledger").Expect(t, key, want)
	}
}

func TestHoldsAppearOnTheTrace(t *testing.T) {
	rt, ctx := newTracedRuntime(t), t.Context()
	rt.Add("poller", runtime.Hooks{})
	check.NoError(t, rt.Start(ctx), rt.Hold(ctx, "offline"), rt.Hold(ctx, "follower", pause.Strict()), rt.Close(ctx))
	rt.trace(t, "pause").Named(t, "pause").Expect(t, "curtain.trigger", "hold offline")
	rt.trace(t, "close").Named(t, "close").Expect(t, "curtain.holds", `["offline","follower"]`)
}

func TestOperationLinksToItsCallerAndIsNotItsChild(t *testing.T) {
	rt := newTracedRuntime(t)
	ctx, request := rt.tracer.Start(t.Context(), "request")
	check.NoError(t, rt.Close(ctx))
	root := rt.GetSpans()[0]
	if root.Parent.IsValid() || len(root.Links) != 1 || !root.Links[0].SpanContext.Equal(request.SpanContext()) {
		t.Errorf("parent %v, links %v", root.Parent, root.Links)
	}
}

func TestOnlyTheWorkOfStartingIsInTheStartsTrace(t *testing.T) {
	rt := newTracedRuntime(t)
	later := make(chan context.Context, 1)
	rt.Add("db", runtime.Hooks{OnStart: func(ctx context.Context) error {
		_, span := rt.tracer.Start(ctx, "connect")
		span.End()
		later <- ctx
		return nil
	}}, runtime.Phase(1))
	check.NoError(t, rt.Start(t.Context()))
	_, span := rt.tracer.Start(<-later, "query")
	span.End()
	check.NoError(t, rt.Close(t.Context()))
	rt.trace(t, "start").Expect(t, "start", "start › phase 1", "start › phase 1 › start db", "start › phase 1 › start db › connect")
}

func sleepsAMinute(context.Context) error {
	time.Sleep(time.Minute)
	return nil
}

func TestFailureMarksItsSpanAndItsAncestorsOnly(t *testing.T) {
	for name, c := range map[string]struct {
		stop    func(context.Context) error
		outcome string
		stack   string // a part of the stack trace, or "" if the span must have none
	}{
		"error":     {func(context.Context) error { return errors.New("disk full") }, "error", ""},
		"panic":     {func(context.Context) error { panic("oops") }, "error", "tree_test.go"},
		"straggler": {sleepsAMinute, "timeout", "sleepsAMinute"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newTracedRuntime(t)
				rt.Add("below", runtime.Hooks{}, runtime.Phase(1))
				rt.Add("beside", runtime.Hooks{}, runtime.Phase(2))
				rt.Add("culprit", runtime.Hooks{OnStop: c.stop}, runtime.Phase(2))
				check.NoError(t, rt.Start(t.Context()))
				_ = rt.Close(t.Context())

				spans := rt.trace(t, "close")
				if got := spans.Failed(); !slices.Equal(got, []string{"close", "phase 2", "stop culprit"}) {
					t.Errorf("marked: %q", got)
				}
				spans.Named(t, "stop culprit").Expect(t, "curtain.outcome", c.outcome)
				stack := spans.Named(t, "stop culprit").Attributes["exception.stacktrace"]
				if !strings.Contains(stack, c.stack) || c.stack == "" && stack != "" {
					t.Errorf("the stack trace is %q, want %q", stack, c.stack)
				}
				time.Sleep(time.Minute)
			})
		})
	}
}

// A collector refuses a whole OTLP request if the request is too big, or if any string is not UTF-8.
func TestUsersTextCannotSpoilAnExport(t *testing.T) {
	rt, ctx := newTracedRuntime(t), t.Context()
	rt.Add("c", runtime.Hooks{OnStop: func(context.Context) error { panic("\xff" + strings.Repeat("é", 1<<20)) }}, runtime.Phase(1))
	check.NoError(t, rt.Start(ctx))
	_ = rt.Hold(ctx, "bad \xff")
	_ = rt.Close(ctx)
	for _, span := range append(rt.trace(t, "pause"), rt.trace(t, "close")...) {
		for key, value := range span.Attributes {
			if len(value) > 64<<10 || !utf8.ValidString(value) {
				t.Errorf("%s of %q has %d bytes, and begins %.20q", key, span.Name, len(value), value)
			}
		}
	}
}

func TestRuntimeLinksNoExporter(t *testing.T) {
	out, err := exec.Command(testenv.Program(t, "go"), "list", "-deps", "../runtime", "./waterfall").Output()
	if err != nil || !strings.Contains(string(out), "otel/trace") || strings.Contains(string(out), "otel/exporters/otlp") {
		t.Errorf("go list: %v\n%s", err, out)
	}
}
