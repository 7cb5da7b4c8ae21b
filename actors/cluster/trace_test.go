package cluster_test

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
)

func TestAMessageKeepsItsTraceAndBaggageWhenItFollowsItsKey(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		seen := make(chan string, 2)
		actorOn := func(node string) actors.Func[time.Duration] {
			return func(ctx context.Context, work time.Duration) error {
				traceID := trace.SpanContextFromContext(ctx).TraceID().String()
				seen <- node + " " + traceID[:2] + " " + baggage.FromContext(ctx).String()
				time.Sleep(work)
				return nil
			}
		}
		old, ref := startActorHost(c, "old", actorOn("old"))
		check.NoError(c.T, ref.Tell(c.Context(), time.Second))

		tenant, err := baggage.Parse("tenant=ann")
		check.NoError(c.T, err)
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{1}})
		traced := baggage.ContextWithBaggage(trace.ContextWithSpanContext(c.Context(), span), tenant)
		check.NoError(c.T, ref.Tell(traced, 0))
		first := <-seen
		startActorHost(c, "new", actorOn("new"))
		check.NoError(c.T, old.Close(c.Context()))

		if second := <-seen; first != "old 00 " || second != "new 07 tenant=ann" {
			c.Errorf("got %q and %q", first, second)
		}
	})
}
