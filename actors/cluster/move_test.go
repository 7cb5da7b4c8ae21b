package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

func TestRollingRestartsFailNoCallAndLoseAndRepeatNothing(t *testing.T) {
	for name, hops := range map[string]int{"of actors that keep to themselves": 0, "of actors that tell each other": 2} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				names := []string{"a", "b", "c"}
				nodes := []runningNode{c.startHost("a"), c.startHost("b"), c.startHost("c")}
				traffic := c.startTraffic(c.startCaller(), hops)
				for round := range 9 {
					time.Sleep(200 * time.Millisecond)
					check.NoError(c.T, nodes[round%3].Close(c.Context()))
					if round < 3 { // in later rounds the node comes back at once
						time.Sleep(200 * time.Millisecond)
					}
					nodes[round%3] = c.startHost(names[round%3])
				}
				traffic.stop()
				for _, node := range nodes {
					check.NoError(c.T, node.Close(c.Context()))
				}

				check.NoError(c.T, errors.Join(traffic.errs...))
				var answered, saved int
				for key, answers := range traffic.answers {
					answered, saved = answered+len(answers), saved+len(c.db.saved(key))
				}
				if saved != answered*(1+hops) || c.db.loadCount() < 2*trafficKeys || traffic.slowest > time.Second {
					c.Errorf("%d were answered, in at most %v, and %d counted, in %d loads", answered, traffic.slowest, saved, c.db.loadCount())
				}
				c.expectNothingReported()
			})
		})
	}
}

func TestAKeysBacklogFollowsItInOrderAndHoldsUpNoOtherKey(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		old, caller := c.startHost("old"), c.startCaller()
		keys := c.keysMovingTo(caller, "new", 8)
		for _, key := range keys {
			c.tellRange(caller, key, 1, 1500)
		}
		traffic := c.startTraffic(caller, 0)

		joiner := c.startHost("new")
		for _, key := range keys {
			c.tellRange(caller, key, 1501, 1510)
		}
		time.Sleep(time.Second)
		traffic.expectAllAnswered(c, time.Second)
		for _, key := range keys {
			if count := c.add(caller, key); count.Node != "new" {
				c.Errorf("%s is on %s", key, count.Node)
			}
		}
		check.NoError(c.T, errors.Join(old.Close(c.Context()), joiner.Close(c.Context())))
		for _, key := range keys {
			c.expectSavedInOrder(key, 1510)
		}
		c.expectNothingReported()
	})
}

func TestALeaveDoesNotWaitForBacklogsOrForTheAsksBehindThem(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		leaver, stayer, caller := c.startHost("leaver"), c.startHost("stayer"), c.startCaller()
		key := c.keyOn(caller, "leaver")
		c.tellRange(caller, key, 1, 1500)
		var asker sync.WaitGroup
		asker.Go(func() {
			if count, err := caller.ask(c.Context(), key, Add{}); err != nil || count.N != 1502 {
				c.Errorf("the ask behind the backlog got %v, %v", count, err)
			}
		})
		synctest.Wait()

		began := time.Now()
		check.NoError(c.T, leaver.Close(c.Context()))
		if took := time.Since(began); took > time.Second {
			c.Errorf("the leave took %v", took)
		}
		asker.Wait()
		check.NoError(c.T, stayer.Close(c.Context()))
		c.expectSavedInOrder(key, 1500)
	})
}

func TestAKeyMovesOnlyOnceItsSaveHasSucceeded(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("old")
		traffic := c.startTraffic(c.startCaller(), 0)
		time.Sleep(time.Second)

		c.db.setDown(true)
		time.AfterFunc(time.Second, func() { c.db.setDown(false) })
		c.startHost("new")
		time.Sleep(3 * time.Second)

		traffic.expectAllAnswered(c, 3*time.Second)
		if c.db.loadCount() == trafficKeys {
			c.Error("no key moved")
		}
	})
}

func TestASlowKeyHoldsUpNoOtherOfItsShard(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("old")
		caller := c.startCaller()
		keys := c.keysMovingTo(caller, "new", 600) // in about 128 shards
		for _, key := range keys[:300] {
			check.NoError(c.T, caller.counters.Ref(key).Tell(c.Context(), Add{Work: 15 * time.Second}))
		}
		for _, key := range keys[300:] {
			c.add(caller, key)
		}

		c.startHost("new")
		for _, key := range keys[300:] {
			began := time.Now()
			if count := c.add(caller, key); count.N != 3 || count.Node != "new" || time.Since(began) > time.Second {
				c.Fatalf("%s answered %v after %v", key, count, time.Since(began))
			}
		}
		if count := c.add(caller, keys[0]); count.N != 3 || count.Node != "new" {
			c.Errorf("a slow key answered %v", count)
		}
	})
}

func TestAKeyThatIsCalledSavesAheadOfThousandsThatAreNot(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		leaver, caller := c.startHost("leaver"), c.startCaller()
		for i := range 3000 {
			c.add(caller, fmt.Sprint("idle-", i))
		}
		traffic := c.startTraffic(caller, 0)
		c.startHost("stayer")
		check.NoError(c.T, leaver.Close(c.Context()))
		traffic.expectAllAnswered(c, time.Second)
	})
}

func TestKeysThatMoveTogetherCanCallEachOtherMeanwhile(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("old")
		caller := c.startCaller()
		keys := c.keysMovingTo(caller, "new", 4)
		for i, add := range []Add{{Next: keys[1:2]}, {Next: keys[0:1]}, {Ask: keys[3]}, {Next: keys[2:3]}} {
			add.Work = time.Second
			check.NoError(c.T, caller.counters.Ref(keys[i]).Tell(c.Context(), add))
		}

		c.startHost("new")
		time.Sleep(1500 * time.Millisecond)
		began := time.Now()
		for _, key := range keys {
			if count := c.add(caller, key); count.N != 4 || count.Node != "new" || time.Since(began) > 0 {
				c.Errorf("%s answered %v after %v", key, count, time.Since(began))
			}
		}
		c.expectNothingReported()
	})
}

func TestATimerOfAKeyThatMovesFiresOrIsADeadLetter(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("old")
		caller := c.startCaller()
		for i := range 40 {
			_, err := caller.ask(c.Context(), numberedKey(i), Add{Timer: 3 * time.Second})
			check.NoError(c.T, err)
		}
		c.startHost("new")
		time.Sleep(4 * time.Second)

		fired := 0
		for i := range 40 {
			fired += c.add(caller, numberedKey(i)).N - 2 // the two asks count too
		}
		if deadLetters, _ := c.reported(); fired+len(deadLetters) != 40 || fired == 0 || fired == 40 {
			c.Errorf("%d fired, and %d are dead letters", fired, len(deadLetters))
		}
	})
}

func TestAJoinMovesOnlyItsShareAndRaisesItsTokens(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("a")
		c.startHost("b")
		c.startHost("c")
		caller := c.startCaller()
		before := make([]Count, 1000)
		for i := range before {
			before[i] = c.add(caller, numberedKey(i))
		}

		c.startHost("d")
		moved := 0
		for i, was := range before {
			switch now := c.add(caller, numberedKey(i)); {
			case now.Node == "d" && now.Token > was.Token && was.Token > 0:
				moved++
			case now.Node != was.Node || now.Token != was.Token:
				c.Fatalf("%s went from %v to %v", numberedKey(i), was, now)
			}
		}
		if moved < 170 || moved > 330 || c.db.loadCount() != 1000+moved {
			c.Errorf("%d keys of 1000 moved, in %d loads", moved, c.db.loadCount())
		}
	})
}

func TestABacklogComesBackWhenItsNewNodeDiesBeforeItCanGo(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		old, caller := c.startHost("old"), c.startCaller()
		key := c.keysMovingTo(caller, "new", 1)[0]
		check.NoError(c.T, caller.counters.Ref(key).Tell(c.Context(), Add{Work: 2 * time.Second}))
		c.tellRange(caller, key, 1, 100)

		c.startHost("new")
		c.Kill("new")
		c.tellRange(caller, key, 101, 110)
		time.Sleep(2 * time.Second)
		c.tellRange(caller, key, 111, 120)

		check.NoError(c.T, old.Close(c.Context()))
		c.expectSavedInOrder(key, 120)
		c.expectNothingReported()
	})
}

func TestABacklogKeepsItsOrderThroughMovesThatOverlap(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		first, caller := c.startHost("first"), c.startCaller()
		key := c.keysMovingTo(caller, "second", 1)[0]
		check.NoError(c.T, caller.counters.Ref(key).Tell(c.Context(), Add{Work: 4 * time.Second}))
		c.tellRange(caller, key, 1, 100)

		second := c.startHost("second")
		c.tellRange(caller, key, 101, 110)
		third := c.startHost("third")
		check.NoError(c.T, second.Close(c.Context()))
		c.tellRange(caller, key, 111, 120)

		check.NoError(c.T, errors.Join(first.Close(c.Context()), third.Close(c.Context())))
		c.expectSavedInOrder(key, 120)
		c.expectNothingReported()
	})
}

func TestWhenEveryNodeLeavesAtOnceNothingIsLost(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		nodes := []runningNode{c.startHost("a"), c.startHost("b"), c.startHost("c")}
		caller := c.startCaller()
		for i := range trafficKeys {
			c.tellRange(caller, numberedKey(i), 1, 50)
		}
		var leaves sync.WaitGroup
		for _, node := range nodes {
			leaves.Go(func() {
				if err := node.Close(c.Context()); err != nil {
					c.Error(err)
				}
			})
		}
		leaves.Wait()
		for i := range trafficKeys {
			c.expectSavedInOrder(numberedKey(i), 50)
		}
	})
}

func TestALeaveSavesEvenIfTheOnlyOtherNodeIsFrozen(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		leaver := c.startHost("leaver")
		c.startHost("frozen")
		key := c.keyOn(leaver, "leaver")
		c.Freeze("frozen")
		c.tellRange(leaver, key, 1, 10)
		check.NoError(c.T, leaver.Close(c.Context()))
		c.expectSavedInOrder(key, 10)
	})
}

func TestTheLastNodesActorsReachEachOtherToTheEnd(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		last := c.startHost("last")
		check.NoError(c.T, last.counters.Ref("a").Tell(c.Context(), Add{Work: time.Second, Next: []string{"b", "a", "c"}}))
		closed := inBackground(func() error { return last.Close(c.Context()) })

		ctx, cancel := context.WithTimeout(c.Context(), 20*time.Millisecond)
		defer cancel()
		if err := last.counters.Ref("outsider").Tell(ctx, Add{}); !errors.Is(err, cluster.ErrUnavailable) {
			c.Errorf("an outsider got %v", err)
		}
		check.NoError(c.T, <-closed)
		if got := [...]int{len(c.db.saved("a")), len(c.db.saved("b")), len(c.db.saved("c"))}; got != [...]int{2, 1, 1} {
			c.Errorf("saved %v", got)
		}
	})
}

// aloneAndWithAPeer runs a test twice: on an empty cluster, and on a cluster that already has a host.
func aloneAndWithAPeer(t *testing.T, test func(c *testCluster)) {
	t.Run("alone", func(t *testing.T) { withCluster(t, test) })
	t.Run("with a peer", func(t *testing.T) {
		withCluster(t, func(c *testCluster) {
			c.startHost("other")
			test(c)
		})
	})
}

func TestAStuckActorIsNamedAndTheOthersSave(t *testing.T) {
	aloneAndWithAPeer(t, func(c *testCluster) {
		node, caller := c.startHost("stuck", runtime.WithStopTimeout(time.Second)), c.startCaller()
		keys := c.keysOn(caller, "stuck", 3)
		inFlight := caller.askInBackground(c.Context(), keys[0], Add{Work: time.Minute})

		if err := node.Close(c.Context()); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), keys[0]) {
			c.Errorf("Close returned %v", err)
		}
		if err := <-inFlight; !errors.Is(err, cluster.ErrUnknown) {
			c.Errorf("the call in flight returned %v", err)
		}
		time.Sleep(time.Minute)
		if got := [...]int{len(c.db.saved(keys[0])), len(c.db.saved(keys[1])), len(c.db.saved(keys[2]))}; got != [...]int{0, 1, 1} {
			c.Errorf("saved %v", got)
		}
	})
}

func TestAFailedSaveIsAnErrorOfTheLeave(t *testing.T) {
	aloneAndWithAPeer(t, func(c *testCluster) {
		node := c.startHost("node")
		key := c.keyOn(node, "node")
		c.db.setDown(true)
		if err := node.Close(c.Context()); !errors.Is(err, errDown) || !strings.Contains(err.Error(), "cluster/counter/"+key) {
			c.Errorf("got %v", err)
		}
	})
}

func TestAnActorsOwnAddressFollowsItsKey(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		selves, handled := make(chan *actors.Ref[string], 2), make(chan string, 2)
		actorOn := func(node string) actors.Func[string] {
			return func(ctx context.Context, msg string) error {
				selves <- actors.Self[string](ctx)
				handled <- msg + " on " + node
				return nil
			}
		}
		old, ref := startActorHost(c, "old", actorOn("old"))
		check.NoError(c.T, ref.Tell(c.Context(), "first"))
		self := <-selves
		startActorHost(c, "new", actorOn("new"))
		check.NoError(c.T, old.Stop(c.Context()))
		time.Sleep(ttl)

		check.NoError(c.T, self.Tell(c.Context(), "second"))
		if got := [...]string{<-handled, <-handled}; got != [...]string{"first on old", "second on new"} {
			c.Errorf("got %q", got)
		}
	})
}

func TestAnAskThatIsAnsweredFromAPipeSurvivesALeave(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		actorOn := func(node string) actors.Func[Command] {
			return func(ctx context.Context, cmd Command) error {
				if cmd.Do == "answer" {
					cmd.Reply.Send(node)
					return nil
				}
				return actors.Pipe(ctx, func(context.Context) (string, error) {
					time.Sleep(time.Second)
					return "answer", nil
				}, func(do string, _ error) Command { return Command{Do: do, Reply: cmd.Reply} })
			}
		}
		old, ref := startActorHost(c, "old", actorOn("old"))
		var asker sync.WaitGroup
		asker.Go(func() {
			if answer, err := askCommand(c.Context(), ref, "fetch", 0); err != nil || answer != "old" {
				c.Errorf("got %q, %v", answer, err)
			}
		})
		synctest.Wait()
		startActorHost(c, "new", actorOn("new"))
		check.NoError(c.T, old.Stop(c.Context()))
		asker.Wait()
	})
}
