package actors

import (
	"context"
	"errors"
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/restart"
	"github.com/curtain/curtain/phases"
)

// Failure returns what the instance that ctx belongs to failed with, or nil. A
// stop hook can use it to avoid saving state that a panic left half changed.
func Failure(ctx context.Context) error {
	if n, err := anyNodeOf(ctx); err == nil {
		return n.failure()
	}
	return nil
}

// A site is where a failure happened.
type site uint8

const (
	inReceive     site = iota
	inMessageTask      // in a task that a message began
	inBackground       // in a task that a hook began, in OnResume, or in a child that escalated
	inStart
)

func (s site) byMessage() bool { return s <= inMessageTask }

// The policies of an actor that was given none. Bad input must not close a
// service, so the failures that messages cause never escalate.
var (
	defaultPolicy = phases.Policy{MinBackoff: minBackoff, MaxBackoff: maxBackoff}
	messagePolicy = phases.Policy{MinBackoff: minBackoff, MaxBackoff: maxBackoff, MaxRestarts: math.MaxInt}
)

// supervision is the record of a node's failures.
type supervision struct {
	failures        restart.Failures
	messageFailures restart.Failures  // counted apart only under the default policies
	clearable       *restart.Failures // the count that the next handled message clears
	tries           tries             // of a start or a save that keeps failing
	previous        anyNode           // the sibling that is to be up before it starts again
}

// Fail fails the present instance, for its task or its child. In a pause that
// waits, as its children's drain and its stop hook may need what is paused.
func (n *node[M]) Fail(err error) {
	if n.cfg.role == keyedRoot { // its other members serve on, in its context
		n.box.Parent().Escalate(err)
		return
	}
	where, span := inBackground, trace.SpanContext{}
	if task, ok := err.(*engine.TaskError); ok && task.ByMessage { //nolint:errorlint // one that is wrapped is a child's
		where, span = inMessageTask, task.Span
	}
	failing := n.scope.Load()
	n.box.DoUnpaused(func() {
		if n.isUp() && n.scope.Load() == failing {
			n.fail(err, where, span)
		} else { // it was already on its way out
			n.reportIn(span, err, phases.ActionRestart, 0)
		}
	})
}

// isUp reports, on the turn, whether n has an instance that has not begun to end.
func (n *node[M]) isUp() bool { return n.instance != nil && !n.more().unsaved }

// fail ends an instance that has failed, and applies the policy. It runs on n's turn.
func (n *node[M]) fail(cause error, where site, span trace.SpanContext) {
	if n.box.HasEnded() {
		n.setFailure(cause) // for the stop hook that it may still be owed
		n.reportIn(span, cause, phases.ActionStop, 0)
		return
	}
	if n.instance != nil {
		if trouble := n.endInstance(cause); trouble != nil {
			cause = errors.Join(cause, trouble)
		}
	}
	if n.box.Draining() != nil {
		n.failInDrain(cause, where, span)
		return
	}
	action, backoff := n.decide(where)
	n.reportIn(span, cause, action, backoff)
	switch action {
	case phases.ActionRestart:
		if where == inStart {
			n.failAskersIfLong(cause, backoff)
		}
		n.restartSiblings(backoff)
		n.box.EnterFor(engine.BackingOff, backoff)
	case phases.ActionStop:
		n.box.Shut(cause)
		n.stopSoon()
	default: // it serves as in a drain meanwhile, since its owner may be waiting on it
		n.box.Enter(engine.Dormant)
		if where == inStart {
			n.box.Shut(cause)
		}
		n.box.Parent().Escalate(&escalation{n.box.Attribute(cause)})
	}
}

// An escalation is a failure as the parent gets it, which no message of the parent's caused.
type escalation struct{ error }

func (e *escalation) Unwrap() error { return e.error }

// failInDrain restarts at once, since a drain cannot wait and no policy may lose its messages.
func (n *node[M]) failInDrain(cause error, where site, span trace.SpanContext) {
	n.reportIn(span, cause, phases.ActionRestart, 0)
	if where != inReceive { // else its dead letter or its asker tells of it
		n.box.Escalate(cause)
	}
	n.box.Enter(engine.Waking)
	if where == inStart {
		n.box.Shut(cause)
	}
}

// decide counts a failure, and says what is to be done about it.
func (n *node[M]) decide(where site) (phases.Action, time.Duration) {
	r := n.more()
	if n.box.TakeTaskSuccess() && n.hasFailed {
		n.clearFailures()
	}
	count, policy := &r.failures, n.cfg.Policy
	if policy == nil && where.byMessage() {
		count, policy = &r.messageFailures, &messagePolicy
	} else if policy == nil {
		policy = &defaultPolicy
	}
	if where.byMessage() {
		r.clearable, n.hasFailed = count, true
	}
	action, backoff := count.Decide(*policy)
	if action == phases.ActionEscalate && n.cfg.role == member { // one key's trouble is not the group's
		action = phases.ActionStop
	}
	return action, backoff
}

func (n *node[M]) clearFailures() {
	*n.more().clearable, n.hasFailed = restart.Failures{}, false
}

// restart starts the next instance, in the trace of the message that waits for it.
func (n *node[M]) restart() {
	if n.awaitSibling() {
		n.box.Enter(engine.Waking) // so that any news from that sibling comes first
		return
	}
	began, next := time.Now(), n.box.NextTrace()
	err := n.startInstance(context.Background(), nil, next)
	if err == nil {
		return
	}
	n.more().tries.spent += time.Since(began)
	if n.cfg.role == member && n.cfg.Policy == nil && !n.box.HasEnded() {
		n.retryStart(err, next.SpanContext())
	} else {
		n.fail(err, inStart, next.SpanContext())
	}
}
