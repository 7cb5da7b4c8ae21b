package actors_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestADispatcherAndItsWorkersLoseNoJobUnderBackPressure(t *testing.T) {
	for _, c := range []struct{ workers, senders, capacity int }{{1, 1, 4096}, {1, 8, 1}, {4, 8, 2}, {16, 3, 5}} {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			const jobs = 12_000
			var results atomic.Int32
			var dispatcher *actors.Ref[string]
			workers := actors.NewPool(c.workers, actors.RoundRobin[string](), handler(func(ctx context.Context, _ string) error {
				time.Sleep(100 * time.Microsecond)
				return dispatcher.Tell(ctx, "result")
			}), actors.Capacity(c.capacity))
			dispatcher = actors.New(handler(func(ctx context.Context, msg string) error {
				if msg == "job" {
					return workers.Tell(ctx, msg)
				}
				results.Add(1)
				return nil
			}), actors.Capacity(c.capacity))
			rt.Add("workers", workers)
			rt.Add("dispatcher", dispatcher)
			check.NoError(t, rt.Start(t.Context()))
			var senders sync.WaitGroup
			for range c.senders {
				senders.Go(func() {
					for range jobs / c.senders {
						equal(t, dispatcher.Tell(t.Context(), "job"), nil)
					}
				})
			}
			senders.Wait()
			check.NoError(t, rt.Close(t.Context()))
			equal(t, results.Load(), jobs)
		})
	}
}

func TestACycleThatMultipliesItsMessagesFailsAtTwiceTheBound(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var sent list[int]
		a := actors.New(handler(func(ctx context.Context, q question) error {
			for n := 0; q.text == "multiply"; n++ {
				if err := actors.Self[question](ctx).Tell(ctx, question{}); err != nil {
					sent.add(n)
					return err
				}
			}
			return nil
		}), actors.Capacity(10))
		rt.Add("a", a)
		check.NoError(t, rt.Start(t.Context()))
		_, err := askText(t.Context(), a, "multiply")
		wantError(t, err, actors.ErrDeadlock)
		wantItems(t, &sent, 20)
	})
}

func TestAnAskerAcceptsTheMessagesThatTheBacklogAheadOfItsAskSends(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var reports atomic.Int32
		var boss *actors.Ref[question]
		worker := actors.New(handler(func(ctx context.Context, q question) error {
			time.Sleep(time.Millisecond)
			q.reply.Send("done")
			return boss.Tell(ctx, question{text: "report"})
		}))
		boss = actors.New(handler(func(ctx context.Context, q question) error {
			if q.text == "report" {
				reports.Add(1)
				return nil
			}
			for range 100 {
				check.NoError(t, worker.Tell(ctx, question{}))
			}
			_, err := askText(ctx, worker, "are you done?")
			return err
		}), actors.Capacity(2))
		rt.Add("worker", worker)
		rt.Add("boss", boss)
		check.NoError(t, rt.Start(t.Context()), boss.Tell(t.Context(), question{text: "begin"}), rt.Close(t.Context()))
		equal(t, reports.Load(), 101)
	})
}

func TestARestartingParentTakesAllThatItsChildrenStillSend(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var results atomic.Int32
		parent := actors.New(handler(func(ctx context.Context, q question) error {
			if q.text == "result" {
				results.Add(1)
				return nil
			}
			self := actors.Self[question](ctx)
			child, err := actors.Spawn(ctx, "child", handler(func(ctx context.Context, _ int) error {
				time.Sleep(time.Millisecond)
				return self.Tell(ctx, question{text: "result"})
			}))
			for n := range 100 {
				check.NoError(t, err, child.Tell(ctx, n))
			}
			panic(errBoom)
		}), actors.Capacity(2))
		rt.Add("parent", parent)
		check.NoError(t, rt.Start(t.Context()))
		_, err := askText(t.Context(), parent, "crash")
		wantError(t, err, errBoom)
		time.Sleep(time.Minute)
		equal(t, results.Load(), 100)
	})
}

func TestAFullStashHoldsSendersBackWhileTheActorsOwnMessageIsToCome(t *testing.T) {
	const connected = -1
	for name, connect := range map[string]func(ctx context.Context) error{
		"a timer": func(ctx context.Context) error { return actors.After(ctx, "connect", time.Second, connected) },
		"a pipe": func(ctx context.Context) error {
			return actors.Pipe(ctx, func(ctx context.Context) (int, error) { return connected, sleepUnlessCancelled(ctx, time.Second) },
				func(result int, _ error) int { return result })
		},
		"a task": func(ctx context.Context) error {
			return scope.Go(ctx, "connect", func(ctx context.Context) error {
				time.Sleep(time.Second)
				return actors.Self[int](ctx).Tell(ctx, connected)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var written list[int]
				attempts := 0
				writer := actors.New(script[int]{start: connect, receive: func(ctx context.Context, n int) error {
					switch {
					case n == connected && attempts < 5: // The first five attempts fail.
						attempts++
						return connect(ctx)
					case n == connected:
						attempts++
						return actors.Unstash(ctx)
					case attempts <= 5:
						return actors.ErrStash
					}
					written.add(n)
					return nil
				}}.produce, actors.Capacity(100))
				rt.Add("writer", writer)
				check.NoError(t, rt.Start(t.Context()))
				for n := range 1000 {
					check.NoError(t, writer.Tell(t.Context(), n))
					if status := rt.Components(0)[0]; n > 200 && len(written.all()) == 0 {
						t.Fatalf("%d messages were accepted before any was written: %+v", n, status)
					}
				}
				wantItems(t, &written, upTo(1000)...)
			})
		})
	}
}

func TestAFullStashDoesNotHoldBackAnActorThatItsPipeWaitsFor(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var handled atomic.Int32
		var feeder, loader *actors.Ref[question]
		feeder = actors.New(handler(func(ctx context.Context, q question) error {
			q.reply.Send("loaded")
			return loader.Tell(ctx, question{text: "fed"})
		}))
		loaded := false
		loader = actors.New(script[question]{
			start: func(ctx context.Context) error {
				return actors.Pipe(ctx, func(ctx context.Context) (string, error) { return askText(ctx, feeder, "load") },
					func(text string, _ error) question { return question{text: text} })
			},
			receive: func(ctx context.Context, q question) error {
				if q.text == "loaded" {
					loaded = true
					return actors.Unstash(ctx)
				} else if !loaded {
					return actors.ErrStash
				}
				handled.Add(1)
				return nil
			},
		}.produce, actors.Capacity(2))
		rt.Add("feeder", feeder)
		rt.Add("loader", loader)
		for range 50 {
			check.NoError(t, feeder.Tell(t.Context(), question{}))
		}
		check.NoError(t, rt.Start(t.Context()))
		time.Sleep(time.Second)
		equal(t, handled.Load(), 51)
	})
}
