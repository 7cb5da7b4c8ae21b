package actors_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// These are the span that withSpan puts in a context, and no span, as spanOf prints them.
const (
	sendersSpan = "0000000000000002"
	noSpan      = "0000000000000000"
)

// withSpan returns a context that carries sendersSpan.
func withSpan(ctx context.Context) context.Context {
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{7: 2}})
	return trace.ContextWithSpanContext(ctx, span)
}

// spanOf returns the ID of a context's span.
func spanOf(ctx context.Context) string { return trace.SpanContextFromContext(ctx).SpanID().String() }

// recordSpan returns a job that adds the ID of its span to a list.
func recordSpan(seen *list[string]) job {
	return func(ctx context.Context) error {
		seen.add(spanOf(ctx))
		return nil
	}
}

func TestASendersSpanFollowsItsMessage(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		pool := actors.NewPool(2, actors.RoundRobin[job](), jobRunner)
		group := actors.NewGroup(func(int) actors.Actor[job] { return jobRunner() })
		topic := actors.NewTopic[job]()
		rt.Add("pool", pool)
		rt.Add("group", group)
		rt.Add("topic", topic)
		a := addAndStart(t, rt, "a", jobRunner)
		check.NoError(t, topic.Subscribe(a))

		// The message goes from the actor through the pool, the group and the topic, and back to the actor.
		inGroup := func(ctx context.Context) error { return topic.Tell(ctx, recordSpan(&seen)) }
		inPool := func(ctx context.Context) error { return group.Ref(1).Tell(ctx, inGroup) }
		inActor := func(ctx context.Context) error { return ask(ctx, pool, inPool) }

		check.NoError(t, a.Tell(withSpan(t.Context()), inActor))
		wantNew(t, &seen, sendersSpan)
		check.NoError(t, a.Tell(t.Context(), inActor))
		wantNew(t, &seen, noSpan)
	})
}

func TestOnlyAChildsStartBelongsToItsSpawnersSpan(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		var keptCtx context.Context
		a := addAndStart(t, rt, "a", jobRunner)
		childHooks := hooks{start: func(ctx context.Context) error {
			seen.add(spanOf(ctx))
			keptCtx = ctx
			return scope.Go(ctx, "task", recordSpan(&seen))
		}}
		check.NoError(t, a.Tell(withSpan(t.Context()), spawnInto(&child, "child", childHooks.produce)))
		wantNew(t, &seen, sendersSpan, noSpan)
		equal(t, spanOf(keptCtx), noSpan)
	})
}

func TestTheStartThatAMessageCausesBelongsToItsSpan(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := addGroup(rt, "g", func(string) hooks { return hooks{start: recordSpan(&seen)} })
		mustDo(t, rt.Start)
		check.NoError(t, g.Ref("x").Tell(withSpan(t.Context()), doNothing))
		wantNew(t, &seen, sendersSpan)
	})
}

func TestAMessageCarriesOnlyItsSendersBaggage(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		withTenant := func(name string) context.Context {
			bag, err := baggage.Parse("tenant=" + name)
			check.NoError(t, err)
			return baggage.ContextWithBaggage(t.Context(), bag)
		}
		addTenant := func(ctx context.Context, where string) {
			seen.add(where + ": " + baggage.FromContext(ctx).Member("tenant").Value())
		}
		recordTenant := func(where string) job {
			return func(ctx context.Context) error {
				addTenant(ctx, where)
				return nil
			}
		}
		member := hooks{start: func(ctx context.Context) error {
			addTenant(ctx, "start")
			return actors.After(ctx, "t", time.Minute, recordTenant("start's timer"))
		}}
		afterPipe := func(ctx context.Context) error {
			addTenant(ctx, "pipe")
			return actors.After(ctx, "u", time.Second, recordTenant("pipe's timer"))
		}
		g := actors.NewGroup(func(int) actors.Actor[job] { return member })
		check.NoError(t, rt.Start(withTenant("first")), rt.Attach(withTenant("attacher"), "g", g))

		check.NoError(t, g.Ref(1).Tell(withTenant("blue"), func(ctx context.Context) error {
			addTenant(ctx, "message")
			return actors.Pipe(ctx,
				func(context.Context) (int, error) { return 0, nil },
				func(int, error) job { return afterPipe })
		}))
		synctest.Sleep(2 * time.Minute)
		wantNew(t, &seen, "start: blue", "message: blue", "pipe: blue", "pipe's timer: blue", "start's timer: ")

		mustTell(t, g.Ref(1), recordTenant("next message"))
		wantNew(t, &seen, "next message: ")
	})
}
