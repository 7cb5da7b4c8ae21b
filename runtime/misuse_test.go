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
	onFakeTime(t, func(r *rig) {
		twice := worker()
		r.Add("fine", r.managed("fine", nil))
		r.add("fine", nil)
		r.add(" ", nil)
		r.add("two\nlines", nil)
		r.add("\x1b[31mred", nil)
		r.Add("nil", nil)
		r.Add("nil pointer", (*actors.Ref[int])(nil))
		r.Add("nil func", runtime.Func(nil))
		r.Add("nil file", runtime.Closer((*os.File)(nil)))
		r.add("nil option", nil, nil)
		r.add("policy", nil, runtime.Supervise(phases.Policy{MaxRestarts: -1}))
		r.Add("once", twice)
		r.Add("twice", twice)
		r.add("orphan", nil, runtime.DependsOn("nobody"))
		r.add("hen", nil, runtime.DependsOn("egg"))
		r.add("egg", nil, runtime.DependsOn("hen"))
		err := r.Start(r.ctx)
		check.ErrorContains(r.t, err, `"fine": duplicate name`, `" " is empty`, `"two\nlines" has a character`, `"\x1b[31mred" has a character`,
			`"nil": the component is nil`, `"nil pointer": the component is nil`, `"nil func": the component is nil`,
			`"nil file": the component is nil`, `"nil option": an option is nil`, `"policy": policy has a negative setting`,
			`"twice": the actor has already been added, as "once"`, `"orphan": unknown dependency "nobody"`,
			`cycle: "hen" -> "egg" -> "hen"`)
		check.Equal(r.t, "the error has a raw escape", strings.Contains(err.Error(), "\x1b"), false)
		r.saw("")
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
		check.ErrorContains(t, quietRuntime(option).Start(t.Context()), want)
	}
}

// operations are all that change a runtime, but for Close.
func operations(rt *runtime.Runtime) []hook {
	return []hook{
		rt.Start, rt.StartAll, rt.Stop, rt.Pause, rt.Resume, rt.Restart, rt.AwaitRunning,
		named(rt.Release, "a"), named(rt.StartComponent, "a"), named(rt.StopComponent, "a"), named(rt.Remove, "a"),
		func(ctx context.Context) error { return rt.Hold(ctx, "a") },
		func(ctx context.Context) error { return rt.Attach(ctx, "b", runtime.Hooks{}) },
	}
}

func TestANilContextIsAnError(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var none context.Context
		for _, op := range append(operations(r.Runtime), r.Close, r.Run, r.Flush) {
			check.ErrorContains(r.t, op(none), "the context is nil")
		}
		check.Equal(r.t, "FromContext", runtime.FromContext(none), nil)
		check.Equal(r.t, "state", r.State(), phases.StateNew)
	})
}

func TestARuntimeNotMadeByNewIsAnError(t *testing.T) {
	rt := new(runtime.Runtime)
	rt.Add("a", runtime.Hooks{})
	for _, op := range append(operations(rt), rt.Close, rt.Run, rt.Flush) {
		check.ErrorContains(t, op(t.Context()), "runtime.New")
	}
	rt.Abort()
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		r.given(r.Start, r.Close)
		for _, op := range operations(r.Runtime) {
			check.ErrorIs(r.t, op(r.ctx), runtime.ErrClosed)
		}
		r.saw("")
	})
}

func TestAddAfterStartIsLoggedAndPartOfTheFinalError(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.do(r.Start)
		r.add("late", nil)
		check.Equal(r.t, "it is logged", strings.Contains(strings.Join(log.take(), ""), "use Attach"), true)
		check.ErrorContains(r.t, r.Close(r.ctx), `add "late"`, "use Attach")
		r.saw("")
	}, logger)
}

func TestAnOperationOnAWrongNameIsAnError(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.add("a", nil)
		check.ErrorContains(r.t, r.StartComponent(r.ctx, "a"), "has not been started")
		r.given(r.Start)
		for _, op := range []func(context.Context, string) error{r.StartComponent, r.StopComponent, r.Remove} {
			check.ErrorContains(r.t, op(r.ctx, "b"), `"b": no component has that name`)
		}
		check.ErrorContains(r.t, r.Attach(r.ctx, "a", runtime.Hooks{}), "duplicate name")
		check.ErrorContains(r.t, r.Attach(r.ctx, "b", nil), "the component is nil")
		r.running("a")
	})
}

func TestANilFunctionIsReported(t *testing.T) {
	logger, log := logInto()
	onFakeTime(t, func(r *rig) {
		r.Observe(nil)()
		check.Equal(r.t, "it is logged", strings.Contains(strings.Join(log.take(), ""), "Observe is nil"), true)
		r.add("a", does{"stop": runtime.Callback(nil)})
		r.do(r.Start)
		check.ErrorContains(r.t, r.Close(r.ctx), "Callback is nil")
	}, logger)
}

func TestAZeroRuntimeHasNothingToShow(t *testing.T) {
	var rt runtime.Runtime
	if n := len(rt.Running()) + len(rt.Components(1)) + len(rt.Forecast()) + len(rt.Holds()); n != 0 || rt.IsRunning() {
		t.Errorf("a zero runtime shows %d things, and is running: %v", n, rt.IsRunning())
	}
}
