package lifecycle

import (
	"context"
	"strings"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
)

// A tree is the addresses of a lifecycle's supervisors. It is empty until a
// member needs an actor, so a runtime that is never used leaves nothing in
// Proto.Actor's registry.
type tree struct {
	supervisors map[phases.Phase]*actor.PID // the root is that of plan.Outside
	ended       <-chan struct{}             // the root's
	unclaim     func()
}

// supervisorOf returns a phase's supervisor, which is spawned at the first need.
func (l *Lifecycle) supervisorOf(phase phases.Phase) *actor.PID {
	t := &l.tree
	if t.supervisors == nil {
		root := newSupervisor(context.Background(), l, plan.Outside)
		pid := engine.Core().Root.SpawnPrefix(new(spawner).propsOf(root, &root.mailbox), "lifecycle")
		t.supervisors, t.ended, t.unclaim = map[phases.Phase]*actor.PID{plan.Outside: pid}, root.ended, l.engine.Claim(l.undelivered)
	}
	if t.supervisors[phase] == nil {
		t.supervisors[phase] = ask[*actor.PID](t.supervisors[plan.Outside], &addPhase{phase})
	}
	return t.supervisors[phase]
}

// spawn gives an actor to each of the members that has none.
func (l *Lifecycle) spawn(members []*member) {
	byPhase := map[phases.Phase][]*member{}
	for _, m := range members {
		if m.pid == nil {
			byPhase[m.Phase] = append(byPhase[m.Phase], m)
		}
	}
	var adoptions sync.WaitGroup
	for phase, group := range byPhase {
		supervisor := l.supervisorOf(phase)
		l.together(&adoptions, func() { ask[done](supervisor, &adopt{group}) })
	}
	adoptions.Wait()
}

// together is wg.Go, on a goroutine of the pool.
func (l *Lifecycle) together(wg *sync.WaitGroup, job func()) {
	wg.Add(1)
	l.pool.Go(func() {
		defer wg.Done()
		job()
	})
}

// dismiss ends the actor of a member that has been removed.
func (l *Lifecycle) dismiss(m *member) {
	if m.pid != nil && ask[bool](m.supervisor.Load(), &dismiss{m}) {
		delete(l.tree.supervisors, m.Phase)
	}
}

// retireTree ends every context and every actor. When it returns, the
// supervisors have acted on each failure that was reported before. If wait is
// set, the actors have also ended, which a straggler's cannot until it returns.
func (l *Lifecycle) retireTree(wait bool) {
	t := &l.tree
	if t.supervisors == nil {
		return
	}
	var retirements sync.WaitGroup
	for phase, pid := range t.supervisors {
		if phase != plan.Outside {
			l.together(&retirements, func() { ask[done](pid, &retire{}) })
		}
	}
	retirements.Wait()
	ask[done](t.supervisors[plan.Outside], &retire{})
	if wait {
		<-t.ended
	}
	t.unclaim()
}

// undelivered is told of a message for the PID of a typed actor that has ended.
func (l *Lifecycle) undelivered(path string, msg any) {
	component, _, _ := strings.Cut(path, "/")
	l.events.Emit(phases.DeadLetter{Component: component, Path: path, Message: msg, Reason: engine.ErrStopped})
}
