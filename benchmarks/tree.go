package main

import (
	"context"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
)

const branches = 10

// A count is a request or an answer. A request asks for the sum of so many leaves,
// numbered from first. An answer has no leaves, and has the sum in first.
type count struct {
	first, leaves int
}

// An adder is the state of one actor of a tree.
type adder struct{ sum, heard int }

// add calls spawn for each branch of a request, or answer once the sum is known.
func (a *adder) add(c count, spawn func(branch int, c count), answer func(count)) {
	switch c.leaves {
	case 0:
		a.sum += c.first
		if a.heard++; a.heard == branches {
			answer(count{first: a.sum})
		}
	case 1:
		answer(count{first: c.first})
	default:
		for i := range branches {
			spawn(i, count{c.first + i*c.leaves/branches, c.leaves / branches})
		}
	}
}

type curtainAdder struct {
	adder
	parent *actors.Ref[count]
	total  chan int // gets the root's sum
}

func (a *curtainAdder) Receive(ctx context.Context, c count) error {
	a.add(c, func(branch int, c count) {
		self := actors.Self[count](ctx)
		child, err := actors.Spawn(ctx, strconv.Itoa(branch), func() actors.Actor[count] { return &curtainAdder{parent: self} })
		must(err)
		must(child.Tell(ctx, c))
	}, func(sum count) {
		if a.parent == nil {
			a.total <- sum.first
		} else {
			must(a.parent.Tell(ctx, sum))
		}
	})
	return nil
}

type protoAdder struct {
	adder
	props *actor.Props
	total chan int
}

func (a *protoAdder) Receive(ctx actor.Context) {
	if c, ok := ctx.Message().(count); ok {
		a.add(c, func(_ int, c count) { ctx.Send(ctx.Spawn(a.props), c) }, func(sum count) {
			if ctx.Parent() == nil {
				a.total <- sum.first
			} else {
				ctx.Send(ctx.Parent(), sum)
			}
		})
	}
}

// trees grows a tree whose leaves are numbered, has the tree add up the numbers, and stops the tree.
func trees(depth int) map[string]trial {
	leaves, all := 1, 1
	for range depth {
		leaves *= branches
		all += leaves
	}
	repeats := 100_000 / leaves
	measure := func(grow func(total chan int) (stop func())) float64 {
		return timeEach(repeats*all, time.Nanosecond, func() {
			for range repeats {
				total := make(chan int)
				stop := grow(total)
				expect("sum of the leaves", <-total, sumBelow(leaves))
				stop()
			}
		})
	}
	return map[string]trial{
		curtain: func() float64 {
			a := startApp()
			defer a.stop()
			return measure(func(total chan int) func() {
				root, err := actors.Spawn(a.owner, "root", func() actors.Actor[count] { return &curtainAdder{total: total} })
				must(err)
				must(root.Tell(cancellable, count{0, leaves}))
				return func() { must(root.Stop(cancellable)) }
			})
		},
		proto: func() float64 {
			return measure(func(total chan int) func() {
				var props *actor.Props
				props = actor.PropsFromProducer(func() actor.Actor { return &protoAdder{props: props, total: total} })
				root := protoRoot().Spawn(props)
				protoRoot().Send(root, count{0, leaves})
				return func() { stopPIDs(root) }
			})
		},
	}
}
