package actors

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
)

// A node is an actor across all its instances. Its state, its messages and its
// timers are in its mailbox's cell. The node has what the engine does not know
// of: the instance, the policy and the addresses.
type node[M any] struct {
	box engine.Mailbox[M]

	// These belong to its turn.
	instance  Actor[M] // nil between instances
	behaviour Actor[M] // the instance, or what it has become
	leaving   bool     // it is being evicted, and keeps the messages that it is sent for its successor
	hasFailed bool     // a message that is handled is to clear a count of failures

	seeksReplies atomic.Bool                  // it looks for forwarded replies in its messages
	scope        atomic.Pointer[scopes.Scope] // the present instance's context
	rare         atomic.Pointer[rare[M]]

	produce func() Actor[M]
	cfg     *config
	ref     Ref[M]
}

// rare is the part of a node that a simple actor never needs.
type rare[M any] struct {
	slot slot[M] // of a member or a worker; set before it is in use

	unattended  atomic.Bool  // it is being stopped, and no caller waits for the result
	restartsDue atomic.Int32 // the restarts for a sibling's failure that are queued

	// These belong to its turn.
	span   trace.Span      // of the message in hand, if that is sampled
	wanted context.Context // set in a call of Start; its end cancels the starts of a pool's workers
	supervision
	passivation[M]

	mu       sync.Mutex // guards the rest
	failure  error      // of the last instance, until another has started
	wrapper  Actor[M]   // the instance, if it has a guard or an alias
	pipes    *pipes
	watches  map[any]map[*watch]bool // by the identity of the actor that it watches
	watchers map[*watcher]bool
	address  *engine.Address
	id       string
	onEnd    func()
	backlog  backlog[M]
}

// anyNode is a node, whatever its messages.
type anyNode interface {
	cell() *engine.Cell
	context() *scopes.Scope
	settings() *config
	messageType() reflect.Type
	pidForChildren() *actor.PID
	failure() error
	unstash()
	unwatch(target any)
	restartAfter(previous anyNode, backoff time.Duration)
	startForSibling()
}

func newNode[M any](name string, produce func() Actor[M], cfg *config) *node[M] {
	n := &node[M]{produce: produce, cfg: cfg}
	n.ref.init(n, nil)
	n.box.Init(name, cfg.Capacity, cfg.Overflow, n, n)
	if cfg.DeepStack {
		n.box.AddTraits(engine.DeepStack)
	}
	if cfg.IdleTimeout > 0 {
		n.box.SetIdleTimeout(cfg.IdleTimeout)
		n.seekReplies()
	}
	return n
}

func (n *node[M]) cell() *engine.Cell      { return &n.box.Cell }
func (n *node[M]) context() *scopes.Scope  { return n.scope.Load() }
func (n *node[M]) settings() *config       { return n.cfg }
func (*node[M]) messageType() reflect.Type { return reflect.TypeFor[M]() }

func (n *node[M]) more() *rare[M] {
	if n.rare.Load() == nil {
		n.rare.CompareAndSwap(nil, new(rare[M]))
	}
	return n.rare.Load()
}

// locked returns the rare state with its lock held.
func (n *node[M]) locked() *rare[M] {
	r := n.more()
	r.mu.Lock()
	return r
}

func (n *node[M]) failure() error {
	r := n.locked()
	defer r.mu.Unlock()
	return r.failure
}

func (n *node[M]) setFailure(err error) {
	r := n.locked()
	defer r.mu.Unlock()
	r.failure = err
}

// self returns the reference by which the actor is known.
func (n *node[M]) self() *Ref[M] {
	if n.rare.Load() == nil {
		return &n.ref
	}
	if alias, ok := proxy.AliasOf(n.Wrapper()).(*Ref[M]); ok {
		return alias
	}
	if n.cfg.role == member {
		return n.more().slot.reference()
	}
	return &n.ref
}

// report tells the runtime of a failure, and of what is done about it.
func (n *node[M]) report(err error, action phases.Action, backoff time.Duration) {
	n.reportIn(trace.SpanContext{}, err, action, backoff)
}

// reportIn is report for a failure that a traced message caused.
func (n *node[M]) reportIn(span trace.SpanContext, err error, action phases.Action, backoff time.Duration) {
	if err != nil {
		n.box.Host().Failed(n.box.Path(), err, string(action), backoff, span)
	}
}
