package actors_test

import (
	"context"
	goruntime "runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/baggage"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// A mailbox remembers that the context of a long stream of tells has no trace.
// The tests in this file show that this loses no baggage, and leaks no context.

// tellStream sends a busy actor many messages with one context.
func tellStream(ctx context.Context, t *testing.T, to ref) {
	t.Helper()
	mustTell(t, to, busyFor(time.Second))
	for range 200 {
		check.NoError(t, to.Tell(ctx, doNothing))
	}
}

// A reusedContext stands for another request each time, as a web framework's does.
type reusedContext struct{ context.Context }

func TestBaggageThatFollowsAStreamWithoutAnyArrives(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a, seen := addAndStart(t, rt, "a", jobRunner), new(list[string])
		recordBaggage := func(ctx context.Context) error {
			seen.add(baggage.FromContext(ctx).String())
			return nil
		}
		tenant, err := baggage.Parse("tenant=ann")
		check.NoError(t, err)

		tellStream(t.Context(), t, a)
		check.NoError(t, a.Tell(baggage.ContextWithBaggage(t.Context(), tenant), recordBaggage))
		synctest.Sleep(time.Second)
		wantNew(t, seen, "tenant=ann")

		reused := &reusedContext{t.Context()}
		tellStream(reused, t, a)
		reused.Context = baggage.ContextWithBaggage(t.Context(), tenant)
		check.NoError(t, a.Tell(reused, recordBaggage))
		synctest.Sleep(time.Second)
		wantNew(t, seen, "tenant=ann")
	})
}

func TestAnIdleActorKeepsNothingOfAStreamsContext(t *testing.T) {
	type requestKey struct{}
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a, request := addAndStart(t, rt, "a", jobRunner), new([1024]byte)
		kept := weak.Make(request)

		tellStream(context.WithValue(t.Context(), requestKey{}, request), t, a)
		synctest.Sleep(time.Second)
		goruntime.GC()
		equal(t, kept.Value(), nil)
	})
}
