package actors_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases/scope"
)

// A station is an address that an order can be routed through.
type station struct {
	ref        *actors.Ref[step]
	isKey      bool // The address is a key of a group.
	keepsOrder bool // Each sender's messages arrive in the order sent, which a pool does not promise.
}

// A hop is what one station does with an order before it passes it on.
type hop struct {
	station int
	action  action
	takes   time.Duration
}

// An action is how a station handles an order.
type action int

const (
	pass          action = iota // The station passes the order on itself.
	viaChild                    // The station's child passes the order on.
	viaPipe                     // The order goes on when a pipe has finished.
	viaTask                     // The order goes on when a task has finished.
	stashForPipe                // The station stashes other messages until a pipe has finished.
	stashForTask                // The station stashes other messages until a task has finished.
	stashForTimer               // The station stashes other messages until a timer fires.
	askStore                    // The station asks the store, which answers at once.
	askBatch                    // The station asks the store, which answers from a timer.
	// These actions are only for the last hop.
	completeLater // The station completes the order from a timer.
	publish       // Every subscriber of the topic completes the order.
)

// A step is a message: an order at one of its hops.
type step struct {
	order *order
	hop   int
	kind  stepKind
	reply actors.Reply[int]
}

// A stepKind says why an actor gets a step.
type stepKind int

const (
	arrival      stepKind = iota // The order has reached a station.
	waitEnded                    // The order comes from a pipe or a task, or has reached the station's child.
	stashEnded                   // The pipe, task or timer for which the station stashes is over.
	timerFired                   // A timer from setLater has fired. The step's hop is the timer's number.
	published                    // The order comes from the topic.
	query                        // The store is to answer at once.
	batchedQuery                 // The store is to answer from a timer.
	tick                         // A tick has fired, and there is nothing to do.
)

// build adds a store, a topic, random stations and random subscribers to the runtime.
func (p *program) build() {
	r := p.random
	options := func(passivates bool) []actors.Option {
		opts := []actors.Option{actors.Capacity(oneOf(r, 1, 2, 5, 4096))}
		if passivates {
			opts = append(opts, actors.IdleTimeout(oneOf(r, 3*time.Millisecond, 20*time.Millisecond, time.Second)))
		}
		return opts
	}
	produce := func() func() actors.Actor[step] {
		ticks, childOptions := oneOf(r, 0, 0, 7*time.Millisecond, 50*time.Millisecond), options(false)
		return func() actors.Actor[step] { return &programActor{program: p, ticks: ticks, childOptions: childOptions} }
	}
	// A topic multiplies its messages, so a topic that is part of a cycle needs room for them.
	topicInCycle := r.IntN(2) == 0
	p.store, p.topic = actors.New(produce(), options(false)...), actors.NewTopic[step]()
	if !topicInCycle {
		p.topic = actors.NewTopic[step](options(false)...)
	}
	p.rt.Add("store", p.store)
	p.rt.Add("topic", p.topic)
	for i := range 2 + r.IntN(3) {
		name, each := fmt.Sprint("c", i), produce()
		switch r.IntN(3) {
		case 0:
			group := actors.NewGroup(func(int) actors.Actor[step] {
				member := each().(*programActor)
				member.isMember = true
				return member
			}, options(true)...)
			p.rt.Add(name, group)
			for key := range 3 {
				p.stations = append(p.stations, station{ref: group.Ref(key), isKey: true, keepsOrder: true})
			}
		case 1:
			route := oneOf(r, actors.RoundRobin[step](), actors.ByLoad[step](), actors.ByKey(func(s step) int { return s.order.sender }))
			pool := actors.NewPool(3, route, each, options(r.IntN(2) == 0)...)
			p.rt.Add(name, pool)
			p.stations = append(p.stations, station{ref: pool})
		default:
			single := actors.New(each, options(false)...)
			p.rt.Add(name, single)
			p.stations = append(p.stations, station{ref: single, keepsOrder: true})
		}
	}
	for i, s := range p.stations {
		if r.IntN(2) == 0 {
			continue
		}
		if !topicInCycle {
			s.ref = actors.New(produce(), options(false)...)
			p.rt.Add(fmt.Sprint("subscriber", i), s.ref)
		}
		p.subscribers++
		p.wantSuccess("Subscribe", p.topic.Subscribe(s.ref))
	}
}

// randomRoute returns a route that may come back to a station, which makes cycles. It never leads
// from a station straight to itself, which a drain refuses.
func (p *program) randomRoute(r *rand.Rand, asked bool) (route []hop) {
	actions := []action{pass, pass, pass, pass, viaChild, viaPipe, viaTask, stashForPipe, stashForTask, askStore, askBatch}
	if p.finishesFirst {
		actions = append(actions, stashForTimer)
	}
	at := r.IntN(len(p.stations))
	for range 1 + r.IntN(5) {
		route = append(route, hop{at, oneOf(r, actions...), time.Duration(r.IntN(4)) * time.Millisecond})
		at = (at + 1 + r.IntN(len(p.stations)-1)) % len(p.stations)
	}
	if last := &route[len(route)-1]; !asked {
		last.action = oneOf(r, last.action, last.action, completeLater, publish)
	}
	return route
}

// Every actor of a program is a programActor. It loads its total when it starts,
// adds the orders that it completes, and saves the total when it stops.
type programActor struct {
	*program
	ticks        time.Duration
	childOptions []actors.Option
	isMember     bool
	isChild      bool

	path     string
	total    int
	child    *actors.Ref[step]
	stashing bool
	paused   bool
	later    map[string]step // These steps wait for a timer, and are listed by the timer's key.
	timers   int
}

func (a *programActor) OnStart(ctx context.Context) (err error) {
	if a.isMember && a.faultHappens(oneFailedLoad) {
		return errors.New("the load failed")
	}
	a.path, a.later = actors.Self[step](ctx).Path(), map[string]step{}
	if !a.isChild {
		a.child, err = actors.Spawn(ctx, "child", func() actors.Actor[step] { return &programActor{program: a.program, isChild: true} }, a.childOptions...)
	}
	if err == nil && a.ticks > 0 {
		err = actors.Every(ctx, "tick", a.ticks, step{kind: tick})
	}
	a.locked(func() {
		if a.living[a.path] {
			a.t.Errorf("%s has two instances", a.path)
		}
		a.living[a.path], a.total = true, a.saved[a.path]
	})
	return err
}

func (a *programActor) OnPause(context.Context) error  { a.paused = true; return nil }
func (a *programActor) OnResume(context.Context) error { a.paused = false; return nil }

func (a *programActor) OnStop(ctx context.Context) error {
	if a.isMember && a.faultHappens(oneFailedSave) {
		return errors.New("the save failed")
	}
	for _, s := range a.later {
		a.locked(func() {
			if a.stopping == 0 && a.crashed == "" {
				a.t.Errorf("%s passivated with a timer pending", a.path)
			}
		})
		a.finishLater(s)
	}
	a.locked(func() {
		a.saved[a.path] = a.total
		delete(a.living, a.path)
	})
	return ctx.Err()
}

func (a *programActor) Receive(ctx context.Context, s step) error {
	if a.paused || ctx.Err() != nil {
		a.t.Errorf("%s got a message while it was paused (%v) or cancelled (%v)", a.path, a.paused, context.Cause(ctx))
	}
	switch {
	case s.kind == stashEnded:
		a.stashing = false
		return errors.Join(actors.Unstash(ctx), a.passOn(ctx, s))
	case a.stashing:
		return actors.ErrStash
	}
	switch s.kind {
	case tick:
	case query:
		s.reply.Send(s.order.number)
	case batchedQuery:
		return a.setLater(ctx, s)
	case timerFired:
		key := fmt.Sprint(s.hop)
		a.finishLater(a.later[key])
		delete(a.later, key)
	case published:
		a.complete(s)
	case waitEnded:
		return a.passOn(ctx, s)
	default:
		return a.arrive(ctx, s)
	}
	return nil
}

// arrive records that an order has reached this station, and carries out the hop's action.
func (a *programActor) arrive(ctx context.Context, s step) error {
	o, h := s.order, s.order.route[s.hop]
	a.locked(func() {
		o.visited = append(o.visited, a.path)
		if from := [2]int{o.sender, h.station}; s.hop == 0 && a.stations[h.station].keepsOrder {
			if a.latest[from] > o.number {
				a.t.Errorf("%s got order %d after %d, from one sender", a.path, o.number, a.latest[from])
			}
			a.latest[from] = o.number
		}
	})
	if a.faultHappens(onePanic) {
		a.locked(func() { a.crashed = a.path })
		panic(errBoom)
	}
	s.kind = waitEnded
	if h.action == stashForPipe || h.action == stashForTask || h.action == stashForTimer {
		s.kind, a.stashing = stashEnded, true
	}
	switch h.action {
	case viaChild:
		return a.child.Tell(ctx, s)
	case viaPipe, stashForPipe:
		return actors.Pipe(ctx, func(ctx context.Context) (int, error) { return 0, sleepUnlessCancelled(ctx, h.takes) },
			func(int, error) step { return s })
	case viaTask, stashForTask:
		self := actors.Self[step](ctx)
		return scope.Go(ctx, "task", func(ctx context.Context) error {
			time.Sleep(h.takes)
			return self.Tell(scope.Grace(ctx), s)
		})
	case stashForTimer:
		a.later["stashEnded"] = s
		return actors.After(ctx, "stashEnded", h.takes, s)
	case askStore, askBatch:
		kind := query
		if h.action == askBatch {
			kind = batchedQuery
		}
		if _, err := actors.Ask(ctx, a.store, func(r actors.Reply[int]) step { return step{o, s.hop, kind, r} }); err != nil {
			return err
		}
	case completeLater:
		return a.setLater(ctx, s)
	case publish:
		return a.topic.Tell(ctx, step{order: o, kind: published})
	default:
		time.Sleep(h.takes)
	}
	return a.passOn(ctx, s)
}

// passOn sends an order to its next hop, or completes the order if there is no next hop.
func (a *programActor) passOn(ctx context.Context, s step) error {
	if s.kind == stashEnded {
		delete(a.later, "stashEnded")
	}
	s.hop++
	if s.hop == len(s.order.route) {
		a.complete(s)
		return nil
	}
	s.kind = arrival
	return a.stations[s.order.route[s.hop].station].ref.Tell(ctx, s)
}

// complete adds an order to the actor's total, and answers the order's asker if there is one.
func (a *programActor) complete(s step) {
	a.total++
	a.locked(func() { s.order.completions++ })
	s.reply.Send(s.order.number)
}

// setLater sets a timer, at which finishLater is called with the step.
func (a *programActor) setLater(ctx context.Context, s step) error {
	a.timers++
	key := fmt.Sprint(a.timers)
	a.later[key] = s
	return actors.After(ctx, key, 10*s.order.route[s.hop].takes, step{kind: timerFired, hop: a.timers})
}

// finishLater answers a batched query, or completes an order, that has waited for a timer.
func (a *programActor) finishLater(s step) {
	if s.kind == batchedQuery {
		s.reply.Send(s.order.number)
	} else {
		a.complete(s)
	}
}
