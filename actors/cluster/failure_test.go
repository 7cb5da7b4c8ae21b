package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/clustertest"
	"github.com/curtain/curtain/runtime"
)

const ttl = clustertest.TTL

func TestAfterAKillEveryKeyAnswersWithinTheTTLAndASecondAndCaughtCallsFail(t *testing.T) {
	onBench(t, func(b *bench) {
		b.db.expectCrashes()
		b.host("victim")
		b.host("second")
		b.host("third")
		caller := b.caller()
		keys := b.keysOn(caller, "victim", 5)
		caught := make(chan error)
		for _, key := range keys {
			go func() {
				_, err := caller.ask(b.Context(), key, Add{Work: time.Second})
				caught <- err
			}()
		}
		synctest.Wait()

		b.Kill("victim")
		killed := time.Now()
		for range keys {
			if err := <-caught; !errors.Is(err, cluster.ErrUnknown) {
				b.Errorf("a call that was caught returned %v", err)
			}
		}
		// A call that begins now is known not to have been handled, so it waits.
		for _, key := range keys {
			if count := b.add(caller, key); count.N != 1 {
				b.Errorf("%s has %v, though it saved nothing and no call is repeated", key, count)
			}
		}
		if took := time.Since(killed); took > ttl+1100*time.Millisecond {
			b.Errorf("every key answered only after %v", took)
		}
	})
}

func TestAKilledNodeComesBackAtItsOldAddress(t *testing.T) {
	onBench(t, func(b *bench) {
		b.db.expectCrashes()
		b.host("node")
		b.host("other")
		caller := b.caller()
		key := b.keysOn(caller, "node", 1)[0]
		b.Kill("node")
		synctest.Wait()
		b.host("node")
		if count := b.add(caller, key); count.Node != "node" || count.N != 1 {
			b.Errorf("got %v", count)
		}
	})
}

func TestAfterAFreezeNoKeyIsServedByTwoNodes(t *testing.T) {
	onBench(t, func(b *bench) {
		b.db.expectCrashes()
		frozen := b.host("frozen")
		b.host("second")
		caller := b.caller()
		// It freezes with state to save, messages in hand, and messages behind them.
		keys := b.keysOn(caller, "frozen", 8)
		b.queue(caller, keys[0], 1, 21)
		synctest.Wait()
		b.Freeze("frozen")
		time.Sleep(ttl + 2*time.Second)
		for _, key := range keys {
			if count := b.add(caller, key); count.Node != "second" {
				b.Errorf("%s is on %s", key, count.Node)
			}
		}

		b.Heal()
		time.Sleep(time.Second)
		must(b.T, frozen.node.Check(b.Context()))
		for _, key := range keys {
			if count := b.add(caller, key); count.Node != "frozen" || count.N != 2 {
				b.Errorf("%s has %v", key, count)
			}
		}
		deadLetters, failures := b.reported()
		if len(deadLetters) != 20 || !errors.Is(deadLetters[0].Reason, cluster.ErrEvicted) || !errors.Is(errors.Join(failures...), cluster.ErrEvicted) {
			b.Errorf("the loss was reported as %d dead letters, and %v", len(deadLetters), failures)
		}
	})
}

// A fencedRow takes a write only with the token of the last to load it.
type fencedRow struct {
	mu     sync.Mutex
	token  int64
	writer string
}

type fenced struct {
	row    *fencedRow
	node   string
	causes chan<- error
}

func (f fenced) OnStart(ctx context.Context) error {
	f.row.mu.Lock()
	defer f.row.mu.Unlock()
	f.row.token = max(f.row.token, cluster.Token(ctx))
	return nil
}

func (f fenced) Receive(ctx context.Context, delay time.Duration) error {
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
	onBench(t, func(b *bench) {
		row, causes := new(fencedRow), make(chan error, 2)
		host := func(name string) *actors.Ref[time.Duration] {
			node := b.NewNode(name)
			group := cluster.NewGroup(node, "fenced", func(int) actors.Actor[time.Duration] { return fenced{row, name, causes} })
			b.start(node)
			return group.Ref(1)
		}
		must(b.T, host("old").Tell(b.Context(), 2*ttl))
		synctest.Wait()
		b.Freeze("old")
		time.Sleep(ttl + 2*time.Second)
		must(b.T, host("new").Tell(b.Context(), 0))
		must(b.T, <-causes)
		b.Heal()

		cause := <-causes
		if synctest.Wait(); !errors.Is(cause, cluster.ErrEvicted) || row.writer != "new" {
			b.Errorf("the late writer's context had the cause %v, and the row is from %q", cause, row.writer)
		}
	})
}

func TestALoneNodeKeepsItsStateAndItsMailThroughAFreeze(t *testing.T) {
	for _, freeze := range []time.Duration{3 * time.Second, 8 * time.Second, 30 * time.Second, time.Hour} {
		t.Run(freeze.String(), func(t *testing.T) {
			onBench(t, func(b *bench) {
				node := b.host("lone")
				token := b.add(node, "key").Token
				b.queue(node, "key", 1, 500)
				b.Freeze("lone")
				time.Sleep(freeze)
				b.Heal()

				if count := b.add(node, "key"); count.N != 502 || count.Token != token {
					b.Errorf("got %v, after the token %d", count, token)
				}
				must(b.T, node.Close(b.Context()))
				b.expectSavedInOrder("key", 500)
			})
		})
	}
}

func TestNoCallerNoticesEtcdStallForFiveSeconds(t *testing.T) {
	onBench(t, func(b *bench) {
		b.host("a")
		b.host("b")
		b.host("c")
		caller := b.caller()
		for i := range 3000 {
			b.add(caller, fmt.Sprint("idle-", i))
		}
		traffic := b.send(caller, 0)
		time.Sleep(499 * time.Millisecond) // just before a renewal

		b.StallEtcd()
		time.Sleep(5 * time.Second)
		b.Heal()
		time.Sleep(time.Second)

		traffic.expectUntroubled(b, time.Millisecond)
		if loads := b.db.loaded(); loads != 3000+trafficKeys {
			b.Errorf("there were %d loads", loads)
		}
		b.expectNothingReported()
	})
}

func TestTheClusterLosesNothingInAnOutageOfEtcd(t *testing.T) {
	for _, outage := range []time.Duration{8 * time.Second, 15 * time.Second} {
		t.Run(outage.String(), func(t *testing.T) {
			onBench(t, func(b *bench) {
				b.host("first")
				b.host("second")
				caller := b.caller()
				traffic := b.send(caller, 0)
				b.StallEtcd()
				time.Sleep(7 * time.Second)
				for i := range trafficKeys {
					if b.db.saved(keyOf(i)) == nil {
						b.Errorf("%s has not saved", keyOf(i))
					}
				}
				time.Sleep(outage - 7*time.Second)
				b.Heal()
				time.Sleep(2 * time.Second)
				traffic.expectUntroubled(b, outage)
			})
		})
	}
}

func TestANodeThatCanReachNeitherEtcdNorItsDatabaseKeepsItsState(t *testing.T) {
	for _, outage := range []time.Duration{8 * time.Second, 30 * time.Second} {
		t.Run(outage.String(), func(t *testing.T) {
			onBench(t, func(b *bench) {
				node := b.host("lone")
				b.queue(node, "key", 1, 3)
				b.StallEtcd()
				b.db.setDown(true)
				time.Sleep(outage)
				b.db.setDown(false)
				b.Heal()

				b.queue(node, "key", 4, 5)
				must(b.T, node.Close(b.Context()))
				b.expectSavedInOrder("key", 5)
			})
		})
	}
}

func TestABacklogThatOutlastsTheLeaseWaitsForItsNodeToComeBack(t *testing.T) {
	onBench(t, func(b *bench) {
		node := b.host("lone")
		b.queue(node, "key", 1, 1000)
		b.StallEtcd()
		time.Sleep(time.Minute)
		if saved := len(b.db.saved("key")); saved < 650 || saved == 1000 {
			b.Errorf("it saved %d before it was cut off", saved)
		}
		b.Heal()
		b.queue(node, "key", 1001, 1010)
		must(b.T, node.Close(b.Context()))
		b.expectSavedInOrder("key", 1010)
	})
}

func TestANodeCutOffFromEtcdSavesInTimeAndThenRejoins(t *testing.T) {
	onBench(t, func(b *bench) {
		cut := b.host("cut")
		b.host("other")
		caller := b.caller()
		key := b.keysOn(caller, "cut", 1)[0]
		traffic := b.send(caller, 0)

		b.CutOffFromEtcd("cut")
		time.Sleep(6 * time.Second)
		b.queue(caller, key, 1, 100) // still waiting when the node falls into doubt
		time.Sleep(6 * time.Second)
		if count := b.add(caller, key); count.N != 102 || count.Node != "other" {
			b.Errorf("got %v", count)
		}
		if cut.node.Check(b.Context()) == nil {
			b.Error("it claims to be a member")
		}

		b.Heal()
		time.Sleep(time.Second)
		must(b.T, cut.node.Check(b.Context()))
		if count := b.add(caller, key); count.N != 103 || count.Node != "cut" {
			b.Errorf("got %v", count)
		}
		traffic.expectUntroubled(b, 5*time.Second)
	})
}

func TestAnActorThatWaitsOnItsOwnDoubtfulNodeIsFreedToSave(t *testing.T) {
	onBench(t, func(b *bench) {
		node := b.host("lone")
		b.StallEtcd()
		must(b.T, node.counters.Ref("a").Tell(b.Context(), Add{Value: 1, Work: 7 * time.Second, Next: []string{"b"}}))
		time.Sleep(9 * time.Second)
		b.expectSavedInOrder("a", 1)
	})
}

func TestWhenEtcdComesBackEmptyNoKeyHasTwoOwnersAndTokensStillRise(t *testing.T) {
	onBench(t, func(b *bench) {
		b.db.expectCrashes()
		first := b.host("first")
		b.host("unaware")
		key := b.keysOn(first, "unaware", 1)[0]
		before := b.add(first, key)

		b.CutOffFromEtcd("unaware")
		b.EmptyEtcd()
		emptied := time.Now()
		time.Sleep(500 * time.Millisecond)
		after := b.add(first, key)
		if after.Node != "first" || after.N != 3 || after.Token <= before.Token || time.Since(emptied) > ttl+time.Second {
			b.Errorf("%v went to %v in %v", before, after, time.Since(emptied))
		}
	})
}

func TestALeaseThatEtcdHasForgottenEndsOwnershipAtOnce(t *testing.T) {
	onBench(t, func(b *bench) {
		b.db.expectCrashes()
		node := b.host("node")
		b.add(node, "key")
		b.EmptyEtcd()
		time.Sleep(500 * time.Millisecond)

		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		if _, err := node.ask(ctx, "key", Add{}); !errors.Is(err, cluster.ErrUnavailable) {
			b.Errorf("got %v", err)
		}
		if count := b.add(node, "key"); count.N != 1 {
			b.Errorf("it saved when it could not know that it was alone: %v", count)
		}
	})
}

func TestAnEpochRaisesTokensAboveAnyClock(t *testing.T) {
	onBench(t, func(b *bench) {
		node := b.NewNode("node", cluster.Epoch(1))
		counters := b.counters(node, "node")
		token := b.add(process{b.start(node), node, counters}, "key").Token
		if future := time.Now().AddDate(200, 0, 0); token <= future.UnixMicro() {
			b.Errorf("the token is %d", token)
		}
	})
}

func TestACallerThatCannotBeReachedAffectsNoOne(t *testing.T) {
	onBench(t, func(b *bench) {
		first, caller := b.host("first"), b.caller()
		b.add(caller, "key")
		b.Freeze("caller")

		began := time.Now()
		second := b.host("second")
		if took := time.Since(began); took > 0 || len(second.node.Members()) != 2 {
			b.Errorf("the join took %v, and the members are %v", took, second.node.Members())
		}
		traffic := b.send(second, 0)
		must(b.T, first.Close(b.Context()))
		traffic.expectUntroubled(b, 100*time.Millisecond)
	})
}

func TestKeysThatAskEachOtherAcrossNodesAreFreeAfterTheAskTimeout(t *testing.T) {
	onBench(t, func(b *bench) {
		first := b.host("first")
		b.host("second")
		ann, bob := b.keysOn(first, "first", 1)[0], b.keysOn(first, "second", 1)[0]
		must(b.T, first.counters.Ref(ann).Tell(b.Context(), Add{Work: time.Second, Ask: bob}))
		must(b.T, first.counters.Ref(bob).Tell(b.Context(), Add{Work: time.Second, Ask: ann}))

		time.Sleep(31*time.Second + time.Millisecond)
		began := time.Now()
		b.add(first, ann)
		b.add(first, bob)
		if deadLetters, _ := b.reported(); time.Since(began) > 0 || len(deadLetters) == 0 || !errors.Is(deadLetters[0].Reason, context.DeadlineExceeded) {
			b.Errorf("they answered after %v more, and the dead letters are %v", time.Since(began), deadLetters)
		}
	})
}

func TestKeysThatAskEachOtherOnOneNodeAreToldOfTheDeadlock(t *testing.T) {
	onBench(t, func(b *bench) {
		node := b.host("node")
		must(b.T, node.counters.Ref("ann").Tell(b.Context(), Add{Work: time.Second, Ask: "bob"}))
		if _, err := node.ask(b.Context(), "bob", Add{Work: 2 * time.Second, Ask: "ann"}); !errors.Is(err, actors.ErrDeadlock) {
			b.Errorf("got %v", err)
		}
	})
}

func TestCallsAcrossAPartitionFailAndAreNotRepeated(t *testing.T) {
	onBench(t, func(b *bench) {
		first := b.host("first")
		b.host("second")
		key := b.keysOn(first, "second", 1)[0]

		b.Partition("first", "second")
		if err := first.counters.Ref(key).Tell(b.Context(), Add{}); !errors.Is(err, cluster.ErrUnknown) {
			b.Errorf("a tell that was sent returned %v", err)
		}
		if err := first.counters.Ref(key).Tell(b.Context(), Add{}); !errors.Is(err, cluster.ErrUnavailable) {
			b.Errorf("a tell that could not be sent returned %v", err)
		}
		b.Heal()
		if count := b.add(first, key); count.N > 3 || count.Node != "second" {
			b.Errorf("got %v", count)
		}
	})
}

func TestAnOutageOfEtcdDoesNotHoldClosePastItsTimeout(t *testing.T) {
	for _, outage := range []time.Duration{0, 7 * time.Second, time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			onBench(t, func(b *bench) {
				b.host("other")
				node := b.host("closing", runtime.WithStopTimeout(time.Second))
				key := b.keysOn(node, "closing", 1)[0]
				b.StallEtcd()
				time.Sleep(outage)
				must(b.T, node.Close(b.Context())) // a stop that ran out of time would be an error
				if saved := b.db.saved(key); len(saved) != 1 {
					b.Errorf("it saved %v", saved)
				}
			})
		})
	}
}
