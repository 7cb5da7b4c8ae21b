package runtime_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// A hookedLog is a log handler that calls the test's functions in Enabled and in Handle.
type hookedLog struct {
	slog.Handler
	onEnabled, onHandle func()
}

func (h hookedLog) Enabled(context.Context, slog.Level) bool { h.onEnabled(); return true }
func (h hookedLog) Handle(ctx context.Context, r slog.Record) error {
	h.onHandle()
	return h.Handler.Handle(ctx, r)
}

// hookedSpans is a span processor that calls the test's functions in OnStart and in OnEnd.
type hookedSpans struct {
	*tracetest.SpanRecorder
	onStart, onEnd func()
}

func (h hookedSpans) OnStart(context.Context, sdktrace.ReadWriteSpan) { h.onStart() }
func (h hookedSpans) OnEnd(sdktrace.ReadOnlySpan)                     { h.onEnd() }

// forEachLogAndTraceHook runs a test four times: once for each method in which a logger or a tracer
// runs the user's code. That method calls misbehave.
func forEachLogAndTraceHook(t *testing.T, misbehave, test func(rt *testRuntime), opts ...runtime.Option) {
	var current *testRuntime
	bad := func() { misbehave(current) }
	good := func() {}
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
			onFakeTime(t, func(rt *testRuntime) { current = rt; test(rt) }, append(opts, reporter)...)
		})
	}
}

// blocks waits until the test's hangs end.
func blocks(rt *testRuntime) { <-rt.hangsEnded }

func TestALoggerOrTracerThatBlocksHoldsUpNoShutdown(t *testing.T) {
	forEachLogAndTraceHook(t, blocks, func(rt *testRuntime) {
		rt.add("store", hooks{"stop": context.Context.Err})
		rt.add("api", nil)
		rt.mustTakeAtMost(25*ms+250*ms, rt.Start)
		rt.mustTakeAtMost(500*ms, rt.Close)
		rt.expectCalls("start store, start api, stop api, stop store")
	}, runtime.WithShutdownBudget(500*ms))
}

func TestALoggerOrTracerThatBlocksOutlastsNoBudgetThatAComponentUsesUp(t *testing.T) {
	forEachLogAndTraceHook(t, blocks, func(rt *testRuntime) {
		rt.add("store", hooks{"stop": rt.hangs})
		rt.setUp(rt.Start)
		rt.Observe(func(phases.Event) { <-rt.hangsEnded })
		closeWithin(rt, time.Second)
	}, runtime.WithShutdownBudget(time.Second))
}

func TestALoggerOrTracerThatFirstBlocksOnTheLastReportOutlastsNoBudget(t *testing.T) {
	var late atomic.Bool
	blocksLate := func(rt *testRuntime) {
		if late.Load() {
			blocks(rt)
		}
	}
	forEachLogAndTraceHook(t, blocksLate, func(rt *testRuntime) {
		late.Store(false)
		rt.Add("store", explainer{runtime.Hooks{OnStop: rt.hangs}, func() string { late.Store(true); blocks(rt); return "" }})
		rt.setUp(rt.Start)
		rt.Observe(func(phases.Event) { blocksLate(rt) })
		closeWithin(rt, time.Second)
	}, runtime.WithShutdownBudget(time.Second))
}

func TestACloseThatWaitsForAnotherOperationKeepsItsBudget(t *testing.T) {
	for _, budget := range []time.Duration{100 * ms, time.Second, 1800 * ms, 5 * time.Second} {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("store", hooks{"stop": sleeps(ms)}, runtime.NotPauseable())
			rt.add("hung", hooks{"stop": rt.hangs}, runtime.NotPauseable())
			rt.Add("api", rt.neverStopsOrExplains())
			rt.setUp(rt.Start)
			rt.inBackground(rt.Pause)
			rt.Observe(func(phases.Event) { blocks(rt) })
			closeWithin(rt, budget)
			check.Equal(rt.t, "the store is blamed", strings.Contains(rt.Err().Error(), `"store"`), false)
		}, runtime.WithShutdownBudget(budget))
	}
}

func TestExplainsThatHangLeaveTimeForTheLaterSteps(t *testing.T) {
	for _, budget := range []time.Duration{500 * ms, time.Second, 2 * time.Second} {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("store", hooks{"stop": sleeps(ms)})
			rt.Add("a", rt.neverStopsOrExplains())
			rt.Add("b", rt.neverStopsOrExplains())
			rt.setUp(rt.Start)
			closeWithin(rt, budget)
			check.Equal(rt.t, "the store is blamed", strings.Contains(rt.Err().Error(), `"store"`), false)
		}, runtime.WithShutdownBudget(budget))
	}
}

// slowFlush is a span processor whose flush takes 120 ms, and then sets flushed.
type slowFlush struct {
	*tracetest.SpanRecorder
	flushed *atomic.Bool
}

func (s slowFlush) ForceFlush(ctx context.Context) error {
	time.Sleep(120 * ms)
	s.flushed.Store(ctx.Err() == nil)
	return ctx.Err()
}

func TestAnObserverAndAnExplainThatBlockLeaveTimeToFlushTheTrace(t *testing.T) {
	processor := slowFlush{tracetest.NewSpanRecorder(), new(atomic.Bool)}
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("api", rt.neverStopsOrExplains())
		rt.setUp(rt.Start)
		rt.Observe(func(e phases.Event) {
			if _, ok := e.(phases.CallEnded); ok {
				blocks(rt)
			}
		})
		closeWithin(rt, 5*time.Second)
		check.Equal(rt.t, "flushed", processor.flushed.Load(), true)
	}, runtime.WithShutdownBudget(5*time.Second), runtime.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor))))
}

// neverStopsOrExplains returns a component whose Stop and Explain hang.
func (rt *testRuntime) neverStopsOrExplains() explainer {
	return explainer{runtime.Hooks{OnStop: rt.hangs}, func() string { blocks(rt); return "" }}
}

// closeWithin closes a runtime that has a hung component.
func closeWithin(rt *testRuntime, budget time.Duration) {
	rt.t.Helper()
	began := time.Now()
	check.ErrorIs(rt.t, rt.Close(rt.ctx), context.DeadlineExceeded)
	if took := time.Since(began); took > budget {
		rt.t.Errorf("Close took %v of a budget of %v", took, budget)
	}
}

func TestAComponentThatUsesUpTheBudgetIsExplainedAndLogged(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("store", explainer{runtime.Hooks{OnStop: rt.hangs}, func() string { time.Sleep(40 * ms); return "flushing" }})
		rt.setUp(rt.Start)
		closeWithin(rt, 5*time.Second)
		if lines := log.take(); !strings.Contains(lines[len(lines)-1], "still running after 4.75s: flushing") {
			rt.t.Errorf("the log is:\n%s", strings.Join(lines, "\n"))
		}
	}, logger, runtime.WithShutdownBudget(5*time.Second))
}

func TestAComponentThatIsAbortedBeforeTheBudgetsEndIsExplained(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("store", explainer{runtime.Hooks{OnStop: rt.hangs}, func() string { return "flushing" }})
		rt.setUp(rt.Start)
		closed := rt.inBackground(rt.Close)
		time.Sleep(time.Second)
		rt.mustTakeAtMost(ms, rt.abort)
		check.ErrorContains(rt.t, closed(), "flushing")
	}, runtime.WithShutdownBudget(5*time.Second))
}

func TestALoggerOrTracerThatBlocksHoldsUpNoAbortAndNoSupervisor(t *testing.T) {
	forEachLogAndTraceHook(t, blocks, func(rt *testRuntime) {
		rt.add("a", hooks{"start": startsFailingTask()}, runtime.Supervise(phases.Policy{}))
		rt.setUp(rt.Start)
		time.Sleep(2 * time.Second)
		rt.expectCalls("stop a, start a")
		rt.mustTakeAtMost(time.Second, rt.abort)
		rt.expectCalls("stop a")
	})
}

func TestALoggerOrTracerThatPanicsHarmsNoOperation(t *testing.T) {
	forEachLogAndTraceHook(t, func(*testRuntime) { panic("no") }, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.mustRun(rt.Start, rt.Close)
		rt.expectCalls("start a, stop a")
	})
}

func TestASlowLoggerOrTracerDoesNotDelayEachCall(t *testing.T) {
	forEachLogAndTraceHook(t, func(*testRuntime) { time.Sleep(100 * ms) }, func(rt *testRuntime) {
		for i := range 100 {
			rt.add(strconv.Itoa(i), nil)
		}
		rt.mustTakeAtMost(time.Second, rt.Start)
	})
}

func TestASlowLoggerHasEveryLineInOrderWhenCloseReturns(t *testing.T) {
	log := new(journal)
	text := slog.NewTextHandler(log, nil)
	onFakeTime(t, func(rt *testRuntime) {
		var want []string
		for i := range 50 {
			rt.add(strconv.Itoa(i), nil)
			want = append(want, fmt.Sprintf("component=%d ", i))
		}
		want = append(want, "msg=started", "msg=closing")
		for i := range 50 {
			want = append(want, fmt.Sprintf("component=%d ", 49-i))
		}
		want = append(want, "msg=closed")
		rt.mustRun(rt.Start, rt.Close)
		lines := log.take()
		check.Equal(rt.t, "lines", len(lines), len(want))
		for i, line := range lines {
			if !strings.Contains(line, want[i]) {
				rt.t.Fatalf("line %d is %q, want one with %q", i, line, want[i])
			}
		}
	}, runtime.WithLogger(slog.New(hookedLog{text, func() {}, func() { time.Sleep(100 * ms) }})))
}

func TestExplainsThatHangOutlastNoBudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		for i := range 30 {
			rt.Add(strconv.Itoa(i), rt.neverStopsOrExplains())
		}
		rt.setUp(rt.Start)
		closeWithin(rt, time.Second)
	}, runtime.WithShutdownBudget(time.Second))
}

func TestReportsThatHangLeaveAHealthyStopItsTime(t *testing.T) {
	for name, setUp := range map[string]func(*testRuntime){
		"four Explains": func(rt *testRuntime) {
			for i := range 4 {
				rt.Add(strconv.Itoa(i), rt.neverStopsOrExplains())
			}
			rt.setUp(rt.Start)
		},
		"Explains and an observer, behind a pause": func(rt *testRuntime) {
			rt.Add("a", rt.neverStopsOrExplains(), runtime.NotPauseable())
			rt.Add("b", rt.neverStopsOrExplains(), runtime.NotPauseable())
			rt.Add("api", rt.neverStopsOrExplains())
			rt.setUp(rt.Start)
			rt.inBackground(rt.Pause)
			rt.Observe(func(phases.Event) { blocks(rt) })
		},
	} {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("store", hooks{"stop": sleeps(ms)}, runtime.NotPauseable())
			setUp(rt)
			if closeWithin(rt, 5*time.Second); strings.Contains(rt.Err().Error(), `"store"`) {
				rt.t.Errorf("%s: %v", name, rt.Err())
			}
		}, runtime.WithShutdownBudget(5*time.Second))
	}
}

// The turn comes before, during or after the budget's time for reporting.
func TestACallBehindAnotherOperationReturnsByItsDeadline(t *testing.T) {
	for _, earlier := range []time.Duration{4700 * ms, 4800 * ms, 5100 * ms} {
		onFakeTime(t, func(rt *testRuntime) {
			rt.add("api", hooks{"stop": sleeps(4 * time.Second)})
			rt.add("slow", hooks{"start": sleeps(earlier)}, runtime.Manual())
			rt.setUp(rt.Start)
			rt.inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "slow") })

			ctx, cancel := context.WithTimeout(rt.ctx, 5*time.Second)
			defer cancel()
			began := time.Now()
			check.ErrorIs(rt.t, rt.Stop(ctx), context.DeadlineExceeded)
			if took := time.Since(began); took > 5*time.Second {
				rt.t.Errorf("behind an operation of %v, Stop took %v", earlier, took)
			}
		})
	}
}

func TestTheWaitForLoadBalancersIsNoWarning(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("probes", hooks{"stop": sleeps(3 * time.Second)}, runtime.Phase(phases.Readiness))
		rt.mustRun(rt.Start, rt.Close)
		if lines := strings.Join(log.take(), "\n"); !strings.Contains(lines, `level=INFO msg="still waiting"`) || strings.Contains(lines, "WARN") {
			rt.t.Errorf("the log is:\n%s", lines)
		}
	}, logger)
}
