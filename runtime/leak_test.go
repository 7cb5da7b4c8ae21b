package runtime_test

import (
	"context"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

const warmUp = 100

// staysFlat fails if the cycles leave more on the heap than noise can explain.
func staysFlat(t *testing.T, cycles int, cycle func(i int)) {
	t.Helper()
	heapAfter := func(n int) int {
		for i := range n {
			cycle(i)
		}
		return testenv.LiveHeap()
	}
	before := heapAfter(warmUp)
	if grown := heapAfter(cycles) - before; grown > 200<<10 {
		t.Errorf("%d cycles left %d bytes on the heap", cycles, grown)
	}
}

func TestAThousandRuntimesLeaveNothingBehind(t *testing.T) {
	staysFlat(t, 1000, func(int) {
		ctx, cancel := context.WithCancel(t.Context())
		rt := quietRuntime(runtime.WithShutdownBudget(time.Hour), runtime.WithStartTimeout(time.Hour))
		rt.Add("actor", worker(), runtime.Phase(1))
		rt.Add("func", runtime.Func(func(ctx context.Context) error { cancel(); return untilCancelled(ctx) }))
		check.NoError(t, rt.Run(ctx))
	})
	goleak.VerifyNone(t)
}

func TestAHundredThousandComponentsComeAndGoInFlatMemory(t *testing.T) {
	rt, stops := quietRuntime(), 0
	rt.Add("db", runtime.Hooks{})
	check.NoError(t, rt.Start(t.Context()))
	session := runtime.Hooks{
		OnStart: func(ctx context.Context) error { ctx.Done(); return nil }, // which joins the context tree
		OnStop:  func(context.Context) error { stops++; return nil },
	}
	cycles := 100_000
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cycles /= 10 // which takes as long
	}
	staysFlat(t, cycles, func(i int) {
		name := strconv.Itoa(i)
		check.NoError(t, rt.Attach(t.Context(), name, session, runtime.DependsOn("db"), runtime.Phase(phases.Phase(i))))
		check.NoError(t, rt.Remove(t.Context(), name))
	})
	check.NoError(t, rt.Close(t.Context()))
	check.Equal(t, "stops", stops, warmUp+cycles)
}

func TestPauseCyclesKeepMemoryFlat(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.addFunc("func", untilCancelled)
		r.Add("pauser", r.pauser("pauser", nil))
		r.Add("actor", worker())
		r.do(r.Start)
		staysFlat(r.t, 3000, func(int) { r.given(r.Pause, r.Resume) })
	})
}
