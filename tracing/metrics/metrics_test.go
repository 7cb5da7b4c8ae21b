package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/metrics"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A measuredRuntime is a runtime whose metrics the test can read.
type measuredRuntime struct {
	*runtime.Runtime
	t      *testing.T
	reader *sdkmetric.ManualReader
}

// withMetrics runs a test on fake time, with a new measuredRuntime.
func withMetrics(t *testing.T, test func(measuredRuntime)) {
	synctest.Test(t, func(t *testing.T) {
		m := measuredRuntime{runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler))), t, sdkmetric.NewManualReader()}
		defer m.Abort()
		check.NoError(m.t, metrics.Record(m.Runtime, sdkmetric.NewMeterProvider(sdkmetric.WithReader(m.reader))))
		test(m)
	})
}

// series collects the metrics. A key is a name and attributes without the prefix "curtain.", such as
// "state state=new". A histogram's value is its sum.
func (m measuredRuntime) series() map[string]float64 {
	synctest.Wait()
	var collected metricdata.ResourceMetrics
	check.NoError(m.t, m.reader.Collect(context.Background(), &collected))
	all := map[string]float64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		put := func(attrs attribute.Set, value float64) {
			all[strings.ReplaceAll(metric.Name+" "+attrs.Encoded(attribute.DefaultEncoder()), "curtain.", "")] = value
		}
		var counts []metricdata.DataPoint[int64]
		switch data := metric.Data.(type) {
		case metricdata.Gauge[int64]:
			counts = data.DataPoints
		case metricdata.Sum[int64]:
			counts = data.DataPoints
		case metricdata.Sum[float64]:
			for _, p := range data.DataPoints {
				put(p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				put(p.Attributes, p.Sum)
			}
		}
		for _, p := range counts {
			put(p.Attributes, float64(p.Value))
		}
	}
	return all
}

// expectSeries fails the test unless each of these series exists and has the value.
func (m measuredRuntime) expectSeries(want map[string]float64) {
	m.t.Helper()
	all := m.series()
	for name, value := range want {
		if got, ok := all[name]; !ok || got != value {
			m.t.Errorf("%s is not %v in %v", name, value, all)
		}
	}
}

func TestStatesDurationsAndTimeoutsAreRecorded(t *testing.T) {
	withMetrics(t, func(m measuredRuntime) {
		m.Add("slow", runtime.Hooks{OnStop: func(context.Context) error { time.Sleep(2 * time.Second); return nil }}, runtime.Phase(1))
		m.Add("stuck", runtime.Hooks{OnStop: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}, runtime.Phase(2))
		m.expectSeries(map[string]float64{"state state=new": 1, "state state=running": 0})
		check.NoError(m.t, m.Start(m.t.Context()))
		m.expectSeries(map[string]float64{"state state=new": 0, "state state=running": 1})
		if m.Close(m.t.Context()) == nil {
			m.t.Error("the stuck stop was not reported")
		}
		m.expectSeries(map[string]float64{
			"operation.duration operation=close,outcome=timeout,error.type=timeout":           12,
			"phase.duration outcome=ok,phase=phase 1,verb=stop":                               2,
			"component.duration component=slow,outcome=ok,verb=stop":                          2,
			"component.duration component=stuck,outcome=timeout,verb=stop,error.type=timeout": 10,
			"timeouts component=stuck,verb=stop":                                              1,
		})
	})
}

func TestActorsAreCountedUnderTheirComponent(t *testing.T) {
	withMetrics(t, func(m measuredRuntime) {
		const members = 1000
		ctx, carts := m.t.Context(), actors.NewGroup(func(int) actors.Actor[string] {
			return actors.Func[string](func(_ context.Context, msg string) error {
				if msg == "crash" {
					panic(msg)
				}
				return errors.New(msg)
			})
		})
		tellAll := func(msg string) {
			for key := range members {
				check.NoError(m.t, carts.Ref(key).Tell(ctx, msg))
			}
		}
		m.Add("carts", carts)
		check.NoError(m.t, m.Start(ctx))
		tellAll("fail")
		m.expectSeries(map[string]float64{"dead_letters component=carts": members})
		tellAll("crash")
		time.Sleep(time.Second)
		check.NoError(m.t, m.Pause(ctx))
		tellAll("wait")
		tellAll("wait")
		m.expectSeries(map[string]float64{
			"restarts component=carts":      members,
			"actors component=carts":        members + 1, // and the group itself
			"mailbox.depth component=carts": 2 * members,
		})
		if n := len(m.series()); n > 25 {
			m.t.Errorf("%d series for one component", n)
		}
	})
}

func TestEndlessComponentNamesMakeBoundedSeries(t *testing.T) {
	withMetrics(t, func(m measuredRuntime) {
		check.NoError(m.t, m.Start(m.t.Context()))
		churn := func(prefix string) int {
			for i := range 150 {
				name := fmt.Sprint(prefix, i)
				check.NoError(m.t, m.Attach(m.t.Context(), name, runtime.Hooks{}, runtime.Phase(phases.Phase(len(prefix)*1000+i))))
				check.NoError(m.t, m.Remove(m.t.Context(), name))
			}
			return len(m.series())
		}
		if before, after := churn("a"), churn("bb"); after != before {
			m.t.Errorf("the series grew from %d to %d", before, after)
		}
		m.expectSeries(map[string]float64{"component.duration component=_other,outcome=ok,verb=stop": 0})
	})
}

func TestRecordRefusesWhatItCannotMeasure(t *testing.T) {
	closed := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	closed.Abort()
	for name, err := range map[string]error{
		"no runtime":     metrics.Record((*runtime.Runtime)(nil), noop.NewMeterProvider()),
		"no provider":    metrics.Record(closed, nil),
		"closed runtime": metrics.Record(closed, noop.NewMeterProvider()),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestMessagesAndTheirTimeAreCountedForEachComponentAndGroup(t *testing.T) {
	withMetrics(t, func(m measuredRuntime) {
		sleeper := func(int) actors.Actor[time.Duration] {
			return actors.Func[time.Duration](func(_ context.Context, d time.Duration) error { time.Sleep(d); return nil })
		}
		top := actors.NewGroup(sleeper)
		inner := actors.NewGroup(sleeper)
		m.Add("top", top)
		m.Add("node", runtime.Hooks{OnStart: func(ctx context.Context) error {
			_, err := actors.Spawn(ctx, "inner", func() actors.Actor[int] { return starter{inner.Start} })
			return err
		}})
		check.NoError(m.t, m.Start(context.Background()))
		for key := range 4 {
			check.NoError(m.t, top.Ref(key).Tell(context.Background(), time.Second))
		}
		time.Sleep(time.Minute)
		if got := m.series()["messages.handled component=top"]; got != 4 {
			t.Errorf("%v were counted, want 4", got)
		}
		check.NoError(m.t, errors.Join(top.Ref(0).Tell(context.Background(), time.Second), inner.Ref(0).Tell(context.Background(), 2*time.Second), m.Close(context.Background())))
		got := m.series()
		for name, want := range map[string]float64{
			"messages.handled component=top": 5, "messages.time component=top": 5,
			"messages.handled component=node,group=node/inner": 1, "messages.time component=node,group=node/inner": 2,
		} {
			if got[name] != want {
				t.Errorf("after the close, %s is %v, want %v", name, got[name], want)
			}
		}
	})
}

// A starter is an actor that only starts something.
type starter struct{ start func(context.Context) error }

func (s starter) OnStart(ctx context.Context) error { return s.start(ctx) }
func (starter) Receive(context.Context, int) error  { return nil }
