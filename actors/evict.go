package actors

import (
	"context"
	"errors"
	"time"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/restart"
	"github.com/curtain/curtain/phases/scope"
)

// An eviction is a request that a member leave, with its messages.
type eviction[M any] struct {
	forward proxy.Forward[M]
	err     error // the save's; set before the member's key is free
}

// evict runs on the member's turn.
func (n *node[M]) evict(e *eviction[M]) {
	r := n.more()
	if n.box.HasEnded() || r.eviction != nil {
		return
	}
	r.eviction, n.leaving = e, true
	n.Interrupt(scope.ErrStopping)
	n.leaveAfterPipes(1, time.Now().Add(n.box.Host().Timeout()))
}

// leaveAfterPipes saves and ends the member once the results of its pipes have
// been handled, or at the deadline. Meanwhile its other messages are set aside.
func (n *node[M]) leaveAfterPipes(look int, deadline time.Time) {
	if n.box.HasEnded() {
		return
	}
	serving := n.box.State() == engine.Running && !n.box.Paused()
	if serving && n.hasPiped() && (n.box.HasTasks() || n.box.Waiting() > 0) && time.Now().Before(deadline) {
		time.AfterFunc(restart.Backoff(look, minBackoff/10, 10*minBackoff), func() {
			n.box.Do(func() { n.leaveAfterPipes(look+1, deadline) })
		})
		return
	}
	if !n.more().unsaved { // else the next try of its save goes on from here
		n.passivate()
	}
}

var errMoved = errors.New("its key has moved")

func (n *node[M]) finishEviction(unsaved error) {
	e := n.more().eviction
	for _, waiting := range n.box.Surrender() {
		ctx, call := context.Background(), (*proxy.Call)(nil)
		if meta := waiting.Meta; meta.HasSource() {
			continue
		} else if meta != nil {
			if ctx = meta.Trace.Into(ctx); meta.Request != nil {
				call, _ = meta.Request.Listener().(*proxy.Call)
			}
		}
		e.forward(ctx, call, waiting.Msg)
	}
	e.err = unsaved
	n.box.Finish(errMoved)
}

// abandonTimers reports the one-shot timers, which cannot follow the key.
func (n *node[M]) abandonTimers() {
	for _, msg := range n.box.OneShots() {
		n.box.DeadLetter(msg, engine.Stopped(errMoved))
	}
	n.box.CancelTimers()
}
