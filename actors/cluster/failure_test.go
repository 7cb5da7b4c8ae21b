package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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

func TestAfterAKillEveryKeyAnswersWithinTheTTLAndASecondAndCallsInFlightFail(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.db.allowCrashes()
		c.startHost("victim")
		c.startHost("second")
		c.startHost("third")
		caller := c.startCaller()
		keys := c.keysOn(caller, "victim", 5)
		var inFlight []<-chan error
		for _, key := range keys {
			inFlight = append(inFlight, caller.askInBackground(c.Context(), key, Add{Work: time.Second}))
		}

		c.Kill("victim")
		killed := time.Now()
		for _, result := range inFlight {
			if err := <-result; !errors.Is(err, cluster.ErrUnknown) {
				c.Errorf("a call in flight returned %v", err)
			}
		}
		// A call that begins after the kill is known not to have been handled, so the call waits for a new owner.
		for _, key := range keys {
			if count := c.add(caller, key); count.N != 1 {
				c.Errorf("%s has %v, though it saved nothing and no call is repeated", key, count)
			}
		}
		if took := time.Since(killed); took > ttl+1100*time.Millisecond {
			c.Errorf("every key answered only after %v", took)
		}
	})
}

func TestAKilledNodeComesBackAtItsOldAddress(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.db.allowCrashes()
		c.startHost("node")
		c.startHost("other")
		caller := c.startCaller()
		key := c.keyOn(caller, "node")
		c.Kill("node")
		synctest.Wait()
		c.startHost("node")
		if count := c.add(caller, key); count.Node != "node" || count.N != 1 {
			c.Errorf("got %v", count)
		}
	})
}

func TestAfterAFreezeNoKeyIsServedByTwoNodes(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.db.allowCrashes()
		frozen := c.startHost("frozen")
		c.startHost("second")
		caller := c.startCaller()
		// The node freezes with state to save, one message in progress, and twenty in the mailbox.
		keys := c.keysOn(caller, "frozen", 8)
		c.tellRange(caller, keys[0], 1, 21)
		synctest.Wait()
		c.Freeze("frozen")
		time.Sleep(ttl + 2*time.Second)
		for _, key := range keys {
			if count := c.add(caller, key); count.Node != "second" {
				c.Errorf("%s is on %s", key, count.Node)
			}
		}

		c.Heal()
		time.Sleep(time.Second)
		check.NoError(c.T, frozen.node.Check(c.Context()))
		for _, key := range keys {
			if count := c.add(caller, key); count.Node != "frozen" || count.N != 2 {
				c.Errorf("%s has %v", key, count)
			}
		}
		deadLetters, failures := c.reported()
		if len(deadLetters) != 20 || !errors.Is(deadLetters[0].Reason, cluster.ErrEvicted) || !errors.Is(errors.Join(failures...), cluster.ErrEvicted) {
			c.Errorf("the loss was reported as %d dead letters, and %v", len(deadLetters), failures)
		}
	})
}

// A fencedRow is a database row that accepts a write only with the highest token that has
// loaded the row.
type fencedRow struct {
	mu     sync.Mutex
	token  int64
	writer string
}

// A fencedWriter sleeps for as long as its message says, sends its context's cause to the
// test, and then tries to write its node's name to the row.
type fencedWriter struct {
	row    *fencedRow
	node   string
	causes chan<- error
}

func (f fencedWriter) OnStart(ctx context.Context) error {
	f.row.mu.Lock()
	defer f.row.mu.Unlock()
	f.row.token = max(f.row.token, cluster.Token(ctx))
	return nil
}

func (f fencedWriter) Receive(ctx context.Context, delay time.Duration) error {
	time.Sleep(delay)
	f.causes <- context.Cause(ctx)
	f.row.mu.Lock()
	defer f.row.mu.Unlock()
	if f.row.token == cluster.Token(ctx) {
		f.row.writer = f.node
	}
	return nil
}

func TestATokenLetsAnOrdinaryActorsLateWriteBeRefused(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		row, causes := new(fencedRow), make(chan error, 2)
		_, onOld := startActorHost(c, "old", fencedWriter{row, "old", causes})
		check.NoError(c.T, onOld.Tell(c.Context(), 2*ttl))
		synctest.Wait()
		c.Freeze("old")
		time.Sleep(ttl + 2*time.Second)
		_, onNew := startActorHost(c, "new", fencedWriter{row, "new", causes})
		check.NoError(c.T, onNew.Tell(c.Context(), 0))
		check.NoError(c.T, <-causes)
		c.Heal()

		cause := <-causes
		if synctest.Wait(); !errors.Is(cause, cluster.ErrEvicted) || row.writer != "new" {
			c.Errorf("the late writer's context had the cause %v, and the row is from %q", cause, row.writer)
		}
	})
}

func TestALoneNodeKeepsItsStateAndItsMessagesThroughAFreeze(t *testing.T) {
	for _, freeze := range []time.Duration{3 * time.Second, 8 * time.Second, 30 * time.Second, time.Hour} {
		t.Run(freeze.String(), func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				node := c.startHost("lone")
				token := c.add(node, "key").Token
				c.tellRange(node, "key", 1, 500)
				c.Freeze("lone")
				time.Sleep(freeze)
				c.Heal()

				if count := c.add(node, "key"); count.N != 502 || count.Token != token {
					c.Errorf("got %v, after the token %d", count, token)
				}
				check.NoError(c.T, node.Close(c.Context()))
				c.expectSavedInOrder("key", 500)
			})
		})
	}
}

func TestNoCallerNoticesEtcdStallForFiveSeconds(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("a")
		c.startHost("b")
		c.startHost("c")
		caller := c.startCaller()
		for i := range 3000 {
			c.add(caller, fmt.Sprint("idle-", i))
		}
		traffic := c.startTraffic(caller, 0)
		time.Sleep(499 * time.Millisecond) // just before a renewal

		c.StallEtcd()
		time.Sleep(5 * time.Second)
		c.Heal()
		time.Sleep(time.Second)

		traffic.expectAllAnswered(c, time.Millisecond)
		if loads := c.db.loadCount(); loads != 3000+trafficKeys {
			c.Errorf("there were %d loads", loads)
		}
		c.expectNothingReported()
	})
}

func TestTheClusterLosesNothingInAnOutageOfEtcd(t *testing.T) {
	for _, outage := range []time.Duration{8 * time.Second, 15 * time.Second} {
		t.Run(outage.String(), func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				c.startHost("first")
				c.startHost("second")
				caller := c.startCaller()
				traffic := c.startTraffic(caller, 0)
				c.StallEtcd()
				time.Sleep(7 * time.Second)
				for i := range trafficKeys {
					if c.db.saved(numberedKey(i)) == nil {
						c.Errorf("%s has not saved", numberedKey(i))
					}
				}
				time.Sleep(outage - 7*time.Second)
				c.Heal()
				time.Sleep(2 * time.Second)
				traffic.expectAllAnswered(c, outage)
			})
		})
	}
}

func TestANodeThatCanReachNeitherEtcdNorItsDatabaseKeepsItsState(t *testing.T) {
	for _, outage := range []time.Duration{8 * time.Second, 30 * time.Second} {
		t.Run(outage.String(), func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				node := c.startHost("lone")
				c.tellRange(node, "key", 1, 3)
				c.StallEtcd()
				c.db.setDown(true)
				time.Sleep(outage)
				c.db.setDown(false)
				c.Heal()

				c.tellRange(node, "key", 4, 5)
				check.NoError(c.T, node.Close(c.Context()))
				c.expectSavedInOrder("key", 5)
			})
		})
	}
}

func TestABacklogThatOutlastsTheLeaseWaitsForItsNodeToComeBack(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		node := c.startHost("lone")
		c.tellRange(node, "key", 1, 1000)
		c.StallEtcd()
		time.Sleep(time.Minute)
		if saved := len(c.db.saved("key")); saved < 650 || saved == 1000 {
			c.Errorf("the key saved %d values before its lease ran out", saved)
		}
		c.Heal()
		c.tellRange(node, "key", 1001, 1010)
		check.NoError(c.T, node.Close(c.Context()))
		c.expectSavedInOrder("key", 1010)
	})
}

func TestANodeCutOffFromEtcdSavesInTimeAndThenRejoins(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		cut := c.startHost("cut")
		c.startHost("other")
		caller := c.startCaller()
		key := c.keyOn(caller, "cut")
		traffic := c.startTraffic(caller, 0)

		c.CutOffFromEtcd("cut")
		time.Sleep(6 * time.Second)
		c.tellRange(caller, key, 1, 100) // still waiting when the node falls into doubt
		time.Sleep(6 * time.Second)
		if count := c.add(caller, key); count.N != 102 || count.Node != "other" {
			c.Errorf("got %v", count)
		}
		if cut.node.Check(c.Context()) == nil {
			c.Error("the node that was cut off claims to be a member")
		}

		c.Heal()
		time.Sleep(time.Second)
		check.NoError(c.T, cut.node.Check(c.Context()))
		if count := c.add(caller, key); count.N != 103 || count.Node != "cut" {
			c.Errorf("got %v", count)
		}
		traffic.expectAllAnswered(c, 5*time.Second)
	})
}

func TestANodeLogsOnceThatItIsBackInTheCluster(t *testing.T) {
	for outage, want := range map[time.Duration]int{5 * time.Second: 0, 8 * time.Second: 1, time.Minute: 1} {
		withCluster(t, func(c *testCluster) {
			var log strings.Builder
			node := c.NewNode("cut")
			cluster.NewGroup(node, "group", func(int) actors.Actor[int] {
				return actors.Func[int](func(context.Context, int) error { return nil })
			})
			rt := c.startNode(node, runtime.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
			c.CutOffFromEtcd("cut")
			time.Sleep(outage)
			c.Heal()
			time.Sleep(ttl)
			check.NoError(c.T, rt.Close(c.Context()))
			check.Equal(c.T, "lines after "+outage.String(), strings.Count(log.String(), "the node is back in the cluster"), want)
		})
	}
}

func TestAnActorThatWaitsOnItsOwnNodeInDoubtIsFreedToSave(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		node := c.startHost("lone")
		c.StallEtcd()
		check.NoError(c.T, node.counters.Ref("a").Tell(c.Context(), Add{Value: 1, Work: 7 * time.Second, Next: []string{"b"}}))
		time.Sleep(9 * time.Second)
		c.expectSavedInOrder("a", 1)
	})
}

func TestWhenEtcdComesBackEmptyNoKeyHasTwoOwnersAndTokensStillRise(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.db.allowCrashes()
		first := c.startHost("first")
		c.startHost("unaware")
		key := c.keyOn(first, "unaware")
		before := c.add(first, key)

		c.CutOffFromEtcd("unaware")
		c.EmptyEtcd()
		emptied := time.Now()
		time.Sleep(500 * time.Millisecond)
		after := c.add(first, key)
		if after.Node != "first" || after.N != 3 || after.Token <= before.Token || time.Since(emptied) > ttl+time.Second {
			c.Errorf("%v went to %v in %v", before, after, time.Since(emptied))
		}
	})
}

func TestALeaseThatEtcdHasForgottenEndsOwnershipAtOnce(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.db.allowCrashes()
		node := c.startHost("node")
		c.add(node, "key")
		c.EmptyEtcd()
		time.Sleep(500 * time.Millisecond)

		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		if _, err := node.ask(ctx, "key", Add{}); !errors.Is(err, cluster.ErrUnavailable) {
			c.Errorf("got %v", err)
		}
		if count := c.add(node, "key"); count.N != 1 {
			c.Errorf("the key was saved after its node had lost the lease: %v", count)
		}
	})
}

func TestAnEpochRaisesTokensAboveAnyClock(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		node := c.NewNode("node", cluster.Epoch(1))
		counters := c.hostCounters(node, "node")
		host := runningNode{c.startNode(node), node, counters}
		token := c.add(host, "key").Token
		if future := time.Now().AddDate(200, 0, 0); token <= future.UnixMicro() {
			c.Errorf("the token is %d", token)
		}
	})
}

func TestACallerThatCannotBeReachedAffectsNoOne(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		first, caller := c.startHost("first"), c.startCaller()
		c.add(caller, "key")
		c.Freeze("caller")

		began := time.Now()
		second := c.startHost("second")
		if took := time.Since(began); took > 0 || len(second.node.Members()) != 2 {
			c.Errorf("the join took %v, and the members are %v", took, second.node.Members())
		}
		traffic := c.startTraffic(second, 0)
		check.NoError(c.T, first.Close(c.Context()))
		traffic.expectAllAnswered(c, 100*time.Millisecond)
	})
}

func TestKeysThatAskEachOtherAcrossNodesAreFreeAfterTheAskTimeout(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		first := c.startHost("first")
		c.startHost("second")
		ann, bob := c.keyOn(first, "first"), c.keyOn(first, "second")
		check.NoError(c.T, first.counters.Ref(ann).Tell(c.Context(), Add{Work: time.Second, Ask: bob}))
		check.NoError(c.T, first.counters.Ref(bob).Tell(c.Context(), Add{Work: time.Second, Ask: ann}))

		time.Sleep(31*time.Second + time.Millisecond)
		began := time.Now()
		c.add(first, ann)
		c.add(first, bob)
		if deadLetters, _ := c.reported(); time.Since(began) > 0 || len(deadLetters) == 0 || !errors.Is(deadLetters[0].Reason, context.DeadlineExceeded) {
			c.Errorf("the keys answered after %v more, and the dead letters are %v", time.Since(began), deadLetters)
		}
	})
}

func TestKeysThatAskEachOtherOnOneNodeAreToldOfTheDeadlock(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		node := c.startHost("node")
		check.NoError(c.T, node.counters.Ref("ann").Tell(c.Context(), Add{Work: time.Second, Ask: "bob"}))
		if _, err := node.ask(c.Context(), "bob", Add{Work: 2 * time.Second, Ask: "ann"}); !errors.Is(err, actors.ErrDeadlock) {
			c.Errorf("got %v", err)
		}
	})
}

func TestCallsAcrossAPartitionFailAndAreNotRepeated(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		first := c.startHost("first")
		c.startHost("second")
		key := c.keyOn(first, "second")

		c.Partition("first", "second")
		if err := first.counters.Ref(key).Tell(c.Context(), Add{}); !errors.Is(err, cluster.ErrUnknown) {
			c.Errorf("a tell that was sent returned %v", err)
		}
		if err := first.counters.Ref(key).Tell(c.Context(), Add{}); !errors.Is(err, cluster.ErrUnavailable) {
			c.Errorf("a tell that could not be sent returned %v", err)
		}
		c.Heal()
		if count := c.add(first, key); count.N > 3 || count.Node != "second" {
			c.Errorf("got %v", count)
		}
	})
}

func TestAnOutageOfEtcdDoesNotHoldClosePastItsTimeout(t *testing.T) {
	for _, outage := range []time.Duration{0, 7 * time.Second, time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				c.startHost("other")
				node := c.startHost("closing", runtime.WithStopTimeout(time.Second))
				key := c.keyOn(node, "closing")
				c.StallEtcd()
				time.Sleep(outage)
				check.NoError(c.T, node.Close(c.Context())) // a stop that ran out of time would be an error
				if saved := c.db.saved(key); len(saved) != 1 {
					c.Errorf("the key saved %v", saved)
				}
			})
		})
	}
}
