package lifecycle

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/internal/events"
	"github.com/curtain/curtain/phases"
)

// noTime is what a call has once the budget is spent.
const noTime = time.Nanosecond

// A budget is the time for a whole operation. The zero budget sets no limit.
//
// The steps must end a little before the deadline. The time in between is for
// reporting on them: a straggler's Explain, the observers, the trace and the log.
type budget struct {
	total    time.Duration
	stepsEnd time.Time
	deadline time.Time
	// stepsOver says that only the reporting is left.
	stepsOver bool
	// calls counts the stops, pauses and destroys still to be sent, so that the last can have all that is left.
	calls atomic.Int64
}

func newBudget(total time.Duration, deadline time.Time) *budget {
	return &budget{total: total, stepsEnd: deadline.Add(-min(events.Patience, total/20)), deadline: deadline}
}

// stepLimit is until when a step that begins now, and is not the last, may run:
// until four fifths of the budget are gone, or for half of the steps' remaining time.
func (b *budget) stepLimit(now time.Time) time.Time {
	return now.Add(max(b.deadline.Sub(now)-b.total/5, b.stepsEnd.Sub(now)/2))
}

// allow is how long a step that begins now has, given its timeout. Zero is no limit.
func (b *budget) allow(timeout time.Duration, last bool) time.Duration {
	if b.total == 0 || timeout == 0 {
		return timeout
	}
	now, limit := time.Now(), b.stepsEnd
	if !last {
		limit = b.stepLimit(now)
	}
	return max(min(timeout, limit.Sub(now)), noTime)
}

// allowStop is allow for a stop, a pause or a destroy that has been counted off.
func (b *budget) allowStop(timeout time.Duration) time.Duration {
	return b.allow(timeout, b.calls.Load() <= 0)
}

func (b *budget) spent() bool { return b.total > 0 && !time.Now().Before(b.stepsEnd) }

// reportTime is the time that is kept for reporting.
func (b *budget) reportTime() time.Duration { return b.deadline.Sub(b.stepsEnd) }

// afterSteps returns the budget for reporting on steps that have just ended. A busy
// machine can make the steps late, and the log then still has half of its time.
func (b *budget) afterSteps() *budget {
	if b.total == 0 {
		return b
	}
	late := max(time.Since(b.stepsEnd)-b.reportTime()/2, 0)
	after := newBudget(b.total, b.deadline.Add(late))
	after.stepsOver = true
	return after
}

// remaining is the time of which a wait for a report may take a share. While steps are
// to come that is their time, so that no number of such waits can leave a step none.
func (b *budget) remaining() time.Duration {
	if left := time.Until(b.stepsEnd); left > 0 && !b.stepsOver {
		return left
	}
	return time.Until(b.deadline)
}

// patience is how long the log, the tracer and the observers may hold the operation up at a time.
func (b *budget) patience() time.Duration {
	if b.total == 0 {
		return events.Patience
	}
	return min(b.reportTime(), b.remaining()/2)
}

// explainPatience is how long a straggler's Explain may take. It takes little of what later steps need.
func (b *budget) explainPatience() time.Duration {
	if b.total == 0 {
		return explainTime
	}
	return min(explainTime, b.remaining()/5, time.Until(b.reportUntil(explainShare)))
}

// How much of the time for reporting may be gone, in percent, when each kind of report ends.
const (
	explainShare = 25
	traceShare   = 90 // the log has the rest, in which to warn of a trace that is incomplete
	logShare     = 100
)

func (b *budget) reportUntil(share int) time.Time {
	return b.stepsEnd.Add(b.reportTime() * time.Duration(share) / 100)
}

// report returns a context that ends when a share of the time for reporting is gone.
func (b *budget) report(parent context.Context, share int) (context.Context, context.CancelFunc) {
	if b.total == 0 {
		return context.WithCancel(parent)
	}
	return context.WithDeadline(parent, b.reportUntil(share))
}

// reporting says what bounds a wait for an observer or an Explain that begins now: a budget, and
// a context that may end the wait sooner. Once a close has cut op short, that budget is the close's.
func (op *operation) reporting(own *budget) (context.Context, *budget) {
	if closes := op.closesBudget.Load(); closes != nil {
		return context.Background(), closes
	}
	return op.notCutShort, own
}

// cutShort halts an operation that has had its share of the budget of a close.
func (op *operation) cutShort(closes *budget) {
	op.closesBudget.Store(closes)
	op.endReporting()
	op.halt(errBudget)
}

// catchUp gives the observers, the tracer and the log a moment to handle what has been emitted.
func (op *operation) catchUp(own *budget) {
	ctx, b := op.reporting(own)
	op.lifecycle.events.CatchUp(ctx, b.patience())
}

// timeout is how long each member of a phase has to stop or pause. Readiness is
// there to wait, so unless it was given a timeout, it has one that fits the wait.
func (l *Lifecycle) timeout(p phases.Phase) time.Duration {
	timeout := l.config.StopTimeout
	if delay := time.Duration(l.drainDelay.Load()); p == phases.Readiness && delay > 0 {
		timeout = max(timeout, delay+delay/8+time.Second)
	}
	return cmp.Or(l.config.Phases[p].Timeout, timeout)
}
