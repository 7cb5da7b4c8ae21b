package tracing_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

// A job is a message that says how it is to be handled.
type job func(context.Context) error

func sleeps(d time.Duration) job { return func(context.Context) error { time.Sleep(d); return nil } }

// A worker handles a job by calling it, and calls its hook in OnStop and in OnPause.
type worker struct{ hook job }

func (worker) Receive(ctx context.Context, j job) error { return j(ctx) }
func (w worker) OnStop(ctx context.Context) error       { return w.hook(ctx) }
func (w worker) OnPause(ctx context.Context) error      { return w.hook(ctx) }
func (worker) OnResume(context.Context) error           { return nil }

// namesWithPrefix returns the span names that begin with the prefix.
func namesWithPrefix(spans testenv.Spans, prefix string) (names []string) {
	for _, s := range spans {
		if strings.HasPrefix(s.Name, prefix) {
			names = append(names, s.Name)
		}
	}
	return names
}

func TestAStopsSpanHasItsFiguresAndAFewOfItsActors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const members = 3000
		rt := newTracedRuntime(t)
		store := actors.New(func() actors.Actor[job] { return worker{sleeps(0)} })
		g := actors.NewGroup(func(key int) actors.Actor[job] {
			if key%100 == 99 {
				return worker{func(context.Context) error { return errors.New("cannot save") }}
			}
			return worker{func(ctx context.Context) error { return store.Tell(ctx, sleeps(0)) }}
		})
		rt.Add("store", store)
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		for key := range members {
			check.NoError(t, g.Ref(key).Tell(t.Context(), sleeps(0)))
		}
		synctest.Wait()
		check.NoError(t, g.Ref(7).Tell(t.Context(), sleeps(time.Second)), g.Ref(7).Tell(t.Context(), sleeps(time.Second)),
			g.Ref(7).Tell(t.Context(), func(context.Context) error { return errors.New("bad message") }))
		synctest.Wait()
		_ = rt.Close(t.Context()) // the test reads the errors from the trace

		spans := rt.trace(t, "close")
		for key, want := range map[string]string{
			"curtain.actors": "3001", "curtain.messages.waiting": "2", "curtain.messages.handled": "3",
			"curtain.messages.lost": "1", "curtain.held_up_by": "g/7",
		} {
			if got := spans.Named(t, "stop g").Attributes[key]; got != want {
				t.Errorf("%s is %q, want %q", key, got, want)
			}
		}
		spans.Named(t, "actor g/7").Expect(t, "curtain.worked", "2s")
		spans.Named(t, "stop store").Expect(t, "curtain.messages.handled", "2970")
		// Ten members that failed, and the five slowest of the rest: four of those failed too, with retries.
		check.Equal(t, "spans of members", len(namesWithPrefix(spans, "actor g/")), 15)
		check.Equal(t, "spans of hooks", len(namesWithPrefix(spans, "OnStop")), 16)
		check.Equal(t, "spans that failed", len(spans.Failed()), 17)
		check.Equal(t, "all spans", len(spans), 36)
	})
}

func TestAStopOrAPauseThatRunsOutOfTimeNamesTheActorThatHung(t *testing.T) {
	for operation, hook := range map[string]string{"pause": "pause", "close": "stop"} {
		t.Run(operation, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newTracedRuntime(t)
				g := actors.NewGroup(func(string) actors.Actor[job] { return worker{sleeps(0)} })
				rt.Add("g", g)
				check.NoError(t, rt.Start(t.Context()), g.Ref("hung").Tell(t.Context(), sleeps(time.Minute)))
				check.NoError(t, g.Ref("its asker").Tell(t.Context(), func(ctx context.Context) error {
					ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
					defer cancel()
					_, _ = actors.Ask(ctx, g.Ref("hung"), func(actors.Reply[int]) job { return sleeps(0) })
					return nil
				}))
				synctest.Wait()
				if operation == "pause" {
					_ = rt.Pause(t.Context())
					time.Sleep(time.Hour)
				}
				_ = rt.Close(t.Context())
				time.Sleep(time.Hour)
				spans := rt.trace(t, operation)
				spans.Named(t, hook+" g").Expect(t, "curtain.held_up_by", "g/hung")
				spans.Named(t, "actor g/hung").Expect(t, "curtain.outcome", "timeout")
			})
		})
	}
}

func TestAMessageFromASampledTraceGetsASpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newTracedRuntime(t)
		a := actors.New(func() actors.Actor[job] { return worker{sleeps(0)} })
		rt.Add("a", a)
		check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), sleeps(time.Second)))
		for name, j := range map[string]job{
			"fine":   func(ctx context.Context) error { _, span := rt.tracer.Start(ctx, "query"); span.End(); return nil },
			"error":  func(context.Context) error { return errors.New("no such account") },
			"panics": func(context.Context) error { panic("boom") },
		} {
			ctx, request := rt.tracer.Start(t.Context(), name)
			check.NoError(t, a.Tell(ctx, j))
			request.End()
		}
		time.Sleep(time.Minute)
		_ = rt.Close(t.Context())

		const handle = "handle tracing_test.job"
		rt.trace(t, "fine").Expect(t, "fine", "fine › "+handle, "fine › "+handle+" › query")
		fine := rt.trace(t, "fine").Named(t, handle)
		failed := rt.trace(t, "error").Named(t, handle)
		panicked := rt.trace(t, "panics").Named(t, handle)
		fine.Expect(t, "curtain.actor", "a")
		fine.Expect(t, "curtain.mailbox.wait", "1")
		panicked.Expect(t, "error.type", "panic")
		panicked.Expect(t, "exception.stacktrace", "TestAMessageFromASampledTraceGetsASpan")
		if fine.Failed || !failed.Failed || !panicked.Failed {
			t.Errorf("marked as errors: %v, %v, %v", fine.Failed, failed.Failed, panicked.Failed)
		}
		for _, line := range []string{`msg="dead letter" trace_id=` + failed.TraceID, "msg=failure trace_id=" + panicked.TraceID} {
			if !strings.Contains(rt.warnings.String(), line) {
				t.Errorf("the log lacks %s:\n%s", line, &rt.warnings)
			}
		}
		if n := len(rt.GetSpans()) - len(rt.trace(t, "start")) - len(rt.trace(t, "close")); n != 7 {
			t.Errorf("%d spans outside the operations, want 7: the untraced message has none", n)
		}
	})
}
