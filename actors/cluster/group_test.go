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

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime/runtimetest"
)

var errRegistered = errors.New("an error that both nodes know")

// localAndRemote runs a test twice against a group of the given actor: with the reference
// of the group's own node, and with the reference of another node.
func localAndRemote[M any](t *testing.T, actor actors.Actor[M], test func(c *testCluster, group *cluster.Group[int, M]), opts ...actors.Option) {
	for _, where := range []string{"local", "remote"} {
		t.Run(where, func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				host, caller := c.NewNode("host", cluster.Errors(errRegistered)), c.NewNode("caller", cluster.Errors(errRegistered))
				groups := map[string]*cluster.Group[int, M]{
					"local":  cluster.NewGroup(host, "group", func(int) actors.Actor[M] { return actor }, opts...),
					"remote": cluster.Remote[int, M](caller, "group", opts...),
				}
				c.startNode(host)
				c.startNode(caller)
				test(c, groups[where])
			})
		})
	}
}

func TestProtobufMessagesTravelAsTheyAre(t *testing.T) {
	localAndRemote(t, actors.Func[proto.Message](func(ctx context.Context, m proto.Message) error {
		return actors.Respond(ctx, wrapperspb.String(fmt.Sprintf("%T %v", m, m.(*wrapperspb.Int32Value).Value)))
	}), func(c *testCluster, group *cluster.Group[int, proto.Message]) {
		ref := group.Ref(-1)
		answer, err := actors.Ask(c.Context(), ref, func(actors.Reply[*wrapperspb.StringValue]) proto.Message { return wrapperspb.Int32(7) })
		if err != nil || answer.GetValue() != "*wrapperspb.Int32Value 7" {
			c.Errorf("got %v, %v", answer, err)
		}
		_, err = actors.Ask(c.Context(), ref, func(actors.Reply[int]) proto.Message { return wrapperspb.Int32(7) })
		if err == nil || !strings.Contains(err.Error(), "google.protobuf.StringValue") {
			c.Errorf("an answer of the wrong type gave %v", err)
		}
	})
}

// A Command tells runCommand what to do. Size is the seconds to sleep, or the bytes in the answer.
type Command struct {
	Do    string
	Size  int
	Reply actors.Reply[string]
}

// runCommand is an actor that fails, panics, sleeps, stays silent or answers, as its message says.
var runCommand = actors.Func[Command](func(_ context.Context, cmd Command) error {
	switch cmd.Do {
	case "fail":
		return fmt.Errorf("failing: %w", errRegistered)
	case "pass on":
		return cluster.ErrUnavailable
	case "panic":
		panic("on purpose")
	case "sleep":
		time.Sleep(time.Duration(cmd.Size) * time.Second)
	case "ignore":
	default:
		cmd.Reply.Send(strings.Repeat("x", cmd.Size))
	}
	return nil
})

// askCommand sends a Command, and waits for the answer.
func askCommand(ctx context.Context, ref *actors.Ref[Command], do string, size int) (string, error) {
	return actors.Ask(ctx, ref, func(r actors.Reply[string]) Command { return Command{do, size, r} })
}

func TestWhatGoesWrongIsAnErrorToTheSender(t *testing.T) {
	localAndRemote(t, runCommand, func(c *testCluster, group *cluster.Group[int, Command]) {
		for _, test := range []struct {
			do, text string
			size     int
			is       error
		}{
			{do: "fail", text: "failing", is: errRegistered},
			{do: "pass on", text: "not handled"},
			{do: "panic", text: "on purpose"},
			{do: "\xff", text: "UTF-8"},
			{do: strings.Repeat("x", 1<<20), text: "1 MiB", is: cluster.ErrTooLarge},
			{size: 1 << 20, text: "the answer", is: cluster.ErrTooLarge},
		} {
			_, err := askCommand(c.Context(), group.Ref(1), test.do, test.size)
			if err == nil || !strings.Contains(err.Error(), test.text) || test.is != nil && !errors.Is(err, test.is) {
				c.Errorf("got %v, want %q", err, test.text)
			}
			if errors.Is(err, cluster.ErrUnavailable) {
				c.Errorf("%v tells the sender that a retry is safe", err)
			}
		}
		ctx, cancel := context.WithTimeout(c.Context(), 200*time.Millisecond)
		defer cancel()
		if _, err := askCommand(ctx, group.Ref(1), "ignore", 0); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cluster.ErrUnknown) {
			c.Errorf("an ask that ran out of time returned %v", err)
		}
		if _, err := askCommand(ctx, group.Ref(1), "", 0); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cluster.ErrUnavailable) {
			c.Errorf("an ask with no time at all returned %v", err)
		}
	})
}

func TestNoAskWaitsForEver(t *testing.T) {
	for want, opts := range map[time.Duration][]actors.Option{30 * time.Second: nil, time.Minute: {actors.AskTimeout(time.Minute)}} {
		localAndRemote(t, runCommand, func(c *testCluster, group *cluster.Group[int, Command]) {
			began := time.Now()
			_, err := askCommand(c.Context(), group.Ref(1), "ignore", 0)
			if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cluster.ErrUnknown) || took < want || took > want*11/10 {
				c.Errorf("got %v after %v, want %v", err, took, want)
			}
		}, opts...)
	}
}

func TestAnActorSeesThatItsAskerHasGone(t *testing.T) {
	var kept actors.Reply[string]
	localAndRemote(t, actors.Func[Command](func(_ context.Context, cmd Command) error {
		kept = cmd.Reply
		return nil
	}), func(c *testCluster, group *cluster.Group[int, Command]) {
		ctx, cancel := context.WithCancel(c.Context())
		go askCommand(ctx, group.Ref(1), "", 0) //nolint:errcheck // the test cancels the ask
		synctest.Wait()
		before := kept.Abandoned()
		cancel()
		if synctest.Wait(); before || !kept.Abandoned() {
			c.Errorf("Abandoned was %v, and is %v", before, kept.Abandoned())
		}
	})
}

// An unstartable is an actor whose OnStart always fails.
type unstartable struct{ actors.Actor[Command] }

func (unstartable) OnStart(context.Context) error { return fmt.Errorf("loading: %w", errRegistered) }

func TestAFailedStartSaysThatTheMessageWasNotHandled(t *testing.T) {
	localAndRemote(t, unstartable{runCommand}, func(c *testCluster, group *cluster.Group[int, Command]) {
		began := time.Now()
		if _, err := askCommand(c.Context(), group.Ref(1), "", 0); !errors.Is(err, cluster.ErrUnavailable) || !errors.Is(err, errRegistered) || time.Since(began) > 2*time.Second {
			c.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAFieldThatTheOwnerDoesNotKnowIsRefused(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		paid := 0
		{
			type Pay struct{ Amount int }
			old := c.NewNode("old")
			cluster.NewGroup(old, "payments", func(int) actors.Actor[Pay] {
				return actors.Func[Pay](func(_ context.Context, p Pay) error { paid += p.Amount; return nil })
			})
			c.startNode(old)
		}
		type Pay struct {
			Amount int
			DryRun bool
		}
		node := c.NewNode("new")
		payments := cluster.Remote[int, Pay](node, "payments")
		c.startNode(node)

		if err := payments.Ref(1).Tell(c.Context(), Pay{Amount: 100, DryRun: true}); !errors.Is(err, cluster.ErrUnavailable) || !strings.Contains(err.Error(), "DryRun") {
			c.Errorf("got %v", err)
		}
		check.NoError(c.T, payments.Ref(1).Tell(c.Context(), Pay{Amount: 1}))
		if synctest.Wait(); paid != 1 {
			c.Errorf("the actor paid %d", paid)
		}
	})
}

func TestATypeThatWouldLoseFieldsFailsTheStart(t *testing.T) {
	type (
		User    struct{ ID int }
		Account struct{ ID int }
		Both    struct {
			User
			Account
		}
		Stamped struct {
			time.Time
			Note string
		}
	)
	withCluster(t, func(c *testCluster) {
		node, rt := c.NewNode("node"), c.newRuntime()
		cluster.Remote[int, Both](node, "both")
		cluster.Remote[int, Stamped](node, "stamped")
		rt.Add("cluster", node)
		if err := rt.Start(c.Context()); err == nil || !strings.Contains(err.Error(), `group "both"`) || !strings.Contains(err.Error(), `group "stamped"`) {
			c.Errorf("got %v", err)
		}
	})
}

func TestManyLargeMessagesAtOnceAllArrive(t *testing.T) {
	type blob = *wrapperspb.BytesValue
	localAndRemote(t, actors.Func[blob](actors.Respond[blob]), func(c *testCluster, group *cluster.Group[int, blob]) {
		var senders sync.WaitGroup
		for size, count := range map[int]int{10 << 10: 1000, 1<<20 - 4: 32} {
			sent := wrapperspb.Bytes(make([]byte, size))
			for range count {
				senders.Go(func() {
					back, err := actors.Ask(c.Context(), group.Ref(1), func(actors.Reply[blob]) blob { return sent })
					if err != nil || len(back.Value) != size {
						c.Errorf("%d bytes: %v", size, err)
					}
				})
			}
		}
		senders.Wait()
	})
}

func TestASendersTellsKeepTheirOrderThroughAFullMailbox(t *testing.T) {
	var received []int
	localAndRemote(t, actors.Func[int](func(_ context.Context, n int) error {
		if received = append(received, n); n%100 == 0 {
			time.Sleep(time.Minute) // only a call that waits for room in a mailbox waits this long
		}
		return nil
	}), func(c *testCluster, group *cluster.Group[int, int]) {
		received = nil
		for n := range 300 {
			check.NoError(c.T, group.Ref(1).Tell(c.Context(), n))
		}
		synctest.Wait()
		for want := range 300 {
			if received[want] != want {
				c.Fatalf("got %v", received)
			}
		}
	}, actors.Capacity(1))
}

func TestAHotKeyHoldsUpNoOther(t *testing.T) {
	localAndRemote(t, runCommand, func(c *testCluster, group *cluster.Group[int, Command]) {
		check.NoError(c.T, group.Ref(1).Tell(c.Context(), Command{Do: "sleep", Size: 2}))
		var senders sync.WaitGroup
		defer senders.Wait()
		for range 2500 { // more calls than a node lets wait for room
			senders.Go(func() {
				if err := group.Ref(1).Tell(c.Context(), Command{}); err != nil {
					c.Error(err)
				}
			})
		}
		synctest.Wait()

		began := time.Now()
		if _, err := askCommand(c.Context(), group.Ref(2), "", 0); err != nil || time.Since(began) > 0 {
			c.Errorf("another key answered %v after %v", err, time.Since(began))
		}
		if err := group.Ref(1).TryTell(c.Context(), Command{}); !errors.Is(err, actors.ErrFull) || time.Since(began) > 0 {
			c.Errorf("TryTell returned %v after %v", err, time.Since(began))
		}
	}, actors.Capacity(100))
}

func TestAMailboxThatRefusesDoesSoAcrossNodes(t *testing.T) {
	localAndRemote(t, runCommand, func(c *testCluster, group *cluster.Group[int, Command]) {
		for range 2 {
			check.NoError(c.T, group.Ref(1).Tell(c.Context(), Command{Do: "sleep", Size: 1}))
			synctest.Wait()
		}
		if _, err := askCommand(c.Context(), group.Ref(1), "", 0); !errors.Is(err, actors.ErrFull) {
			c.Errorf("got %v", err)
		}
	}, actors.Capacity(1), actors.WhenFull(actors.Refuse))
}

func TestAKeyIsAReferenceLikeAnyOther(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		c.startHost("host")
		rt, node := runtimetest.New(c.T), c.NewNode("caller")
		key := cluster.Remote[string, Add](node, "counter").Ref("key")
		probe, topic := runtimetest.NewProbe[Count](rt, "probe"), actors.NewTopic[Add]()
		piper := actors.New(func() actors.Actor[Count] {
			return actors.Func[Count](func(ctx context.Context, count Count) error {
				if count.N > 0 {
					return probe.Tell(ctx, count)
				}
				return actors.Pipe(ctx, func(ctx context.Context) (Count, error) {
					return actors.Ask(ctx, key, func(r actors.Reply[Count]) Add { return Add{Reply: r} })
				}, func(count Count, _ error) Count { return count })
			})
		})
		rt.Add("cluster", node)
		rt.Add("topic", topic)
		rt.Add("piper", piper)
		check.NoError(c.T, errors.Join(rt.Start(c.Context()), topic.Subscribe(key), topic.Tell(c.Context(), Add{})))
		synctest.Wait()

		check.NoError(c.T, piper.Tell(c.Context(), Count{}))
		if count := probe.Next(); count.N != 2 || count.Node != "host" {
			c.Errorf("got %v", count)
		}
	})
}

// A message is an Add or a Command, for a group that takes several types.
type message interface{ isMessage() }

func (Add) isMessage()     {}
func (Command) isMessage() {}

func TestBadReferencesAndArgumentsAreErrors(t *testing.T) {
	node := cluster.New("test", nil)
	group := cluster.Remote[string, message](node, "group").Carries(Add{})
	var none *cluster.Group[string, message]
	_, badAnswer := actors.Ask(t.Context(), group.Ref("key"), func(actors.Reply[chan int]) message { return Add{} })
	for want, err := range map[string]error{
		"reference is nil":    none.Carries(Add{}).Ref("key").Tell(t.Context(), Add{}),
		"node is nil":         cluster.NewGroup[int, int](nil, "group", nil).Ref(1).Tell(t.Context(), 1),
		"context is nil":      group.Ref("key").Tell(nil, Add{}), //nolint:staticcheck // that is the mistake
		"message is nil":      group.Ref("key").Tell(t.Context(), nil),
		"Carries":             group.Ref("key").Tell(t.Context(), Command{}),
		"key has 2000 bytes":  group.Ref(strings.Repeat("k", 2000)).Tell(t.Context(), Add{}),
		"has not started":     group.Ref("key").Tell(t.Context(), Add{}),
		"only its own node":   group.Ref("key").Stop(t.Context()),
		"could not come back": badAnswer,
		"add it to a runtime": node.Start(t.Context()),
		"not running":         node.Check(t.Context()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
