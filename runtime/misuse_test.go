package runtime_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestStartReportsEveryMistakeBeforeItStartsAnything(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		twice := newWorker()
		rt.Add("fine", rt.newManaged("fine", nil))
		rt.add("fine", nil)
		rt.add(" ", nil)
		rt.add("two\nlines", nil)
		rt.add("\x1b[31mred", nil)
		rt.Add("nil", nil)
		rt.Add("nil pointer", (*actors.Ref[int])(nil))
		rt.Add("nil func", runtime.Func(nil))
		rt.Add("nil file", runtime.Closer((*os.File)(nil)))
		rt.add("nil option", nil, nil)
		rt.add("policy", nil, runtime.Supervise(phases.Policy{MaxRestarts: -1}))
		rt.Add("once", twice)
		rt.Add("twice", twice)
		rt.add("orphan", nil, runtime.DependsOn("nobody"))
		rt.add("hen", nil, runtime.DependsOn("egg"))
		rt.add("egg", nil, runtime.DependsOn("hen"))
		err := rt.Start(rt.ctx)
		check.ErrorContains(rt.t, err, `"fine": duplicate name`, `" " is empty`, `"two\nlines" has a character`, `"\x1b[31mred" has a character`,
			`"nil": the component is nil`, `"nil pointer": the component is nil`, `"nil func": the component is nil`,
			`"nil file": the component is nil`, `"nil option": an option is nil`, `"policy": policy has a negative setting`,
			`"twice": the actor has already been added, as "once"`, `"orphan": unknown dependency "nobody"`,
			`cycle: "hen" -> "egg" -> "hen"`)
		check.Equal(rt.t, "the error has a raw escape", strings.Contains(err.Error(), "\x1b"), false)
		rt.expectCalls("")
	})
}

func TestStartReportsAnOptionThatMakesNoSense(t *testing.T) {
	for want, option := range map[string]runtime.Option{
		"an option of New is nil":                 nil,
		"WithStopTimeout: 0s is not a positive":   runtime.WithStopTimeout(0),
		"WithStartTimeout: -1s is not a positive": runtime.WithStartTimeout(-time.Second),
		"WithPhaseTimeout: 0s is not a positive":  runtime.WithPhaseTimeout(1, 0),
		"WithShutdownBudget: -1ns is not":         runtime.WithShutdownBudget(-1),
		`WithPhaseName: the name "a\rb"`:          runtime.WithPhaseName(1, "a\rb"),
		"WithLogger: the logger is nil":           runtime.WithLogger(nil),
		"WithTracerProvider: the provider is nil": runtime.WithTracerProvider(nil),
	} {
		check.ErrorContains(t, newQuietRuntime(option).Start(t.Context()), want)
	}
}

// operationsExceptClose returns AwaitRunning and every operation that changes a runtime, except Close.
func operationsExceptClose(rt *runtime.Runtime) []hook {
	return []hook{
		rt.Start, rt.StartAll, rt.Stop, rt.Pause, rt.Resume, rt.Restart, rt.AwaitRunning,
		withName(rt.Release, "a"), withName(rt.StartComponent, "a"), withName(rt.StopComponent, "a"), withName(rt.Remove, "a"),
		func(ctx context.Context) error { return rt.Hold(ctx, "a") },
		func(ctx context.Context) error { return rt.Attach(ctx, "b", runtime.Hooks{}) },
	}
}

func TestANilContextIsAnError(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var none context.Context
		for _, op := range append(operationsExceptClose(rt.Runtime), rt.Close, rt.Run, rt.Flush) {
			check.ErrorContains(rt.t, op(none), "the context is nil")
		}
		check.Equal(rt.t, "FromContext", runtime.FromContext(none), nil)
		check.Equal(rt.t, "state", rt.State(), phases.StateNew)
	})
}

func TestARuntimeNotMadeByNewIsAnError(t *testing.T) {
	rt := new(runtime.Runtime)
	rt.Add("a", runtime.Hooks{})
	for _, op := range append(operationsExceptClose(rt), rt.Close, rt.Run, rt.Flush) {
		check.ErrorContains(t, op(t.Context()), "runtime.New")
	}
	rt.Abort()
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		rt.setUp(rt.Start, rt.Close)
		for _, op := range operationsExceptClose(rt.Runtime) {
			check.ErrorIs(rt.t, op(rt.ctx), runtime.ErrClosed)
		}
		rt.expectCalls("")
	})
}

func TestAddAfterStartIsLoggedAndPartOfTheFinalError(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.mustRun(rt.Start)
		rt.add("late", nil)
		check.Equal(rt.t, "the mistake is logged", strings.Contains(strings.Join(log.take(), ""), "use Attach"), true)
		check.ErrorContains(rt.t, rt.Close(rt.ctx), `add "late"`, "use Attach")
		rt.expectCalls("")
	}, logger)
}

func TestAnOperationOnAWrongNameIsAnError(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.add("a", nil)
		check.ErrorContains(rt.t, rt.StartComponent(rt.ctx, "a"), "has not been started")
		rt.setUp(rt.Start)
		for _, op := range []func(context.Context, string) error{rt.StartComponent, rt.StopComponent, rt.Remove} {
			check.ErrorContains(rt.t, op(rt.ctx, "b"), `"b": no component has that name`)
		}
		check.ErrorContains(rt.t, rt.Attach(rt.ctx, "a", runtime.Hooks{}), "duplicate name")
		check.ErrorContains(rt.t, rt.Attach(rt.ctx, "b", nil), "the component is nil")
		rt.expectRunning("a")
	})
}

func TestANilFunctionIsReported(t *testing.T) {
	logger, log := logToJournal()
	onFakeTime(t, func(rt *testRuntime) {
		rt.Observe(nil)()
		check.Equal(rt.t, "the mistake is logged", strings.Contains(strings.Join(log.take(), ""), "Observe is nil"), true)
		rt.add("a", hooks{"stop": runtime.Callback(nil)})
		rt.mustRun(rt.Start)
		check.ErrorContains(rt.t, rt.Close(rt.ctx), "Callback is nil")
	}, logger)
}

func TestAZeroRuntimeHasNothingToShow(t *testing.T) {
	var rt runtime.Runtime
	if n := len(rt.Running()) + len(rt.Components(1)) + len(rt.Forecast()) + len(rt.Holds()); n != 0 || rt.IsRunning() {
		t.Errorf("a zero runtime shows %d things, and is running: %v", n, rt.IsRunning())
	}
}
