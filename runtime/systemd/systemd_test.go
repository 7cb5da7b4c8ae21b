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

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/internal/servertest"
	"github.com/curtain/curtain/runtime/systemd"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newNotifyingRuntime returns a runtime that notifies a fake systemd. The returned function reads the
// runtime's messages, up to the first message that has the given text.
func newNotifyingRuntime(t *testing.T, opts ...runtime.Option) (*runtime.Runtime, func(string) string) {
	messages, done := playSystemd()
	t.Cleanup(done)
	rt := servertest.NewRuntime(t, opts...)
	check.NoError(t, systemd.Notify(rt))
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
	rt, readUntil := newNotifyingRuntime(t)
	var atStart, atStop string
	rt.Add("api", runtime.Hooks{
		OnStart: func(context.Context) error { atStart = readUntil("STATUS=starting"); return nil },
		OnStop:  func(context.Context) error { atStop = readUntil("STOPPING=1"); return nil },
	}, runtime.NotPauseable())
	check.NoError(t, rt.Start(t.Context()))
	check.NoError(t, rt.Restart(t.Context()))
	check.NoError(t, rt.Close(t.Context()))
	check.Equal(t, "READY before the start", strings.Count(atStart, "READY=1"), 0)
	check.Equal(t, "READY after the start", strings.Count(atStop, "READY=1"), 1)
}

func TestAFailedStartIsNeverReady(t *testing.T) {
	rt, readUntil := newNotifyingRuntime(t)
	rt.Add("api", runtime.Hooks{OnStart: func(context.Context) error { return errors.New("no\nREADY=1") }})
	check.ErrorContains(t, rt.Start(t.Context()), `start "api"`, "no")
	all := readUntil("STATUS=closed")
	check.Equal(t, all, strings.Contains(all, "\nREADY=1"), false)
	check.Equal(t, all, strings.Contains(all, `no\nREADY=1`), true)
}

func TestAStandbyIsReadyAndSaysWhyItIsPaused(t *testing.T) {
	rt, readUntil := newNotifyingRuntime(t)
	check.NoError(t, rt.Hold(t.Context(), "standby"))
	check.NoError(t, rt.Start(t.Context()))
	readUntil("READY=1\nSTATUS=paused: held for \"standby\"")
}

func TestASlowStopIsNamedAndGivenItsTime(t *testing.T) {
	rt, readUntil := newNotifyingRuntime(t, runtime.WithStopTimeout(time.Minute))
	gate := servertest.NewGate()
	rt.Add("ledger", runtime.Hooks{OnStop: gate.Wait})
	for i := range 100 {
		rt.Add(fmt.Sprint("quick", i), runtime.Hooks{})
	}
	check.NoError(t, rt.Start(t.Context()))
	closed := servertest.BeginClose(rt)
	all := readUntil("for ledger")
	gate.Open()
	check.NoError(t, closed())

	_, extension, _ := strings.Cut(all, "EXTEND_TIMEOUT_USEC=")
	var usec int64
	_, err := fmt.Sscan(extension, &usec)
	check.NoError(t, err)
	check.Equal(t, "the extension", (time.Duration(usec) * time.Microsecond).Round(time.Minute), time.Minute)
	check.Equal(t, "one message serves many calls", strings.Count(all, "EXTEND") < 50, true)
}

func TestTheWatchdogIsFedOnlyWhileLivenessPasses(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "30000")
	rt, readUntil := newNotifyingRuntime(t)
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
	check.NoError(t, rt.Start(t.Context()))
	readUntil("WATCHDOG=1")
	readUntil("WATCHDOG=1")

	mark := func(text string) string {
		_, err := daemon.SdNotify(false, text)
		check.NoError(t, err)
		return readUntil(text)
	}
	wedged.Store(true)
	<-failed
	mark("FROM")
	<-failed
	<-failed
	check.Equal(t, "fed while wedged", strings.Contains(mark("TO"), "WATCHDOG"), false)
	check.NoError(t, rt.Pause(t.Context()))
	readUntil("WATCHDOG=1")
}

func TestMistakesAreReportedButOutsideSystemdNothingIsRead(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "soon")
	t.Setenv("NOTIFY_SOCKET", "")
	check.NoError(t, systemd.Notify(servertest.NewRuntime(t)))
	check.ErrorContains(t, systemd.Notify(nil), "nil")
	check.ErrorContains(t, systemd.Notify(servertest.StartAsAPI(t, runtime.Hooks{})), "before the runtime starts")
	_, done := playSystemd()
	defer done()
	check.ErrorContains(t, systemd.Notify(servertest.NewRuntime(t)), "WATCHDOG_USEC")
}
