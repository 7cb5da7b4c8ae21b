package actors_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// These tests send messages through a random system of actors that fail in every way,
// while the runtime pauses, restarts and stops. They keep a record of each message, and
// the books balance if every accepted message was handled once or was one dead letter.

func TestTheBooksBalanceOnFakeTime(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		hangs := seed%5 == 4
		runFaultySystem(t, seed, time.Millisecond, hangs)
	})
}

// Fake time moves only when every goroutine is blocked, so a timer never fires in the middle
// of other work. This test finds such races with real delays of microseconds, and checks no duration.
func TestTheBooksBalanceOnRealSchedules(t *testing.T) {
	for i := range *seeds / 4 {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runFaultySystem(t, seed, 5*time.Microsecond, false) })
	}
}

// A trackedMessage is a message that also holds the record of what became of it.
type trackedMessage struct {
	from    string
	number  int    // The numbers rise with each send.
	seed    uint64 // The seed decides what the receiver does.
	hops    int    // The messages that this message causes may go this many actors further.
	reply   actors.Reply[int]
	stashed bool

	// The system's lock guards these fields. A failed ask is neither accepted nor refused.
	accepted, refused    bool
	tried, handled, dead int
}

// A faultySystem is a random system of actors that fail, and the record of its messages.
type faultySystem struct {
	t             *testing.T
	unit          time.Duration // Every short delay is a multiple of this.
	oneDrainGroup bool
	// A single drain group can always make progress. So sends have no timeout until this
	// context is cancelled, which says that some actors may be serving while others are not.
	divided   context.Context
	hangs     bool // Some messages outlast every timeout, so actors are abandoned.
	stopHooks atomic.Int32

	mu       sync.Mutex
	targets  []*actors.Ref[*trackedMessage]
	messages []*trackedMessage
	latest   map[[2]string]int // This is the number of the last message, by sender and receiver.
	living   map[string]bool   // This says, by path, whether an instance has started and not stopped.
}

// locked calls do with the system's lock held.
func (sys *faultySystem) locked(do func()) {
	sys.mu.Lock()
	defer sys.mu.Unlock()
	do()
}

// errorUnlessHangs reports a broken rule that holds only while no actor is abandoned.
func (sys *faultySystem) errorUnlessHangs(format string, args ...any) {
	sys.t.Helper()
	if !sys.hangs {
		sys.t.Errorf(format, args...)
	}
}

// randomTarget returns the address of a component, a member or a child.
func (sys *faultySystem) randomTarget(r *rand.Rand) *actors.Ref[*trackedMessage] {
	sys.mu.Lock()
	defer sys.mu.Unlock()
	return oneOf(r, sys.targets...)
}

// send sends a new message to a random actor, by Tell, TryTell or Ask, and records the result.
func (sys *faultySystem) send(ctx context.Context, r *rand.Rand, from string, hops int) {
	to, msg := sys.randomTarget(r), &trackedMessage{from: from, seed: r.Uint64(), hops: hops}
	sys.locked(func() {
		sys.messages = append(sys.messages, msg)
		msg.number = len(sys.messages)
	})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopTimeout := context.AfterFunc(sys.divided, func() { time.AfterFunc(50*sys.unit, cancel) })
	defer stopTimeout()

	var err error
	method := oneOf(r, "Tell", "Tell", "TryTell", "Ask")
	switch method {
	case "Tell":
		err = to.Tell(ctx, msg)
	case "TryTell":
		err = to.TryTell(ctx, msg)
	case "Ask":
		var answer int
		answer, err = actors.Ask(ctx, to, func(reply actors.Reply[int]) *trackedMessage {
			msg.reply = reply
			return msg
		})
		if err == nil && answer != msg.number {
			sys.t.Errorf("message %d got the reply to message %d", msg.number, answer)
		}
	}
	sys.locked(func() { msg.accepted, msg.refused = err == nil, err != nil && method != "Ask" })
}

// A faultyActor spawns random children, sends messages on, and fails in every way.
type faultyActor struct {
	*faultySystem
	seed  uint64
	depth int // The tree below this actor may have this many levels.
	path  string
	turns int // No lock guards this count, so the race detector finds two turns that overlap.
}

// A faultyActorWithHooks also has a stop hook and pause hooks, and checks their order.
type faultyActorWithHooks struct {
	faultyActor
	paused bool
}

// producer returns the producer of a faulty actor, which has hooks if the seed is even.
func (sys *faultySystem) producer(seed uint64, depth int) func() actors.Actor[*trackedMessage] {
	return func() actors.Actor[*trackedMessage] {
		a := faultyActor{faultySystem: sys, seed: seed, depth: depth}
		if seed%2 == 0 {
			return &faultyActorWithHooks{faultyActor: a}
		}
		return &a
	}
}

// randomOptions returns a random mailbox and policy, and sometimes an idle timeout.
func (sys *faultySystem) randomOptions(r *rand.Rand) []actors.Option {
	opts := []actors.Option{
		actors.Capacity(oneOf(r, 1, 2, 8, 1000)),
		actors.WhenFull(oneOf(r, actors.Wait, actors.Wait, actors.Refuse, actors.DropOldest)),
		actors.Supervise(phases.Policy{
			Action:      oneOf(r, "", "", "", "", phases.ActionStop, phases.ActionEscalate),
			Strategy:    oneOf(r, phases.OneForOne, phases.OneForOne, phases.OneForAll, phases.RestForOne),
			MaxRestarts: oneOf(r, 1, 10),
			MinBackoff:  sys.unit, MaxBackoff: 8 * sys.unit,
		}),
	}
	if r.IntN(4) == 0 {
		opts = append(opts, actors.IdleTimeout(oneOf(r, 3*sys.unit, 40*sys.unit)))
	}
	return opts
}

func (a *faultyActor) OnStart(ctx context.Context) error {
	a.path = actors.Self[*trackedMessage](ctx).Path()
	r := newRand(a.seed)
	for i := range r.IntN(a.depth + 1) {
		child, err := actors.Spawn(ctx, fmt.Sprint(i), a.producer(r.Uint64(), a.depth-1), a.randomOptions(r)...)
		if err != nil {
			return err
		}
		a.locked(func() { a.targets = append(a.targets, child) })
	}
	return nil
}

// A fate is what a faulty actor does with a message.
type fate int

const (
	succeeds fate = iota
	isStashed
	panics
	exits
	returnsError
	unstashes
	startsTask
	outlastsTimeouts
)

// randomFate returns succeeds, except in 13 draws out of 60.
func randomFate(r *rand.Rand) fate {
	rare := []fate{
		isStashed, panics, panics, exits, returnsError, returnsError,
		unstashes, unstashes, unstashes, unstashes, startsTask, startsTask, outlastsTimeouts,
	}
	if n := r.IntN(60); n < len(rare) {
		return rare[n]
	}
	return succeeds
}

func (a *faultyActor) Receive(ctx context.Context, msg *trackedMessage) error {
	a.turns++
	if errors.Is(context.Cause(ctx), scope.ErrStopping) { // An abandoned start has another cause, and is allowed.
		a.errorUnlessHangs("%s got a message with a cancelled context: %v", a.path, context.Cause(ctx))
	}
	r := newRand(msg.seed)
	fate := randomFate(r)
	isTell := msg.reply == actors.Reply[int]{}
	if fate == isStashed && isTell && !msg.stashed {
		msg.stashed = true
		return actors.ErrStash
	}
	a.locked(func() {
		msg.tried++
		if route := [2]string{msg.from, a.path}; !msg.stashed {
			if a.latest[route] > msg.number {
				a.errorUnlessHangs("%q: message %d came after %d", route, msg.number, a.latest[route])
			}
			a.latest[route] = msg.number
		}
	})
	sleepUnder(r, 3, a.unit)
	for range r.IntN(min(msg.hops, 2) + 1) {
		a.send(ctx, r, a.path, msg.hops-1)
	}
	switch fate {
	case panics:
		panic(errBoom)
	case exits:
		goruntime.Goexit()
	case returnsError:
		return errBoom
	case unstashes:
		_ = actors.Unstash(ctx)
	case startsTask:
		_ = scope.Go(ctx, "task", func(ctx context.Context) error {
			sleepUnder(r, 5, a.unit)
			a.send(oneOf(r, ctx, scope.Grace(ctx)), r, fmt.Sprint("task ", msg.number), 0)
			return oneOf(r, nil, nil, errBoom)
		})
	case outlastsTimeouts:
		if a.hangs {
			time.Sleep(oneOf(r, 15*time.Second, time.Minute))
		}
	}
	a.locked(func() { msg.handled++ })
	msg.reply.Send(msg.number)
	return nil
}

func (a *faultyActorWithHooks) OnStart(ctx context.Context) error {
	err := a.faultyActor.OnStart(ctx)
	a.locked(func() {
		if a.living[a.path] {
			a.errorUnlessHangs("%s has two instances", a.path)
		}
		a.living[a.path] = err == nil
	})
	return err
}

func (a *faultyActorWithHooks) Receive(ctx context.Context, msg *trackedMessage) error {
	if a.paused {
		a.t.Errorf("%s got a message between OnPause and OnResume", a.path)
	}
	return a.faultyActor.Receive(ctx, msg)
}

func (a *faultyActorWithHooks) OnPause(context.Context) error  { return a.setPaused(true) }
func (a *faultyActorWithHooks) OnResume(context.Context) error { return a.setPaused(false) }

// setPaused checks that the pause hooks alternate.
func (a *faultyActorWithHooks) setPaused(paused bool) error {
	if a.paused == paused {
		a.t.Errorf("%s: OnPause and OnResume do not alternate", a.path)
	}
	a.paused = paused
	return nil
}

func (a *faultyActorWithHooks) OnStop(ctx context.Context) error {
	if a.stopHooks.Add(1) < 50 { // Without a limit, stop hooks could start each other's members for ever.
		a.send(ctx, newRand(a.seed+uint64(a.turns)), a.path, 0)
	}
	a.locked(func() {
		if !a.living[a.path] {
			a.errorUnlessHangs("%s stopped twice", a.path)
		}
		delete(a.living, a.path)
	})
	return nil
}

// addComponents adds up to four random groups, pools and actors to the runtime.
func (sys *faultySystem) addComponents(r *rand.Rand, rt *runtime.Runtime) {
	for i := range 1 + r.IntN(4) {
		var component runtime.Component
		switch seed := r.Uint64(); r.IntN(4) {
		case 0:
			g := actors.NewGroup(func(key uint64) actors.Actor[*trackedMessage] { return sys.producer(seed+key, 1)() }, sys.randomOptions(r)...)
			component, sys.targets = g, append(sys.targets, g.Ref(0), g.Ref(1), g.Ref(2))
		case 1:
			route := oneOf(r, actors.RoundRobin[*trackedMessage](), actors.ByLoad[*trackedMessage](),
				actors.ByKey(func(msg *trackedMessage) string { return msg.from }))
			pool := actors.NewPool(3, route, sys.producer(seed, 1), sys.randomOptions(r)...)
			component, sys.targets = pool, append(sys.targets, pool, pool)
		default:
			single := actors.New(sys.producer(seed, 3), sys.randomOptions(r)...)
			component, sys.targets = single, append(sys.targets, single)
		}
		opts := []runtime.ComponentOption{runtime.Supervise(phases.Policy{MinBackoff: sys.unit, MaxBackoff: sys.unit})}
		if !sys.oneDrainGroup && r.IntN(2) == 0 {
			opts = append(opts, runtime.Phase(phases.Phase(r.IntN(2))))
		}
		rt.Add(fmt.Sprint("c", i), component, opts...)
	}
}

// observe counts each message's dead letters, and reports stragglers. It calls divide when
// one component resumes without the others. The channel is closed when the runtime has closed.
func (sys *faultySystem) observe(rt *runtime.Runtime, divide func()) <-chan struct{} {
	closed := make(chan struct{})
	paused := false
	rt.Observe(func(event phases.Event) {
		var err error
		switch e := event.(type) {
		case phases.DeadLetter:
			sys.locked(func() { e.Message.(*trackedMessage).dead++ })
		case phases.OperationBegan:
			if e.Component == "" {
				paused = e.Kind == phases.KindPause
			} else if paused {
				divide()
			}
		case phases.CallEnded:
			err = e.Err
		case phases.Failed:
			err = e.Err
		case phases.StateChanged:
			if e.State == phases.StateClosed {
				close(closed)
			}
		}
		if errors.Is(err, context.DeadlineExceeded) {
			sys.errorUnlessHangs("a straggler: %v\n%s", err, stackOf(err))
		}
	})
	return closed
}

// runFaultySystem sends messages through a random system while the system fails, pauses and stops.
func runFaultySystem(t *testing.T, seed uint64, unit time.Duration, hangs bool) {
	r, ctx := newRand(seed), context.Background()
	divided, divide := context.WithCancel(ctx)
	defer divide()
	sys := &faultySystem{
		t: t, unit: unit, hangs: hangs, oneDrainGroup: r.IntN(2) == 0, divided: divided,
		latest: map[[2]string]int{}, living: map[string]bool{},
	}
	if !sys.oneDrainGroup {
		divide()
	}
	rt := newSilentRuntime()
	closed := sys.observe(rt, divide)
	sys.addComponents(r, rt)

	var senders sync.WaitGroup
	for i := range 3 {
		r := newRand(r.Uint64())
		senders.Go(func() {
			for range 60 {
				sys.send(ctx, r, fmt.Sprint("external ", i), 3)
				sleepUnder(r, 3, sys.unit)
			}
		})
	}

	// Failures and dead letters make these operations return errors, so checkBooks is the judge.
	_ = rt.Start(ctx)
	for range r.IntN(8) {
		sleepUnder(r, 30, sys.unit)
		switch r.IntN(5) {
		case 0, 1:
			_ = rt.Pause(ctx)
			sleepUnder(r, 10, sys.unit)
			_ = rt.Resume(ctx)
		case 2:
			_ = sys.randomTarget(r).Stop(ctx)
		case 3:
			_ = rt.Stop(ctx)
			_ = rt.Start(ctx)
		case 4:
			_ = rt.Restart(ctx)
		}
	}
	sleepUnder(r, 30, sys.unit)
	if r.IntN(3) == 0 {
		_ = rt.Pause(ctx)
	}
	_ = rt.Close(ctx)
	senders.Wait()
	<-closed
	if sys.hangs {
		time.Sleep(time.Hour) // Abandoned actors get the time to return.
	}
	sys.locked(sys.checkBooks)
}

// checkBooks checks the record of every message and instance. The caller holds the lock.
func (sys *faultySystem) checkBooks() {
	for _, msg := range sys.messages {
		outcomes := msg.handled + msg.dead
		switch {
		case msg.tried > 1 || outcomes > 1:
			sys.t.Errorf("a message was delivered or reported twice: %+v", *msg)
		case msg.accepted && outcomes == 0:
			sys.t.Errorf("an accepted message was lost: %+v", *msg)
		case msg.refused && outcomes+msg.tried > 0:
			sys.t.Errorf("a refused message was delivered or reported: %+v", *msg)
		}
	}
	for path, living := range sys.living {
		if living {
			sys.errorUnlessHangs("%s never got its stop hook", path)
		}
	}
}
