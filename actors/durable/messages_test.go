package durable_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/internal/check"
)

func TestADurableKeyWorksWithTopicsAndPipes(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, nil)
		topic, piped := actors.NewTopic[entry](), make(chan string, 1)
		reader := actors.New(func() actors.Actor[string] {
			return actors.Func[string](func(ctx context.Context, msg string) error {
				if msg != "read" {
					piped <- msg
					return nil
				}
				read := func(ctx context.Context) (string, error) { return ask(ctx, p.Ref("ann"), "") }
				return actors.Pipe(ctx, read, func(journal string, err error) string {
					if err != nil {
						return err.Error()
					}
					return journal
				})
			})
		})
		p.Add("topic", topic)
		p.Add("reader", reader)
		check.NoError(t, errors.Join(p.Runtime.Start(t.Context()), topic.Subscribe(p.Ref("ann")), topic.Tell(t.Context(), entry{Text: "news"})))
		synctest.Wait()
		check.NoError(t, reader.Tell(t.Context(), "read"))
		want(t, "what was piped", <-piped, "news")
	})
}

// A command is a push or a peek, for a group that takes several types.
type (
	command interface{ isCommand() }
	push    struct{ Text string }
	peek    struct{ actors.Reply[string] }
)

func (push) isCommand()  {}
func (*peek) isCommand() {}

func TestMessagesMayBeProtobufsOrAnInterfaceOfSeveralTypes(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := newProcess(t, path, nil)
		stacks := durable.NewGroup(p.store, "stack", func(ctx context.Context, _ int8, stack *[]string, c command) error {
			switch c := c.(type) {
			case push:
				if *stack = append(*stack, c.Text); len(*stack) == 1 {
					return durable.Remind(ctx, "again", time.Now(), c)
				}
			case *peek:
				c.Send(strings.Join(*stack, " "))
			}
			return nil
		}).Carries(push{}, &peek{})
		sums := durable.NewGroup(p.store, "sum", func(ctx context.Context, _ string, sum *wrapperspb.Int64Value, m proto.Message) error {
			if n, ok := m.(*wrapperspb.Int64Value); ok {
				sum.Value += n.Value
				return nil
			}
			return actors.Respond(ctx, sum)
		})
		p.Add("stacks", stacks)
		p.Add("sums", sums)
		check.NoError(t, errors.Join(p.Runtime.Start(t.Context()), stacks.Ref(-1).Tell(t.Context(), push{"a"}), sums.Ref("").Tell(t.Context(), wrapperspb.Int64(7))))
		time.Sleep(time.Second)
		check.NoError(t, errors.Join(p.Runtime.Stop(t.Context()), p.Runtime.Start(t.Context())))

		stack, err := actors.Ask(t.Context(), stacks.Ref(-1), func(r actors.Reply[string]) command { return &peek{r} })
		check.NoError(t, err)
		want(t, "the stack", stack, "a a")
		sum, err := actors.Ask(t.Context(), sums.Ref(""), func(actors.Reply[*wrapperspb.Int64Value]) proto.Message { return wrapperspb.Bool(true) })
		check.NoError(t, err)
		want(t, "the sum", sum.GetValue(), 7)
	})
}
