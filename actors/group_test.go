package actors_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestAGroupStartsOneMemberForEachKey(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := addGroup(rt, "g", func(key string) hooks { return recordingHooks(&seen, key) })
		mustTell(t, g.Ref("a/b"), recordPath(&seen))
		mustDo(t, rt.Start)
		wantNew(t, &seen, "start a/b", "g/a%2Fb")

		var senders sync.WaitGroup
		for range 50 {
			senders.Go(func() { equal(t, ask(t.Context(), g.Ref("x"), doNothing), nil) })
		}
		senders.Wait()
		wantNew(t, &seen, "start x")
		equal(t, len(g.Keys()), 2)

		_, err := lookupFrom[job](g.Ref("x"), "g/x")
		check.NoError(t, err)
		_, err = lookupFrom[job](g.Ref("x"), "g")
		check.ErrorContains(t, err, "is a group")
	})
}

func TestASlowMemberHoldsUpNoOtherKey(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := addGroup(rt, "g", func(key string) hooks {
			if key == "slow" {
				return hooks{start: busyFor(time.Second)}
			}
			return hooks{}
		})
		mustDo(t, rt.Start)
		began := time.Now()
		mustTell(t, g.Ref("slow"), doNothing)
		mustAsk(t, g.Ref("quick"), doNothing)
		equal(t, time.Since(began), 0)
	})
}

func TestAMembersSelfItsKeysRefAndItsPIDAreOneAddress(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var heard list[string]
		var selves list[*actors.Ref[string]]
		g := actors.NewGroup(func(string) actors.Actor[string] {
			return actors.Func[string](func(ctx context.Context, msg string) error {
				heard.add(msg)
				selves.add(actors.Self[string](ctx))
				return nil
			})
		})
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()), g.Ref("k").Tell(t.Context(), "first"))
		synctest.Wait()
		self := selves.all()[0]
		pid := self.PID()
		equal(t, g.Ref("k"), self)
		time.Sleep(time.Hour)
		equal(t, len(g.Keys()), 0)
		check.NoError(t, self.Tell(t.Context(), "by Self"))
		time.Sleep(time.Hour)
		actors.System().Root.Send(pid, "by PID")
		wantItems(t, &heard, "first", "by Self", "by PID")
		equal(t, g.Ref("k").PID(), pid)
	})
}

// A weekday is a key whose values all print alike.
type weekday int

func (weekday) String() string { return "Monday" }

func TestKeysAreNamedAsTheyPrintButNeverReadThroughAPointer(t *testing.T) {
	type client struct{ secret string }
	type pair struct {
		name   string
		client *client
	}
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := actors.NewGroup(func(any) actors.Actor[int] { return script[int]{} })
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()))
		c := &client{"changing"}
		for _, k := range []struct {
			key  any
			name string
		}{
			{7, "7"}, {"7", "7~1"}, {weekday(1), "Monday"}, {weekday(2), "Monday~2"}, {"", `""`},
			{c, fmt.Sprintf("%p", c)}, {pair{"a", c}, fmt.Sprintf("%%7Ba%%20%p%%7D", c)},
			{strings.Repeat("x", 1<<20), strings.Repeat("x", 256)},
		} {
			check.NoError(t, g.Ref(k.key).Tell(t.Context(), 0))
			equal(t, g.Ref(k.key).Path(), "g/"+k.name)
		}
	})
}

func TestAGroupPausesAndDrainsLikeOneActor(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := addGroup(rt, "g", func(key string) hooks { return recordingHooks(&seen, key) })
		mustDo(t, rt.Start)
		mustTell(t, g.Ref("x"), doNothing)
		mustDo(t, rt.Pause)
		mustTell(t, g.Ref("y"), record(&seen, "kept"))
		wantNew(t, &seen, "start x", "pause x")
		mustDo(t, rt.Resume)
		wantNew(t, &seen, "resume x", "start y", "kept")

		mustTell(t, g.Ref("x"), func(ctx context.Context) error {
			time.Sleep(time.Second)
			return g.Ref("z").Tell(ctx, record(&seen, "passed on"))
		})
		closed := inBackground(rt.Close)
		wantError(t, g.Ref("x").Tell(t.Context(), doNothing), actors.ErrStopped)
		wantError(t, g.Ref("new").Tell(t.Context(), doNothing), actors.ErrStopped)
		check.NoError(t, <-closed)
		wantNewInAnyOrder(t, &seen, "start z", "passed on", "stop x", "stop y", "stop z")
	})
}

func TestAGroupsStopHooksRunConcurrently(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		child := hooks{stop: busyFor(time.Second)}
		g := addGroup(rt, "g", func(int) hooks {
			return hooks{start: spawnInto(new(ref), "child", child.produce), stop: busyFor(time.Second)}
		})
		mustDo(t, rt.Start)
		for key := range 200 {
			mustAsk(t, g.Ref(key), doNothing)
		}
		mustTake(t, 2*time.Second, rt.Close)
	})
}

func TestAGroupsPauseAndResumeHooksRunConcurrently(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := addGroup(rt, "g", func(int) hooks { return hooks{pause: busyFor(time.Second), resume: busyFor(time.Second)} })
		mustDo(t, rt.Start)
		for key := range 2 * 256 { // A group runs 256 hooks at a time.
			mustTell(t, g.Ref(key), doNothing)
		}
		mustTake(t, 2*time.Second, rt.Pause)
		mustTake(t, 2*time.Second, rt.Resume)
	})
}

func TestAMemberThatIsStoppedInAPauseWaitsForThePausedActorsThatItNeeds(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var stored list[string]
		store := actors.New(handler(func(ctx context.Context, q question) error {
			stored.add(q.text)
			return echo(ctx, q)
		}))
		save := func(ctx context.Context, text string) error {
			_, err := askText(ctx, store, text)
			return err
		}
		g := actors.NewGroup(func(int) actors.Actor[string] {
			return script[string]{receive: save, stop: func(ctx context.Context) error { return save(ctx, "state") }}
		})
		rt.Add("store", store)
		rt.Add("g", g)
		check.NoError(t, rt.Start(t.Context()), rt.Pause(t.Context()), g.Ref(1).Tell(t.Context(), "message"))
		time.AfterFunc(time.Minute, func() { equal(t, rt.Resume(t.Context()), nil) })
		check.NoError(t, g.Ref(1).Stop(t.Context()))
		wantItems(t, &stored, "message", "state")
	})
}

// This test looks for a race between a member's start and its stop, so it runs on the real scheduler.
func TestAMemberThatIsStoppedAsItStartsGetsItsStopHook(t *testing.T) {
	rt := runtimetest.New(t)
	var unsaved [4]atomic.Int32
	g := actors.NewGroup(func(key int) actors.Actor[int] {
		return script[int]{
			receive: func(context.Context, int) error {
				unsaved[key].Add(1)
				return nil
			},
			stop: func(context.Context) error {
				unsaved[key].Store(0)
				return nil
			},
		}
	})
	rt.Add("g", g)
	check.NoError(t, rt.Start(t.Context()))
	var callers sync.WaitGroup
	for key := range unsaved {
		callers.Go(func() {
			for range 2000 {
				err := errors.Join(g.Ref(key).Tell(t.Context(), 0), g.Ref(key).Stop(t.Context()))
				if err != nil || unsaved[key].Load() != 0 {
					t.Errorf("Stop returned %v with %d unsaved", err, unsaved[key].Load())
					return
				}
			}
		})
	}
	callers.Wait()
}
