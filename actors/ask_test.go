package actors_test

import (
	"context"
	"errors"
	"io"
	goruntime "runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAskFailsAtOnce(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, a ref){
		"on a panic": func(t *testing.T, a ref) {
			wantError(t, ask(t.Context(), a, panicBoom), errBoom, "panic: boom")
		},
		"on Goexit": func(t *testing.T, a ref) {
			err := ask(t.Context(), a, func(context.Context) error {
				goruntime.Goexit()
				return nil
			})
			check.ErrorContains(t, err, "Goexit")
		},
		"when the actor ends without an answer": func(t *testing.T, a ref) {
			asked := inBackground(func(ctx context.Context) error { return askNeverAnswered(ctx, a) })
			mustDo(t, a.Stop)
			wantError(t, <-asked, actors.ErrStopped)
		},
		"when the instance that kept the reply crashes": func(t *testing.T, a ref) {
			asked := inBackground(func(ctx context.Context) error { return askNeverAnswered(ctx, a) })
			mustCrash(t, a)
			wantError(t, <-asked, actors.ErrStopped)
		},
		"when the actor has ended": func(t *testing.T, a ref) {
			mustDo(t, a.Stop)
			wantError(t, ask(t.Context(), a, doNothing), actors.ErrStopped)
		},
		"on Fail": func(t *testing.T, a ref) {
			err := askWithReply(t.Context(), a, func(_ context.Context, reply actors.Reply[bool]) error {
				reply.Fail(errBoom)
				return nil
			})
			wantError(t, err, errBoom)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				a := addAndStart(t, rt, "a", jobRunner)
				began := time.Now()
				test(t, a)
				equal(t, time.Since(began), 0)
			})
		})
	}
}

func TestAReplyMayComeLaterOrFromAnotherActor(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", jobRunner)

		began := time.Now()
		check.NoError(t, askAnsweredByTimer(t.Context(), a, "later", time.Minute))
		equal(t, time.Since(began), time.Minute)

		began = time.Now()
		check.NoError(t, askWithReply(t.Context(), a, func(ctx context.Context, reply actors.Reply[bool]) error {
			return b.Tell(ctx, func(context.Context) error {
				time.Sleep(time.Second)
				reply.Send(true)
				return nil
			})
		}))
		equal(t, time.Since(began), time.Second)
	})
}

func TestALateOrSecondReplyReachesNoOtherAsk(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		var earlier []actors.Reply[int]
		for i := range 100 {
			answered := i%2 == 0
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			got, err := actors.Ask(ctx, a, func(reply actors.Reply[int]) job {
				return func(context.Context) error {
					for _, late := range earlier {
						late.Send(-1)
						late.Fail(errBoom)
					}
					earlier = append(earlier, reply)
					if answered {
						reply.Send(i)
						reply.Send(-2)
					}
					return nil
				}
			})
			cancel()
			if !answered {
				wantError(t, err, context.DeadlineExceeded)
			} else if got != i || err != nil {
				t.Fatalf("ask %d got %d, %v", i, got, err)
			}
		}
	})
}

func TestAnAskIsStillHandledAfterItsAskerHasLeft(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, busyFor(time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		wantError(t, ask(ctx, a, record(&seen, "handled")), context.DeadlineExceeded)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "handled")
	})
}

func TestAReplyIsAbandonedOnceItsAskerHasLeft(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var abandoned list[bool]
		a := actors.New(handler(func(_ context.Context, q question) error {
			abandoned.add(q.reply.Abandoned())
			time.Sleep(2 * time.Second)
			abandoned.add(q.reply.Abandoned())
			return nil
		}))
		rt.Add("a", a)
		check.NoError(t, rt.Start(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := askText(ctx, a, "")
		wantError(t, err, context.DeadlineExceeded)
		check.NoError(t, a.Tell(t.Context(), question{}))
		time.Sleep(time.Minute)
		wantItems(t, &abandoned, false, true, true, true) // The last two are for the tell, which has no asker.
	})
}

func TestAskTimeoutFailsAnAskUpToATenthLate(t *testing.T) {
	const timeout = 5 * time.Second
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var kept list[actors.Reply[string]]
		produce := handler(func(ctx context.Context, q question) error {
			if q.text == "never" {
				kept.add(q.reply)
				return nil
			}
			time.Sleep(timeout - time.Nanosecond)
			return echo(ctx, q)
		})
		option := actors.AskTimeout(timeout)
		single, pool := actors.New(produce, option), actors.NewPool(2, actors.RoundRobin[question](), produce, option)
		group := actors.NewGroup(func(int) actors.Actor[question] { return produce() }, option)
		full := actors.New(produce, option, actors.Capacity(1)) // This actor never starts, so its mailbox stays full.
		rt.Add("single", single)
		rt.Add("pool", pool)
		rt.Add("group", group)
		check.NoError(t, rt.Start(t.Context()), full.Tell(t.Context(), question{}))
		wantTimeout := func(to *actors.Ref[question]) {
			began := time.Now()
			_, err := askText(t.Context(), to, "never")
			wantError(t, err, context.DeadlineExceeded)
			if took := time.Since(began); took < timeout || took > timeout+timeout/10 {
				t.Errorf("an ask of %q failed after %v", to.Path(), took)
			}
		}
		wantTimeout(full)
		for _, to := range []*actors.Ref[question]{single, pool, group.Ref(1)} {
			for range 3 {
				_, err := askText(t.Context(), to, "just in time")
				check.NoError(t, err)
				wantTimeout(to)
				time.Sleep(time.Second / 7)
			}
		}
		equal(t, len(kept.all()), 9)
		for _, reply := range kept.all() {
			equal(t, reply.Abandoned(), true)
		}
	})
}

func TestAnAskersErrorMatchesTheCauseButNoCancellation(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)

		asked := inBackground(func(ctx context.Context) error { return askNeverAnswered(ctx, a) })
		mustCrash(t, a)
		err := <-asked
		wantError(t, err, actors.ErrStopped)
		wantError(t, err, errBoom)

		synctest.Sleep(time.Second) // The actor restarts.
		asked = inBackground(func(ctx context.Context) error { return askNeverAnswered(ctx, a) })
		mustDo(t, a.Stop)
		err = <-asked
		wantError(t, err, actors.ErrStopped)
		equal(t, errors.Is(err, context.Canceled), false)
	})
}

func TestAnAskerDoesNotTakeTheActorsCancellationForItsOwn(t *testing.T) {
	for name, cancelActor := range map[string]func(*testing.T, *runtimetest.Runtime){
		"strict hold": func(t *testing.T, rt *runtimetest.Runtime) {
			check.NoError(t, rt.Hold(t.Context(), "follower", pause.Strict()))
		},
		"timeout": func(t *testing.T, rt *runtimetest.Runtime) {
			wantError(t, rt.ExpectFailure(), context.DeadlineExceeded)
			wantDeadLetters(t, rt, 1, "a", actors.ErrStopped) // The message fails after its asker has left.
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				a := addAndStart(t, rt, "a", jobRunner)
				asked := inBackground(func(ctx context.Context) error {
					return ask(ctx, a, func(ctx context.Context) error { return sleepUnlessCancelled(ctx, time.Hour) })
				})
				cancelActor(t, rt)
				if err := <-asked; !errors.Is(err, actors.ErrStopped) || errors.Is(err, context.Canceled) {
					t.Errorf("an asker with a live context got %q", err)
				}
			})
		})
	}
}

func TestAForwardedAskFailsWithItsMessage(t *testing.T) {
	type batch struct{ questions []question }
	type wrapper struct{ payload any }
	for shape, wrap := range map[string]func(question) any{
		"unchanged":         func(q question) any { return q },
		"the bare Reply":    func(q question) any { return q.reply },
		"by pointer":        func(q question) any { return &q },
		"in a batch":        func(q question) any { return &batch{[]question{{}, q}} },
		"wrapped, by value": func(q question) any { return wrapper{[1]any{&q}} },
	} {
		for fate, receive := range map[string]func(context.Context, any) error{
			"an error": func(context.Context, any) error { return errBoom },
			"a panic":  func(context.Context, any) error { panic(errBoom) },
			"a failed task": func(ctx context.Context, _ any) error {
				return startFailingTask(ctx)
			},
		} {
			t.Run(shape+", "+fate, func(t *testing.T) {
				onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
					worker := actors.New(handler(receive))
					router := actors.New(handler(func(ctx context.Context, q question) error { return worker.Tell(ctx, wrap(q)) }))
					rt.Add("worker", worker)
					rt.Add("router", router)
					check.NoError(t, rt.Start(t.Context()))
					_, err := askText(t.Context(), router, "")
					wantError(t, err, errBoom)
					synctest.Wait()
					if fate != "a failed task" {
						equal(t, rt.ExpectDeadLetter().Path, "worker")
					}
				})
			})
		}
	}
}

func TestAFailedMessageLeavesAloneTheRepliesInStateThatItPointsTo(t *testing.T) {
	type session struct{ pending []actors.Reply[string] }
	type notice struct{ about *session }
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failing := actors.New(handler(func(context.Context, notice) error { return errBoom }))
		holder := actors.New(handler(func(ctx context.Context, q question) error {
			check.NoError(t, failing.Tell(ctx, notice{&session{[]actors.Reply[string]{q.reply}}}))
			time.Sleep(time.Second)
			return echo(ctx, q)
		}))
		rt.Add("failing", failing)
		rt.Add("holder", holder)
		check.NoError(t, rt.Start(t.Context()))
		_, err := askText(t.Context(), holder, "")
		check.NoError(t, err)
		wantDeadLetters(t, rt, 1, "failing", errBoom)
	})
}

func TestAMiddlemansCrashSparesAReplyThatItPassedOn(t *testing.T) {
	for name, opts := range map[string][]actors.Option{"with IdleTimeout": {actors.IdleTimeout(time.Hour)}, "without": nil} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				back := actors.New(handler(func(ctx context.Context, q question) error {
					time.Sleep(time.Second)
					return echo(ctx, q)
				}))
				middle := actors.New(handler(func(ctx context.Context, q question) error {
					if q.text == "crash" {
						panic(errBoom)
					}
					return back.Tell(ctx, q)
				}), opts...)
				front := actors.New(handler(middle.Tell))
				rt.Add("back", back)
				rt.Add("middle", middle)
				rt.Add("front", front)
				mustDo(t, rt.Start)

				asked := inBackground(func(ctx context.Context) error {
					_, err := askText(ctx, front, "")
					return err
				})
				mustTell(t, middle, question{text: "crash"})
				wantDeadLetters(t, rt, 1, "middle", errBoom)
				check.NoError(t, <-asked)
			})
		})
	}
}

// A member searches its messages for replies, to know whether it owes an answer. This
// test changes what a message points to meanwhile, and the race detector does the checking.
func TestTheSearchForRepliesLeavesSharedStateAlone(t *testing.T) {
	type guarded struct {
		mu      sync.Mutex
		closers []io.Closer
	}
	rt := runtimetest.New(t)
	g := actors.NewGroup(func(int) actors.Actor[*guarded] {
		return actors.Func[*guarded](func(context.Context, *guarded) error { return nil })
	})
	rt.Add("g", g)
	check.NoError(t, rt.Start(t.Context()))
	shared := new(guarded)
	for range 2000 {
		check.NoError(t, g.Ref(1).Tell(t.Context(), shared))
		shared.mu.Lock()
		shared.closers = append(shared.closers[:len(shared.closers)%8], io.NopCloser(nil))
		shared.mu.Unlock()
	}
}
