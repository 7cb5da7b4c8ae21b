package lifecycle

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
)

// A Spec describes a component. Any of its functions may be nil.
type Spec struct {
	Name      string
	Component interface {
		Start(ctx context.Context) error
		Stop(ctx context.Context) error
	}
	Init, AfterInit, Destroy, Pause, Resume func(context.Context) error
	IsRunning                               func() bool
	Explain                                 func() string
	Details                                 func(context.Context) ([]phases.Detail, error)

	DrainDelay time.Duration // how long its Stop means to wait, in the readiness phase
	Phase      phases.Phase
	Phased     bool // Phase was given, so it does not stop one by one
	Manual     bool
	Plain      bool
	Pauseable  bool
	Resource   bool // it is never started
	Func       bool // it only makes work, so a drain never starts it again; its IsRunning is not the user's code
	DependsOn  []string
	Groups     []string
	Policy     *phases.Policy // nil escalates
}

// standing is what operations last did with a member. It can be ahead of the
// component's own [state]: a member is down from the moment it is sent Stop.
type standing = int32

const (
	down      standing = iota
	up                 // its start succeeded
	suspended          // paused, with its run kept
	broken             // its start failed or was abandoned, and left something to stop
)

// A member is a component as operations see it. It is also the [engine.Owner]
// of the component's actors and tasks.
type member struct {
	*Spec
	lifecycle *Lifecycle
	host      engine.Host
	rootActor *engine.Cell // the actor that the component is, if it is one
	component component    // of which others may read only the atomic fields

	// These are fixed once the member is linked and its actor is spawned.
	traits     plan.Traits
	deps       []*member
	pid        *actor.PID
	supervisor atomic.Pointer[actor.PID]

	// The running operation writes these.
	standing   atomic.Int32
	parked     atomic.Bool          // a resume is to start it
	rank       atomic.Int64         // its place in start order, which a pause keeps; zero for none
	generation atomic.Int64         // how often it was stopped for good, which cancels a restart
	inStop     atomic.Bool          // a stop that covers it is under way
	dueStart   atomic.Pointer[call] // its call, while a wave is under way that is to start it concurrently

	// These are counted from any goroutine.
	unanswered atomic.Int32 // requests
	stragglers atomic.Int32 // calls that ran out of time, and whose late reply is yet to be reported
	lost       atomic.Int32 // dead letters that no call has reported
	changed    cond.Signal  // quiet may have become true
	faults     faults
}

func newMember(l *Lifecycle, spec *Spec) *member {
	if spec.Resource {
		spec.Phase, spec.Phased, spec.Pauseable = plan.Outside, true, false
	} else if spec.Phase == plan.Outside {
		spec.Phase++
	}
	if delay := int64(spec.DrainDelay); delay > l.drainDelay.Load() {
		l.drainDelay.Store(delay)
	}
	m := &member{Spec: spec, lifecycle: l, rootActor: engine.RootActor(spec.Component)}
	m.traits = plan.Traits{Phase: m.Phase, StopPhase: m.Phase, Phased: m.Phased, Actor: m.rootActor != nil}
	m.host.Init(l.engine, m.Name, m)
	m.component.member, m.component.mailbox.queue.Pool = m, &l.pool
	if m.Init == nil {
		m.component.become(stopped)
	}
	return m
}

func (m *member) Traits() *plan.Traits    { return &m.traits }
func (m *member) Dependencies() []*member { return m.deps }

func byAddition(a, b *member) int { return cmp.Compare(a.traits.Added, b.traits.Added) }

// inStartOrder sorts members by rank, which it reads only once for each.
func inStartOrder(members []*member) []*member {
	type ranked struct {
		member *member
		rank   int64
	}
	ranks := make([]ranked, len(members))
	for i, m := range members {
		ranks[i] = ranked{m, m.rank.Load()}
	}
	slices.SortFunc(ranks, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	for i, r := range ranks {
		members[i] = r.member
	}
	return members
}

func (m *member) isUp() bool        { return m.standing.Load() == up }
func (m *member) isSuspended() bool { return m.standing.Load() == suspended }
func (m *member) isParked() bool    { return m.parked.Load() }

// needsStop reports whether the member has a run that no Stop has been sent for.
func (m *member) needsStop() bool { return m.standing.Load() != down }

func (m *member) needsDestroy() bool {
	return live(m.component.initRun.Load()) != nil || m.Destroy != nil && m.component.isInitialised()
}

func (m *member) named(name string) bool { return name == m.Name || slices.Contains(m.Groups, name) }

// park makes the member count as paused.
func (m *member) park() {
	m.parked.Store(true)
	m.takeRank()
}

func (m *member) takeRank() {
	if m.rank.Load() == 0 {
		m.lifecycle.lastRank++
		m.rank.Store(m.lifecycle.lastRank)
	}
}

// unpark undoes park. A member that has stopped loses its place in start order.
func (m *member) unpark() {
	m.parked.Store(false)
	if !m.needsStop() {
		m.rank.Store(0)
	}
}

// busy reports whether a call of the member's is running, or an actor or a task that a stop abandoned.
func (m *member) busy() bool { return m.unanswered.Load() > 0 || m.host.HasAbandoned() }

// quiet reports whether nothing is left of the member's earlier calls, so that it may start again.
func (m *member) quiet() bool { return !m.busy() && m.stragglers.Load() == 0 }

// liveRun returns the run that the component is in, or nil.
func (m *member) liveRun() *run { return live(m.component.run.Load()) }

// actors returns the cell above the actors that start and stop with the member, or nil.
func (m *member) actors() *engine.Cell {
	if r := m.liveRun(); r != nil && m.rootActor == nil {
		return &r.cell
	}
	return m.rootActor
}

// discardMessages makes dead letters of the messages of the member's actors, and has
// them refuse more. Their stop hooks still run.
func (m *member) discardMessages(reason error) {
	if root := m.actors(); root != nil {
		root.Walk(func(c *engine.Cell) bool {
			c.Shut(reason)
			return true
		})
	}
}

// takeLost returns the error for the dead letters that no call has reported, or nil.
func (m *member) takeLost() error { return engine.Lost(int(m.lost.Swap(0))) }

func (m *member) errorOf(verb phases.Verb, err error) *phases.Error {
	label := m.lifecycle.config.label(m.Phase)
	return &phases.Error{Component: m.Name, Phase: m.Phase, Label: label, Verb: verb, Err: err, Stack: guard.StackOf(err)}
}

// Timeout is how long a stop may take.
func (m *member) Timeout() time.Duration { return m.lifecycle.timeout(m.traits.StopPhase) }

// DeadLetter reports a message that will not be handled. During a stop, that is also the stop's error.
func (m *member) DeadLetter(path string, msg any, reason error, span trace.SpanContext) {
	if r := m.liveRun(); m.inStop.Load() || r != nil && r.revoked.Load() {
		m.lost.Add(1)
	}
	m.lifecycle.events.Emit(phases.DeadLetter{Component: m.Name, Path: path, Message: msg, Reason: reason, Trace: span})
}

// Failed reports an actor's failure.
func (m *member) Failed(path string, err error, action string, backoff time.Duration, span trace.SpanContext) {
	m.lifecycle.events.Emit(phases.Failed{Component: m.Name, Path: path, Err: err, Action: phases.Action(action), Backoff: backoff, Trace: span})
}

// Slow reports an actor that has long been in one message.
func (m *member) Slow(path, handling string, took time.Duration, stack string) {
	m.lifecycle.events.Emit(phases.Slow{Component: m.Name, Path: path, Handling: handling, For: took, Stack: stack})
}

// Inform logs a line about the component.
func (m *member) Inform(message string) {
	m.lifecycle.events.Log(slog.LevelInfo, message, "component", m.Name)
}

// Committed reports a durable group's commit, if anyone measures the runtime.
func (m *member) Committed(e phases.Committed) {
	if m.lifecycle.measured.Load() {
		e.Component = m.Name
		m.lifecycle.events.Emit(e)
	}
}

// Tracer returns the tracer for a message's span, or nil.
func (m *member) Tracer(sender trace.SpanContext) trace.Tracer {
	return m.lifecycle.events.MessageTracer(sender)
}

// Quiet is called when the last abandoned actor or task has returned.
func (m *member) Quiet() { m.changed.Notify() }

// Stop is what the root actor's Stop calls. From within the component's own Stop
// it drains that actor. From anywhere else it is an operation.
func (m *member) Stop(ctx context.Context) error {
	caller, isTask := engine.CallerOf(ctx)
	if r := m.component.run.Load(); r != nil && caller == &r.cell && !isTask && m.component.is(stopping) {
		return r.drain().Stop(ctx, m.rootActor)
	}
	return m.lifecycle.StopComponent(ctx, m.Name)
}

// Find returns the cells from which a component's paths start.
func (m *member) Find(name string) (roots []*engine.Cell) {
	other := m.lifecycle.registry.find(name)
	if other == nil {
		return nil
	}
	if root := other.actors(); root != nil {
		roots = append(roots, root)
	}
	if r := live(other.component.initRun.Load()); r != nil {
		roots = append(roots, &r.cell)
	}
	return roots
}

// PID is that of the component's actor.
func (m *member) PID() *actor.PID { return m.pid }

// StartsAfter reports whether the member can start only once the start of other is over.
// Operations run one at a time, so that is so unless a wave under way starts it independently.
func (m *member) StartsAfter(other *engine.Host) bool {
	mine, theirs := m.dueStart.Load(), other.Owner.(*member).dueStart.Load()
	return mine == nil || theirs == nil || mine.wave != theirs.wave || mine.wave.stage.Precedes(theirs.step, mine.step)
}

// faults collects the errors of tasks whose run is stopping, or has failed
// already, for the component's next reply. Any goroutine may add one.
type faults struct {
	mu  sync.Mutex
	err error
}

func (f *faults) add(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = join(f.err, err)
}

func (f *faults) take() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err, f.err = f.err, nil
	return err
}
