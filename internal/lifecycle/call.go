package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// The causes with which contexts are cancelled.
var (
	errStopping  = scope.ErrStopping
	errOutOfTime = fmt.Errorf("%w: out of time: %w", scope.ErrStopping, context.DeadlineExceeded)
)

// A call is one member's part in a wave: a request, and the wait for its reply.
// The wave's goroutine prepares it, hands it to a goroutine of the errgroup, and
// has it back when it has ended.
type call struct {
	phases.Call
	wave    *wave
	step    int
	member  *member
	run     *run          // what it stops or pauses
	timeout time.Duration // for the next request; zero for none
	peers   []*call       // of an actor: itself, and those of its drain or pause group whose turns are still to come
	group   engine.Group  // the drain or the pause that its peers share
	open    atomic.Bool   // between its two events

	received chan error // the errors of the replies, as they come
	awaited  int        // how many requests have not been answered
	replied  error      // of the replies so far

	// The outcome.
	abandoned error // why a start was cancelled
	heldBack  bool  // a strict hold cancelled a start, which is no failure
	overdue   error // set if the member is a straggler
	stack     string
	took      time.Duration
	err       error // nil or a *phases.Error
}

// do makes the call. limit ends when its time is up, or when the wave is cut
// short. The call then ends soon, whatever the member does.
func (c *call) do(limit context.Context) error {
	if starts(c.Verb) {
		c.err = c.end(c.start(limit))
	} else {
		c.err = c.end(c.stop(limit))
	}
	if c.overdue != nil {
		c.member.stragglers.Add(1)
		c.wave.replies.retain()
		go c.reportLate()
	}
	return c.err
}

// stop sends Stop, Pause or Destroy, and returns all that went wrong with it.
func (c *call) stop(limit context.Context) error {
	if errors.Is(context.Cause(c.wave.pass.op.halted), ErrAborted) {
		c.sendAborted()
	} else if !c.awaitStopped(limit) {
		c.abandonRun(errOutOfTime)
	}
	err := join(c.takeReplies(), c.actorFaults())
	if c.overdue != nil {
		err = join(c.overdue, join(err, c.member.faults.take()))
	}
	return join(err, c.member.takeLost())
}

// awaitStopped sends the request, and reports whether Stopped came in time.
//
// If not, the member is a straggler. It is named and its stacks are taken, and
// only then are its contexts cancelled. The wave goes on without it, and its
// reply is reported whenever it comes.
//
// If it was actors that held the call up, only those that are stuck are
// abandoned. The request is then sent once more, so that the rest get their hooks.
func (c *call) awaitStopped(limit context.Context) bool {
	op := c.wave.pass.op
	var ctx *deadline // of the latest request
	defer func() { ctx.cancel(context.Canceled) }()
	return engine.TimedStop{
		Attempt: func() bool {
			if ctx == nil {
				ctx = c.requestStop()
				return c.await(limit)
			}
			c.timeout = op.budget.allowStop(c.wave.Timeout)
			ctx = c.requestStop()
			return c.awaitAgain(c.timeout)
		},
		Group: func() engine.Group {
			if c.timeout == noTime { // no actor held it up, and a search for each such call would overrun the budget
				return nil
			}
			return c.actorGroup()
		},
		Overdue: func(stuck []*engine.Cell, first bool) (again bool) {
			again = first && len(stuck) > 0 && op.halted.Err() == nil && !op.budget.spent()
			c.blame(stuck, again)
			ctx.cancel(context.DeadlineExceeded)
			return again
		},
	}.Run(errOutOfTime)
}

// requestStop sends the request, and returns its context.
func (c *call) requestStop() *deadline {
	ctx := c.newDeadline()
	if c.wave.pass.op.halted.Err() != nil { // no one will wait, so the component is to keep its own time
		ctx.cancel(context.DeadlineExceeded)
	}
	c.request(c.message(ctx, c.wave.Verb))
	return ctx
}

// await waits until every request is answered, and reports whether that came before limit ended.
func (c *call) await(limit context.Context) bool {
	for c.awaited > 0 {
		var err error
		select {
		case err = <-c.received:
		case <-limit.Done():
			if len(c.received) == 0 {
				return false
			}
			err = <-c.received // a reply that is just in time counts
		}
		c.awaited, c.replied = c.awaited-1, join(c.replied, err)
	}
	return true
}

// awaitAgain gives the call another timeout, which only a halt cuts short.
func (c *call) awaitAgain(timeout time.Duration) bool {
	limit, cancel := context.WithTimeout(c.wave.pass.op.halted, timeout)
	defer cancel()
	c.timeout = timeout
	return c.await(limit)
}

// sendAborted sends the request with a context that is done, and waits for nothing.
func (c *call) sendAborted() {
	ctx := c.newDeadline()
	ctx.cancel(context.Canceled)
	tell(c.member.pid, c.message(ctx, c.wave.Verb))
	c.abandonRun(errStopping)
}

// abandonRun cancels every context of a run that was to end, and makes dead
// letters of its actors' messages. A pause kills nothing that it only meant to suspend.
func (c *call) abandonRun(reason error) {
	if r := c.target(); r != nil && c.ends() {
		r.cell.Abandon(reason)
	}
}

// reportLate waits until a straggler has replied, and what was abandoned with it
// has returned. Only then may the member start again.
func (c *call) reportLate() {
	m := c.member
	c.await(context.Background())
	c.wave.replies.release()
	if c.peers == nil {
		c.endPause()
	}
	_ = m.changed.Until(context.Background(), func() bool { return !m.host.HasAbandoned() })
	err := guard.Failure(c.takeReplies(), true)
	if c.ends() {
		if starts(c.Verb) { // no call waited for its undoing
			err = join(err, c.actorFaults())
		}
		err = join(err, m.faults.take())
	}
	if c.Verb != verbReap {
		c.wave.emit(phases.LateReply{Call: &c.Call, Took: time.Since(c.Began), Err: err})
	}
	m.stragglers.Add(-1)
	m.changed.Notify()
}

// end emits the call's last event, if it is open, and returns err as a *phases.Error.
func (c *call) end(err error) error {
	if err != nil {
		e := c.member.errorOf(c.Verb, err)
		if c.wave.Phase != plan.Outside {
			e.Phase, e.Label = c.wave.Phase, c.wave.Label
		}
		if e.Straggler = c.overdue != nil; c.stack != "" {
			e.Stack = c.stack
		}
		err = e
	}
	if c.open.Swap(false) {
		c.took = time.Since(c.Began)
		c.wave.emit(phases.CallEnded{Call: &c.Call, Took: c.took, Err: err, Actors: c.actorReport()})
	}
	return err
}
