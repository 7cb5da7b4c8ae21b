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

// warmUp is how many cycles run before the heap is first measured.
const warmUp = 100

// expectFlatHeap fails the test if the cycles leave more on the heap than noise can explain.
func expectFlatHeap(t *testing.T, cycles int, cycle func(i int)) {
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
	expectFlatHeap(t, 1000, func(int) {
		ctx, cancel := context.WithCancel(t.Context())
		rt := newQuietRuntime(runtime.WithShutdownBudget(time.Hour), runtime.WithStartTimeout(time.Hour))
		rt.Add("actor", newWorker(), runtime.Phase(1))
		rt.Add("func", runtime.Func(func(ctx context.Context) error { cancel(); return waitsForCancel(ctx) }))
		check.NoError(t, rt.Run(ctx))
	})
	goleak.VerifyNone(t)
}

func TestAHundredThousandComponentsComeAndGoInFlatMemory(t *testing.T) {
	rt, stops := newQuietRuntime(), 0
	rt.Add("db", runtime.Hooks{})
	check.NoError(t, rt.Start(t.Context()))
	session := runtime.Hooks{
		OnStart: func(ctx context.Context) error { ctx.Done(); return nil }, // Done links the context to its parent
		OnStop:  func(context.Context) error { stops++; return nil },
	}
	cycles := 100_000
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cycles /= 10 // the race detector makes each cycle ten times as slow
	}
	expectFlatHeap(t, cycles, func(i int) {
		name := strconv.Itoa(i)
		check.NoError(t, rt.Attach(t.Context(), name, session, runtime.DependsOn("db"), runtime.Phase(phases.Phase(i))))
		check.NoError(t, rt.Remove(t.Context(), name))
	})
	check.NoError(t, rt.Close(t.Context()))
	check.Equal(t, "stops", stops, warmUp+cycles)
}

func TestPauseCyclesKeepMemoryFlat(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		rt.addFunc("func", waitsForCancel)
		rt.Add("pauser", rt.newPauser("pauser", nil))
		rt.Add("actor", newWorker())
		rt.mustRun(rt.Start)
		expectFlatHeap(rt.t, 3000, func(int) { rt.setUp(rt.Pause, rt.Resume) })
	})
}
