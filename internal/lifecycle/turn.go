package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// This file has what a wave's own goroutine does before and after each call. It
// is where the members' standings change.

// takeTurn decides what a member is asked, now that its turn has come, and
// reports whether it is asked anything.
func (w *wave) takeTurn(c *call) bool {
	p, m := w.pass, c.member
	if p.reviver != nil && !p.over() {
		p.reviver.reviveForTurn(w.index, c.step)
	}
	if p.over() || starts(w.Verb) && len(w.failed) > 0 {
		return false
	}
	if !p.concerns(m) {
		w.beginGroup(c, w.Timeout) // its peers may be concerned
		return false
	}
	switch w.Verb {
	case phases.VerbInit, phases.VerbAfterInit:
		c.Verb = w.Verb
	case phases.VerbStart:
		return w.prepareStart(c)
	case verbReap:
		c.Verb, c.run = w.Verb, m.component.run.Load()
	case phases.VerbDestroy:
		p.op.budget.calls.Add(-1)
		c.Verb = w.Verb
		return m.stragglers.Load() == 0 || !m.busy() // a straggler that is still running gets none
	case phases.VerbPause, phases.VerbStop:
		p.op.budget.calls.Add(-1)
		w.prepareStop(c)
		if w.Verb == phases.VerbPause {
			m.park()
		}
		if m.isRevoked() {
			m.discardMessages(errStrict) // or its stop would drain it
		}
		if c.Verb == phases.VerbPause {
			m.standing.Store(suspended)
		} else {
			m.standing.Store(down)
		}
	}
	return true
}

// prepareStop chooses between stop and pause. A call is named after the method that it leads to.
func (w *wave) prepareStop(c *call) {
	if m := c.member; c.run == nil {
		c.Verb, c.run = w.Verb, m.component.run.Load()
		if !m.suspendable() || m.isRevoked() {
			c.Verb = phases.VerbStop
		}
	}
}

func (w *wave) prepareStart(c *call) bool {
	m := c.member
	if m.held() && !w.pass.forDrain {
		m.park()
		return false
	}
	c.Verb = phases.VerbStart
	if m.isSuspended() {
		c.Verb = phases.VerbResume
	}
	if err := w.awaitQuiet(m); err != nil {
		w.begin(c, w.Timeout)
		c.err = c.end(err)
		w.failed = append(w.failed, c)
		return false
	}
	for _, dep := range m.deps {
		if dep.Manual && !dep.Resource && !dep.needsStop() && !dep.isParked() {
			w.emit(phases.IdleDependency{Component: m.Name, Dependency: dep.Name})
		}
	}
	return true
}

// awaitQuiet gives a straggler its phase's timeout once more, as two copies must never run at once.
func (w *wave) awaitQuiet(m *member) error {
	if m.quiet() {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.pass.ctx, w.pass.op.budget.allow(m.Timeout(), false))
	defer cancel()
	if err := m.changed.Until(ctx, m.quiet); err != nil {
		return fmt.Errorf("it is still stopping: %w", err)
	}
	return nil
}

// announceStarts lets [member.StartsAfter] see whom a concurrent wave is to start, until it is withdrawn.
func (w *wave) announceStarts() (withdraw func()) {
	for i := range w.calls {
		if c := &w.calls[i]; w.pass.concerns(c.member) && (w.pass.forDrain || !c.member.held()) {
			c.member.dueStart.Store(c)
		}
	}
	return func() {
		for i := range w.calls {
			w.calls[i].member.dueStart.Store(nil)
		}
	}
}

// beginGroup begins the drain or pause group of which a call is the first, if any. Its
// actors drain or pause as one, so all its calls begin now, although they are sent one by one.
func (w *wave) beginGroup(leader *call, timeout time.Duration) {
	var peers []*call
	var roots []*engine.Cell
	for _, step := range w.stage.Steps[leader.step].Peers {
		c := &w.calls[step]
		if c.run == nil && !w.pass.concerns(c.member) {
			continue
		}
		if w.prepareStop(c); c.Verb == w.Verb { // else a strict hold has made its pause a stop
			w.begin(c, timeout)
			peers, roots = append(peers, c), append(roots, &c.run.cell)
		}
	}
	if peers == nil {
		return
	}
	w.awaitSpans() // from here on the actors work as part of their calls
	var group engine.Group = engine.NewDrain(errStopping)
	if w.Verb == phases.VerbPause {
		group = engine.NewPause()
	}
	for i, c := range peers {
		c.peers, c.group = peers[i:], group
	}
	group.Time(roots)
	group.Begin(roots...)
	if w.pass.reviver != nil {
		w.pass.reviver.reviveForTurn(w.index, leader.step) // for messages that came just before the drain began
	}
}

// finishTurn records what a call has left.
func (w *wave) finishTurn(c *call) {
	m := c.member
	if c.err != nil {
		w.failed = append(w.failed, c)
	}
	switch {
	case w.Verb == phases.VerbStart:
		w.finishStart(c)
	case w.Verb != phases.VerbPause && w.Verb != verbReap:
	case c.run.endedByItself(): // so no resume is to bring it back
		m.standing.Store(down)
		m.parked.Store(false)
	case c.Verb == phases.VerbStop && m.rootActor != nil:
		m.rootActor.Reopen() // a strict hold has stopped it, and it keeps messages as a paused actor does
	}
}

func (w *wave) finishStart(c *call) {
	m := c.member
	if c.heldBack {
		m.park()
	}
	switch {
	case c.err == nil && c.abandoned == nil && !c.heldBack:
		m.takeRank()
		m.standing.Store(up)
		m.parked.Store(w.pass.forDrain)
	case c.overdue != nil: // its undoing waits in its mailbox
	case m.component.is(running) || c.Verb == phases.VerbStart && m.liveRun() != nil:
		m.standing.Store(broken)
		w.pass.undo = append(w.pass.undo, c)
	}
}
