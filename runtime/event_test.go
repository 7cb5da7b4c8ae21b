package runtime_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestEventsComeBeforeAndAfterEachOperationPhaseAndCall(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", runtime.Hooks{OnStop: failsAfter(time.Second)}, runtime.Phase(1))
		rt.setUp(rt.Start)
		rt.Observe(func(event phases.Event) {
			switch e := event.(type) {
			case phases.StateChanged:
				rt.calls.add(string(e.State))
			case phases.OperationBegan:
				rt.calls.add(fmt.Sprint("(", e.Kind, " by ", e.Trigger))
			case phases.PhaseBegan:
				rt.calls.add(fmt.Sprint("[", e.Label, " within ", e.Timeout))
			case phases.CallBegan:
				rt.calls.add(fmt.Sprint("<", e.Verb, " ", e.Component))
			case phases.CallEnded:
				rt.calls.add(fmt.Sprint(e.Result(), " in ", e.Took, ">"))
			case phases.PhaseEnded:
				rt.calls.add(e.Result() + "]")
			case phases.OperationEnded:
				rt.calls.add(e.Result() + ")")
			}
		})
		check.ErrorIs(rt.t, rt.Close(rt.ctx), errBoom)
		rt.expectCalls("closing, (close by Close, [phase 1 within 10s, <stop a, error in 1s>, error], error), closed")
	})
}

func TestAnObserverHearsOfTheCloseBeforeAnyStop(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.setUp(rt.Start)
		rt.Observe(func(event phases.Event) {
			if _, ok := event.(phases.OperationBegan); ok {
				time.Sleep(100 * ms)
				rt.calls.add("heard")
			}
		})
		rt.mustRun(rt.Close)
		rt.expectCalls("heard, stop a")
	})
}

func TestTheStateFollowsTheOperations(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		stop := rt.Observe(func(event phases.Event) {
			if e, ok := event.(phases.StateChanged); ok {
				rt.calls.add(string(e.State))
			}
		})
		check.Equal(rt.t, "Why", rt.Why(), "not started")
		running := rt.inBackground(rt.AwaitRunning)
		rt.mustRun(rt.Start)
		check.NoError(rt.t, running())
		rt.mustRun(rt.Pause)
		check.Equal(rt.t, "Why", rt.Why(), "paused: Pause was called")
		rt.mustRun(rt.Resume, rt.Stop)
		rt.expectCalls("starting, start a, running, pausing, stop a, paused, starting, start a, running, stopping, stop a, stopped")
		stop()
		running = rt.inBackground(rt.AwaitRunning)
		rt.mustRun(rt.Close)
		check.ErrorIs(rt.t, running(), runtime.ErrClosed)
		rt.expectCalls("")
	})
}

func TestAnObserverThatBlocksOrPanicsHarmsOnlyItself(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.Observe(func(phases.Event) { <-rt.hangsEnded })
		rt.Observe(func(phases.Event) { panic("no") })
		rt.Observe(func(phases.Event) { _ = callsGoexit(rt.ctx) })
		ended := collectEvents[phases.OperationEnded](rt)
		rt.mustTake(250*ms, rt.Start)
		rt.mustTake(0, rt.Close)
		check.Equal(rt.t, "operations that the healthy observer saw", len(ended()), 2)
	})
}

func TestAnObserverMayCloseTheRuntime(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.Observe(func(event phases.Event) {
			if event == (phases.StateChanged{State: phases.StateRunning}) {
				check.NoError(rt.t, rt.Close(context.Background()))
			}
		})
		rt.mustRun(rt.Start)
		<-rt.Done()
		rt.expectCalls("start a, stop a")
	})
}

func TestAHealthyRunLogsThreeLines(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.Add("a", rt.newManaged("a", nil))
		rt.addFunc("f", waitsForCancel)
		rt.mustRun(rt.Start, rt.Close)
		check.Equal(rt.t, "the log", strings.Join(log.take(), "\n"), `level=INFO msg=started trigger=Start took=0s
level=INFO msg=closing trigger=Close
level=INFO msg=closed trigger=Close took=0s`)
	}, logger)
}

func TestASlowStopSaysWhomItIsWaitingForWhileItWaits(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("quick", nil, runtime.Phase(1))
		rt.add("slow", hooks{"stop": sleeps(3 * time.Second)}, runtime.Phase(1))
		rt.setUp(rt.Start)
		closed := rt.inBackground(rt.Close)
		time.Sleep(1500 * ms)
		want := `level=WARN msg="still waiting" verb=stop phase="phase 1 storage" components=[slow] count=1 for=1s`
		if lines := log.take(); !slices.Contains(lines, want) {
			rt.t.Errorf("the log is %q, want a line %q", lines, want)
		}
		check.NoError(rt.t, closed())
	}, logger, runtime.WithPhaseName(1, "storage"))
}

func TestAFloodOfFailuresIsLoggedAtALimitedRate(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("f", failsAfter(ms), runtime.Supervise(phases.Policy{MaxRestarts: 1000, MaxBackoff: ms}))
		rt.mustRun(rt.Start)
		time.Sleep(900 * ms)
		check.Equal(rt.t, "lines", strings.Count(strings.Join(log.take(), "\n"), "msg=failure"), 10)
	}, logger)
}

func TestASlowObserverHasHeardOfTheEndWhenCloseReturnsThoughItOnceLagged(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var last atomic.Value
		rt.Observe(func(e phases.Event) {
			<-rt.hangsEnded
			time.Sleep(ms)
			if changed, ok := e.(phases.StateChanged); ok {
				last.Store(changed.State)
			}
		})
		rt.mustRun(rt.Start)
		rt.endHangs()
		rt.mustRun(sleeps(time.Second), rt.Close)
		check.Equal[any](rt.t, "the last state heard of", last.Load(), phases.StateClosed)
	})
}

func TestAnObserverThatBlocksCostsATwentiethOfABudget(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.mustRun(rt.Start)
		rt.Observe(func(phases.Event) { <-rt.hangsEnded })
		rt.mustTake(50*ms, rt.Close)
	}, runtime.WithShutdownBudget(time.Second))
}

func TestAnObserverThatIsStoppedHearsNothingOfItsBacklog(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		stop := rt.Observe(func(phases.Event) { rt.calls.add("heard"); <-rt.hangsEnded })
		rt.mustRun(rt.Start)
		stop()
		rt.endHangs()
		rt.expectCalls("heard")
	})
}
