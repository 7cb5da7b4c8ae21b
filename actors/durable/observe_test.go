package durable_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
	"github.com/curtain/curtain/tracing/metrics"
)

func TestATraceFollowsATellThroughTheStoreAndLinksToAReminder(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		rt, store := runtimetest.New(t, runtime.WithTracerProvider(provider)), sqlite.New(path)
		var group *journals
		group = newJournals(store, "journal", func(ctx context.Context, _ string, j *journal, e entry) error {
			j.Entries = append(j.Entries, baggage.FromContext(ctx).String())
			if e.Text != "asked" {
				return nil
			}
			return errors.Join(group.Ref("bob").Tell(ctx, entry{Text: "told"}), durable.Remind(ctx, "r", time.Now().Add(time.Second), entry{}))
		})
		rt.Add("store", store)
		rt.Add("journals", group)
		tenant, err := baggage.Parse("tenant=acme")
		check.NoError(t, errors.Join(err, rt.Start(t.Context())))
		synctest.Wait()
		recorder.Reset()

		ctx, request := provider.Tracer("test").Start(baggage.ContextWithBaggage(t.Context(), tenant), "request")
		_, err = ask(ctx, group.Ref("ann"), "asked")
		check.NoError(t, err)
		request.End()
		time.Sleep(2 * time.Second)
		check.NoError(t, group.Ref("bob").Tell(t.Context(), entry{Text: "untraced"}))
		want(t, "the baggage", storedState(t, path, "bob"), `{"Entries":["told","tenant=acme","untraced",""]}`)

		var spans testenv.Spans
		for _, s := range recorder.Ended() {
			span := testenv.Span{Name: s.Name(), ID: s.SpanContext().SpanID().String()}
			if s.Parent().IsValid() {
				span.ParentID = s.Parent().SpanID().String()
			} else if s.Name() != "request" {
				want(t, "the trace that the reminder links to", s.Links()[0].SpanContext.TraceID(), request.SpanContext().TraceID())
			}
			spans = append(spans, span)
		}
		spans.Expect(t, "request", "request › handle entry", "request › handle entry › commit journal",
			"request › handle entry › deliver journal", "request › handle entry › deliver journal › commit journal",
			"deliver journal", "deliver journal › commit journal")
	})
}

func TestMetricsCountCommitsAndTheirMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p, reader := startProcess(t, path, nil), sdkmetric.NewManualReader()
		check.NoError(t, metrics.Record(p.Runtime, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		release := p.store.blockNextCommit()
		for _, key := range []string{"fails", "ann", "ann", "bob"} {
			p.beginAdd(key, "a")
		}
		time.Sleep(2 * time.Second)
		release <- durable.ErrUnavailable
		synctest.Wait()

		var collected metricdata.ResourceMetrics
		check.NoError(t, reader.Collect(t.Context(), &collected))
		got := map[string]string{}
		put := func(name string, attrs attribute.Set, values ...any) {
			group, _ := attrs.Value("curtain.group")
			outcome, _ := attrs.Value("curtain.outcome")
			got[name+" "+group.AsString()+" "+outcome.AsString()] = fmt.Sprint(values...)
		}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch m.Name {
			case "curtain.commit.duration":
				for _, point := range m.Data.(metricdata.Histogram[float64]).DataPoints {
					put("commits and seconds", point.Attributes, point.Count, point.Sum)
				}
			case "curtain.commit.messages":
				for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
					put("messages", point.Attributes, point.Value)
				}
			}
		}
		want(t, "the metrics", got, map[string]string{
			"commits and seconds journal error": "1 2", "messages journal error": "1",
			"commits and seconds journal ok": "1 0", "messages journal ok": "3",
		})
	})
}

func TestDetailsCountWhatIsStoredUpToALimit(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, func(ctx context.Context, _ string, _ *journal, e entry) error {
			if e.Text == "bad" {
				return errRejected
			}
			return durable.Remind(ctx, e.Text, time.Now().Add(time.Hour), entry{})
		})
		p.tell("ann", "a", "b", "bad")
		p.ExpectDeadLetter()
		check.NoError(t, p.Runtime.Pause(t.Context()))
		p.tell("ann", numbers(150)...)
		details, err := p.Details(t.Context())
		check.NoError(t, err)
		want(t, "the details", details, []phases.Detail{
			{Name: "stored messages due", Value: "over 100"}, {Name: "reminders to come", Value: "2"}, {Name: "dead letters", Value: "1"},
		})
	})
}

func TestAKeyIsSlowForOneLongMessageAndNotForALongBacklog(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		rt, store := runtimetest.New(t), sqlite.New(path)
		group := newJournals(store, "journal", func(_ context.Context, _ string, _ *journal, e entry) error {
			takes, err := time.ParseDuration(e.Text)
			time.Sleep(takes)
			return err
		})
		var slow atomic.Int32
		rt.Observe(func(e phases.Event) {
			if _, ok := e.(phases.Slow); ok {
				slow.Add(1)
			}
		})
		rt.Add("store", store)
		rt.Add("journals", group)
		check.NoError(t, rt.Start(t.Context()))
		for range 60 {
			check.NoError(t, group.Ref("ann").Tell(t.Context(), entry{Text: "1s"}))
		}
		time.Sleep(2 * time.Minute)
		want(t, "reports during the backlog", slow.Load(), 0)
		check.NoError(t, group.Ref("ann").Tell(t.Context(), entry{Text: "15s"}))
		time.Sleep(time.Minute)
		want(t, "reports after the long message", slow.Load(), 1)
	})
}
