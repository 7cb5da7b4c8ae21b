package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/internal/cond"
)

// A Life is what lives in a cell: a run of a component, or an actor.
type Life interface {
	// Interrupt cancels its tasks.
	Interrupt(cause error)
	// Fail is told of a task's failure or a child's escalation, outside a drain.
	Fail(err error)
	// End ends its context. It may come from any goroutine, even during a turn.
	End(reason error)
}

// An Actor is the [Life] in a mailbox's cell.
type Actor interface {
	Life
	// Hook calls one of the hooks given to [Cell.SetHooks], on the cell's turn.
	Hook(ctx context.Context, h Hook) error
	// Cancel cancels the context of the message in hand, which is out of time.
	Cancel(cause error)
	// Preempt cancels the instance's context, and gives the actor a live one in
	// its place. The actor is to restart when it is next unpaused, as no failure.
	Preempt(cause error)
	// Passivate is called on the cell's turn when its idle time is up.
	Passivate()
	// Gone is called when the code of an [Abandoned] cell has all returned.
	Gone()
}

// A Hook is a call that an actor wants at a stop, a pause or a resume. Hooks
// combine as bits.
type Hook uint8

// The hooks.
const (
	HookStop Hook = 1 << iota
	HookPause
	HookResume
)

// A Trait is a fixed option of a cell. Traits combine as bits.
type Trait = uint32

// The traits.
const (
	// Unordered lets the cell's children run their hooks concurrently.
	Unordered Trait = 1 << iota
	// EndsChildren says that its stop hook ends its children, and so comes first.
	EndsChildren
	// Anonymous says that it sends by PID, which names no sender.
	Anonymous
	// DeepStack says that its turns outgrow a new goroutine's stack, as encoding does.
	DeepStack

	// timed says that it or an ancestor has an idle timeout, so its work is timed.
	timed
)

// queue is the typed side of a cell. All but turn, discard and discardStash need the lock.
type queue interface {
	turn(watch stopwatch)
	messageType() string
	waiting() int
	inHand() (msg any, meta *Meta, ok bool)
	progress() uint64
	noteProgress()
	hasWork() bool
	hasStash() bool
	holding() bool
	discardStash(reason error)
	awaited() bool
	reviewSenders() (congested bool)
	screenSenders()
	roomToSpare(credit int) int
	backlogBefore(request *Wait) int
	letIn(room *Wait, ticket uint64, credit int)
	discard(reason error, keep func(*Meta) bool)
}

// A Cell is a node of the supervision tree. One that is not part of a
// [Mailbox] is a host's: it takes no turns, and only owns tasks and children.
//
// Every change under the lock ends with [Cell.commit], which derives the rest:
// whether the cell needs a turn, and whether it counts as busy.
type Cell struct {
	mu       sync.Mutex
	active   bool // it is queued for a turn, or taking one
	ordinary bool // derived: a message needs no check but for room
	watched  bool // the watchdog has it
	hooks    Hook // those that its present instance is owed

	state  atomic.Uint32
	paused atomic.Bool
	traits atomic.Uint32

	tasks            int32
	stoppingChildren int32         // the stops of its children that are under way
	lastWork         time.Duration // see [Cell.idleFor]

	life      Life
	queue     queue
	host      atomic.Pointer[Host]
	parent    atomic.Pointer[Cell]
	cohort    atomic.Pointer[cohort] // its drain or pause, while one is under way
	countedIn *tally
	rare      atomic.Pointer[rare]
	queued    *Cell // the next in the run queue
	name      string
	sibling   link[Cell]

	waits     atomic.Int32 // how many are in rare.waits
	attention atomic.Bool  // something has changed, so the turn must check all before its next message
}

// rare is the part of a cell that a simple leaf never needs.
type rare struct {
	children  list[Cell]
	named     map[string]*Cell // read it through [rare.child]
	unnamed   map[*Cell]int    // the value is adoptions, as it was then
	adoptions int

	jobs []func()
	held []func() // the jobs that wait for the end of a pause
	last func()   // an abandoned cell's job, which waits for its tasks and children

	alarm         alarm
	idleTimeout   time.Duration
	timers        *timers
	promises      []debt     // the asks that it has handled and not answered
	waits         list[Wait] // what its turn is blocked on, and after those its tasks
	cause         *Cause     // the message in hand, once that has begun a task
	workTasks     int32      // the tasks that are not background
	taskEnded     bool       // a task has ended, and what it sent may still be queued
	taskSucceeded bool       // see [Cell.TakeTaskSuccess]
	tasksDone     cond.Signal

	beforeDrain   map[any]func(*Drain)
	atEnd         lastCalls
	retiring      *Retirement // the one of which it is a root
	record        *ActorRecord
	parentContext atomic.Pointer[context.Context] // of a host: see [Cell.ContextForChildren]
	meter         atomic.Pointer[meter]           // of a group's root
	busySince     time.Duration                   // how far into its drain the message or job in hand began
	refusal       error                           // why it accepts no messages, if Shut said
	faults        faults                          // for the drain that ends it
	warned        bool                            // the log has said that it is in no runtime
}

func (c *Cell) more() *rare {
	if c.rare.Load() == nil {
		c.rare.CompareAndSwap(nil, new(rare))
	}
	return c.rare.Load()
}

// InitHost makes a zero cell the root of one run of a component.
func (c *Cell) InitHost(h *Host, life Life) {
	c.life, c.name = life, h.Name
	c.host.Store(h)
}

// Host returns the component that c belongs to, or nil if it has none yet.
func (c *Cell) Host() *Host { return c.host.Load() }

// IsHost reports whether c is a component's, and not an actor.
func (c *Cell) IsHost() bool { return c.queue == nil }

// Life returns what lives in c.
func (c *Cell) Life() Life { return c.life }

func (c *Cell) actor() Actor { return c.life.(Actor) }

// AddTraits gives c traits, before it has children or messages that they would affect.
func (c *Cell) AddTraits(t Trait) {
	c.mu.Lock()
	defer c.commit()
	c.traits.Or(t)
	c.join(c.cohort.Load())
}

func (c *Cell) has(t Trait) bool { return c.traits.Load()&t != 0 }

// SetHooks says which hooks c's present instance is owed.
func (c *Cell) SetHooks(h Hook) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hooks = h
}

// HasHook reports whether c's present instance is owed a hook.
func (c *Cell) HasHook(h Hook) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hooks&h != 0
}

// Do queues a job for c's turn, ahead of its messages. A job runs in any
// state, and must not panic.
func (c *Cell) Do(job func()) {
	c.mu.Lock()
	defer c.commit()
	r := c.more()
	r.jobs = append(r.jobs, job)
}

// DoUnpaused is Do, but a paused cell keeps the job until it is resumed or drained.
func (c *Cell) DoUnpaused(job func()) {
	c.Do(func() {
		c.mu.Lock()
		held := c.resting()
		if held {
			c.more().held = append(c.more().held, job)
		}
		c.mu.Unlock()
		if !held {
			job()
		}
	})
}

// resting reports whether c is paused, and no drain has released it.
func (c *Cell) resting() bool {
	d := c.Draining()
	return c.Paused() && !c.HasEnded() && (d == nil || !d.released.Load())
}

// Call does a job on c's turn, and waits for its result.
func (c *Cell) Call(ctx context.Context, job func() error) error { return c.call(ctx, onTurn, job) }

// CallUnlessNeeded is [Cell.Call] for a caller that can do without the result.
// If c comes to wait for the caller, the call fails, and c's wait does not.
func (c *Cell) CallUnlessNeeded(ctx context.Context, job func() error) error {
	return c.call(ctx, onTurnUnlessNeeded, job)
}

func (c *Cell) call(ctx context.Context, kind waitKind, job func() error) error {
	w := NewWait()
	if err := w.link(ctx, c, kind); err != nil {
		return err
	}
	c.Do(func() { w.Settle(0, job()) })
	return w.Await(ctx)
}

// commit ends every change that is made under the lock. It unlocks.
func (c *Cell) commit() {
	c.advance()
	wake := !c.active && c.due()
	if c.active = c.active || wake; c.active && !c.attention.Load() {
		c.attention.Store(true)
	}
	c.recount()
	c.mu.Unlock()
	if wake {
		c.schedule()
	}
}

// kick has c look again at what it may do.
func (c *Cell) kick() {
	c.mu.Lock()
	c.commit()
}

// advance takes the steps that have been waiting for a change. It needs the lock.
func (c *Cell) advance() {
	if c.IsHost() {
		return
	}
	if c.State() == Suspended && !c.Paused() && c.hooks&HookResume == 0 {
		c.transition(Running)
	}
	if r := c.rare.Load(); r != nil {
		if r.held != nil && !c.resting() {
			r.jobs, r.held = append(r.jobs, r.held...), nil
		}
		if r.last != nil && c.tasks == 0 && c.stoppingChildren == 0 {
			r.jobs, r.last = append(r.jobs, r.last), nil
		}
	}
	congested := c.queue.reviewSenders()
	c.ordinary = !congested && c.State() == Running && !c.Paused() && c.cohort.Load() == nil && c.Host() != nil
}

// due reports whether a turn would find something to do. It needs the lock.
func (c *Cell) due() bool {
	if r := c.rare.Load(); r != nil && len(r.jobs) > 0 {
		return true
	}
	return !c.IsHost() && (c.queue.waiting() > 0 || c.timerDue() || c.wakesUnasked()) && c.serving()
}

// wakesUnasked reports whether c is to be woken though it has no message.
func (c *Cell) wakesUnasked() bool {
	switch c.State() {
	case Suspended:
		return !c.Paused() || c.Draining() != nil && c.more().timers != nil && c.owes() // its answer may need a timer
	case Waking: // a drain or a pause starts no instance for nothing, but a drain needs a save retried
		return c.cohort.Load() == nil || c.hooks&HookStop != 0 && c.Draining() != nil
	}
	return false
}

// serving reports whether c may take a message, once it is awake. It needs the lock.
func (c *Cell) serving() bool {
	s := c.State()
	switch {
	case s == Unstarted, s == Retrying, s >= Stopping:
		return false
	case s != BackingOff && !c.Paused():
		return true
	}
	if p := c.Pausing(); p != nil {
		return p.needs(c)
	}
	d := c.Draining()
	return d != nil && d.released.Load()
}
