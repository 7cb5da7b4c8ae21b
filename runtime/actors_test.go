package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

func TestAnActorKeepsItsMessagesUntilItStartsAtEveryStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled journal
		ledger := actors.New(func() actors.Actor[string] {
			return actors.Func[string](func(_ context.Context, msg string) error {
				handled.add(msg)
				return nil
			})
		})
		ctx, rt := t.Context(), newQuietRuntime()
		rt.Add("early", runtime.Hooks{OnStart: func(ctx context.Context) error { return ledger.Tell(ctx, "early") }}, runtime.NotPauseable())
		rt.Add("ledger", ledger)
		err := errors.Join(
			rt.Start(ctx), rt.Stop(ctx),
			rt.Start(ctx), rt.Stop(ctx),
			rt.Hold(ctx, "offline"), rt.Start(ctx), ledger.Tell(ctx, "held"), rt.Close(ctx))
		if got, want := handled.take(), []string{"early", "early", "early", "held"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("handled %q, with error %v; want %q", got, err, want)
		}
	})
}

func TestADrainGroupThatOutlastsTheBudgetIsNamedInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100 // more actors than the number of times that a budget can be halved
		rt := newQuietRuntime(runtime.WithShutdownBudget(time.Second))
		release := make(chan struct{})
		defer close(release)
		for i := range size {
			rt.Add(fmt.Sprint("actor", i), newWorkerWithStop(func(context.Context) error { <-release; return nil }))
		}
		err := errors.Join(rt.Start(t.Context()), rt.Close(t.Context()))
		for i := range size {
			if name := fmt.Sprintf(`stop "actor%d"`, i); !strings.Contains(fmt.Sprint(err), name) {
				t.Errorf("the error lacks %s", name)
			}
		}
	})
}

func TestAStartWaitsForAnActorWhoseStartDoesNotWaitForIt(t *testing.T) {
	for name, add := range map[string]func(rt *testRuntime) *actors.Ref[hook]{
		"the actor is starting": func(rt *testRuntime) *actors.Ref[hook] {
			asked := newWorkerWithStart(sleeps(time.Second))
			rt.Add("asked", asked, runtime.Phase(1))
			return asked
		},
		"the actor waits for a dependency": func(rt *testRuntime) *actors.Ref[hook] {
			asked := newWorker()
			rt.add("db", hooks{"start": sleeps(time.Second)}, runtime.Phase(1))
			rt.Add("asked", asked, runtime.Phase(1), runtime.DependsOn("db"))
			return asked
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				asked := add(rt)
				rt.add("asker", hooks{"start": asks(asked)}, runtime.Phase(1))
				rt.mustTake(time.Second, rt.Start)
				rt.mustRun(rt.Pause, rt.Resume, rt.Close)
			}, runtime.WithConcurrentStart(1))
		})
	}
}

func TestAStartThatAsksAnActorWhichMustStartAfterItIsADeadlock(t *testing.T) {
	for name, opts := range map[string][]runtime.ComponentOption{
		"a dependent":      {runtime.Phase(1), runtime.DependsOn("asker")},
		"through another":  {runtime.Phase(1), runtime.DependsOn("between")},
		"in a later phase": {runtime.Phase(2)},
		"a manual actor":   {runtime.Phase(1), runtime.Manual()},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				asked := newWorker()
				rt.add("asker", hooks{"start": asks(asked)}, runtime.Phase(1))
				rt.add("between", nil, runtime.Phase(1), runtime.DependsOn("asker"))
				rt.Add("asked", asked, opts...)
				check.ErrorIs(rt.t, rt.runTaking(0, rt.Start), actors.ErrDeadlock)
			}, runtime.WithConcurrentStart(1))
		})
	}
}

func TestConcurrentStartsThatAskEachOtherAreADeadlock(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var a, b *actors.Ref[hook]
		a = newWorkerWithStart(func(ctx context.Context) error { return asks(b)(ctx) })
		b = newWorkerWithStart(func(ctx context.Context) error { return asks(a)(ctx) })
		rt.Add("a", a, runtime.Phase(1))
		rt.Add("b", b, runtime.Phase(1))
		check.ErrorIs(rt.t, rt.runTaking(0, rt.Start), actors.ErrDeadlock)
	}, runtime.WithConcurrentStart(1))
}
