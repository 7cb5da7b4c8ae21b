package lifecycle

import (
	"context"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/internal/restart"
	"github.com/curtain/curtain/phases"
)

// The messages that a supervisor takes, besides a *wave.
type (
	// addPhase has the root spawn a phase's supervisor. It is answered with the PID.
	addPhase struct{ phase phases.Phase }
	// adopt has it spawn the members' actors. It is answered with done.
	adopt struct{ members []*member }
	// dismiss has it end a member's actor. It is answered with whether the
	// supervisor has retired too, as the last member of its phase is gone.
	dismiss struct{ member *member }
	// retire has it cancel its context, and end with its children. It is answered with done.
	retire struct{}

	// waveEnded comes from a wave's goroutine, and is passed on to whoever sent the wave.
	waveEnded struct {
		sender *actor.PID
		err    error
	}
	// strictHold says that such a hold has been set. It is answered with done, once it is in force.
	strictHold struct{}

	// failure says that a member failed while it ran, or could not be restarted.
	failure struct {
		member     *member
		generation int64
		err        *phases.Error
		fatal      bool       // no restart can mend it
		due        restartSet // those whom a restart that failed left down
	}
	// scheduleRestart says that those whom a member's failure takes down have stopped.
	scheduleRestart struct {
		member  *member
		due     restartSet
		backoff time.Duration
		trigger string
	}
	// backoffOver comes from the timer that scheduleRestart set.
	backoffOver struct{ *scheduleRestart }

	done struct{}
)

// A supervisor is the actor above one phase's components. The root is one too:
// its children are the resources, which are in no phase, and the other supervisors.
//
// Its Receive never blocks, and runs none of the user's code. So it hears of a
// failure or a strict hold even while a wave waits for a member that hangs.
type supervisor struct {
	lifecycle *Lifecycle
	phase     phases.Phase
	mailbox   mailbox
	ctx       context.Context // above those of its members' runs
	cancel    context.CancelCauseFunc
	ended     chan struct{} // closed when it and all beneath it have ended

	members map[*member]*record // with a nil record until a member fails
	spawner spawner
	spawned int64 // numbers its children, since a name may be used again before its last owner has ended
}

// A record is what a supervisor remembers of a member's failures.
type record struct {
	restart.Failures
	generation int64
	pending    *scheduleRestart
	timer      *time.Timer
}

func newSupervisor(parent context.Context, l *Lifecycle, phase phases.Phase) *supervisor {
	s := &supervisor{lifecycle: l, phase: phase, members: map[*member]*record{}, ended: make(chan struct{})}
	s.mailbox.neverBlocks, s.mailbox.queue.Pool = true, &l.pool
	s.ctx, s.cancel = context.WithCancelCause(parent)
	return s
}

// Receive is all that a supervisor does.
func (s *supervisor) Receive(ctx actor.Context) {
	switch msg := ctx.Message().(type) {
	case *wave:
		self, sender := ctx.Self(), ctx.Sender()
		s.lifecycle.pool.Go(func() { tell(self, &waveEnded{sender, msg.run()}) })
	case *waveEnded:
		ctx.Send(msg.sender, msg)
	case *strictHold:
		for m := range s.members {
			m.enforceStrictHold()
		}
		ctx.Respond(done{})

	case *failure:
		s.applyPolicy(msg)
	case *scheduleRestart:
		s.scheduleRestart(ctx.Self(), msg)
	case *backoffOver:
		if r := s.members[msg.member]; r != nil && r.pending == msg.scheduleRestart {
			r.pending = nil
			s.lifecycle.restartDue(msg.member, msg.due, msg.trigger)
		}

	case *addPhase:
		child := newSupervisor(s.ctx, s.lifecycle, msg.phase)
		ctx.Respond(s.spawn(ctx, msg.phase.String(), s.spawner.propsOf(child, &child.mailbox)))
	case *adopt:
		for _, m := range msg.members {
			s.members[m], m.component.parent = nil, s.ctx
			m.pid = s.spawn(ctx, m.Name, s.spawner.propsOf(&m.component, &m.component.mailbox))
			m.supervisor.Store(ctx.Self())
			ctx.Send(m.pid, resolve{})
		}
		ctx.Respond(done{})
	case *dismiss:
		s.forget(msg.member)
		ctx.Stop(msg.member.pid)
		empty := len(s.members) == 0 && s.phase != plan.Outside
		if empty {
			s.retire(ctx)
		}
		ctx.Respond(empty)
	case *retire:
		s.retire(ctx)
		ctx.Respond(done{})
	case *actor.Stopped:
		close(s.ended)
	}
}

func (s *supervisor) spawn(ctx actor.Context, name string, props *actor.Props) *actor.PID {
	s.spawned++
	pid, _ := ctx.SpawnNamed(props, name+"$"+strconv.FormatInt(s.spawned, 10)) // fails only for a name in use
	return pid
}

// forget lets a member's actor be stopped, and drops its record.
func (s *supervisor) forget(m *member) {
	if r := s.members[m]; r != nil && r.timer != nil {
		r.timer.Stop()
	}
	delete(s.members, m)
	m.component.mailbox.mayStop.Store(true)
}

// retire ends the supervisor. Proto.Actor stops its children first.
func (s *supervisor) retire(ctx actor.Context) {
	for m := range s.members {
		s.forget(m)
	}
	s.cancel(errStopping)
	s.mailbox.mayStop.Store(true)
	ctx.Stop(ctx.Self())
}

// applyPolicy decides what follows a failure. Stopping and starting are
// operations, so that they are traced, and take their turn with any others.
func (s *supervisor) applyPolicy(f *failure) {
	l, m := s.lifecycle, f.member
	action, backoff := phases.ActionEscalate, time.Duration(0)
	if m.Policy != nil && !f.fatal {
		action, backoff = s.recordOf(m, f.generation).Decide(*m.Policy)
	}
	l.events.Emit(phases.Failed{Component: m.Name, Path: m.Name, Err: f.err, Action: action, Backoff: backoff})
	trigger := "failure: " + f.err.Error()
	switch action {
	case phases.ActionRestart:
		l.stopForRestart(f, backoff, trigger)
	case phases.ActionStop:
		l.stopFailed(m, trigger)
	default:
		l.BeginClose(context.Background(), trigger, f.err)
	}
}

// recordOf returns a member's record. A stop for good ends its row of failures.
func (s *supervisor) recordOf(m *member, generation int64) *record {
	r, ours := s.members[m]
	if r == nil {
		r = &record{generation: generation}
	}
	if r.generation < generation {
		r.Failures, r.generation = restart.Failures{}, generation
	}
	if ours { // else it has been removed since it failed
		s.members[m] = r
	}
	return r
}

// scheduleRestart sets a timer, so that no operation waits out the back-off. It
// takes the place of a restart that is still pending for the same member.
func (s *supervisor) scheduleRestart(self *actor.PID, next *scheduleRestart) {
	r := s.members[next.member]
	if r == nil {
		return
	}
	if r.pending != nil {
		r.timer.Stop()
		next.due.merge(r.pending.due)
	}
	r.pending, r.timer = next, time.AfterFunc(next.backoff, func() { tell(self, &backoffOver{next}) })
}
