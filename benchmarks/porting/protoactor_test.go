package porting_test

import (
	"context"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
)

// A till adds up sales, and has a child print each.

type (
	sale     struct{ price int }
	getTotal struct{}
	shutTill struct{}
)

type plainTill struct {
	total   int
	printer *actor.PID
}

func (t *plainTill) Receive(c actor.Context) {
	switch msg := c.Message().(type) {
	case *actor.Started:
		t.printer = c.Spawn(actor.PropsFromFunc(plainPrinter))
	case sale:
		t.total += msg.price
		c.Send(t.printer, msg)
	case getTotal:
		c.Respond(t.total)
	case shutTill: // or the child would be stopped with its messages unread
		check(c.PoisonFuture(t.printer).Wait())
	}
}

func plainPrinter(c actor.Context) {
	if s, ok := c.Message().(sale); ok {
		fmt.Println("sold for", s.price)
	}
}

var tillProps = actor.PropsFromProducer(func() actor.Actor { return new(plainTill) })

func trade(root *actor.RootContext, till *actor.PID) any {
	root.Send(till, sale{40})
	root.Send(till, sale{2})
	total, err := root.RequestFuture(till, getTotal{}, time.Minute).Result()
	check(err)
	return total
}

func Example_protoactorBefore() {
	system := actor.NewActorSystem()
	defer system.Shutdown()

	till := system.Root.Spawn(tillProps)
	total := trade(system.Root, till)
	system.Root.Send(till, shutTill{})
	check(system.Root.PoisonFuture(till).Wait())

	fmt.Println("total", total)
	// Output:
	// sold for 40
	// sold for 2
	// total 42
}

// The first step: the same actors, in a runtime.
func Example_protoactorHosted() {
	ctx, rt := context.Background(), runtime.New()

	till := actors.New(actors.Props(tillProps))
	rt.Add("till", till)
	check(rt.Start(ctx))
	total := trade(actors.System().Root, till.PID())
	check(rt.Close(ctx))

	fmt.Println("total", total)
	// Output:
	// sold for 40
	// sold for 2
	// total 42
}

type (
	Command interface{ command() }
	Sale    struct{ Price int }
	Total   struct{ actors.Reply[int] }
)

func (Sale) command()  {}
func (Total) command() {}

type Till struct {
	total   int
	printer *actors.Ref[Sale]
}

func (t *Till) OnStart(ctx context.Context) (err error) {
	t.printer, err = actors.Spawn(ctx, "printer", newPrinter)
	return err
}

func (t *Till) Receive(ctx context.Context, msg Command) error {
	switch msg := msg.(type) {
	case Sale:
		t.total += msg.Price
		return t.printer.Tell(ctx, msg)
	case Total:
		msg.Send(t.total)
	}
	return nil
}

func newPrinter() actors.Actor[Sale] {
	return actors.Func[Sale](func(_ context.Context, s Sale) error {
		_, err := fmt.Println("sold for", s.Price)
		return err
	})
}

// The second step: typed actors.
func Example_protoactorAfter() {
	ctx, rt := context.Background(), runtime.New()
	till := actors.New(func() actors.Actor[Command] { return new(Till) })
	rt.Add("till", till)
	check(rt.Start(ctx))

	check(till.Tell(ctx, Sale{40}))
	check(till.Tell(ctx, Sale{2}))
	total, err := actors.Ask(ctx, till, func(r actors.Reply[int]) Command { return Total{r} })
	check(err)

	check(rt.Close(ctx))
	fmt.Println("total", total)
	// Output:
	// sold for 40
	// sold for 2
	// total 42
}
