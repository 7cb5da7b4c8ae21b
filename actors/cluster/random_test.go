package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/check"
)

var seeds = flag.Uint64("seeds", 4, "how many random histories each test tries")

// forEachSeed runs a test once for each seed, on a cluster that begins with two hosts.
func forEachSeed(t *testing.T, test func(s *scenario)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				s := &scenario{testCluster: c, Rand: rand.New(rand.NewPCG(seed, 0)), nodes: map[string]runningNode{}}
				s.join()
				s.join()
				test(s)
			})
		})
	}
}

// A scenario is a cluster to which random things happen.
type scenario struct {
	*testCluster
	*rand.Rand
	nodes  map[string]runningNode
	names  []string       // of the nodes that are running
	joined int            // how many nodes have ever joined
	leaves sync.WaitGroup // the nodes that are closing
}

// join starts a host with a new name.
func (s *scenario) join() {
	s.joined++
	name := fmt.Sprint("node-", s.joined)
	s.nodes[name], s.names = s.startHost(name), append(s.names, name)
}

// anyNode returns the name of a random running node.
func (s *scenario) anyNode() string { return s.names[s.IntN(len(s.names))] }

// takeNode takes a random node off the list of running nodes, for the caller to kill or
// close. If the list has only one node, another node joins first.
func (s *scenario) takeNode() string {
	if len(s.names) == 1 {
		s.join()
	}
	name := s.anyNode()
	s.names = slices.DeleteFunc(s.names, func(other string) bool { return other == name })
	return name
}

// randomDuration returns a duration that is less than d.
func (s *scenario) randomDuration(d time.Duration) time.Duration {
	return time.Duration(s.Int64N(int64(d)))
}

// injectOneOf applies a random fault from the list to a random node.
func (s *scenario) injectOneOf(faults ...func(node string)) {
	fault := faults[s.IntN(len(faults))]
	fault(s.anyNode())
}

// stallEtcd is a fault that affects every node, whichever node is named.
func (s *scenario) stallEtcd(string) { s.StallEtcd() }

// partition is a fault that separates the named node from a random node.
func (s *scenario) partition(node string) { s.Partition(node, s.anyNode()) }

// toldKeys is how many numbered keys startTells sends to.
const toldKeys = 8

// startTells starts a sender for each of toldKeys keys. A sender tells its key 1, 2, 3 and
// so on, in bursts that leave a backlog. stop ends the senders, and returns the values
// that were acknowledged for each key.
func (s *scenario) startTells() (stop func() map[string][]int) {
	caller := s.startCaller()
	ctx, cancel := context.WithCancel(s.Context())
	acknowledged := make([][]int, toldKeys)
	var senders sync.WaitGroup
	for i := range acknowledged {
		senders.Go(func() {
			for value := 1; ctx.Err() == nil; value++ {
				err := caller.counters.Ref(numberedKey(i)).Tell(s.Context(), Add{Value: value, Work: time.Duration(1+i) * 10 * time.Millisecond})
				if err == nil {
					acknowledged[i] = append(acknowledged[i], value)
				} else if errors.Is(err, cluster.ErrUnknown) {
					return // a later tell could overtake the tell whose outcome is unknown
				}
				if value%10 == 0 {
					time.Sleep(time.Second)
				}
			}
		})
	}
	return func() map[string][]int {
		cancel()
		senders.Wait()
		byKey := map[string][]int{}
		for i, values := range acknowledged {
			byKey[numberedKey(i)] = values
		}
		return byKey
	}
}

// closeAll waits for the nodes that are leaving, and then closes the rest.
func (s *scenario) closeAll() {
	s.leaves.Wait()
	for _, name := range s.names {
		check.NoError(s.T, s.nodes[name].Close(s.Context()))
	}
}

func TestJoinsLeavesAndShortFaultsInAnyOrderLoseAndReorderNothing(t *testing.T) {
	forEachSeed(t, func(s *scenario) {
		stop := s.startTells()
		for range 20 {
			switch s.IntN(7) {
			case 0, 1:
				s.join()
			case 2, 3:
				leaver := s.nodes[s.takeNode()]
				s.leaves.Go(func() {
					if err := leaver.Close(s.Context()); err != nil {
						s.Error(err)
					}
				})
			default:
				s.injectOneOf(s.Freeze, s.CutOff, s.stallEtcd)
				time.Sleep(s.randomDuration(2 * time.Second))
				s.Heal()
				time.Sleep(500 * time.Millisecond) // for a renewal
			}
			time.Sleep(s.randomDuration(100 * time.Millisecond))
		}
		acknowledged := stop()
		s.closeAll()
		for key, values := range acknowledged {
			if saved := s.db.saved(key); len(values) == 0 || values[len(values)-1] != len(values) || !slices.Equal(saved, values) {
				s.Errorf("%s acknowledged %v, and saved %v", key, values, saved)
			}
		}
		s.expectNothingReported()
	})
}

// The database fails the test if a key is ever served by two nodes.
func TestNoFaultGivesAKeyTwoNodesOrRepeatsOrReordersAMessage(t *testing.T) {
	forEachSeed(t, func(s *scenario) {
		s.db.allowCrashes()
		stop := s.startTells()
		for range 8 {
			switch s.IntN(5) {
			case 0:
				s.join()
			case 1:
				s.Kill(s.takeNode())
			default:
				s.injectOneOf(s.Freeze, s.CutOff, s.CutOffFromEtcd, s.partition, s.stallEtcd)
				time.Sleep(s.randomDuration(15 * time.Second))
				s.Heal()
			}
			time.Sleep(s.randomDuration(time.Second))
		}
		time.Sleep(2 * ttl)
		stop()
		for i := range trafficKeys {
			s.add(s.nodes[s.anyNode()], numberedKey(i))
		}
		s.closeAll()
		for i := range toldKeys {
			saved := s.db.savedNonZero(numberedKey(i))
			if !slices.IsSorted(saved) || len(slices.Compact(slices.Clone(saved))) != len(saved) {
				s.Errorf("%s saved %v", numberedKey(i), saved)
			}
		}
	})
}
