package lifecycle

import (
	"errors"
	"slices"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
)

// A reviver belongs to a stop of a runtime that is paused. A paused member with
// work left may need the members that stop after it, so the reviver starts those
// again first. It works on the goroutine of the wave under way.
type reviver struct {
	stop *pass
	err  error // of the start that failed

	seen     map[*member]bool             // started for a drain, or past their turn
	followed map[*plan.Step[*member]]bool // the steps whose successors have been seen
	allSeen  int                          // how many stages at the end of the plan have been seen whole
	problem  error                        // why not everything could be started
	reserved map[*member]bool             // counted among the budget's calls until their turn
}

func newReviver(stop *pass) *reviver {
	return &reviver{stop: stop, seen: map[*member]bool{}, followed: map[*plan.Step[*member]]bool{}, reserved: map[*member]bool{}}
}

// reserveTime counts a call for each actor that a hold has kept from starting.
// Until its turn such an actor may get a message, and must then be started and
// stopped, so no step before it may use the whole budget.
func (v *reviver) reserveTime(members []*member) {
	for _, m := range members {
		if m.isPaused() && !m.needsStop() {
			v.reserved[m] = true
			v.stop.op.budget.calls.Add(1)
		}
	}
}

// reviveForMessages revives for each paused actor that has messages. That cannot wait
// for the actor's turn: a member that stops before it may be waiting for its reply.
func (v *reviver) reviveForMessages() {
	for stage, s := range v.stop.stages {
		for step := range s.Steps {
			v.reviveIf(stage, step, (*member).hasMessages)
		}
	}
}

// reviveForTurn revives for a step whose turn has come. Nothing starts its member after this.
func (v *reviver) reviveForTurn(stage, step int) {
	v.reviveIf(stage, step, (*member).hasWorkLeft)
	v.unseen(v.peersAt(stage, step)...)
	if m := v.stop.stages[stage].Steps[step].Member; v.reserved[m] {
		delete(v.reserved, m)
		v.stop.op.budget.calls.Add(-1)
	}
}

// reviveIf starts what stops after a step, if its member or one of its peers is paused and in need.
func (v *reviver) reviveIf(stage, step int, inNeed func(*member) bool) {
	if s := v.stop.stages[stage].Steps[step]; s.Peers == nil && s.Member.rootActor != nil {
		return // the first of its drain group answers for it
	}
	peers := v.peersAt(stage, step)
	needy := filter(peers, func(m *member) bool { return v.stop.wanted(m) && m.isPaused() && !m.strictlyHeld() && inNeed(m) })
	if len(needy) == 0 {
		return
	}
	needed := v.after(stage, step)
	if slices.ContainsFunc(needy, (*member).hasMessages) {
		needed = append(needed, v.unseen(peers...)...)
	}
	if v.problem == nil {
		v.problem = v.start(needed)
	}
	for _, m := range needy {
		if v.problem != nil && m.isPaused() {
			m.discardMessages(v.problem)
		}
	}
}

// peersAt returns the drain group of which a step is the first, or just its member.
func (v *reviver) peersAt(stage, step int) []*member {
	steps := v.stop.stages[stage].Steps
	if steps[step].Peers == nil {
		return []*member{steps[step].Member}
	}
	members := make([]*member, len(steps[step].Peers))
	for i, peer := range steps[step].Peers {
		members[i] = steps[peer].Member
	}
	return members
}

// unseen returns those of the members that have not been seen, and marks them as seen.
func (v *reviver) unseen(members ...*member) (fresh []*member) {
	for _, m := range members {
		if !v.seen[m] {
			v.seen[m], fresh = true, append(fresh, m)
		}
	}
	return fresh
}

// after returns the unseen members that stop after a step: its successors, and those of all later stages.
func (v *reviver) after(stage, step int) (members []*member) {
	stages := v.stop.stages
	steps := stages[stage].Steps
	for queue := slices.Clone(steps[step].Next); len(queue) > 0; queue = queue[1:] {
		if next := &steps[queue[0]]; !v.followed[next] {
			v.followed[next] = true
			members, queue = append(members, v.unseen(next.Member)...), append(queue, next.Next...)
		}
	}
	for ; v.allSeen < len(stages)-stage-1; v.allSeen++ {
		for _, later := range stages[len(stages)-1-v.allSeen].Steps {
			members = append(members, v.unseen(later.Member)...)
		}
	}
	return members
}

// start starts those of the members that a pause has stopped or suspended, and says why if it cannot.
func (v *reviver) start(members []*member) error {
	op := v.stop.op
	members = filter(members, func(m *member) bool { return !m.Func && (m.isParked() || m.isPaused()) })
	if slices.ContainsFunc(members, (*member).strictlyHeld) {
		return errStrict
	}
	for _, m := range members {
		if !m.needsStop() || !v.stop.wanted(m) { // one more to stop, or to pause again
			op.budget.calls.Add(1)
		}
	}
	slices.SortFunc(members, byAddition)
	l := op.lifecycle
	start := &pass{op: op, verb: phases.VerbStart, stages: plan.Start(members, l.config.concurrent), wanted: l.registry.among(members), forDrain: true}
	if v.err = start.runStarts(op.halted); v.err != nil {
		return errors.New("what it needs could not be started again")
	}
	return nil
}

// isPaused reports whether m is suspended, or is an actor that a hold has kept from starting.
func (m *member) isPaused() bool {
	return m.isSuspended() || !m.needsStop() && m.isParked() && m.rootActor != nil
}

func (m *member) hasMessages() bool {
	root := m.actors()
	return root != nil && root.Any(func(c *engine.Cell) bool { return c.Waiting() > 0 })
}

// hasWorkLeft reports whether a paused member has messages, a stop hook or a Stop of its own to come.
func (m *member) hasWorkLeft() bool {
	if !m.isSuspended() {
		return m.hasMessages()
	}
	return m.Pause != nil || m.hasMessages() || m.actors().Any(func(c *engine.Cell) bool { return c.HasHook(engine.HookStop) })
}
