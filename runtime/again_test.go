package runtime_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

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
