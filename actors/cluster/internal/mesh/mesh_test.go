package mesh

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// churn has three nodes come and go at once, beside one that stays, while that
// one sends. It returns how many counts were asked for, and how many were saved.
func churn(w *world, hops int, end func(*node)) (asked, saved int) {
	stays := w.join()
	var over atomic.Bool
	var accepted atomic.Int64
	var senders, visitors sync.WaitGroup
	for key := range keys {
		senders.Go(func() {
			for !over.Load() {
				if _, err := stays.add(strconv.Itoa(key), hops, true); err == nil {
					accepted.Add(int64(1 + hops))
				}
				w.dawdle(100)
			}
		})
	}
	for range 3 {
		visitors.Go(func() {
			for range 3 {
				w.dawdle(60)
				n := w.join()
				w.dawdle(120)
				end(n)
			}
		})
	}
	visitors.Wait()
	over.Store(true)
	senders.Wait()
	time.Sleep(time.Minute) // for the last hops
	stays.leave()
	w.work.Wait()
	for _, count := range w.saved {
		saved += count
	}
	return int(accepted.Load()), saved
}

func forSeeds(t *testing.T, test func(t *testing.T, w *world)) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, seed)) })
		})
	}
}

func TestOverlappingJoinsAndLeavesLoseAndRepeatNothing(t *testing.T) {
	forSeeds(t, func(t *testing.T, w *world) {
		if asked, saved := churn(w, 0, (*node).leave); asked == 0 || asked != saved {
			t.Errorf("%d counts were answered, and %d saved", asked, saved)
		}
	})
}

func TestActorsThatTellEachOtherWhileTheyMoveDoNotDeadlock(t *testing.T) {
	forSeeds(t, func(t *testing.T, w *world) {
		if asked, saved := churn(w, 2, (*node).leave); asked == 0 || asked != saved {
			t.Errorf("%d counts were due, and %d saved", asked, saved)
		}
	})
}

func TestNoKeyHasTwoHoldersWhenNodesAreKilledInMidHandover(t *testing.T) {
	forSeeds(t, func(t *testing.T, w *world) {
		asked, _ := churn(w, 0, func(n *node) {
			if w.intN(2) == 0 {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
				defer cancel()
				_ = n.HandOver(ctx) // cut short, or not
			}
			n.vanish(100 * time.Millisecond)
		})
		if asked == 0 {
			t.Error("nothing was answered")
		}
	})
}

func TestASettledClusterSendsNothingButCallsAndAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0)
		nodes := []*node{w.join(), w.join(), w.join()}
		time.Sleep(time.Minute)
		w.sent.Store(0)
		time.Sleep(time.Minute)
		const calls = 600
		for key := range calls {
			if _, err := nodes[0].add(strconv.Itoa(key), 0, true); err != nil {
				t.Fatal(err)
			}
		}
		if sent, remote := w.sent.Load(), calls-len(nodes[0].Keys()); sent != int64(2*remote) {
			t.Errorf("%d frames for %d remote calls", sent, remote)
		}
		for _, n := range nodes {
			if share := len(n.Keys()); share < calls/4 || share > calls*5/12 {
				t.Errorf("one node of three has %d keys of %d", share, calls)
			}
		}
		for _, n := range nodes {
			n.leave()
		}
		w.work.Wait()
	})
}

func TestAJoinNamesTheMemberThatDoesNotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{world: newWorld(t, 0), name: "here"}
		n.Mesh = New(t.Context(), Config{})
		n.Members(map[string]string{"a": "here", "b": "there"})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := n.Join(ctx, n)
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "there (connection refused)") {
			t.Errorf("got %v", err)
		}
		n.Close()
		n.world.work.Wait()
	})
}

func FuzzAFrameThatDecodesSurvivesARoundTrip(f *testing.F) {
	whole := (&frame{opAsk, 300, 1, 2, Message{"kind", "key", "Add", "parent", "state", []byte("{}")}}).encode(nil)
	for end := range len(whole) + 1 {
		f.Add(whole[:end])
	}
	f.Add(binary.AppendUvarint(whole[:fixedSize:fixedSize], math.MaxUint64))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second frame
		if first.decode(data) != nil {
			return
		}
		if err := second.decode(first.encode(nil)); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
