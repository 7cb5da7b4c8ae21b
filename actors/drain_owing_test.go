package actors_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// These tests drain actors that have timers, a stash or an unanswered ask. A drain
// lets a timer fire while an ask waits for the timer, but ticks never keep a drain going.

func TestTimersFireWhileADrainGroupIsBusyAndAreNotWork(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		alwaysTicking := hooks{start: func(ctx context.Context) error {
			return actors.Every(ctx, "slow", time.Millisecond, busyFor(20*time.Millisecond))
		}}
		addActor(rt, "x", alwaysTicking.produce)
		addActor(rt, "y", alwaysTicking.produce)
		batcher := addActor(rt, "batcher", hooks{start: func(ctx context.Context) error {
			return actors.After(ctx, "never", time.Minute, record(&seen, "never"))
		}}.produce)
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, func(ctx context.Context) error {
			err := askAnsweredByTimer(ctx, batcher, "flush", time.Second)
			seen.add("answered")
			return err
		})
		mustDo(t, rt.Close)
		wantNew(t, &seen, "answered")
	})
}

func TestTimersFireWhileOnlyTheActorsOwnTaskIsBusy(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, func(ctx context.Context) error {
			return scope.Go(ctx, "task", func(ctx context.Context) error {
				return askAnsweredByTimer(scope.Grace(ctx), a, "flush", time.Second)
			})
		})
		mustTake(t, time.Second, rt.Close)
	})
}

func TestATimerFiresInADrainForAReplyThatWasForwarded(t *testing.T) {
	for name, c := range map[string]struct{ onStart, onQuestion job }{
		"a tick": {onStart: func(ctx context.Context) error {
			return actors.Every(ctx, "flush", time.Second, question{text: "flush"})
		}},
		"a one-shot": {onQuestion: func(ctx context.Context) error {
			return actors.After(ctx, "flush", time.Second, question{text: "flush"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var waiting actors.Reply[string]
				batcher := actors.New(script[question]{start: c.onStart, receive: func(ctx context.Context, q question) error {
					if q.text == "flush" {
						waiting.Send("flushed")
						return nil
					}
					waiting = q.reply
					return runIfSet(ctx, c.onQuestion)
				}}.produce)
				router := actors.New(handler(batcher.Tell))
				var answers list[string]
				writer := actors.New(handler(func(ctx context.Context, _ int) error {
					answer, err := askText(ctx, router, "write")
					answers.add(answer)
					return err
				}))
				rt.Add("batcher", batcher)
				rt.Add("router", router)
				rt.Add("writer", writer)
				check.NoError(t, rt.Start(t.Context()), writer.Tell(t.Context(), 1), writer.Tell(t.Context(), 2), rt.Close(t.Context()))
				wantItems(t, &answers, "flushed", "flushed")
			})
		})
	}
}

func TestACloseInAPauseLetsTheTimerOfAnOwingActorFire(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		batcher := addActor(rt, "batcher", jobRunner)
		client := addAndStart(t, rt, "client", jobRunner)
		mustTell(t, client, func(ctx context.Context) error {
			return actors.Pipe(ctx,
				func(ctx context.Context) (int, error) {
					return 0, askAnsweredByTimer(ctx, batcher, "flush", 50*time.Millisecond)
				},
				func(_ int, err error) job { return record(&seen, fmt.Sprint("result: ", err)) })
		})
		mustDo(t, rt.Pause)
		mustCloseWithin(t, rt, time.Second)
		wantNew(t, &seen, "result: <nil>")
	})
}

func TestTicksThatPipeDoNotKeepADrainAlive(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		slowWork := func(context.Context) (int, error) {
			time.Sleep(250 * time.Millisecond)
			return 0, nil
		}
		poll := job(func(ctx context.Context) error {
			return actors.Pipe(ctx, slowWork, func(int, error) job { return doNothing })
		})
		a := addAndStart(t, rt, "a", hooks{start: func(ctx context.Context) error {
			return actors.Every(ctx, "poll", 100*time.Millisecond, poll)
		}}.produce)
		longPoll := inBackground(func(ctx context.Context) error { return askNeverAnswered(ctx, a) })
		synctest.Sleep(time.Second)
		mustCloseWithin(t, rt, 3*time.Second)
		wantError(t, <-longPoll, actors.ErrStopped)
	})
}

func TestTicksThatAskDoNotKeepADrainAlive(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		db := addActor(rt, "db", jobRunner)
		poll := job(func(ctx context.Context) error { return ask(ctx, db, busyFor(70*time.Millisecond)) })
		poller := hooks{start: func(ctx context.Context) error { return actors.Every(ctx, "poll", 100*time.Millisecond, poll) }}
		pollers := []ref{addActor(rt, "a", poller.produce), addActor(rt, "b", poller.produce), addActor(rt, "c", poller.produce)}
		mustDo(t, rt.Start)
		for _, owing := range pollers {
			inBackground(func(ctx context.Context) error { return askNeverAnswered(ctx, owing) })
		}
		synctest.Sleep(time.Second)
		mustCloseWithin(t, rt, 3*time.Second)
	})
}

func TestTicksThatFeedAPoolDoNotKeepADrainAlive(t *testing.T) {
	for name, owes := range map[string]bool{"from a poller": false, "from a poller that owes an answer": true} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				workers := actors.NewPool(4, actors.RoundRobin[question](), handler(func(context.Context, question) error {
					time.Sleep(2500 * time.Millisecond)
					return nil
				}))
				poller := actors.New(script[question]{
					start:   func(ctx context.Context) error { return actors.Every(ctx, "poll", time.Second, question{}) },
					receive: func(ctx context.Context, _ question) error { return workers.Tell(ctx, question{}) },
				}.produce)
				rt.Add("workers", workers)
				rt.Add("poller", poller)
				check.NoError(t, rt.Start(t.Context()))
				if owes {
					go askText(t.Context(), poller, "never answered") //nolint:errcheck // The drain fails this ask.
				}
				time.Sleep(30200 * time.Millisecond)
				mustCloseWithin(t, rt, 5*time.Second) // That is a quarter of the timeout, and the work of the last tick.
			})
		})
	}
}

func TestAPeerIsNotLeftWaitingForATaskThatTheDrainCancels(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		server := addActor(rt, "server", jobRunner)
		client := addAndStart(t, rt, "client", jobRunner)
		answerFromTask := func(ctx context.Context, reply actors.Reply[bool]) error {
			return scope.Go(ctx, "task", func(ctx context.Context) error {
				if err := sleepUnlessCancelled(ctx, time.Second); err != nil {
					return err
				}
				reply.Send(true)
				return nil
			})
		}
		mustTell(t, client, func(ctx context.Context) error {
			wantError(t, askWithReply(ctx, server, answerFromTask), actors.ErrStopped)
			return nil
		})
		mustTell(t, client, record(&seen, "next"))
		mustCloseWithin(t, rt, 2*time.Second)
		wantNew(t, &seen, "next")
	})
}

func TestATimerThatEndsTheStashOfAForwardedAskFiresInADrain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		audit := addActor(rt, "audit", jobRunner)
		// The gate stashes each question, and opens for that question 10 ms later.
		open := false
		gate := actors.New(handler(func(ctx context.Context, q question) error {
			switch {
			case q.text == "open":
				open = true
				return errors.Join(audit.Tell(ctx, doNothing), actors.Unstash(ctx))
			case !open:
				equal(t, actors.After(ctx, "open", 10*time.Millisecond, question{text: "open"}), nil)
				return actors.ErrStash
			}
			open = false
			return echo(ctx, q)
		}))
		front := actors.New(handler(gate.Tell))
		rt.Add("gate", gate)
		rt.Add("front", front)
		client := addAndStart(t, rt, "client", jobRunner)
		for range 5 {
			mustTell(t, client, func(ctx context.Context) error {
				_, err := askText(ctx, front, "")
				return err
			})
		}
		mustCloseWithin(t, rt, time.Second)
	})
}

func TestAnAskThatIsStashedUntilAnExternalMessageDoesNotCostItsAskersBacklog(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		gate := addActor(rt, "gate", jobRunner)
		client := addAndStart(t, rt, "client", jobRunner)
		for range 20 {
			mustTell(t, client, func(ctx context.Context) error {
				wantError(t, ask(ctx, gate, stash), actors.ErrStopped)
				return nil
			})
		}
		mustTell(t, client, record(&seen, "next"))
		check.ErrorContains(t, rt.ExpectFailure(), "20 message(s)")
		wantNew(t, &seen, "next")
		wantDeadLetters(t, rt, 20, "gate", actors.ErrStopped, "stashed")
	})
}

func TestAStashThatASlowPeerEndsOutlastsAQuarterOfTheTimeout(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		gate := addActor(rt, "gate", jobRunner)
		client := addActor(rt, "client", jobRunner)
		opener := addAndStart(t, rt, "opener", jobRunner)
		open := false
		stashUntilOpen := func(context.Context) error {
			if !open {
				return actors.ErrStash
			}
			return nil
		}
		openGate := func(ctx context.Context) error {
			open = true
			return actors.Unstash(ctx)
		}
		mustTell(t, client, func(ctx context.Context) error {
			err := ask(ctx, gate, stashUntilOpen)
			seen.add("answered")
			return err
		})
		mustTell(t, opener, func(ctx context.Context) error {
			time.Sleep(8 * time.Second)
			return gate.Tell(ctx, openGate)
		})
		mustCloseWithin(t, rt, 9*time.Second)
		wantNew(t, &seen, "answered")
	})
}
