package actors_test

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// childKinds makes a child of each kind. The pool gives all messages to one worker, so that they keep their order.
var childKinds = map[string]func(produce func() actors.Actor[int]) *actors.Ref[int]{
	"actor": actorAndPool["actor"],
	"pool": func(produce func() actors.Actor[int]) *actors.Ref[int] {
		return actors.NewPool(3, actors.ByKey(func(int) int { return 0 }), produce)
	},
}

// ownerKinds makes a component of each kind whose start calls a function.
var ownerKinds = map[string]func(start func(context.Context) error) runtime.Component{
	"hooks": func(start func(context.Context) error) runtime.Component { return runtime.Hooks{OnStart: start} },
	"actor": func(start func(context.Context) error) runtime.Component {
		return actors.New(hooks{start: start}.produce)
	},
}

func forEachOwnerAndChild(t *testing.T, test func(t *testing.T, rt *runtimetest.Runtime, owner, child string)) {
	for owner := range ownerKinds {
		for child := range childKinds {
			t.Run(owner+" owns "+child, func(t *testing.T) {
				onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) { test(t, rt, owner, child) })
			})
		}
	}
}

func TestChildThatCannotStartKeepsItsTellsInOrderForItsOwnersNextStart(t *testing.T) {
	forEachOwnerAndChild(t, func(t *testing.T, rt *runtimetest.Runtime, ownerKind, childKind string) {
		ctx, handled := context.Background(), new(list[int])
		var reachable atomic.Bool
		actor := failsOnce(0, handled)
		actor.start = func(context.Context) error {
			if time.Sleep(time.Second); !reachable.Load() {
				return errNoConnection
			}
			return nil
		}
		child := childKinds[childKind](actor.produce)
		rt.Add("owner", ownerKinds[ownerKind](child.Start), runtime.Manual())
		must(t, rt.Start(ctx), child.Tell(ctx, 0))

		for try := 1; try <= 3; try++ {
			reachable.Store(try == 3)
			starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "owner") })
			mustTell(t, child, try)
			if try < 3 {
				wantError(t, <-starting, errNoConnection)
			} else {
				must(t, <-starting)
			}
		}
		mustDo(t, rt.Close)
		equal(t, fmt.Sprint(handled.all()), "[0 1 2 3]")
	})
}

func TestChildWhoseStartAStrictHoldCancelsKeepsItsTells(t *testing.T) {
	for name, wait := range map[string]func(context.Context) error{
		"gives up":    func(ctx context.Context) error { return sleepUnlessCancelled(ctx, 3*time.Second) },
		"starts late": busyFor(3 * time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			forEachOwnerAndChild(t, func(t *testing.T, rt *runtimetest.Runtime, ownerKind, childKind string) {
				ctx, handled := context.Background(), new(list[int])
				child := childKinds[childKind](script[int]{start: wait, receive: func(ctx context.Context, n int) error {
					if ctx.Err() == nil {
						handled.add(n)
					}
					return ctx.Err()
				}}.produce)
				rt.Add("owner", ownerKinds[ownerKind](child.Start), runtime.Manual())
				must(t, rt.Start(ctx), child.Tell(ctx, 1), child.Tell(ctx, 2))

				starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "owner") })
				synctest.Sleep(time.Second)
				must(t, rt.Hold(ctx, "follower", pause.Strict()), <-starting)
				synctest.Sleep(time.Hour)
				equal(t, len(handled.all()), 0)
				must(t, rt.Release(ctx, "follower"), rt.Close(ctx))
				equal(t, fmt.Sprint(handled.all()), "[1 2]")
			})
		})
	}
}

func TestChildKeepsItsTellsThroughAFailedRestartOfItsParent(t *testing.T) {
	for name, interrupt := range map[string]func(*testing.T, *runtimetest.Runtime){
		"the start fails": func(*testing.T, *runtimetest.Runtime) {},
		"a strict hold": func(t *testing.T, rt *runtimetest.Runtime) {
			must(t, rt.Hold(t.Context(), "follower", pause.Strict()))
			synctest.Sleep(time.Hour)
			must(t, rt.Release(t.Context(), "follower"))
		},
	} {
		for kind, newChild := range childKinds {
			t.Run(name+", "+kind, func(t *testing.T) {
				onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
					handled := new(list[int])
					var down atomic.Bool
					actor := failsOnce(0, handled)
					actor.start = func(ctx context.Context) error {
						if !down.Swap(false) {
							return nil
						}
						return cmp.Or(sleepUnlessCancelled(ctx, 3*time.Second), errNoConnection)
					}
					child := newChild(actor.produce)
					parent := addAndStart(t, rt, "parent", hooks{start: child.Start}.produce)

					down.Store(true)
					wantErrorText(t, ask(t.Context(), parent, func(context.Context) error { panic("boom") }), "boom")
					synctest.Sleep(time.Second)
					must(t, child.Tell(t.Context(), 1), child.Tell(t.Context(), 2))
					interrupt(t, rt)
					synctest.Sleep(time.Minute)
					equal(t, fmt.Sprint(handled.all()), "[1 2]")
				})
			})
		}
	}
}

func TestTellsOfAChildThatNeverStartsAreReportedWhenItsOwnerEnds(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		child := actors.New(failsOnce(1, new(list[int])).produce)
		mustTell(t, child, 7)
		group := actors.NewGroup(func(string) actors.Actor[job] { return hooks{}.produce() })
		rt.Add("group", group)
		mustDo(t, rt.Start)
		wantError(t, ask(t.Context(), group.Ref("ann"), child.Start), errNoConnection)

		synctest.Sleep(time.Hour) // the member passivates
		letter := rt.ExpectDeadLetter()
		equal(t, letter.Message, any(7))
		wantError(t, letter.Reason, errNoConnection)
	})
}
