package actors_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAPausedActorKeepsItsStateAndItsMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", recordingHooks(&seen, "a").produce)
		mustTell(t, a, func(context.Context) error {
			time.Sleep(time.Second)
			seen.add("in hand")
			return nil
		})
		mustTell(t, a, record(&seen, "1"))
		mustTake(t, time.Second, rt.Pause)
		mustTell(t, a, record(&seen, "2"))
		synctest.Sleep(time.Hour)
		wantNew(t, &seen, "start a", "in hand", "pause a")
		mustDo(t, rt.Resume)
		wantNew(t, &seen, "resume a", "1", "2")
	})
}

func TestAPausedActorIsDrainedAtClose(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		rt.Add("db", runtime.Hooks{OnStart: record(&seen, "start db"), OnStop: record(&seen, "stop db")})
		a := addAndStart(t, rt, "a", recordingHooks(&seen, "a").produce)
		mustDo(t, rt.Pause)
		mustTell(t, a, record(&seen, "message"))
		wantNew(t, &seen, "start db", "start a", "pause a", "stop db")
		mustDo(t, rt.Close)
		wantNew(t, &seen, "start db", "resume a", "message", "stop a", "stop db")
	})
}

func TestAPausingActorServesWhileAPeerWaitsOnIt(t *testing.T) {
	// Each function runs in the actor "a", when the pause has begun, and waits on "b".
	for name, waitOn := range map[string]func(ctx context.Context, b, c, d ref) error{
		"for a reply": func(ctx context.Context, b, c, _ ref) error {
			return ask(ctx, b, func(ctx context.Context) error { return ask(ctx, c, doNothing) })
		},
		"for room": func(ctx context.Context, b, _, _ ref) error {
			for range 5 {
				if err := b.Tell(ctx, doNothing); err != nil {
					return err
				}
			}
			return nil
		},
		"for a timer": func(ctx context.Context, b, _, _ ref) error {
			return askAnsweredByTimer(ctx, b, "flush", time.Second)
		},
		"for a forwarded reply": func(ctx context.Context, b, c, _ ref) error {
			return askWithReply(ctx, b, func(ctx context.Context, reply actors.Reply[bool]) error {
				return c.Tell(ctx, sendReply(reply))
			})
		},
		"for a reply that was forwarded to an asker": func(ctx context.Context, b, c, d ref) error {
			askD := func(ctx context.Context) error { return ask(ctx, d, doNothing) }
			return askWithReply(ctx, b, func(ctx context.Context, reply actors.Reply[bool]) error {
				return errors.Join(c.Tell(ctx, askD), c.Tell(ctx, sendReply(reply)))
			})
		},
		"for a reply that was forwarded to an asker that waits for a timer": func(ctx context.Context, b, c, d ref) error {
			askD := func(ctx context.Context) error { return askAnsweredByTimer(ctx, d, "flush", time.Second) }
			return askWithReply(ctx, b, func(ctx context.Context, reply actors.Reply[bool]) error {
				return errors.Join(c.Tell(ctx, askD), c.Tell(ctx, sendReply(reply)))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				b := addActor(rt, "b", jobRunner, actors.Capacity(1))
				c := addActor(rt, "c", jobRunner)
				d := addActor(rt, "d", jobRunner)
				a := addAndStart(t, rt, "a", jobRunner)
				mustTell(t, a, func(ctx context.Context) error {
					time.Sleep(time.Second)
					err := waitOn(ctx, b, c, d)
					seen.add("done")
					return err
				})
				mustTell(t, a, record(&seen, "kept"))
				mustDo(t, rt.Pause)
				wantNew(t, &seen, "done")
			})
		})
	}
}

func TestAPauseGroupServesTheTasksAndChildrenOfAnActorThatRestarts(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		b := addActor(rt, "b", jobRunner)
		childHooks := hooks{stop: func(ctx context.Context) error { return ask(ctx, b, record(&seen, "flushed")) }}
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", childHooks.produce)}.produce)
		task := func(ctx context.Context) error {
			time.Sleep(time.Millisecond)
			return ask(scope.Grace(ctx), b, record(&seen, "task"))
		}
		mustTell(t, a, func(ctx context.Context) error {
			equal(t, scope.Go(ctx, "task", task), nil)
			time.Sleep(time.Second)
			panic(errBoom)
		})
		mustDo(t, rt.Pause)
		wantNew(t, &seen, "task", "flushed")
		wantDeadLetters(t, rt, 1, "a", errBoom)
	})
}

func TestAPauseWaitsForAndServesAChildThatIsStopping(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		mustTell(t, child, func(ctx context.Context) error {
			time.Sleep(time.Second)
			return ask(ctx, a, record(&seen, "served"))
		})
		stopped := inBackground(child.Stop)
		mustTake(t, time.Second, rt.Pause)
		check.NoError(t, <-stopped)
		wantNew(t, &seen, "served")
	})
}

func TestAPauseEndsThoughPeersHaveEndlessAsksToMake(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		batcher := addActor(rt, "batcher", jobRunner)
		askers := []ref{addActor(rt, "x", jobRunner), addActor(rt, "y", jobRunner), addActor(rt, "z", jobRunner)}
		mustDo(t, rt.Start)
		// The askers are out of step, so some asker is always waiting, for longer than the pause may take.
		for _, asker := range askers {
			for range 30 {
				mustTell(t, asker, func(ctx context.Context) error { return askAnsweredByTimer(ctx, batcher, asker.Path(), time.Second) })
			}
			synctest.Sleep(300 * time.Millisecond)
		}
		mustDo(t, rt.Pause)
		mustDo(t, rt.Resume)
		synctest.Sleep(time.Minute)
	})
}

func TestAnActorThatAPauseHookWakesIsPausedAgain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		addAndStart(t, rt, "a", hooks{
			start: spawnInto(&child, "child", recordingHooks(&seen, "child").produce),
			pause: func(ctx context.Context) error { return ask(ctx, child, record(&seen, "asked")) },
		}.produce)
		mustDo(t, rt.Pause)
		wantNew(t, &seen, "start child", "pause child", "resume child", "asked", "pause child")
	})
}

func TestAPauseThatRunsOutOfTimeKillsNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", hooks{pause: record(&seen, "pause"), resume: record(&seen, "resume")}.produce)
		mustTell(t, a, func(ctx context.Context) error {
			time.Sleep(time.Minute)
			return ctx.Err() // A cancellation would make this message a dead letter.
		})
		mustTell(t, a, record(&seen, "kept"))
		wantError(t, rt.Pause(t.Context()), context.DeadlineExceeded, `actor "a" is handling`)
		synctest.Sleep(time.Minute)
		mustDo(t, rt.Resume)
		wantNew(t, &seen, "pause", "resume", "kept")
		wantError(t, rt.ExpectFailure(), context.DeadlineExceeded)
	})
}

// failInASecond is a job that starts a task, which fails with errBoom a second later.
func failInASecond(ctx context.Context) error {
	return scope.Go(ctx, "task", func(context.Context) error {
		time.Sleep(time.Second)
		return errBoom
	})
}

func TestAFailureInAPauseIsDealtWithAfterThePause(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", hooks{
			start: record(&seen, "start"),
			stop:  func(ctx context.Context) error { return ask(ctx, b, record(&seen, "flushed")) },
		}.produce)

		mustAsk(t, a, failInASecond)
		mustDo(t, rt.Pause)
		synctest.Sleep(time.Hour)
		wantNew(t, &seen, "start")
		mustDo(t, rt.Resume)
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "flushed", "start")

		// If a close ends the pause, the close reports the failure.
		mustAsk(t, a, failInASecond)
		mustDo(t, rt.Pause)
		synctest.Sleep(time.Hour)
		wantError(t, rt.ExpectFailure(), errBoom)
		wantNew(t, &seen, "flushed")
	})
}

func TestAFailureThatWaitedOutAPauseDoesNotEndALaterInstance(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		b := addActor(rt, "b", jobRunner)
		a := addAndStart(t, rt, "a", hooks{start: record(&seen, "start")}.produce)
		mustAsk(t, a, failInASecond)
		mustTell(t, b, func(ctx context.Context) error { // The pause waits for this message, which replaces a's instance.
			time.Sleep(2 * time.Second)
			wantError(t, ask(ctx, a, panicBoom), errBoom)
			return ask(ctx, a, doNothing)
		})
		mustDo(t, rt.Pause)
		wantNew(t, &seen, "start", "start")
		mustDo(t, rt.Resume)
		synctest.Sleep(time.Minute)
		wantNew(t, &seen)
	})
}
