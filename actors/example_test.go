package actors_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type Deposit struct {
	Amount  int
	Balance actors.Reply[int] // left zero by a sender that wants no answer
}

type Account struct{ balance int }

func (a *Account) Receive(_ context.Context, d Deposit) error {
	if d.Amount <= 0 {
		return errors.New("a deposit must be positive")
	}
	a.balance += d.Amount
	d.Balance.Send(a.balance)
	return nil
}

func Example() {
	ctx := context.Background()
	account := actors.New(func() actors.Actor[Deposit] { return &Account{} })

	rt := runtime.New()
	rt.Add("account", account)
	must(rt.Start(ctx))

	must(account.Tell(ctx, Deposit{Amount: 40}))
	fmt.Println(actors.Ask(ctx, account, func(r actors.Reply[int]) Deposit { return Deposit{2, r} }))
	fmt.Println(actors.Ask(ctx, account, func(r actors.Reply[int]) Deposit { return Deposit{-1, r} }))

	must(rt.Close(ctx))
	// Output:
	// 42 <nil>
	// 0 a deposit must be positive
}

func printer() actors.Actor[string] {
	return actors.Func[string](func(ctx context.Context, line string) error {
		fmt.Println(actors.Self[string](ctx).Path(), "got", line)
		return nil
	})
}

// A Page is a request to fetch one, or else the outcome of that.
type Page struct {
	URL     string
	Fetched bool
	Body    string
	Err     error
}

func download(_ context.Context, url string) (string, error) { return strings.ToUpper(url), nil }

type Fetcher struct{ out *actors.Ref[string] }

func (f *Fetcher) OnStart(ctx context.Context) (err error) {
	f.out, err = actors.Spawn(ctx, "out", printer)
	return err
}

func (f *Fetcher) Receive(ctx context.Context, p Page) error {
	switch {
	case p.Err != nil:
		return p.Err
	case p.Fetched:
		return f.out.Tell(ctx, p.Body)
	}
	return actors.Pipe(ctx,
		func(ctx context.Context) (string, error) { return download(ctx, p.URL) },
		func(body string, err error) Page { return Page{p.URL, true, body, err} })
}

// A stop waits for an actor's pipes, and then for its children.
func ExamplePipe() {
	ctx := context.Background()
	fetcher := actors.New(func() actors.Actor[Page] { return &Fetcher{} })
	rt := runtime.New()
	rt.Add("fetcher", fetcher)
	must(rt.Start(ctx))
	must(fetcher.Tell(ctx, Page{URL: "index"}))
	must(rt.Close(ctx))
	// Output: fetcher/out got INDEX
}

func ExampleSupervise() {
	ctx := context.Background()
	produce := func() actors.Actor[Deposit] {
		return actors.Func[Deposit](func(_ context.Context, d Deposit) error {
			d.Balance.Send(100 / d.Amount)
			return nil
		})
	}
	policy := phases.Policy{MaxRestarts: 3, MinBackoff: 10 * time.Millisecond}
	divider := actors.New(produce, actors.Supervise(policy))
	rt := runtime.New()
	rt.Add("divider", divider)
	must(rt.Start(ctx))
	for _, n := range []int{0, 4} {
		fmt.Println(actors.Ask(ctx, divider, func(r actors.Reply[int]) Deposit { return Deposit{n, r} }))
	}
	must(rt.Close(ctx))
	// Output:
	// 0 panic: runtime error: integer divide by zero
	// 25 <nil>
}

func locked(ctx context.Context, msg string) error {
	if msg != "key" {
		return actors.ErrStash
	}
	return errors.Join(actors.Become(ctx, printer()), actors.Unstash(ctx))
}

func ExampleBecome() {
	ctx := context.Background()
	door := actors.New(func() actors.Actor[string] { return actors.Func[string](locked) })
	rt := runtime.New()
	rt.Add("door", door)
	must(rt.Start(ctx))
	for _, msg := range []string{"ann", "bob", "key", "eve"} {
		must(door.Tell(ctx, msg))
	}
	must(rt.Close(ctx))
	// Output:
	// door got ann
	// door got bob
	// door got eve
}

// The reply travels in the timer's message, and is sent when that comes.
func ExampleAfter() {
	type alarm struct {
		due  bool
		ring actors.Reply[string]
	}
	ctx := context.Background()
	clock := actors.New(func() actors.Actor[alarm] {
		return actors.Func[alarm](func(ctx context.Context, a alarm) error {
			if !a.due {
				return actors.After(ctx, "alarm", time.Millisecond, alarm{true, a.ring})
			}
			a.ring.Send("ring")
			return nil
		})
	})
	rt := runtime.New()
	rt.Add("clock", clock)
	must(rt.Start(ctx))
	fmt.Println(actors.Ask(ctx, clock, func(r actors.Reply[string]) alarm { return alarm{ring: r} }))
	must(rt.Close(ctx))
	// Output: ring <nil>
}

func ExampleNewGroup() {
	ctx, rt := context.Background(), runtime.New()
	accounts := actors.NewGroup(func(owner string) actors.Actor[Deposit] { return &Account{} })
	rt.Add("accounts", accounts)
	must(rt.Start(ctx))
	for _, owner := range []string{"ann", "bob", "ann"} {
		fmt.Println(actors.Ask(ctx, accounts.Ref(owner), func(r actors.Reply[int]) Deposit { return Deposit{10, r} }))
	}
	must(rt.Close(ctx))
	// Output:
	// 10 <nil>
	// 10 <nil>
	// 20 <nil>
}

func ExampleNewPool() {
	ctx, rt := context.Background(), runtime.New()
	pool := actors.NewPool(2, actors.RoundRobin[string](), printer)
	rt.Add("pool", pool)
	must(rt.Start(ctx))
	for _, job := range []string{"a", "b", "c"} {
		must(pool.Tell(ctx, job))
	}
	must(rt.Close(ctx))
	// Unordered output:
	// pool/0 got a
	// pool/1 got b
	// pool/0 got c
}

func ExampleNewTopic() {
	ctx, rt := context.Background(), runtime.New()
	news := actors.NewTopic[string]()
	for _, name := range []string{"ann", "bob"} {
		reader := actors.New(printer)
		rt.Add(name, reader)
		must(news.Subscribe(reader))
	}
	rt.Add("news", news)
	must(rt.Start(ctx))
	must(news.Tell(ctx, "extra"))
	must(rt.Close(ctx))
	// Unordered output:
	// ann got extra
	// bob got extra
}

func ExampleProps() {
	ctx, rt := context.Background(), runtime.New()
	props := actor.PropsFromFunc(func(c actor.Context) {
		switch msg := c.Message().(type) {
		case string:
			fmt.Println(msg)
		case *actor.Stopped:
			fmt.Println("stopped")
		}
	})
	legacy := actors.New(actors.Props(props))
	rt.Add("legacy", legacy)
	must(rt.Start(ctx))
	actors.System().Root.Send(legacy.PID(), "hello")
	must(rt.Close(ctx))
	// Output:
	// hello
	// stopped
}
