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

func TestAnActorKeepsMailUntilItsTurnAtEveryStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled journal
		ledger := actors.New(func() actors.Actor[string] {
			return actors.Func[string](func(_ context.Context, msg string) error {
				handled.add(msg)
				return nil
			})
		})
		ctx, rt := t.Context(), quietRuntime()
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

type hungHook struct{ release <-chan struct{} }

func (hungHook) Receive(context.Context, int) error { return nil }
func (h hungHook) OnStop(context.Context) error     { <-h.release; return nil }

func TestADrainGroupThatOutlastsTheBudgetIsNamedInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100 // more than the times that a budget can be halved
		release, rt := make(chan struct{}), quietRuntime(runtime.WithShutdownBudget(time.Second))
		defer close(release)
		for i := range size {
			rt.Add(fmt.Sprint("actor", i), actors.New(func() actors.Actor[int] { return hungHook{release} }))
		}
		err := errors.Join(rt.Start(t.Context()), rt.Close(t.Context()))
		for i := range size {
			if name := fmt.Sprintf(`stop "actor%d"`, i); !strings.Contains(fmt.Sprint(err), name) {
				t.Errorf("the error lacks %s", name)
			}
		}
	})
}

// asks returns a hook that waits for an actor's reply.
func asks(ref *actors.Ref[hook]) hook {
	return func(ctx context.Context) error {
		_, err := actors.Ask(ctx, ref, func(reply actors.Reply[int]) hook {
			return func(context.Context) error { reply.Send(1); return nil }
		})
		return err
	}
}

func TestAStartWaitsForAnActorWhoseStartDoesNotWaitForIt(t *testing.T) {
	for name, add := range map[string]func(r *rig) *actors.Ref[hook]{
		"it is starting": func(r *rig) *actors.Ref[hook] {
			asked := startingWith(takes(time.Second))
			r.Add("asked", asked, runtime.Phase(1))
			return asked
		},
		"it waits for a dependency": func(r *rig) *actors.Ref[hook] {
			asked := worker()
			r.add("db", does{"start": takes(time.Second)}, runtime.Phase(1))
			r.Add("asked", asked, runtime.Phase(1), runtime.DependsOn("db"))
			return asked
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.add("asker", does{"start": asks(add(r))}, runtime.Phase(1))
				check.NoError(r.t, r.timed(time.Second, r.Start))
				r.do(r.Pause, r.Resume, r.Close)
			}, runtime.WithConcurrentStart(1))
		})
	}
}

func TestAStartThatAsksAnActorWhichMustStartAfterItIsADeadlock(t *testing.T) {
	for name, opts := range map[string][]runtime.ComponentOption{
		"a dependent":        {runtime.Phase(1), runtime.DependsOn("asker")},
		"through another":    {runtime.Phase(1), runtime.DependsOn("between")},
		"in a later phase":   {runtime.Phase(2)},
		"one that is manual": {runtime.Phase(1), runtime.Manual()},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				asked := worker()
				r.add("asker", does{"start": asks(asked)}, runtime.Phase(1))
				r.add("between", nil, runtime.Phase(1), runtime.DependsOn("asker"))
				r.Add("asked", asked, opts...)
				check.ErrorIs(r.t, r.timed(0, r.Start), actors.ErrDeadlock)
			}, runtime.WithConcurrentStart(1))
		})
	}
}

func TestConcurrentStartsThatAskEachOtherAreADeadlock(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var a, b *actors.Ref[hook]
		a = startingWith(func(ctx context.Context) error { return asks(b)(ctx) })
		b = startingWith(func(ctx context.Context) error { return asks(a)(ctx) })
		r.Add("a", a, runtime.Phase(1))
		r.Add("b", b, runtime.Phase(1))
		check.ErrorIs(r.t, r.timed(0, r.Start), actors.ErrDeadlock)
	}, runtime.WithConcurrentStart(1))
}
