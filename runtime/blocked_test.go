package runtime_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// A hookedLog is a log handler that calls a function in one of its methods.
type hookedLog struct {
	slog.Handler
	onEnabled, onHandle func()
}

func (h hookedLog) Enabled(context.Context, slog.Level) bool { h.onEnabled(); return true }
func (h hookedLog) Handle(ctx context.Context, r slog.Record) error {
	h.onHandle()
	return h.Handler.Handle(ctx, r)
}

// hookedSpans is a span processor that calls a function in one of its methods.
type hookedSpans struct {
	*tracetest.SpanRecorder
	onStart, onEnd func()
}

func (h hookedSpans) OnStart(context.Context, sdktrace.ReadWriteSpan) { h.onStart() }
func (h hookedSpans) OnEnd(sdktrace.ReadOnlySpan)                     { h.onEnd() }

// withEachReporter runs a test for each place where a logger or a tracer runs the user's code, which is misbehave.
func withEachReporter(t *testing.T, misbehave, test func(r *rig), opts ...runtime.Option) {
	var current *rig
	bad, good := func() { misbehave(current) }, func() {}
	tracing := func(p sdktrace.SpanProcessor) runtime.Option {
		return runtime.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(p)))
	}
	for name, reporter := range map[string]runtime.Option{
		"a log's Enabled":       runtime.WithLogger(slog.New(hookedLog{slog.DiscardHandler, bad, good})),
		"a log's Handle":        runtime.WithLogger(slog.New(hookedLog{slog.DiscardHandler, good, bad})),
		"a processor's OnStart": tracing(hookedSpans{tracetest.NewSpanRecorder(), bad, good}),
		"a processor's OnEnd":   tracing(hookedSpans{tracetest.NewSpanRecorder(), good, bad}),
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) { current = r; test(r) }, append(opts, reporter)...)
		})
	}
}

func blocks(r *rig) { <-r.hung }

// takesAtMost runs an operation that must succeed in so long.
func (r *rig) takesAtMost(limit time.Duration, op hook) {
	r.t.Helper()
	began := time.Now()
	check.NoError(r.t, op(r.ctx))
	if took := time.Since(began); took > limit {
		r.t.Errorf("took %v, want %v at most", took, limit)
	}
}

func TestALoggerOrTracerThatBlocksHoldsUpNoShutdown(t *testing.T) {
	withEachReporter(t, blocks, func(r *rig) {
		r.add("store", does{"stop": context.Context.Err})
		r.add("api", nil)
		r.takesAtMost(25*ms+250*ms, r.Start)
		r.takesAtMost(500*ms, r.Close)
		r.saw("start store, start api, stop api, stop store")
	}, runtime.WithShutdownBudget(500*ms))
}

func TestALoggerOrTracerThatBlocksOutlastsNoBudgetThatAComponentUsesUp(t *testing.T) {
	withEachReporter(t, blocks, func(r *rig) {
		r.add("store", does{"stop": r.hangs})
		r.given(r.Start)
		r.Observe(func(phases.Event) { <-r.hung })
		check.ErrorIs(r.t, r.timed(time.Second, r.Close), context.DeadlineExceeded)
	}, runtime.WithShutdownBudget(time.Second))
}

func TestAComponentThatUsesUpTheBudgetIsExplainedAndLogged(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.Add("store", explaining{runtime.Hooks{OnStop: r.hangs}, func() string { time.Sleep(50 * ms); return "flushing" }})
		r.given(r.Start)
		check.ErrorIs(r.t, r.timed(time.Second, r.Close), context.DeadlineExceeded)
		if lines := log.take(); !strings.Contains(lines[len(lines)-1], "still running after 1s: flushing") {
			r.t.Errorf("the log is:\n%s", strings.Join(lines, "\n"))
		}
	}, logger, runtime.WithShutdownBudget(time.Second))
}

func TestALoggerOrTracerThatBlocksHoldsUpNoAbortAndNoSupervisor(t *testing.T) {
	withEachReporter(t, blocks, func(r *rig) {
		r.add("a", does{"start": crashesOnce()}, runtime.Supervise(phases.Policy{}))
		r.given(r.Start)
		time.Sleep(2 * time.Second)
		r.saw("stop a, start a")
		r.takesAtMost(time.Second, func(context.Context) error { r.Abort(); return nil })
		r.saw("stop a")
	})
}

func TestALoggerOrTracerThatPanicsHarmsNoOperation(t *testing.T) {
	withEachReporter(t, func(*rig) { panic("no") }, func(r *rig) {
		r.add("a", nil)
		r.do(r.Start, r.Close)
		r.saw("start a, stop a")
	})
}

func TestASlowLoggerOrTracerCostsManyCallsNoMoreThanOne(t *testing.T) {
	withEachReporter(t, func(*rig) { time.Sleep(100 * ms) }, func(r *rig) {
		for i := range 100 {
			r.add(strconv.Itoa(i), nil)
		}
		r.takesAtMost(time.Second, r.Start)
	})
}

func TestASlowLoggerHasEveryLineInOrderWhenCloseReturns(t *testing.T) {
	log := new(journal)
	text := slog.NewTextHandler(log, nil)
	onFakeTime(t, func(r *rig) {
		var want []string
		for i := range 50 {
			r.add(strconv.Itoa(i), nil)
			want = append(want, fmt.Sprintf("component=%d ", i))
		}
		want = append(want, "msg=started", "msg=closing")
		for i := range 50 {
			want = append(want, fmt.Sprintf("component=%d ", 49-i))
		}
		want = append(want, "msg=closed")
		r.do(r.Start, r.Close)
		lines := log.take()
		check.Equal(r.t, "lines", len(lines), len(want))
		for i, line := range lines {
			if !strings.Contains(line, want[i]) {
				r.t.Fatalf("line %d is %q, want one with %q", i, line, want[i])
			}
		}
	}, runtime.WithLogger(slog.New(hookedLog{text, func() {}, func() { time.Sleep(100 * ms) }})))
}

func TestExplainsThatHangOutlastNoBudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		for i := range 30 {
			r.Add(strconv.Itoa(i), explaining{runtime.Hooks{OnStop: r.hangs}, func() string { <-r.hung; return "" }})
		}
		r.given(r.Start)
		began := time.Now()
		check.ErrorIs(r.t, r.Close(r.ctx), context.DeadlineExceeded)
		check.Equal(r.t, "the time", time.Since(began).Round(ms), time.Second)
	}, runtime.WithShutdownBudget(time.Second))
}

func TestTheWaitForLoadBalancersIsNoWarning(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.add("probes", does{"stop": takes(3 * time.Second)}, runtime.Phase(phases.Readiness))
		r.do(r.Start, r.Close)
		if lines := strings.Join(log.take(), "\n"); !strings.Contains(lines, `level=INFO msg="still waiting"`) || strings.Contains(lines, "WARN") {
			r.t.Errorf("the log is:\n%s", lines)
		}
	}, logger)
}
