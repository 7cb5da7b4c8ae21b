//go:build unix

package systemd_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/internal/rig"
	"github.com/curtain/curtain/runtime/systemd"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// notified returns a runtime under systemd, and a function that returns its
// messages up to the first that has the given text.
func notified(t *testing.T, opts ...runtime.Option) (*runtime.Runtime, func(string) string) {
	messages, done := playSystemd()
	t.Cleanup(done)
	rt := rig.Runtime(t, opts...)
	rig.OK(t, systemd.Notify(rt))
	return rt, func(text string) (all string) {
		for !strings.Contains(all, text) {
			select {
			case m := <-messages:
				all += m + "\n"
			case <-time.After(30 * time.Second):
				t.Fatalf("no %q in:\n%s", text, all)
			}
		}
		return all
	}
}

func TestReadyComesOnceAfterTheStartAndStoppingBeforeTheStop(t *testing.T) {
	rt, until := notified(t)
	var atStart, atStop string
	rt.Add("api", runtime.Hooks{
		OnStart: func(context.Context) error { atStart = until("STATUS=starting"); return nil },
		OnStop:  func(context.Context) error { atStop = until("STOPPING=1"); return nil },
	}, runtime.NotPauseable())
	rig.OK(t, rt.Start(t.Context()))
	rig.OK(t, rt.Restart(t.Context()))
	rig.OK(t, rt.Close(t.Context()))
	rig.Equal(t, "READY before the start", strings.Count(atStart, "READY=1"), 0)
	rig.Equal(t, "READY after it", strings.Count(atStop, "READY=1"), 1)
}

func TestAFailedStartIsNeverReady(t *testing.T) {
	rt, until := notified(t)
	rt.Add("api", runtime.Hooks{OnStart: func(context.Context) error { return errors.New("no\nREADY=1") }})
	rig.Says(t, rt.Start(t.Context()), "no")
	all := until("STATUS=closed")
	rig.Equal(t, all, strings.Contains(all, "\nREADY=1"), false)
	rig.Equal(t, all, strings.Contains(all, `no\nREADY=1`), true)
}

func TestAStandbyIsReadyAndSaysWhyItIsPaused(t *testing.T) {
	rt, until := notified(t)
	rig.OK(t, rt.Hold(t.Context(), "standby"))
	rig.OK(t, rt.Start(t.Context()))
	until("READY=1\nSTATUS=paused: held for \"standby\"")
}

func TestASlowStopIsNamedAndGivenItsTime(t *testing.T) {
	rt, until := notified(t, runtime.WithStopTimeout(time.Minute))
	gate := rig.NewGate()
	rt.Add("ledger", runtime.Hooks{OnStop: gate.Pass})
	for i := range 100 {
		rt.Add(fmt.Sprint("quick", i), runtime.Hooks{})
	}
	rig.OK(t, rt.Start(t.Context()))
	closed := rig.Close(rt)
	all := until("for ledger")
	gate.Open()
	rig.OK(t, closed())

	_, extension, _ := strings.Cut(all, "EXTEND_TIMEOUT_USEC=")
	var usec int64
	_, err := fmt.Sscan(extension, &usec)
	rig.OK(t, err)
	rig.Equal(t, "the extension", (time.Duration(usec) * time.Microsecond).Round(time.Minute), time.Minute)
	rig.Equal(t, "one message serves many calls", strings.Count(all, "EXTEND") < 50, true)
}

func TestTheWatchdogIsFedOnlyWhileLivenessPasses(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "30000")
	rt, until := notified(t)
	var wedged atomic.Bool
	failed := make(chan struct{})
	rt.Add("health", health.New(health.Liveness("loop", func(ctx context.Context) error {
		if !wedged.Load() {
			return nil
		}
		select {
		case failed <- struct{}{}:
		case <-ctx.Done():
		}
		return errors.New("wedged")
	})))
	rig.OK(t, rt.Start(t.Context()))
	until("WATCHDOG=1")
	until("WATCHDOG=1")

	mark := func(text string) string {
		_, err := daemon.SdNotify(false, text)
		rig.OK(t, err)
		return until(text)
	}
	wedged.Store(true)
	<-failed
	mark("FROM")
	<-failed
	<-failed
	rig.Equal(t, "fed while wedged", strings.Contains(mark("TO"), "WATCHDOG"), false)
	rig.OK(t, rt.Pause(t.Context()))
	until("WATCHDOG=1")
}

func TestMistakesAreReportedButOutsideSystemdNothingIsRead(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "soon")
	t.Setenv("NOTIFY_SOCKET", "")
	rig.OK(t, systemd.Notify(rig.Runtime(t)))
	rig.Says(t, systemd.Notify(nil), "nil")
	rig.Says(t, systemd.Notify(rig.Started(t, runtime.Hooks{})), "before the runtime starts")
	_, done := playSystemd()
	defer done()
	rig.Says(t, systemd.Notify(rig.Runtime(t)), "WATCHDOG_USEC")
}
