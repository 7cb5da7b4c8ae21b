package actors_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// newFetcher returns an actor that pipes each page through fetch, and adds the outcome to a list.
func newFetcher(outcomes *list[string], fetch func(ctx context.Context, page string) (string, error)) *actors.Ref[string] {
	return actors.New(handler(func(ctx context.Context, msg string) error {
		if outcome, ok := strings.CutPrefix(msg, "outcome: "); ok {
			outcomes.add(outcome)
			return nil
		}
		return actors.Pipe(ctx,
			func(ctx context.Context) (string, error) { return fetch(ctx, msg) },
			func(body string, err error) string { return fmt.Sprint("outcome: ", body, " ", err) })
	}), actors.Capacity(2))
}

func TestAPipeSendsItsResultItsErrorOrItsPanic(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var outcomes list[string]
		f := newFetcher(&outcomes, func(_ context.Context, page string) (string, error) {
			switch page {
			case "missing":
				return "", errBoom
			case "broken":
				panic("bad page")
			case "exit":
				goruntime.Goexit()
			}
			return "body", nil
		})
		rt.Add("fetcher", f)
		check.NoError(t, rt.Start(t.Context()))
		for _, page := range []string{"index", "missing", "broken", "exit"} {
			mustTell(t, f, page)
		}
		wantItems(t, &outcomes, "body <nil>", " boom", " panic: bad page", " runtime.Goexit was called")
	})
}

func TestADrainWaitsForPipesAndCancelsNone(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var outcomes list[string]
		f := newFetcher(&outcomes, func(ctx context.Context, _ string) (string, error) {
			return "body", sleepUnlessCancelled(ctx, time.Second)
		})
		rt.Add("fetcher", f)
		check.NoError(t, rt.Start(t.Context()), f.Tell(t.Context(), "before the pause"))
		check.NoError(t, rt.Pause(t.Context()), f.Tell(t.Context(), "begun in the drain"), rt.Close(t.Context()))
		wantItems(t, &outcomes, "body <nil>", "body <nil>")
	})
}
