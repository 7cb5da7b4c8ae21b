package tracing_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// addMany adds n components to phase 1, named c0, c1 and so on.
func (rt *tracedRuntime) addMany(n int, stop func(context.Context) error) {
	for i := range n {
		rt.Add(fmt.Sprint("c", i), runtime.Hooks{OnStop: stop}, runtime.Phase(1))
	}
}

func TestNoSpanOfTenThousandComponentsIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newTracedRuntime(t)
		rt.delay = 200 * time.Millisecond
		rt.addMany(10_000, nil)
		check.NoError(t, rt.Start(t.Context()), rt.Close(t.Context()))
		for _, root := range []string{"start", "close"} {
			if n := len(rt.trace(t, root)); n != 10_002 {
				t.Errorf("the trace of the %s has %d spans, want 10,002", root, n)
			}
		}
	})
}

func TestTraceIsFlushedHoweverTheRuntimeEnds(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, end := range map[string]func(*tracedRuntime){
		"with a cancelled context": func(rt *tracedRuntime) { _ = rt.Close(cancelled) },
		"by Abort":                 func(rt *tracedRuntime) { rt.Abort() },
		"out of budget": func(rt *tracedRuntime) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = rt.Close(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newTracedRuntime(t)
				rt.delay = 10 * time.Millisecond
				rt.addMany(1, sleepsAMinute)
				check.NoError(t, rt.Start(t.Context()))
				end(rt)
				rt.trace(t, "close").Expect(t, "close", "close › phase 1", "close › phase 1 › stop c0")
				time.Sleep(time.Minute)
			})
		})
	}
}

// A silentProvider's flush lasts until its context ends, as with a collector that never answers.
type silentProvider struct{ trace.TracerProvider }

func (silentProvider) ForceFlush(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestSilentCollectorCostsCloseASecondAtMostAndOtherOperationsNothing(t *testing.T) {
	for _, components := range []int{1, 3000} {
		synctest.Test(t, func(t *testing.T) {
			rt := newTracedRuntime(t, runtime.WithTracerProvider(silentProvider{sdktrace.NewTracerProvider()}))
			ctx := t.Context()
			rt.addMany(components, nil)
			began := time.Now()
			check.NoError(t, rt.Start(ctx), rt.Pause(ctx), rt.Resume(ctx), rt.Restart(ctx))
			if took := time.Since(began); took != 0 {
				t.Errorf("%d components: the other operations took %v", components, took)
			}
			check.NoError(t, rt.Close(ctx))
			if took := time.Since(began); took == 0 || took > time.Second {
				t.Errorf("%d components: Close took %v", components, took)
			}
			if got := rt.warnings.String(); strings.Count(got, "\n") != 1 {
				t.Errorf("%d components: want one log line, got:\n%s", components, got)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestSpansThatWaitForASilentCollectorAreNotHoardedAndKeepTheirTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		rt := newTracedRuntime(t, runtime.WithTracerProvider(silentProvider{sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))}))
		rt.addMany(3000, nil)
		check.NoError(t, rt.Start(t.Context()))
		ended := time.Now()
		time.Sleep(time.Second)
		spans := recorder.Ended()
		if last := spans[len(spans)-1].EndTime(); len(spans) != 3002 || !last.Equal(ended) {
			t.Errorf("%d of 3,002 spans have ended, the last %v late", len(spans), last.Sub(ended))
		}
		check.NoError(t, rt.Close(t.Context()))
		time.Sleep(time.Minute)
	})
}

func TestPacingBeginsAgainAfterABacklogHasCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		rt := newTracedRuntime(t, runtime.WithTracerProvider(silentProvider{sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))}))
		rt.addMany(1000, nil)
		for _, operation := range []func(context.Context) error{rt.Start, rt.Stop} {
			recorder.Reset()
			check.NoError(t, operation(t.Context()))
			if n := len(recorder.Ended()); n > 512 {
				t.Errorf("%d spans ended with no flush between", n)
			}
			time.Sleep(time.Second)
		}
		check.NoError(t, rt.Close(t.Context()))
		time.Sleep(time.Minute)
	})
}
