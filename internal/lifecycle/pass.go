package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
)

// verbReap is the verb of a [reap] request. Such calls have no events.
const verbReap phases.Verb = "check"

// starts reports whether a verb brings a component up. Such a call can be
// abandoned, and its failure ends the pass.
func starts(v phases.Verb) bool {
	return v == phases.VerbInit || v == phases.VerbAfterInit || v == phases.VerbStart || v == phases.VerbResume
}

type stage = plan.Stage[*member]

// A pass is one plan being carried out, with one verb. A close, for instance,
// is a pass that stops and then one that destroys.
type pass struct {
	op     *operation
	verb   phases.Verb
	stages []stage
	wanted func(*member) bool // those among the plan's members that it may ask

	ctx      context.Context // of a pass that starts: its end abandons the starts
	undo     []*call         // the starts that failed, and left something to bring down
	forDrain bool            // it is a [reviver]'s, and starts members only so that others can drain
	reviver  *reviver        // of a stop that has paused members
}

// run sends each stage to its phase's supervisor as a wave, and waits for it.
func (p *pass) run() error {
	var errs []error
	for i, s := range p.stages {
		if !p.over() && (p.reviver != nil || p.touches(s)) {
			errs = append(errs, ask[*waveEnded](p.op.lifecycle.supervisorOf(s.Phase), newWave(p, i)).err)
		}
		if starts(p.verb) && errors.Join(errs...) != nil {
			break
		}
	}
	return errors.Join(errs...)
}

// over reports whether the remaining steps are to be left out. A close sends
// its requests even when it can no longer wait for the replies.
func (p *pass) over() bool {
	if starts(p.verb) {
		return p.ctx.Err() != nil || p.op.halted.Err() != nil
	}
	return p.op.halted.Err() != nil && p.op.event.Kind != phases.KindClose
}

// concerns reports whether the pass has anything to ask of m.
func (p *pass) concerns(m *member) bool {
	if !p.wanted(m) {
		return false
	}
	switch p.verb {
	case phases.VerbStart:
		return !m.Resource && !m.isUp()
	case phases.VerbPause:
		return m.needsStop() && (!m.isSuspended() || m.isRevoked())
	case phases.VerbStop:
		return m.needsStop()
	}
	return true
}

func (p *pass) touches(s stage) bool {
	return slices.ContainsFunc(s.Steps, func(step plan.Step[*member]) bool { return p.concerns(step.Member) })
}

// runStarts carries out a pass that starts. Its first failure, or the end of
// ctx, ends it. The starts that this leaves half done are undone, latest first.
func (p *pass) runStarts(ctx context.Context) error {
	p.ctx = ctx
	err := p.run()
	if err == nil && p.over() && (p.verb != phases.VerbStart || slices.ContainsFunc(p.stages, p.touches)) {
		cause := causeOf(ctx)
		if cause == nil {
			cause = causeOf(p.op.halted)
		}
		err = fmt.Errorf("%s: %w", p.verb, cause)
	}
	for _, c := range slices.Backward(p.undo) {
		undo := &pass{op: p.op, verb: undoing(c.Verb), wanted: func(m *member) bool { return m == c.member }}
		undo.stages = p.op.lifecycle.planStop([]*member{c.member}, undo.wanted)
		err = join(err, undo.run())
	}
	return err
}

// undoing returns the verb that undoes one that starts, or "" if none is needed.
func undoing(v phases.Verb) phases.Verb {
	return map[phases.Verb]phases.Verb{
		phases.VerbInit: phases.VerbDestroy, phases.VerbStart: phases.VerbStop, phases.VerbResume: phases.VerbPause,
	}[v]
}

// planStop plans for those of the members that are live, by their ranks.
func (l *Lifecycle) planStop(members []*member, live func(*member) bool) []stage {
	return plan.Stop(inStartOrder(filter(members, live)), live, l.config.serial)
}

// initialise calls the members' Init, dependencies first, and then their AfterInit.
func (op *operation) initialise(members []*member) error {
	if !slices.ContainsFunc(members, func(m *member) bool { return m.Init != nil || m.AfterInit != nil }) {
		return nil
	}
	first := &pass{op: op, verb: phases.VerbInit, stages: plan.Sequence(plan.DependenciesFirst(members)),
		wanted: func(m *member) bool { return m.component.is(uninitialised) }}
	if err := first.runStarts(op.ctx); err != nil {
		return err
	}
	second := &pass{op: op, verb: phases.VerbAfterInit, stages: plan.Sequence(members),
		wanted: func(m *member) bool { return m.AfterInit != nil }}
	return second.runStarts(op.ctx)
}

// start starts or resumes the roots and what they need, as far as those are
// wanted and not running. A member that is held is parked instead.
func (op *operation) start(roots []*member, wanted func(*member) bool) error {
	p := &pass{op: op, verb: phases.VerbStart, stages: plan.Start(roots, op.lifecycle.config.concurrent), wanted: wanted}
	var selfEnding []*member
	for _, s := range p.stages {
		for _, step := range s.Steps {
			if m := step.Member; m.IsRunning != nil && m.isUp() && wanted(m) {
				selfEnding = append(selfEnding, m)
			} else if m.rootActor != nil && !m.needsStop() && wanted(m) {
				m.rootActor.Reopen() // those that start before it may send to it, as at a first start
			}
		}
	}
	reaping := &pass{op: op, verb: verbReap, stages: plan.Sequence(selfEnding), wanted: anyone}
	return join(reaping.run(), p.runStarts(op.ctx))
}

// pause pauses and parks those of the members that are running and pauseable.
func (op *operation) pause(members []*member) error {
	among := op.lifecycle.registry.among(members)
	p := &pass{op: op, verb: phases.VerbPause, wanted: func(m *member) bool { return m.Pauseable && among(m) }}
	p.stages = op.lifecycle.planStop(members, p.concerns)
	if op.event.Kind == phases.KindPause { // else it is part of a stop, which has counted its calls
		p.countCalls(members)
	}
	return p.run()
}

// stop stops the members. If one that is paused has work left, the parked members
// that stop after it are started first. Any of those that is not among the
// members stays running and parked.
func (op *operation) stop(members []*member) error {
	l, closing := op.lifecycle, op.event.Kind == phases.KindClose
	p := &pass{op: op, verb: phases.VerbStop, wanted: l.registry.among(members)}
	planned := members
	if slices.ContainsFunc(members, func(m *member) bool { return m.isSuspended() || m.isParked() }) {
		planned, p.reviver = l.registry.all(), newReviver(p)
	}
	p.stages = l.planStop(planned, func(m *member) bool { return m.needsStop() || m.isParked() })
	p.countCalls(members)
	return countingLosses(members, phases.VerbStop, func() error {
		// Nothing that stops earlier is to wait on an actor that will take no more messages.
		for _, m := range members {
			if m.strictlyHeld() && (m.needsStop() || closing) {
				m.discardMessages(errStrict)
			} else if closing && !m.needsStop() && !m.isParked() {
				m.discardMessages(errUnstarted)
			}
		}
		if p.reviver == nil {
			return p.run()
		}
		p.reviver.reserveTime(members)
		p.reviver.reviveForMessages()
		err := p.run()
		return errors.Join(p.reviver.err, err)
	})
}

var errUnstarted = errors.New("the runtime closed before it was started")

// destroy calls the members' Destroy in the reverse of Init's order. Messages for
// an actor that never started become dead letters.
func (op *operation) destroy(members []*member) error {
	return countingLosses(members, phases.VerbDestroy, func() (err error) {
		for _, m := range members {
			if m.rootActor != nil {
				m.rootActor.Abandon(errUnstarted)
			}
		}
		if owed := filter(members, (*member).needsDestroy); len(owed) > 0 {
			op.lifecycle.spawn(owed) // a Closer is destroyed even if nothing was ever started
			order := filter(plan.DependenciesFirst(members), op.lifecycle.registry.among(owed))
			slices.Reverse(order)
			err = (&pass{op: op, verb: phases.VerbDestroy, stages: plan.Sequence(order), wanted: anyone}).run()
		}
		for _, m := range members {
			if r := live(m.component.initRun.Load()); r != nil { // a straggler's, which got no Destroy
				r.cell.Abandon(errStopping)
			}
			m.host.End()
		}
		return err
	})
}

// countCalls tells the budget how many calls are to come.
func (p *pass) countCalls(members []*member) {
	kind, calls := p.op.event.Kind, int64(0)
	for _, m := range members {
		if p.concerns(m) {
			calls++
		}
		if (kind == phases.KindClose || kind == phases.KindRemove) && m.needsDestroy() {
			calls++
		}
	}
	p.op.budget.calls.Store(calls)
}

// countingLosses adds to do's error the dead letters that no call has reported.
func countingLosses(members []*member, verb phases.Verb, do func() error) error {
	for _, m := range members {
		m.inStop.Store(true)
	}
	errs := []error{do()}
	for _, m := range members {
		m.inStop.Store(false)
		if lost := m.takeLost(); lost != nil {
			errs = append(errs, m.errorOf(verb, lost))
		}
	}
	return errors.Join(errs...)
}
