package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
)

// reminderCommands returns an extraStep that takes these entries as commands, and leaves
// them out of the journal:
//
//	after 1s NAME   sets a reminder that comes once
//	every 1s NAME   sets a reminder that repeats
//	cancel NAME     cancels a reminder
//
// A reminder's entry is its name. Every entry of one word is stamped with the time since
// reminderCommands was called, rounded down to 50 ms, as in "tick@1.1s".
func reminderCommands() extraStep {
	began := time.Now()
	return func(ctx context.Context, _ string, j *journal, e entry) error {
		words, last := strings.Fields(e.Text), len(j.Entries)-1
		switch len(words) {
		case 0:
			return nil
		case 1:
			j.Entries[last] += "@" + time.Since(began).Truncate(50*time.Millisecond).String()
			return nil
		}
		j.Entries = j.Entries[:last]
		verb, name := words[0], words[len(words)-1]
		if verb == "cancel" {
			return durable.CancelReminder(ctx, name)
		}
		d, err := time.ParseDuration(words[1])
		if err != nil {
			return err
		}
		if verb == "every" {
			return durable.RemindEvery(ctx, name, d, entry{Text: name})
		}
		return durable.Remind(ctx, name, time.Now().Add(d), entry{Text: name})
	}
}

func TestRemindersComeOnTimeAndWakeTheirKeys(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startProcess(t, path, reminderCommands(), actors.IdleTimeout(100*time.Millisecond))
		p.tell("ann", "after 250ms soon", "after 1s replaced", "after 2.5s replaced", "after 2s cancelled", "cancel cancelled", "every 1.1s tick")
		time.Sleep(3 * time.Second)
		want(t, "actors that are left", p.Components(0)[1].Actors, 1)
		p.tell("ann", "cancel tick")
		time.Sleep(3 * time.Second)
		p.wantJournal("ann", "soon@250ms tick@1.1s tick@2.2s replaced@2.5s")
	})
}

func TestAReminderThatWasMissedComesOnceAfterwards(t *testing.T) {
	for name, test := range map[string]struct {
		interrupt, resume func(*process) error
		want              string
	}{
		"pause": {
			interrupt: func(p *process) error { return p.Runtime.Pause(p.t.Context()) },
			resume:    func(p *process) error { return p.Runtime.Resume(p.t.Context()) },
			want:      "once@44.5s tick@44.5s tick@50s",
		},
		"stop": {
			interrupt: func(p *process) error { return p.Runtime.Stop(p.t.Context()) },
			resume:    func(p *process) error { return p.Runtime.Start(p.t.Context()) },
			want:      "once@44.5s tick@44.5s tick@50s",
		},
		"outage": {
			interrupt: func(p *process) error { p.store.down.Store(true); return nil },
			resume:    func(p *process) error { p.store.down.Store(false); return nil },
			want:      "once@45s tick@45s tick@50s", // the next poll finds that the store is back
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, path string) {
				p := startProcess(t, path, reminderCommands())
				p.add("ann", "after 5s once")
				p.add("ann", "every 10s tick")
				check.NoError(t, test.interrupt(p))
				time.Sleep(44500 * time.Millisecond)
				check.NoError(t, test.resume(p))
				time.Sleep(10 * time.Second)
				p.wantJournal("ann", test.want)
			})
		})
	}
}

func TestNoAskOvertakesAReminderThatIsDue(t *testing.T) {
	for _, reminders := range []int{1, storage.PageRows + 1} {
		onFakeTime(t, func(t *testing.T, path string) {
			p := startProcess(t, path, func(ctx context.Context, _ string, _ *journal, e entry) (err error) {
				for i := 0; e.Text == "set" && i < reminders; i++ {
					err = errors.Join(err, durable.Remind(ctx, fmt.Sprint(i), time.Now().Add(time.Millisecond), entry{Text: "due"}))
				}
				return err
			})
			p.add("ann", "set")
			time.Sleep(time.Millisecond) // too short for the group to look for due reminders by itself
			p.wantJournal("ann", "set"+strings.Repeat(" due", reminders))
		})
	}
}

func TestRemindersThatStayDueHoldUpNoAskForEver(t *testing.T) {
	const firingsAtMost = 20 * storage.PageRows
	onFakeTime(t, func(t *testing.T, path string) {
		firings := 0
		p := startProcess(t, path, func(ctx context.Context, _ string, j *journal, e entry) (err error) {
			j.Entries = nil
			if e.Text == "set" {
				for _, name := range numbers(storage.PageRows) {
					err = errors.Join(err, durable.Remind(ctx, name, time.Time{}, entry{Text: name}))
				}
			} else if firings++; firings < firingsAtMost { // the limit ends the test if Delete cannot get in
				err = durable.Remind(ctx, e.Text, time.Time{}, entry{Text: e.Text})
			}
			return err
		})
		p.add("ann", "set")
		check.NoError(t, p.Delete(t.Context(), "ann"))
		if firings >= firingsAtMost {
			t.Errorf("Delete waited for %d reminders", firings)
		}
	})
}

func TestAReminderThatIsAlreadyDueCanStillBeCancelledOrReplaced(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		at := func(seconds int) time.Time { return time.Now().Add(time.Duration(seconds) * time.Second) }
		p := startProcess(t, path, func(ctx context.Context, _ string, _ *journal, e entry) error {
			switch e.Text {
			case "set":
				return errors.Join(durable.Remind(ctx, "first", time.Time{}, entry{Text: "first"}),
					durable.Remind(ctx, "second", at(-2), entry{Text: "cancelled"}), durable.Remind(ctx, "third", at(-1), entry{Text: "replaced"}))
			case "first":
				return errors.Join(durable.CancelReminder(ctx, "second"),
					durable.Remind(ctx, "third", at(1), entry{Text: "third"}), durable.Remind(ctx, "first", at(2), entry{Text: "again"}))
			}
			return nil
		})
		p.add("ann", "set")
		time.Sleep(3 * time.Second)
		p.wantJournal("ann", "set first third again")
	})
}

func TestARepeatThatFailsDoesNotEndItsReminder(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		began, remind := time.Now(), reminderCommands()
		p := startProcess(t, path, func(ctx context.Context, key string, j *journal, e entry) error {
			if e.Text == "tick" && time.Since(began) < 20*time.Second {
				return errRejected
			}
			return remind(ctx, key, j, e)
		})
		p.add("ann", "every 10s tick")
		time.Sleep(25 * time.Second)
		p.ExpectDeadLetter()
		p.wantJournal("ann", "tick@20s")
	})
}
