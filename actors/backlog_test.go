package actors_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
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
		behaviour := failsOnce(0, handled)
		behaviour.start = func(context.Context) error {
			if time.Sleep(time.Second); !reachable.Load() {
				return errNoConnection
			}
			return nil
		}
		child := childKinds[childKind](behaviour.produce)
		rt.Add("owner", ownerKinds[ownerKind](child.Start), runtime.Manual())
		check.NoError(t, rt.Start(ctx), child.Tell(ctx, 0))

		for try := 1; try <= 3; try++ {
			reachable.Store(try == 3)
			starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "owner") })
			mustTell(t, child, try)
			if try < 3 {
				wantError(t, <-starting, errNoConnection)
			} else {
				check.NoError(t, <-starting)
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
				check.NoError(t, rt.Start(ctx), child.Tell(ctx, 1), child.Tell(ctx, 2))

				starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "owner") })
				synctest.Sleep(time.Second)
				check.NoError(t, rt.Hold(ctx, "follower", pause.Strict()), <-starting)
				synctest.Sleep(time.Hour)
				equal(t, len(handled.all()), 0)
				check.NoError(t, rt.Release(ctx, "follower"), rt.Close(ctx))
				equal(t, fmt.Sprint(handled.all()), "[1 2]")
			})
		})
	}
}

func TestChildKeepsItsTellsThroughAFailedRestartOfItsParent(t *testing.T) {
	for name, interrupt := range map[string]func(*testing.T, *runtimetest.Runtime){
		"the start fails": func(*testing.T, *runtimetest.Runtime) {},
		"a strict hold": func(t *testing.T, rt *runtimetest.Runtime) {
			check.NoError(t, rt.Hold(t.Context(), "follower", pause.Strict()))
			synctest.Sleep(time.Hour)
			check.NoError(t, rt.Release(t.Context(), "follower"))
		},
	} {
		for kind, newChild := range childKinds {
			t.Run(name+", "+kind, func(t *testing.T) {
				onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
					handled := new(list[int])
					var down atomic.Bool
					behaviour := failsOnce(0, handled)
					behaviour.start = func(ctx context.Context) error {
						if !down.Swap(false) {
							return nil
						}
						return cmp.Or(sleepUnlessCancelled(ctx, 3*time.Second), errNoConnection)
					}
					child := newChild(behaviour.produce)
					parent := addAndStart(t, rt, "parent", hooks{start: child.Start}.produce)

					down.Store(true)
					check.ErrorContains(t, ask(t.Context(), parent, func(context.Context) error { panic("boom") }), "boom")
					synctest.Sleep(time.Second)
					check.NoError(t, child.Tell(t.Context(), 1), child.Tell(t.Context(), 2))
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

func TestNestedChildKeepsItsTellsThroughItsParentsFailedStart(t *testing.T) {
	for _, spawned := range []bool{false, true} {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			handled := new(list[int])
			leaf := actors.New(failsOnce(1, handled).produce)
			middle := hooks{start: leaf.Start}.produce
			startMiddle := actors.New(middle).Start
			if spawned {
				startMiddle = func(ctx context.Context) error {
					_, err := actors.Spawn(ctx, "middle", middle)
					return err
				}
			}
			mustTell(t, leaf, 7)
			top := addAndStart(t, rt, "top", jobRunner)
			wantError(t, ask(t.Context(), top, startMiddle), errNoConnection)
			mustAsk(t, top, startMiddle)
			wantItems(t, handled, 7)
		})
	}
}

func TestOnlyAChildsLatestOwnerAnswersForItsTells(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		handled, starts := new(list[int]), 0
		behaviour := failsOnce(0, handled)
		behaviour.start = func(context.Context) error {
			if starts++; starts < 3 {
				return errNoConnection
			}
			return nil
		}
		child := actors.New(behaviour.produce)
		mustTell(t, child, 7)
		former, latest := addActor(rt, "former", jobRunner), addAndStart(t, rt, "latest", jobRunner)
		wantError(t, ask(t.Context(), former, child.Start), errNoConnection)
		wantError(t, ask(t.Context(), latest, child.Start), errNoConnection)
		mustDo(t, former.Stop)
		mustAsk(t, latest, child.Start)
		wantItems(t, handled, 7)
	})
}

func TestOwnerLetsGoOfAChildThatStartsInTheEnd(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		owner := addAndStart(t, rt, "owner", jobRunner)
		var children []weak.Pointer[actors.Ref[int]]
		for range 100 {
			child := actors.New(failsOnce(1, new(list[int])).produce)
			mustTell(t, child, 7)
			wantError(t, ask(t.Context(), owner, child.Start), errNoConnection)
			mustAsk(t, owner, child.Start)
			mustDo(t, child.Stop)
			children = append(children, weak.Make(child))
		}
		synctest.Sleep(time.Hour)
		goruntime.GC()
		goruntime.GC() // a sync.Pool keeps things for one more cycle
		held := slices.DeleteFunc(children, func(c weak.Pointer[actors.Ref[int]]) bool { return c.Value() == nil })
		if len(held) > 5 {
			t.Errorf("%d of 100 stopped children are still held", len(held))
		}
	})
}

func TestChildIsNotStartedBeneathAnOwnerThatWasCancelled(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		ctx, handled := context.Background(), new(list[string])
		record := handler(func(ctx context.Context, name string) error {
			handled.add(name)
			return ctx.Err()
		})
		topic, subscriber := actors.NewTopic[string](), actors.New(record)
		group := actors.NewGroup(func(int) actors.Actor[string] { return record() })
		rt.Add("subscriber", subscriber, runtime.NotPauseable())
		rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
			time.Sleep(time.Second)
			ctx = context.WithoutCancel(ctx) // as if the cancellation came just after Start had looked
			return errors.Join(topic.Start(ctx), group.Start(ctx))
		}}, runtime.Manual())
		check.NoError(t, topic.Subscribe(subscriber), topic.Tell(ctx, "topic"), group.Ref(1).Tell(ctx, "group"), rt.Start(ctx))

		starting := inBackground(func(ctx context.Context) error { return rt.StartComponent(ctx, "owner") })
		check.NoError(t, rt.Hold(ctx, "follower", pause.Strict()), <-starting)
		wantItems(t, handled)
		check.NoError(t, rt.Release(ctx, "follower"), rt.Close(ctx))
		equal(t, fmt.Sprint(slices.Sorted(slices.Values(handled.all()))), "[group topic]")
	})
}

func TestPoolWhoseStartIsRetriedAtOnceKeepsItsTells(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		const failures = 20_000 // the next start races with the end of the last one's workers
		handled, starts := new(list[int]), 0
		behaviour := failsOnce(0, handled)
		behaviour.start = func(context.Context) error {
			if starts++; starts <= failures {
				return errNoConnection
			}
			return nil
		}
		pool := actors.NewPool(1, actors.RoundRobin[int](), behaviour.produce)
		mustTell(t, pool, 7)
		rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error {
			for range failures {
				wantError(t, pool.Start(ctx), errNoConnection)
			}
			return pool.Start(ctx)
		}})
		mustDo(t, rt.Start)
		wantItems(t, handled, 7)
	})
}

func TestAbortDuringAChildsStartReportsItsTells(t *testing.T) {
	const tells = 1000
	for range 100 { // the end of the start races with that of the component
		synctest.Test(t, func(t *testing.T) {
			rt := newSilentRuntime()
			var letters atomic.Int32
			rt.Observe(func(e phases.Event) {
				if _, ok := e.(phases.DeadLetter); ok {
					letters.Add(1)
				}
			})
			child := actors.New(script[int]{start: func(ctx context.Context) error { return sleepUnlessCancelled(ctx, time.Hour) }}.produce)
			for n := range tells {
				check.NoError(t, child.Tell(t.Context(), n))
			}
			rt.Add("owner", runtime.Hooks{OnStart: child.Start})
			inBackground(rt.Start)
			rt.Abort()
			synctest.Wait()
			equal(t, letters.Load(), tells)
		})
	}
}

func TestPlainRequestToAChildThatCannotStartFailsAtOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var child *actors.Ref[int]
		var request actor.Future
		child = actors.New(script[int]{start: func(context.Context) error {
			request = actors.System().Root.RequestFuture(child.PID(), 7, time.Minute)
			return errNoConnection
		}}.produce)
		wantError(t, ask(t.Context(), addAndStart(t, rt, "owner", jobRunner), child.Start), errNoConnection)
		wantError(t, request.Wait(), actor.ErrDeadLetter)
		equal(t, rt.ExpectDeadLetter().Message, any(7))
	})
}

func TestChildOfAWorkerKeepsItsTellsThroughItsPoolsFailedStart(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		handled := new(list[int])
		leaf := actors.New(failsOnce(1, handled).produce)
		pool := actors.NewPool(1, actors.RoundRobin[job](), hooks{start: leaf.Start}.produce)
		mustTell(t, leaf, 7)
		top := addAndStart(t, rt, "top", jobRunner)
		wantError(t, ask(t.Context(), top, pool.Start), errNoConnection)
		mustAsk(t, top, pool.Start)
		wantItems(t, handled, 7)
	})
}

func TestFormerOwnerThatEndsDuringAPoolsStartTakesNoTellWithIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		handled := new(list[int])
		behaviour := failsOnce(1, handled)
		failAtFirst := behaviour.start
		behaviour.start = func(ctx context.Context) error { time.Sleep(time.Second); return failAtFirst(ctx) }
		pool := actors.NewPool(3, actors.RoundRobin[int](), behaviour.produce)
		for range 3 {
			mustTell(t, pool, 7)
		}
		former, latest := addActor(rt, "former", jobRunner), addAndStart(t, rt, "latest", jobRunner)
		wantError(t, ask(t.Context(), former, pool.Start), errNoConnection)

		starting := inBackground(func(ctx context.Context) error { return ask(ctx, latest, pool.Start) })
		check.NoError(t, former.Stop(t.Context()), <-starting)
		wantItems(t, handled, 7, 7, 7)
	})
}

func TestTellsOfAChildThatNeverStartsArePartOfItsOwnersStopError(t *testing.T) {
	for _, kind := range []string{"component", "spawned", "member"} {
		t.Run(kind, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				child := actors.New(failsOnce(1, new(list[int])).produce)
				mustTell(t, child, 7)
				group := addGroup(rt, "group", func(int) hooks { return hooks{} })
				owner := addAndStart(t, rt, "top", jobRunner)
				switch kind {
				case "spawned":
					mustAsk(t, owner, spawnInto(&owner, "owner", jobRunner))
				case "member":
					owner = group.Ref(1)
				}
				wantError(t, ask(t.Context(), owner, child.Start), errNoConnection)
				synctest.Wait()
				check.ErrorContains(t, owner.Stop(t.Context()), "1 message(s) became dead letters")
				equal(t, rt.ExpectDeadLetter().Message, any(7))
			})
		})
	}
}
