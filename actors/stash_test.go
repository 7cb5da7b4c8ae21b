package actors_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// stashThenRecord returns a job that is stashed on its first run, and adds an entry to a list on its second.
func stashThenRecord(seen *list[string], entry string) job {
	stashed := false
	return func(context.Context) error {
		if !stashed {
			stashed = true
			return actors.ErrStash
		}
		seen.add(entry)
		return nil
	}
}

func TestAStashComesBackOldestFirstAheadOfTheMailboxWithItsAskers(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		mustTell(t, a, stashThenRecord(&seen, "1"))
		asked := inBackground(func(ctx context.Context) error { return ask(ctx, a, stashThenRecord(&seen, "2")) })
		mustTell(t, a, stashThenRecord(&seen, "3"))
		mustTell(t, a, func(ctx context.Context) error {
			time.Sleep(time.Second)
			return actors.Unstash(ctx)
		})
		mustTell(t, a, record(&seen, "4"))
		check.NoError(t, <-asked)
		wantNew(t, &seen, "1", "2", "3", "4")
	})
}

func TestAStashSurvivesARestartAndIsBounded(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.Capacity(2))
		mustTell(t, a, stashThenRecord(&seen, "1"))
		mustTell(t, a, stashThenRecord(&seen, "2"))
		wantError(t, ask(t.Context(), a, stash), actors.ErrFull, "stash")
		mustCrash(t, a)
		mustAsk(t, a, record(&seen, "3"))
		wantNew(t, &seen, "1", "2", "3")
	})
}

func TestAnActorWithAStashIsNotIdle(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner, actors.IdleTimeout(time.Second))
		mustTell(t, a, stashThenRecord(&seen, "kept"))
		synctest.Sleep(time.Minute)
		mustTell(t, a, actors.Unstash)
		wantNew(t, &seen, "kept")
	})
}

func TestATimersMessageStaysTiedToItsTimerInTheStash(t *testing.T) {
	for name, c := range map[string]struct {
		onStart, beforeUnstash job
		want                   []string
	}{
		"the message comes back": {
			onStart: func(ctx context.Context) error { return actors.After(ctx, "t", time.Second, "timer") },
			want:    []string{"order", "timer"},
		},
		"ticks do not pile up": {
			onStart: func(ctx context.Context) error { return actors.Every(ctx, "t", 3*time.Second, "tick") },
			want:    []string{"order", "tick"},
		},
		"Cancel withdraws the message": {
			onStart:       func(ctx context.Context) error { return actors.After(ctx, "t", time.Second, "timer") },
			beforeUnstash: func(ctx context.Context) error { return actors.Cancel(ctx, "t") },
			want:          []string{"order"},
		},
		"a new timer withdraws the message": {
			onStart:       func(ctx context.Context) error { return actors.Every(ctx, "t", time.Second, "tick") },
			beforeUnstash: func(ctx context.Context) error { return actors.After(ctx, "t", time.Hour, "later") },
			want:          []string{"order"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var served list[string]
				open := false
				a := actors.New(script[string]{start: c.onStart, receive: func(ctx context.Context, msg string) error {
					switch {
					case msg == "open":
						open = true
						return errors.Join(runIfSet(ctx, c.beforeUnstash), actors.Unstash(ctx))
					case !open:
						return actors.ErrStash
					}
					served.add(msg)
					return nil
				}}.produce)
				rt.Add("a", a)
				check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), "order"))
				time.Sleep(10 * time.Second)
				check.NoError(t, a.Tell(t.Context(), "open"))
				wantItems(t, &served, c.want...)
			})
		})
	}
}
