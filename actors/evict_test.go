package actors_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAnEvictedMemberFinishesItsPipesSavesAndForwardsItsOtherMessages(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var happened list[string]
		saves := 0
		g := actors.NewGroup(func(int) actors.Actor[string] {
			return script[string]{
				receive: func(ctx context.Context, msg string) error {
					switch msg {
					case "stashed":
						return actors.ErrStash
					case "in hand":
						time.Sleep(time.Second)
						check.NoError(t, actors.After(ctx, "t", time.Hour, "timer"), actors.Pipe(ctx,
							func(ctx context.Context) (string, error) { return "piped", sleepUnlessCancelled(ctx, time.Second) },
							func(result string, _ error) string { return result }))
					}
					happened.add(msg)
					return nil
				},
				stop: func(context.Context) error {
					saves++
					if saves < 5 {
						return errDown
					}
					happened.add("saved")
					return nil
				},
			}
		})
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		for _, msg := range []string{"stashed", "in hand", "waiting"} {
			check.NoError(t, g.Ref(1).Tell(t.Context(), msg))
		}
		synctest.Wait()
		forward := func(_ context.Context, _ *proxy.Call, msg string) { happened.add("forwarded " + msg) }
		check.NoError(t, proxy.Evict(t.Context(), g.Ref(1), forward))
		wantItems(t, &happened, "in hand", "piped", "saved", "forwarded stashed", "forwarded waiting")
		equal(t, rt.ExpectDeadLetter().Message, "timer")
		equal(t, len(g.Keys()), 0)
	})
}
