package actors_test

import (
	"context"
	"testing"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// lookupFrom has an actor look up a path, and returns what Lookup returned.
func lookupFrom[M any](a ref, path string) (found *actors.Ref[M], err error) {
	err = ask(context.Background(), a, func(ctx context.Context) (err error) {
		found, err = actors.Lookup[M](ctx, path)
		return err
	})
	return found, err
}

func TestActorsHavePathsAndCanBeLookedUp(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child, leaf ref
		childHooks := hooks{start: spawnInto(&leaf, "leaf", jobRunner)}
		rt.Add("svc/1", runtime.Hooks{OnStart: spawnInto(&child, "child", childHooks.produce)})
		a := addAndStart(t, rt, "a", jobRunner)
		equal(t, leaf.Path(), "svc/1/child/leaf")
		for _, want := range []ref{a, child, leaf} {
			found, err := lookupFrom[job](a, want.Path())
			check.NoError(t, err)
			equal(t, found, want)
			mustAsk(t, want, func(ctx context.Context) error {
				equal(t, actors.Self[job](ctx), want)
				equal(t, actors.Self[int](ctx), nil)
				return nil
			})
		}

		_, err := lookupFrom[int](a, "svc/1/child")
		check.ErrorContains(t, err, "takes actors_test.job, not int")

		mustDo(t, leaf.Stop)
		_, err = lookupFrom[job](a, "svc/1/child/leaf")
		check.ErrorContains(t, err, "no actor has that path")
	})
}

func TestAnActorThatAComponentOwnsHasThatComponentsPath(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var leaf ref
		owned := actors.New(hooks{start: spawnInto(&leaf, "leaf", jobRunner)}.produce)
		rt.Add("owner", runtime.Hooks{OnStart: owned.Start})
		a := addAndStart(t, rt, "a", jobRunner)
		for path, want := range map[string]ref{"owner": owned, "owner/leaf": leaf} {
			found, err := lookupFrom[job](a, path)
			check.NoError(t, err)
			equal(t, found, want)
		}
	})
}

// withInit is a component whose Init runs a job.
type withInit struct {
	runtime.Hooks
	onInit job
}

func (c withInit) Init(ctx context.Context) error { return c.onInit(ctx) }

func TestAnActorSpawnedFromInitIsFoundAndLastsUntilDestroy(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var early ref
		rt.Add("c", withInit{onInit: spawnInto(&early, "early", jobRunner)})
		mustDo(t, rt.Start)
		mustDo(t, rt.Restart)
		found, err := lookupFrom[job](early, "c/early")
		check.NoError(t, err)
		equal(t, found, early)
		mustDo(t, rt.Close)
		wantError(t, early.Tell(t.Context(), doNothing), actors.ErrStopped)
	})
}
