package runtime_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// logInto returns the option that logs to the journal, with no timestamps.
func logInto() (runtime.Option, *journal) {
	log := new(journal)
	return runtime.WithLogger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))), log
}

func TestEventsComeBeforeAndAfterEachOperationPhaseAndCall(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.Add("a", runtime.Hooks{OnStop: failsAfter(time.Second)}, runtime.Phase(1))
		r.given(r.Start)
		r.Observe(func(event phases.Event) {
			switch e := event.(type) {
			case phases.StateChanged:
				r.calls.add(string(e.State))
			case phases.OperationBegan:
				r.calls.add(fmt.Sprint("(", e.Kind, " by ", e.Trigger))
			case phases.PhaseBegan:
				r.calls.add(fmt.Sprint("[", e.Label, " within ", e.Timeout))
			case phases.CallBegan:
				r.calls.add(fmt.Sprint("<", e.Verb, " ", e.Component))
			case phases.CallEnded:
				r.calls.add(fmt.Sprint(e.Result(), " in ", e.Took, ">"))
			case phases.PhaseEnded:
				r.calls.add(e.Result() + "]")
			case phases.OperationEnded:
				r.calls.add(e.Result() + ")")
			}
		})
		check.ErrorIs(r.t, r.Close(r.ctx), errBoom)
		r.saw("closing, (close by Close, [phase 1 within 10s, <stop a, error in 1s>, error], error), closed")
	})
}

func TestAnObserverHearsOfTheCloseBeforeAnyStop(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.given(r.Start)
		r.Observe(func(event phases.Event) {
			if _, ok := event.(phases.OperationBegan); ok {
				time.Sleep(100 * ms)
				r.calls.add("heard")
			}
		})
		r.do(r.Close)
		r.saw("heard, stop a")
	})
}

func TestTheStateFollowsTheOperations(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		stop := r.Observe(func(event phases.Event) {
			if e, ok := event.(phases.StateChanged); ok {
				r.calls.add(string(e.State))
			}
		})
		check.Equal(r.t, "Why", r.Why(), "not started")
		running := r.begin(r.AwaitRunning)
		r.do(r.Start)
		check.NoError(r.t, running())
		r.do(r.Pause)
		check.Equal(r.t, "Why", r.Why(), "paused: Pause was called")
		r.do(r.Resume, r.Stop)
		r.saw("starting, start a, running, pausing, stop a, paused, starting, start a, running, stopping, stop a, stopped")
		stop()
		running = r.begin(r.AwaitRunning)
		r.do(r.Close)
		check.ErrorIs(r.t, running(), runtime.ErrClosed)
		r.saw("")
	})
}

func TestAnObserverThatBlocksOrPanicsHarmsOnlyItself(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.Observe(func(phases.Event) { <-r.hung })
		r.Observe(func(phases.Event) { panic("no") })
		r.Observe(func(phases.Event) { _ = exits(r.ctx) })
		ended := events[phases.OperationEnded](r)
		check.NoError(r.t, r.timed(250*ms, r.Start))
		check.NoError(r.t, r.timed(0, r.Close))
		check.Equal(r.t, "operations that the healthy one saw", len(ended()), 2)
	})
}

func TestAnObserverMayCloseTheRuntime(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.Observe(func(event phases.Event) {
			if event == (phases.StateChanged{State: phases.StateRunning}) {
				check.NoError(r.t, r.Close(context.Background()))
			}
		})
		r.do(r.Start)
		<-r.Done()
		r.saw("start a, stop a")
	})
}

func TestAHealthyRunLogsThreeLines(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.Add("a", r.managed("a", nil))
		r.addFunc("f", untilCancelled)
		r.do(r.Start, r.Close)
		check.Equal(r.t, "the log", strings.Join(log.take(), "\n"), `level=INFO msg=started trigger=Start took=0s
level=INFO msg=closing trigger=Close
level=INFO msg=closed trigger=Close took=0s`)
	}, logger)
}

func TestASlowStopSaysWhomItIsWaitingForWhileItWaits(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.add("quick", nil, runtime.Phase(1))
		r.add("slow", does{"stop": takes(3 * time.Second)}, runtime.Phase(1))
		r.given(r.Start)
		closed := r.begin(r.Close)
		time.Sleep(1500 * ms)
		want := `level=WARN msg="still waiting" verb=stop phase="phase 1 storage" components=[slow] count=1 for=1s`
		if lines := log.take(); !slices.Contains(lines, want) {
			r.t.Errorf("the log is %q, want a line %q", lines, want)
		}
		check.NoError(r.t, closed())
	}, logger, runtime.WithPhaseName(1, "storage"))
}

func TestAFloodOfFailuresIsLoggedAtALimitedRate(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.addFunc("f", failsAfter(ms), runtime.Supervise(phases.Policy{MaxRestarts: 1000, MaxBackoff: ms}))
		r.do(r.Start)
		time.Sleep(900 * ms)
		check.Equal(r.t, "lines", strings.Count(strings.Join(log.take(), "\n"), "msg=failure"), 10)
	}, logger)
}

func TestASlowObserverHasHeardOfTheEndWhenCloseReturnsThoughItOnceLagged(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var last atomic.Value
		r.Observe(func(e phases.Event) {
			<-r.hung
			time.Sleep(ms)
			if changed, ok := e.(phases.StateChanged); ok {
				last.Store(changed.State)
			}
		})
		r.do(r.Start)
		r.release()
		r.do(takes(time.Second), r.Close)
		check.Equal[any](r.t, "the last state heard of", last.Load(), phases.StateClosed)
	})
}

func TestAnObserverThatBlocksCostsATwentiethOfABudget(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.do(r.Start)
		r.Observe(func(phases.Event) { <-r.hung })
		check.NoError(r.t, r.timed(50*ms, r.Close))
	}, runtime.WithShutdownBudget(time.Second))
}

func TestAnObserverThatIsStoppedHearsNothingOfItsBacklog(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		stop := r.Observe(func(phases.Event) { r.calls.add("heard"); <-r.hung })
		r.do(r.Start)
		stop()
		r.release()
		r.saw("heard")
	})
}
