package actors_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// listener returns the producer of an actor that adds each message to a list, after a delay.
func listener(heard *list[int], takes time.Duration) func() actors.Actor[int] {
	return handler(func(_ context.Context, n int) error {
		time.Sleep(takes)
		heard.add(n)
		return nil
	})
}

// publishUpTo publishes the numbers from 0 to n-1.
func publishUpTo(t *testing.T, topic *actors.Topic[int], n int) {
	t.Helper()
	for i := range n {
		check.NoError(t, topic.Tell(t.Context(), i))
	}
}

func TestATopicTellsEachSubscriberOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		topic := actors.NewTopic[job]()
		rt.Add("topic", topic)
		g := addGroup(rt, "g", func(string) hooks { return hooks{} })
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		for range 2 {
			check.NoError(t, topic.Subscribe(a), topic.Subscribe(child), topic.Subscribe(g.Ref("x")))
		}
		mustTell(t, topic.Ref, recordPath(&seen))
		wantNewInAnyOrder(t, &seen, "a", "a/child", "g/x")

		topic.Unsubscribe(g.Ref("x"))
		mustDo(t, child.Stop)
		mustDo(t, rt.Pause)
		mustTell(t, topic.Ref, recordPath(&seen))
		mustTell(t, topic.Ref, recordPath(&seen))
		wantNew(t, &seen)
		mustDo(t, rt.Close)
		wantNew(t, &seen, "a", "a")
	})
}

func TestWhatASubscriberRefusesIsItsDeadLetter(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		topic := actors.NewTopic[job]()
		rt.Add("topic", topic)
		slow := addAndStart(t, rt, "slow", jobRunner, actors.Capacity(1), actors.WhenFull(actors.Refuse))
		check.NoError(t, topic.Subscribe(slow))
		mustTell(t, slow, busyFor(time.Second))
		for range 3 {
			mustTell(t, topic.Ref, doNothing)
		}
		wantDeadLetters(t, rt, 2, "slow", actors.ErrFull)
	})
}

func TestATopicsBacklogReachesASubscriberThatStopsFirst(t *testing.T) {
	small := actors.Capacity(10)
	for name, add := range map[string]func(*runtimetest.Runtime, func() actors.Actor[int], *actors.Topic[int]){
		"a component's child": func(rt *runtimetest.Runtime, produce func() actors.Actor[int], topic *actors.Topic[int]) {
			rt.Add("audit", runtime.Hooks{OnStart: func(ctx context.Context) error {
				child, err := actors.Spawn(ctx, "writer", produce, small)
				return errors.Join(err, topic.Subscribe(child))
			}})
		},
		"an actor in a higher phase": func(rt *runtimetest.Runtime, produce func() actors.Actor[int], topic *actors.Topic[int]) {
			a := actors.New(produce, small)
			rt.Add("a", a, runtime.Phase(phases.Ingress))
			check.NoError(t, topic.Subscribe(a))
		},
		"a member of a group in a higher phase": func(rt *runtimetest.Runtime, produce func() actors.Actor[int], topic *actors.Topic[int]) {
			g := actors.NewGroup(func(int) actors.Actor[int] { return produce() }, small)
			rt.Add("g", g, runtime.Phase(phases.Ingress))
			check.NoError(t, topic.Subscribe(g.Ref(1)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var heard list[int]
				topic := actors.NewTopic[int]()
				rt.Add("topic", topic)
				add(rt, listener(&heard, time.Millisecond), topic)
				check.NoError(t, rt.Start(t.Context()))
				publishUpTo(t, topic, 1000)
				check.NoError(t, rt.Close(t.Context()))
				wantItems(t, &heard, upTo(1000)...)
			})
		})
	}
}

func TestUnsubscribeFreesATopicAndLosesNothingThatItHadAccepted(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var slowHeard, quickHeard list[int]
		topic := actors.NewTopic[int]()
		slow, quick := actors.New(listener(&slowHeard, 0), actors.Capacity(1)), actors.New(listener(&quickHeard, 0))
		rt.Add("slow", slow)
		rt.Add("quick", quick)
		rt.Add("topic", topic)
		check.NoError(t, topic.Subscribe(slow), topic.Subscribe(quick))
		check.NoError(t, rt.Start(t.Context()), rt.Hold(t.Context(), "offline", pause.Only("slow")))
		publishUpTo(t, topic, 10)
		synctest.Wait()
		topic.Unsubscribe(slow)
		check.NoError(t, topic.Tell(t.Context(), 10))
		wantItems(t, &quickHeard, upTo(11)...)
		check.NoError(t, rt.Release(t.Context(), "offline"))
		wantItems(t, &slowHeard, upTo(10)...)
	})
}

func TestASubscriberGetsOnlyWhatWasPublishedWhileItWasSubscribed(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var heard list[int]
		topic, a := actors.NewTopic[int](), actors.New(listener(&heard, 0))
		rt.Add("a", a)
		rt.Add("topic", topic)
		check.NoError(t, rt.Start(t.Context()), rt.Pause(t.Context()))
		for n := 0; n < 6; n += 2 {
			check.NoError(t, topic.Tell(t.Context(), n), topic.Subscribe(a), topic.Tell(t.Context(), n+1))
			topic.Unsubscribe(a)
		}
		check.NoError(t, rt.Resume(t.Context()))
		wantItems(t, &heard, 1, 3, 5)
	})
}

func TestAMemberThatSubscribesItselfIsWokenAfterPassivation(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var heard list[int]
		topic := actors.NewTopic[int]()
		users := actors.NewGroup(func(string) actors.Actor[int] {
			return script[int]{
				start: func(ctx context.Context) error { return topic.Subscribe(actors.Self[int](ctx)) },
				receive: func(_ context.Context, n int) error {
					heard.add(n)
					return nil
				},
			}
		})
		rt.Add("users", users)
		rt.Add("topic", topic)
		check.NoError(t, rt.Start(t.Context()), users.Ref("ann").Tell(t.Context(), 0))
		for n := 1; n < 3; n++ {
			time.Sleep(time.Hour)
			check.NoError(t, topic.Tell(t.Context(), n))
		}
		wantItems(t, &heard, 0, 1, 2)
	})
}
