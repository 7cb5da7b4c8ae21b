package actors_test

import (
	"context"
	goruntime "runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// wantLinearGrowth runs a scenario at two sizes, and compares the bytes that the scenario's
// measured part allocates. Unlike times, those bytes do not depend on the machine's load.
func wantLinearGrowth(t *testing.T, scenario func(t *testing.T, rt *runtime.Runtime, n int) (measured func())) {
	var bytes [2]uint64
	for i, n := range []int{300, 3000} {
		synctest.Test(t, func(t *testing.T) {
			rt := newSilentRuntime()
			defer rt.Close(t.Context())
			measured := scenario(t, rt, n)
			synctest.Wait()
			var before, after goruntime.MemStats
			goruntime.ReadMemStats(&before)
			measured()
			goruntime.ReadMemStats(&after)
			bytes[i] = after.TotalAlloc - before.TotalAlloc
		})
	}
	if bytes[1] > 25*bytes[0] {
		t.Errorf("ten times the actors took %d bytes in place of %d", bytes[1], bytes[0])
	}
}

func TestLookingUpAndSpawningIsLinear(t *testing.T) {
	wantLinearGrowth(t, func(t *testing.T, rt *runtime.Runtime, n int) func() {
		parent := actors.New(jobRunner)
		rt.Add("parent", parent)
		check.NoError(t, rt.Start(t.Context()))
		return func() {
			for i := range n {
				name := strconv.Itoa(i)
				_, err := lookupFrom[job](parent, "parent/"+name)
				check.ErrorContains(t, err, "no actor has that path")
				check.NoError(t, ask(t.Context(), parent, spawnInto(new(ref), name, jobRunner)))
			}
		}
	})
}

func TestHooksThatFailAreLinear(t *testing.T) {
	wantLinearGrowth(t, func(t *testing.T, rt *runtime.Runtime, n int) func() {
		g := actors.NewGroup(func(int) actors.Actor[job] { return hooks{pause: returnBoom, stop: returnBoom} })
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		for key := range n {
			check.NoError(t, g.Ref(key).Tell(t.Context(), doNothing))
		}
		return func() {
			for _, err := range []error{rt.Pause(t.Context()), rt.Close(t.Context())} {
				wantError(t, err, errBoom)
				equal(t, len(err.Error()) > n, true) // Making the error's text is part of what is measured.
			}
		}
	})
}

func TestAPauseAmongForwardedAsksIsLinear(t *testing.T) {
	wantLinearGrowth(t, func(t *testing.T, rt *runtime.Runtime, n int) func() {
		store := actors.New(handler(echo))
		front := actors.New(handler(func(ctx context.Context, q question) error {
			time.Sleep(time.Microsecond)
			return store.Tell(ctx, q)
		}))
		g := actors.NewGroup(func(int) actors.Actor[int] {
			return actors.Func[int](func(ctx context.Context, _ int) error {
				_, err := askText(ctx, front, "")
				return err
			})
		})
		rt.Add("store", store)
		rt.Add("front", front)
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		for key := range n {
			check.NoError(t, g.Ref(key).Tell(t.Context(), 0), g.Ref(key).Tell(t.Context(), 1))
		}
		return func() { check.NoError(t, rt.Pause(t.Context())) }
	})
}

func TestKeysThatAllPrintAlikeAreLinear(t *testing.T) {
	wantLinearGrowth(t, func(t *testing.T, rt *runtime.Runtime, n int) func() {
		g := actors.NewGroup(func(weekday) actors.Actor[job] { return jobRunner() })
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		return func() {
			for key := range weekday(n) {
				check.NoError(t, ask(t.Context(), g.Ref(key), doNothing))
			}
		}
	})
}
