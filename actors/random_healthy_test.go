package actors_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// These tests build a random program from every feature, and send orders along
// random routes through it while it is paused, restarted and closed. The program's
// actors are in random_healthy_actors_test.go. Every accepted order must be completed,
// and the only dead letters allowed are those that a planned panic causes.

func TestHealthyProgramsLoseNothing(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) { newProgram(t, seed, noFault).run() })
}

func TestABriefFaultAffectsOnlyItsOwnMessageAndTheWorkThatItCancels(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		newProgram(t, seed, []fault{onePanic, oneFailedLoad, oneFailedSave}[seed%3]).run()
	})
}

// A fault is the single thing that goes wrong in a program.
type fault int

const (
	noFault fault = iota
	onePanic
	oneFailedLoad
	oneFailedSave
)

// A program is a random system of actors, and the record of what it has done.
type program struct {
	t      *testing.T
	random *rand.Rand // Only the test's own goroutine may use this.
	rt     *runtime.Runtime
	fault  fault
	// finishesFirst says that the program is left to finish before it is stopped. Only
	// then may a stash wait for a timer, which a drain does not.
	finishesFirst bool

	stations    []station
	store       *actors.Ref[step]
	topic       *actors.Topic[step]
	subscribers int

	mu          sync.Mutex
	orders      []*order
	untilFault  int             // This many chances of the fault are still to be passed over.
	crashed     string          // This is the path of the actor that panicked.
	stopping    int             // This many stops are under way.
	stops       int             // This many stops have begun.
	saved       map[string]int  // These are the totals that the stop hooks saved, by path.
	living      map[string]bool // These are the paths of the instances that have started and not stopped.
	latest      map[[2]int]int  // This is the number of the last order, by sender and first station.
	deadLetters []phases.DeadLetter
}

// An order is one message from outside, with the route that it is to take.
type order struct {
	number, sender int
	route          []hop
	asked          bool

	// These are guarded by the program's lock.
	err         error // This is what the order's sender got.
	stopped     bool  // A stop was under way at some time during the sender's call.
	completions int
	visited     []string
}

// locked calls do with the program's lock held.
func (p *program) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// faultHappens is called at each chance of a fault, and reports true for one chance of the program's fault.
func (p *program) faultHappens(f fault) (happens bool) {
	if f == p.fault {
		p.locked(func() {
			happens = p.untilFault == 0
			p.untilFault--
		})
	}
	return happens
}

// newProgram builds a random program, which has not started.
func newProgram(t *testing.T, seed uint64, f fault) *program {
	r := newRand(seed)
	chances := 4
	if f == onePanic { // There are far more messages than loads and saves.
		chances = 40
	}
	p := &program{
		t: t, random: r, rt: newSilentRuntime(), fault: f, finishesFirst: r.IntN(2) == 0, untilFault: r.IntN(chances),
		saved: map[string]int{}, living: map[string]bool{}, latest: map[[2]int]int{},
	}
	p.rt.Observe(func(event phases.Event) {
		if letter, ok := event.(phases.DeadLetter); ok {
			p.locked(func() { p.deadLetters = append(p.deadLetters, letter) })
		}
	})
	p.build()
	return p
}

// run sends orders through the program while disturbing it, closes it, and checks the record.
func (p *program) run() {
	ctx := context.Background()
	var senders sync.WaitGroup
	for sender := range oneOf(p.random, 1, 1, 3, 8) {
		r := newRand(p.random.Uint64())
		senders.Go(func() {
			pace := oneOf(r, 1, 1, 4, 30)
			for range 40 {
				p.send(ctx, r, sender)
				sleepUnder(r, pace, time.Millisecond)
			}
		})
	}
	p.wantSuccess("Start", p.rt.Start(ctx))
	for range p.random.IntN(6) {
		sleepUnder(p.random, 60, time.Millisecond)
		p.disturb(ctx)
	}
	sleepUnder(p.random, 100, time.Millisecond)
	if p.finishesFirst {
		senders.Wait()
		time.Sleep(5 * time.Second)
	}
	if p.random.IntN(3) == 0 {
		p.wantSuccess("Pause", p.rt.Pause(ctx))
	}
	p.stop("Close", func() error { return p.rt.Close(ctx) })
	senders.Wait()
	synctest.Wait()
	p.locked(p.check)
}

// disturb pauses, restarts or stops the runtime or a member, and leaves the runtime running.
func (p *program) disturb(ctx context.Context) {
	switch choice := p.random.IntN(6); {
	case choice < 2:
		p.wantSuccess("Pause", p.rt.Pause(ctx))
		sleepUnder(p.random, 50, time.Millisecond)
		p.wantSuccess("Resume", p.rt.Resume(ctx))
	case choice == 2:
		p.wantSuccess("Restart", p.rt.Restart(ctx))
	case p.finishesFirst: // A stop would drain a stash that waits for a timer.
	case choice == 3:
		p.stop("Stop", func() error { return p.rt.Stop(ctx) })
		p.wantSuccess("Start", p.rt.Start(ctx))
	default:
		if s := oneOf(p.random, p.stations...); s.isKey {
			p.stop("a member's Stop", func() error { return s.ref.Stop(ctx) })
		}
	}
}

// stop calls a function that stops something, and records that a stop is under way meanwhile.
func (p *program) stop(name string, stop func() error) {
	p.locked(func() { p.stopping, p.stops = p.stopping+1, p.stops+1 })
	err := stop()
	p.locked(func() { p.stopping-- })
	if p.fault != onePanic || err == nil || !onlyCountsDeadLetters(err) { // The method check judges a panic's dead letters.
		p.wantSuccess(name, err)
	}
}

// onlyCountsDeadLetters reports whether an error says nothing except that there were dead letters.
func onlyCountsDeadLetters(err error) bool {
	for line := range strings.Lines(err.Error()) {
		if !strings.Contains(line, "became dead letters") {
			return false
		}
	}
	return true
}

// wantSuccess checks that an operation returned no error.
func (p *program) wantSuccess(what string, err error) {
	if err != nil {
		p.t.Errorf("%s: %v\n%s", what, err, stackOf(err))
	}
}

// send tells or asks a new order with a random route, and records the result.
func (p *program) send(ctx context.Context, r *rand.Rand, sender int) {
	o := &order{sender: sender, asked: r.IntN(4) == 0}
	o.route = p.randomRoute(r, o.asked)
	var stopsBefore int
	p.locked(func() {
		p.orders = append(p.orders, o)
		o.number, stopsBefore = len(p.orders), p.stops
	})
	stoppedBefore := !slices.Contains([]phases.State{phases.StateNew, phases.StateRunning, phases.StatePaused}, p.rt.State())
	p.locked(func() { stoppedBefore = stoppedBefore || p.stopping > 0 })

	var err error
	first := p.stations[o.route[0].station].ref
	if o.asked {
		var answer int
		answer, err = actors.Ask(ctx, first, func(r actors.Reply[int]) step { return step{order: o, reply: r} })
		if err == nil && answer != o.number {
			p.t.Errorf("order %d got the answer to order %d", o.number, answer)
		}
	} else {
		err = first.Tell(ctx, step{order: o})
	}
	p.locked(func() { o.err, o.stopped = err, stoppedBefore || p.stops > stopsBefore })
}

// check judges the record of a program that has closed. The caller holds the lock.
func (p *program) check() {
	lost := map[*order]int{}
	for _, letter := range p.deadLetters {
		s := letter.Message.(step)
		cancelled := strings.Contains(letter.Reason.Error(), "was cancelled") && strings.HasPrefix(letter.Path, p.crashed)
		if p.crashed == "" || !errors.Is(letter.Reason, errBoom) && !cancelled {
			p.t.Errorf("a dead letter for %s: %v", letter.Path, letter.Reason)
		}
		lost[s.order]++
	}
	completed, failedByPanic := 0, 0
	for _, o := range p.orders {
		completed += o.completions
		want := 1
		if o.route[len(o.route)-1].action == publish {
			want = p.subscribers
		}
		switch throughCrash := slices.Contains(o.visited, p.crashed); {
		case o.err == nil && o.completions == want && lost[o] == 0:
			// The order was completed.
		case o.err == nil && o.completions == 0 && lost[o] == 1:
			// The panic made the order a dead letter.
		case errors.Is(o.err, errBoom) && o.asked && throughCrash && o.completions <= want:
			// The instance that owed the answer crashed.
		case errors.Is(o.err, actors.ErrStopped) && o.asked && lost[o] == 1:
			// The panic cancelled the order's work, and the asker was told.
		case errors.Is(o.err, actors.ErrStopped) && o.stopped && (o.completions == 0 || o.asked && o.completions <= want):
			// A stop refused the order, or ended the ask.
		default:
			p.t.Errorf("order %d was completed %d times and lost %d, want %d; its sender got %v; %+v", o.number, o.completions, lost[o], want, o.err, *o)
		}
	}
	for _, letter := range p.deadLetters {
		if errors.Is(letter.Reason, errBoom) {
			failedByPanic++
		}
	}
	if failedByPanic > 1 {
		p.t.Errorf("%d messages failed with the one panic", failedByPanic)
	}
	saved := 0
	for _, total := range p.saved {
		saved += total
	}
	if saved != completed {
		p.t.Errorf("%d orders were completed, and the stop hooks saved %d", completed, saved)
	}
	for path := range p.living {
		p.t.Errorf("%s never got its stop hook", path)
	}
}
