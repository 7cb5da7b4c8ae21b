package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
)

var errNamed = errors.New("an error that both nodes know")

// hereAndThere runs a test against one actor: on the caller's node, and on another.
func hereAndThere[M any](t *testing.T, receive actors.Func[M], test func(t *testing.T, ref *cluster.Ref[M]), opts ...actors.Option) {
	b := newBench(t)
	host, client := b.node(cluster.Errors(errNamed)), b.node(cluster.Errors(errNamed))
	here := cluster.NewGroup(host, "group", func(int) actors.Actor[M] { return receive }, opts...)
	there := cluster.Remote[int, M](client, "group")
	start(t, host)
	start(t, client)
	t.Run("here", func(t *testing.T) { test(t, here.Ref(-1)) })
	t.Run("there", func(t *testing.T) { test(t, there.Ref(-2)) })
}

func TestProtobufMessagesTravelAsTheyAre(t *testing.T) {
	hereAndThere(t, func(ctx context.Context, m proto.Message) error {
		return actors.Respond(ctx, wrapperspb.String(fmt.Sprintf("%T %v", m, m.(*wrapperspb.Int32Value).Value)))
	}, func(t *testing.T, ref *cluster.Ref[proto.Message]) {
		answer, err := cluster.Ask(t.Context(), ref, func(actors.Reply[*wrapperspb.StringValue]) proto.Message { return wrapperspb.Int32(7) })
		if err != nil || answer.GetValue() != "*wrapperspb.Int32Value 7" {
			t.Errorf("got %v, %v", answer, err)
		}
		_, err = cluster.Ask(t.Context(), ref, func(actors.Reply[int]) proto.Message { return wrapperspb.Int32(7) })
		if err == nil || !strings.Contains(err.Error(), "google.protobuf.StringValue") {
			t.Errorf("an answer of the wrong type gave %v", err)
		}
	})
}

type Order struct {
	Do    string
	Size  int
	Reply actors.Reply[string]
}

func obey(_ context.Context, o Order) error {
	switch o.Do {
	case "fail":
		return fmt.Errorf("failing: %w", errNamed)
	case "pass on":
		return cluster.ErrUnavailable
	case "panic":
		panic("as ordered")
	case "ignore":
	default:
		o.Reply.Send(strings.Repeat("x", o.Size))
	}
	return nil
}

func order(ctx context.Context, ref *cluster.Ref[Order], do string, size int) (string, error) {
	return cluster.Ask(ctx, ref, func(r actors.Reply[string]) Order { return Order{do, size, r} })
}

func TestWhatGoesWrongIsAnErrorToTheSender(t *testing.T) {
	hereAndThere(t, obey, func(t *testing.T, ref *cluster.Ref[Order]) {
		for _, test := range []struct {
			do, text string
			size     int
			is       error
		}{
			{do: "fail", text: "failing", is: errNamed},
			{do: "pass on", text: "not delivered"},
			{do: "panic", text: "as ordered"},
			{do: "\xff", text: "UTF-8"},
			{do: strings.Repeat("x", 1<<20), text: "1 MiB", is: cluster.ErrTooLarge},
			{size: 1 << 20, text: "the answer", is: cluster.ErrTooLarge},
		} {
			_, err := order(t.Context(), ref, test.do, test.size)
			if err == nil || !strings.Contains(err.Error(), test.text) || test.is != nil && !errors.Is(err, test.is) {
				t.Errorf("got %v, want %q", err, test.text)
			}
			if errors.Is(err, cluster.ErrUnavailable) {
				t.Errorf("%v invites a second try", err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if _, err := order(ctx, ref, "ignore", 0); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cluster.ErrUnknown) {
			t.Errorf("an ask that ran out of time returned %v", err)
		}
		if _, err := order(ctx, ref, "", 0); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, cluster.ErrUnavailable) {
			t.Errorf("an ask with no time at all returned %v", err)
		}
	})
}

func TestManyLargeMessagesAtOnceAllArrive(t *testing.T) {
	hereAndThere(t, actors.Respond[*wrapperspb.BytesValue], func(t *testing.T, ref *cluster.Ref[*wrapperspb.BytesValue]) {
		var senders sync.WaitGroup
		for size, count := range map[int]int{10 << 10: 2000, 1<<20 - 4: 64} {
			sent := wrapperspb.Bytes(make([]byte, size))
			for range count {
				senders.Go(func() {
					back, err := cluster.Ask(t.Context(), ref, func(actors.Reply[*wrapperspb.BytesValue]) *wrapperspb.BytesValue { return sent })
					if err != nil || len(back.Value) != size {
						t.Errorf("%d bytes: %v", size, err)
					}
				})
			}
		}
		senders.Wait()
	})
}

func TestASendersTellsKeepTheirOrderThroughAFullMailbox(t *testing.T) {
	received := make(chan int)
	hereAndThere(t, func(_ context.Context, n int) error {
		received <- n
		return nil
	}, func(t *testing.T, ref *cluster.Ref[int]) {
		const count = 300
		sent := make(chan error, 1)
		go func() {
			var err error
			for n := 0; err == nil && n < count; n++ {
				err = ref.Tell(t.Context(), n)
			}
			sent <- err
		}()
		for want := range count {
			if got := <-received; got != want {
				t.Errorf("got %d, want %d", got, want)
			}
		}
		must(t, <-sent)
	}, actors.Capacity(1))
}

func TestBadReferencesAndArgumentsAreErrors(t *testing.T) {
	node := cluster.New("test", nil)
	group := cluster.Remote[string, message](node, "group").Carries(Add{})
	var none *cluster.Group[string, message]
	_, noBuilder := cluster.Ask[message, int](t.Context(), group.Ref("key"), nil)
	_, badAnswer := cluster.Ask(t.Context(), group.Ref("key"), func(actors.Reply[chan int]) message { return Add{} })
	for want, err := range map[string]error{
		"reference is nil":    none.Carries(Add{}).Ref("key").Tell(t.Context(), Add{}),
		"or node is":          cluster.NewGroup[int, int](nil, "group", nil).Ref(1).Tell(t.Context(), 1),
		"context is nil":      group.Ref("key").Tell(nil, Add{}), //nolint:staticcheck // that is the mistake
		"message is nil":      group.Ref("key").Tell(t.Context(), nil),
		"Carries":             group.Ref("key").Tell(t.Context(), Stall{}),
		"key has 2000 bytes":  group.Ref(strings.Repeat("k", 2000)).Tell(t.Context(), Add{}),
		"has not started":     group.Ref("key").Tell(t.Context(), Add{}),
		"builds the message":  noBuilder,
		"could not come back": badAnswer,
		"add it to a runtime": node.Start(t.Context()),
		"not running":         node.Check(t.Context()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
