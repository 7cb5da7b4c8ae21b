package actors_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// overfill tells an actor three messages. If the actor has a capacity of 1 and takes
// no message meanwhile, that is more than a cycle may add to its mailbox.
func overfill(ctx context.Context, to ref) error {
	for range 3 {
		if err := to.Tell(ctx, doNothing); err != nil {
			return err
		}
	}
	return nil
}

func TestAWaitThatWouldCloseACycleNamesTheCycle(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		b := addActor(rt, "b", jobRunner, actors.Capacity(1))
		c := addActor(rt, "c", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(1))
		askA := func(ctx context.Context) error { return ask(ctx, a, doNothing) }
		overfillA := func(ctx context.Context) error { return overfill(ctx, a) }

		wantError(t, ask(t.Context(), a, askA), actors.ErrDeadlock, `"a" waits on "a"`)
		wantError(t, ask(t.Context(), a, overfillA), actors.ErrDeadlock, `"a" waits on "a"`)

		err := ask(t.Context(), a, func(ctx context.Context) error {
			return ask(ctx, b, func(ctx context.Context) error { return ask(ctx, c, askA) })
		})
		wantError(t, err, actors.ErrDeadlock, `"c" waits on "a" waits on "b" waits on "c"`)

		err = ask(t.Context(), a, func(ctx context.Context) error { return ask(ctx, b, overfillA) })
		wantError(t, err, actors.ErrDeadlock, `"b" waits on "a" waits on "b"`)
	})
}

func TestAnAnsweredAskOrATasksWaitIsNoCycle(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner)
		answerThenAskBack := func(ctx context.Context, reply actors.Reply[bool]) error {
			reply.Send(true)
			return ask(ctx, a, record(&seen, "back"))
		}
		mustAsk(t, a, func(ctx context.Context) error { return askWithReply(ctx, b, answerThenAskBack) })
		mustAsk(t, a, func(ctx context.Context) error {
			return scope.Go(ctx, "task", func(ctx context.Context) error { return ask(ctx, a, record(&seen, "own task")) })
		})
		wantNew(t, &seen, "back", "own task")
	})
}

func TestWaitingOnAnActorThatIsNotServingFromAStartIsAnError(t *testing.T) {
	for name, waitOn := range map[string]func(context.Context, ref) error{
		"an ask": func(ctx context.Context, a ref) error { return ask(ctx, a, doNothing) },
		"a full mailbox": func(ctx context.Context, a ref) error {
			if err := a.Tell(ctx, doNothing); err != nil {
				return err
			}
			return a.Tell(ctx, doNothing)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var refusals atomic.Int32
				a := actors.New(jobRunner, actors.Capacity(1))
				waitOnA := func(ctx context.Context) error {
					wantError(t, waitOn(ctx, a), actors.ErrDeadlock)
					refusals.Add(1)
					return nil
				}
				rt.Add("init", runtime.Resource(waitOnA, doNothing))
				rt.Add("start", runtime.Hooks{OnStart: waitOnA})
				addActor(rt, "hooks", hooks{start: waitOnA, resume: waitOnA}.produce)
				b := addActor(rt, "b", jobRunner)
				rt.Add("indirect", runtime.Hooks{OnStart: func(ctx context.Context) error { return ask(ctx, b, waitOnA) }})
				rt.Add("a", a)

				mustDo(t, rt.Start)
				mustDo(t, rt.Pause)
				mustDo(t, rt.Resume)
				equal(t, refusals.Load(), 7) // Four components wait in the start, and all but "init" again in the resume.
			})
		})
	}
}

func TestADeadlockThroughAnUnstashedAskIsFound(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner)
		open, askedBack := false, make(chan error, 1)
		askBackOnceOpen := func(ctx context.Context) error {
			if !open {
				return actors.ErrStash
			}
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			askedBack <- ask(ctx, b, doNothing)
			return nil
		}
		mustTell(t, b, func(ctx context.Context) error { return ask(ctx, a, askBackOnceOpen) })
		mustTell(t, a, func(ctx context.Context) error {
			open = true
			return actors.Unstash(ctx)
		})
		wantError(t, <-askedBack, actors.ErrDeadlock)
	})
}

func TestAChildCannotDeadlockItsRestartingParent(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child ref
		a := addAndStart(t, rt, "a", jobRunner)
		mustAsk(t, a, spawnInto(&child, "child", jobRunner))
		mustTell(t, a, func(context.Context) error {
			time.Sleep(time.Second)
			panic(errBoom)
		})
		err := ask(t.Context(), child, func(ctx context.Context) error { return ask(ctx, a, doNothing) })
		wantError(t, err, actors.ErrDeadlock)
		wantDeadLetters(t, rt, 1, "a", errBoom)
	})
}

func TestATaskCannotDeadlockItsRestartingActor(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		// The actor panics after 2 s. One task asks it before the panic, and the other after.
		results := make(chan error, 2)
		for _, delay := range []time.Duration{time.Second, 3 * time.Second} {
			mustTell(t, a, func(ctx context.Context) error {
				return scope.Go(ctx, "task", func(ctx context.Context) error {
					ctx = scope.Grace(ctx)
					time.Sleep(delay)
					results <- ask(ctx, a, doNothing)
					return nil
				})
			})
		}
		began := time.Now()
		err := ask(t.Context(), a, func(context.Context) error {
			time.Sleep(2 * time.Second)
			panic(errBoom)
		})
		wantError(t, err, errBoom)
		equal(t, time.Since(began), 2*time.Second)

		synctest.Sleep(2 * time.Second)
		wantError(t, <-results, actors.ErrDeadlock)
		wantError(t, <-results, actors.ErrDeadlock)
		mustAsk(t, a, doNothing)
		equal(t, time.Since(began), 4*time.Second)
	})
}

func TestAStartAndAnActorsOperationNeverWaitOnEachOther(t *testing.T) {
	t.Run("the start asks first", func(t *testing.T) {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			a := addActor(rt, "a", jobRunner)
			attach := func(ctx context.Context) error {
				wantError(t, rt.Attach(ctx, "lazy", runtime.Hooks{}), runtime.ErrPending)
				return nil
			}
			rt.Add("asker", runtime.Hooks{OnStart: func(ctx context.Context) error { return ask(ctx, a, attach) }})
			mustDo(t, rt.Start)
			equal(t, strings.Join(rt.Running(), " "), "a asker lazy")
		})
	})
	t.Run("the operation comes first", func(t *testing.T) {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			a := addAndStart(t, rt, "a", jobRunner)
			lazy := runtime.Hooks{OnStart: func(ctx context.Context) error { return ask(ctx, a, doNothing) }}
			err := ask(t.Context(), a, func(ctx context.Context) error { return rt.Attach(ctx, "lazy", lazy) })
			wantError(t, err, actors.ErrDeadlock, `"lazy" waits on "a" waits on an operation`)
		})
	})
}

func TestAGoroutineThatOutlivesItsMessageHoldsUpNoActor(t *testing.T) {
	for name, asksAfter := range map[string]time.Duration{"the goroutine asks during Receive": 0, "the goroutine asks afterwards": 200 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var a *actors.Ref[question]
				b := actors.New(handler(func(ctx context.Context, q question) error {
					time.Sleep(time.Second)
					answer, err := askText(ctx, a, "back")
					q.reply.Send(answer)
					return err
				}))
				result := make(chan error, 1)
				a = actors.New(handler(func(ctx context.Context, q question) error {
					switch q.text {
					case "begin":
						go func() {
							time.Sleep(asksAfter)
							_, err := askText(ctx, b, "there")
							result <- err
						}()
						time.Sleep(100 * time.Millisecond)
					case "slow":
						time.Sleep(2 * time.Second)
					}
					return echo(ctx, q)
				}))
				rt.Add("a", a)
				rt.Add("b", b)
				check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), question{text: "begin"}))
				time.Sleep(500 * time.Millisecond)
				check.NoError(t, a.Tell(t.Context(), question{text: "slow"}), <-result)
			})
		})
	}
}
