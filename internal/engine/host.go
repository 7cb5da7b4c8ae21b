package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/stacks"
)

// A Host is a component, as the cells beneath it see it.
type Host struct {
	Owner
	Engine *Engine
	Name   string

	id        string
	labels    context.Context
	abandoned tally                       // the abandoned cells whose code is still running
	starts    atomic.Int32                // its starts that are under way
	worked    atomic.Int64                // how long its cells were busy in a timed drain or pause
	meter     atomic.Pointer[meter]       // of its actors that are in no group
	requests  atomic.Pointer[requestPool] // the pool that its first ask used
	atEnd     lastCalls
	ended     atomic.Bool // the component will not run again
	enlisting sync.Mutex  // without it, two drains could each get a part of one tree
}

// An Owner answers for a component.
type Owner interface {
	// Timeout is how long a stop may take.
	Timeout() time.Duration
	// DeadLetter records a message that will not be handled.
	DeadLetter(path string, msg any, reason error, span trace.SpanContext)
	// Failed records an actor's failure, and what is done about it.
	Failed(path string, err error, action string, backoff time.Duration, span trace.SpanContext)
	// Slow records that an actor has long been in one message, whose type is
	// given, or in its start hook if that is "".
	Slow(path, handling string, took time.Duration, stack string)
	// Inform writes a line of information about the component to the log.
	Inform(message string)
	// Tracer returns the tracer for handling a message that was sent in a span,
	// or nil if the message is to have no span.
	Tracer(sender trace.SpanContext) trace.Tracer
	// Quiet is called when the code of the last abandoned cell has returned.
	Quiet()
	// Stop stops the component through its runtime.
	Stop(ctx context.Context) error
	// Find returns the cells from which a component's paths start. If the
	// component is an actor, that is the first.
	Find(component string) []*Cell
	// StartsAfter reports whether the component's next start can begin only when
	// another's, which is under way in the same runtime, is over.
	StartsAfter(other *Host) bool
	// PID is the component's own.
	PID() *actor.PID
}

// Init prepares a zero Host.
func (h *Host) Init(e *Engine, name string, owner Owner) {
	h.Engine, h.Name, h.Owner = e, name, owner
	h.id = e.id + "/" + name
	h.labels = stacks.Label(h.id)
	h.abandoned.host = h
}

// Worked returns how long h's cells were busy in a timed drain or pause, which must be at rest.
func (h *Host) Worked() time.Duration { return time.Duration(h.worked.Load()) }

// HasAbandoned reports whether a cell that was abandoned is still running.
func (h *Host) HasAbandoned() bool { return h.abandoned.busy.Load() > 0 }

// A Handle is embedded in a component to say that the component is an actor. It
// adds no exported method.
type Handle struct{ cell *Cell }

// NewHandle returns the handle of c.
func NewHandle(c *Cell) Handle { return Handle{c} }

func (h Handle) rootActor() *Cell { return h.cell }

// RootActor returns the actor that a component is, or nil.
func RootActor(component any) *Cell {
	if h, ok := component.(interface{ rootActor() *Cell }); ok {
		return h.rootActor()
	}
	return nil
}
