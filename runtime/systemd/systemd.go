package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/internal/vitals"
)

// margin is asked for beyond a call's timeout. It covers the report on a
// straggler, and the flush of the trace.
const margin = 2 * time.Second

// Notify reports on rt until it closes. Call it before rt starts. Outside
// systemd it does nothing. It fails if the watchdog's settings are malformed.
func Notify(rt *runtime.Runtime) error {
	if rt == nil {
		return errors.New("systemd: the runtime is nil")
	}
	if rt.State() != phases.StateNew {
		return errors.New("systemd: Notify must come before the runtime starts")
	}
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return nil
	}
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		return fmt.Errorf("systemd: %w", err)
	}
	n := &notifier{rt: rt, watchdog: watchdog, stopFeeding: func() {}}
	rt.Observe(n.observe)
	return nil
}

type notifier struct {
	rt       *runtime.Runtime
	watchdog time.Duration
	warn     sync.Once

	// The observer's own.
	ready, closing bool
	extended       time.Time
	stopFeeding    func()
}

func (n *notifier) observe(e phases.Event) {
	switch e := e.(type) {
	case phases.StateChanged:
		n.enter(e.State)
	case phases.CallBegan:
		n.extend(e.Call)
	case phases.Waiting:
		n.send(status(fmt.Sprintf("%s (%s): waiting %v for %s",
			e.Verb, e.Label, e.For.Round(time.Second), strings.Join(e.Components, ", "))))
	case phases.OperationEnded:
		if state := n.rt.State(); state == phases.StateRunning || state == phases.StatePaused {
			n.send(n.describe(state)) // in place of any "waiting", or of holds now gone
		}
	}
}

func (n *notifier) enter(state phases.State) {
	message := n.describe(state)
	switch {
	case state == phases.StateClosing:
		n.closing, n.extended = true, time.Time{}
		message = daemon.SdNotifyStopping + "\n" + message
	case state == phases.StateClosed:
		n.stopFeeding()
	case !n.ready && (state == phases.StateRunning || state == phases.StatePaused): // a standby starts paused
		n.ready = true
		message = daemon.SdNotifyReady + "\n" + message
		defer n.startFeeding() // READY arms the watchdog
	}
	n.send(message)
}

func (n *notifier) describe(state phases.State) string {
	if why := n.rt.Why(); strings.HasPrefix(why, string(state)) { // else it has moved on
		return status(why)
	}
	return status(string(state))
}

// status quotes text, since a line break in it would begin a new command.
func status(text string) string {
	quoted := strconv.Quote(fmt.Sprintf("%.500s", text))
	return "STATUS=" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// extend asks for a call's time, at most once a second however many calls there are.
func (n *notifier) extend(call *phases.Call) {
	until := call.Began.Add(call.Timeout + margin)
	if call.Timeout == 0 || n.ready && !n.closing || until.Before(n.extended) {
		return
	}
	n.extended = until.Add(time.Second)
	n.send(fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", max(time.Until(n.extended), 0).Microseconds()))
}

func (n *notifier) startFeeding() {
	if n.watchdog == 0 {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var feeding sync.WaitGroup
	n.stopFeeding = func() {
		cancel()
		feeding.Wait()
	}
	v := vitals.Of(n.rt)
	feeding.Go(func() {
		for ticks := time.Tick(n.watchdog / 3); ctx.Err() == nil; { // so that one miss is not fatal
			check, done := context.WithTimeout(ctx, n.watchdog/3)
			if v.Alive(check) == nil {
				n.send(daemon.SdNotifyWatchdog)
			}
			done()
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
}

func (n *notifier) send(message string) {
	if _, err := daemon.SdNotify(false, message); err != nil {
		n.warn.Do(func() { n.rt.Logger().Warn("systemd could not be notified", "error", err) })
	}
}
