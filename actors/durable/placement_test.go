package durable_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/internal/check"
)

// A router stands in for the cluster. It gives every shard to the group that owner holds.
type router struct {
	self  placement.Group
	owner *atomic.Value // of placement.Group
}

func (r router) current() placement.Group { return r.owner.Load().(placement.Group) }
func (r router) Serves(int) bool          { return r.current() == r.self }
func (r router) Nudge(key string)         { r.current().Wake(key) }

func (r router) Ask(ctx context.Context, call placement.Call) (codec.Value, error) {
	for {
		if answer, err := r.current().Ask(ctx, call); !errors.Is(err, placement.ErrNotServed) {
			return answer, err
		}
	}
}

func TestOnlyTheOwnerOfAShardHandlesItsKeys(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		var owner atomic.Value
		newNode := func(name string) (*process, placement.Group) {
			p := newProcess(t, path, func(ctx context.Context, key string, j *journal, e entry) error {
				if e.Text != "" {
					j.Entries[len(j.Entries)-1] += "@" + name
				}
				return takesASecond(ctx, key, j, e)
			})
			group := placement.Of(p.PollEvery(time.Hour))
			group.Place(router{group, &owner})
			return p, group
		}
		one, first := newNode("one")
		two, second := newNode("two")
		owner.Store(first)
		check.NoError(t, errors.Join(one.Runtime.Start(t.Context()), two.Runtime.Start(t.Context())))

		two.add("ann", "a")
		two.tell("ann", "b", "c")
		two.tell("bob", "a", "b")
		synctest.Wait()
		behind := two.beginAdd("ann", "d")
		want(t, "loads by the node that owns nothing", two.store.loads.Load(), 0)

		owner.Store(second)
		check.NoError(t, errors.Join(first.Release(t.Context(), codec.Shard("ann")), first.Release(t.Context(), codec.Shard("bob"))))
		second.Scan()
		time.Sleep(10 * time.Second)
		want(t, "the ask that followed its key", behind.wait().journal, "a@one b@one c@two d@two")
		want(t, "the key that no one touched", storedState(t, path, "bob"), `{"Entries":["a@one","b@two"]}`)
		want(t, "actors left on the first node", one.Components(0)[1].Actors, 1)
	})
}
