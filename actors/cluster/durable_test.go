package cluster_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/internal/check"
)

func TestAStoredMessageIsHandledAtOnceByItsKeysNodeWhoeverStoredIt(t *testing.T) {
	withBank(t, func(c *bank) {
		a := c.startAccountHost("a")
		c.startAccountHost("b")
		caller := c.startAccountCaller()
		keyOnA, keyOnB := c.accountOn(a, "a"), c.accountOn(a, "b")
		for from, send := range map[string]func() error{
			"another node":        func() error { return a.ref(keyOnB).Tell(c.Context(), Change{Amount: 1}) },
			"a handler elsewhere": func() error { return a.ref(keyOnA).Tell(c.Context(), Change{Amount: 1, Payee: keyOnB}) },
			"a caller":            func() error { return caller.ref(keyOnB).Tell(c.Context(), Change{Amount: 1}) },
		} {
			check.NoError(c.T, send())
			time.Sleep(10 * time.Millisecond) // far less than the time between polls
			if got := c.takeHandlers(keyOnB); got != "[b]" {
				c.Errorf("a tell from %s was handled by %s", from, got)
			}
		}
		time.Sleep(time.Minute)
		if got := c.balance(caller, keyOnB); got.Amount != 3 {
			c.Errorf("got %v", got)
		}
	})
}

func TestRollingRestartsFailNoDurableCallAndRepeatNone(t *testing.T) {
	withBank(t, func(c *bank) {
		names := []string{"a", "b", "c"}
		hosts, caller := []bankNode{c.startAccountHost("a"), c.startAccountHost("b"), c.startAccountHost("c")}, c.startAccountCaller()
		ctx, stop := context.WithCancel(c.Context())
		var senders sync.WaitGroup
		sent := make([]int, 12)
		for i := range sent {
			senders.Go(func() {
				for ctx.Err() == nil {
					sent[i]++
					got, err := caller.ask(c.Context(), numberedKey(i), Change{Amount: 1, Payee: "total", Work: time.Duration(50+i) * time.Millisecond})
					if err != nil || got.Amount != sent[i] {
						c.Errorf("request %d got %v, %v", sent[i], got, err)
						return
					}
				}
			})
		}
		for i, name := range names {
			time.Sleep(100 * time.Millisecond)
			check.NoError(c.T, hosts[i].Close(c.Context()))
			time.Sleep(100 * time.Millisecond)
			c.startAccountHost(name)
		}
		stop()
		senders.Wait()

		total := 0
		for _, n := range sent {
			total += n
		}
		if got := c.balance(caller, "total"); got.Amount != total {
			c.Errorf("%d were sent, and the total is %v", total, got)
		}
	})
}

func TestAReminderFiresOnceOnWhicheverNodeThenHasItsKey(t *testing.T) {
	for name, event := range map[string]func(c *bank, first bankNode){
		"a join": func(c *bank, _ bankNode) { c.startAccountHost("second") },
		"a leave": func(c *bank, first bankNode) {
			c.startAccountHost("second")
			check.NoError(c.T, first.Close(c.Context()))
		},
		"a kill": func(c *bank, _ bankNode) { c.startAccountHost("second"); c.Kill("first") },
	} {
		t.Run(name, func(t *testing.T) {
			withBank(t, func(c *bank) {
				first, caller := c.startAccountHost("first"), c.startAccountCaller()
				for i := range 40 {
					_, err := first.ask(c.Context(), numberedKey(i), Change{Amount: 1, Again: 3 * time.Second})
					check.NoError(c.T, err)
					c.takeHandlers(numberedKey(i))
				}
				event(c, first)
				time.Sleep(ttl + 2*time.Second)

				for i := range 40 {
					fired := c.takeHandlers(numberedKey(i))
					if got := c.balance(caller, numberedKey(i)); got.Amount != 2 || fired != "["+got.Node+"]" {
						c.Errorf("%s has %v, and its reminder fired on %s", numberedKey(i), got, fired)
					}
				}
			})
		})
	}
}

func TestADurableGroupRefusesAFormerOwnersLateWrite(t *testing.T) {
	withBank(t, func(c *bank) {
		frozen, other := c.startAccountHost("frozen"), c.startAccountHost("other")
		key := c.accountOn(other, "frozen")
		late := frozen.askInBackground(c.Context(), key, Change{Amount: 1, Work: 2 * ttl})
		c.Freeze("frozen")
		time.Sleep(ttl + 2*time.Second)
		if got, err := other.ask(c.Context(), key, Change{Amount: 100}); err != nil || got != (Balance{100, "other"}) {
			c.Fatalf("got %v, %v", got, err)
		}

		// The late change may be handled again on top of the change of 100, and must not replace that change.
		err := <-late
		c.Heal()
		if got := c.balance(other, key); got.Amount != 101 && (got.Amount != 100 || err == nil) {
			c.Errorf("the late change returned %v, and left %v", err, got)
		}
	})
}

func TestADurableGroupLosesNothingWhenEtcdComesBackEmpty(t *testing.T) {
	withBank(t, func(c *bank) {
		first, unaware := c.startAccountHost("first"), c.startAccountHost("unaware")
		key := c.accountOn(first, "unaware")
		c.CutOff("unaware")
		c.EmptyEtcd()
		fresh := c.startAccountHost("fresh") // this node cannot know of the others, so two nodes serve the key

		for n, node := range []bankNode{unaware, fresh, unaware, fresh, unaware, fresh} {
			if got, err := node.ask(c.Context(), key, Change{Amount: 1}); err != nil || got.Amount != n+1 {
				c.Fatalf("change %d got %v, %v", n+1, got, err)
			}
		}
	})
}

func TestADurableKeysPathHasItsGroupsNameAfterARestartToo(t *testing.T) {
	withBank(t, func(c *bank) {
		host := c.startAccountHost("node")
		check.NoError(c.T, host.Restart(c.Context()))
		c.balance(host, "ann")
		var paths []string
		for _, component := range host.Components(10) {
			for _, actor := range component.Listed {
				paths = append(paths, actor.Path)
			}
		}
		if !slices.Contains(paths, "cluster/account/ann") {
			c.Errorf("the actors are %q", paths)
		}
	})
}

func TestWhatADurableGroupCannotReadIsRefusedAndHoldsUpNoKey(t *testing.T) {
	withBank(t, func(c *bank) {
		host := c.startAccountHost("old")
		type Change struct{ Amount, DryRun int }
		node := c.NewNode("new")
		account := cluster.Remote[string, Change](node, "account").Ref("ann")
		c.startNode(node)

		_, asked := actors.Ask(c.Context(), account, func(actors.Reply[Balance]) Change { return Change{100, 1} })
		for _, err := range []error{asked, account.Tell(c.Context(), Change{100, 1})} {
			if !errors.Is(err, cluster.ErrUnavailable) || !strings.Contains(err.Error(), "DryRun") {
				c.Errorf("got %v", err)
			}
		}
		if got := c.balance(host, "ann"); got.Amount != 0 {
			c.Errorf("got %v", got)
		}
	})
}

func TestADurableGroupsErrorsAndIdempotencyKeysCrossNodes(t *testing.T) {
	withBank(t, func(c *bank) {
		a := c.startAccountHost("a")
		c.startAccountHost("b")
		caller := c.startAccountCaller()
		key := c.accountOn(a, "b")
		if _, err := a.ask(c.Context(), key, Change{Amount: -1}); !errors.Is(err, errOverdrawn) {
			c.Errorf("got %v", err)
		}

		ctx := durable.WithIdempotencyKey(c.Context(), "once")
		inFlight := a.askInBackground(ctx, key, Change{Amount: 5, Work: time.Second})
		c.Kill("b")
		if err := <-inFlight; !errors.Is(err, cluster.ErrUnknown) || !errors.Is(err, durable.ErrUnknown) {
			c.Errorf("the call in flight returned %v", err)
		}
		for _, from := range []bankNode{a, caller} {
			if got, err := from.ask(ctx, key, Change{Amount: 5, Work: time.Second}); err != nil || got.Amount != 5 {
				c.Errorf("the repeat got %v, %v", got, err)
			}
		}
	})
}

func TestAPauseTakesOneNodeOutAndTheGroupRestsWhenAllHavePaused(t *testing.T) {
	withBank(t, func(c *bank) {
		ctx, a, b := c.Context(), c.startAccountHost("a"), c.startAccountHost("b")
		key := c.accountOn(a, "a")

		check.NoError(c.T, a.Pause(ctx))
		if got := c.balance(a, key); got.Node != "b" {
			c.Errorf("with one node paused, the balance is %v", got)
		}

		check.NoError(c.T, b.Pause(ctx))
		c.takeHandlers(key)
		if _, err := a.ask(ctx, key, Change{}); err == nil || !strings.Contains(err.Error(), "no node hosts the group") {
			c.Errorf("with all nodes paused, an ask returned %v", err)
		}
		check.NoError(c.T, a.ref(key).Tell(ctx, Change{Amount: 5}))
		time.Sleep(time.Minute)
		if got := c.takeHandlers(key); got != "[]" {
			c.Errorf("with all nodes paused, a message was handled by %s", got)
		}

		check.NoError(c.T, errors.Join(a.Resume(ctx), b.Resume(ctx)))
		if got := c.balance(b, key); got != (Balance{5, "a"}) {
			c.Errorf("after the pause, the balance is %v", got)
		}
	})
}
