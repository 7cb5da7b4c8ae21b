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

func TestATeamThatOutlastsTheBudgetIsNamedInFull(t *testing.T) {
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
