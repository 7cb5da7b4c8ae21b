package engine

import "time"

// A State is where a cell stands in its life.
//
//	Unstarted ── Starting ── Running ── Suspended
//	                │           │
//	             Waking ─── Restarting ── BackingOff, Retrying or Dormant, and then Waking
//
// Any of those leads to Stopping, Ended or Abandoned, from which the only way
// back is [Cell.Reopen].
type State uint32

// The states. In all before Stopping a cell accepts messages, and keeps those
// that it cannot handle yet.
const (
	// Running handles messages, unless the cell is paused.
	Running State = iota
	// Unstarted waits for its owner to start it.
	Unstarted
	// Starting is in its start hook. A host is in Init, AfterInit, Start or Resume.
	Starting
	// Suspended has been paused, so its timers and its idle time stand still.
	// It is woken before its next message.
	Suspended
	// Waking has no instance, and gets one on its next turn.
	Waking
	// Dormant has no instance, and gets one when it has a message.
	Dormant
	// BackingOff waits for the time of its restart. A drain does not wait for that.
	BackingOff
	// Retrying waits to try a failed start or save again. A drain waits too,
	// since trying at once would only fail again, and lose work.
	Retrying
	// Restarting is ending its instance, so no child or task may be added.
	Restarting
	// Stopping accepts no message, child or task. Only its stop hook is left.
	Stopping
	// Ended is over.
	Ended
	// Abandoned was ended while its code was running, or before its stop hook.
	// No drain waits for it, and its component cannot start until it is done.
	Abandoned
)

// State returns c's state.
func (c *Cell) State() State { return State(c.state.Load()) }

// HasEnded reports whether c is [Ended] or [Abandoned].
func (c *Cell) HasEnded() bool { return c.State() >= Ended }

// Enter changes c's state, and wakes it if that gives it work. A cell that is
// stopping or has ended stays so.
func (c *Cell) Enter(s State) {
	c.mu.Lock()
	defer c.commit()
	if !c.HasEnded() {
		c.transition(s)
	}
}

// EnterFor enters [BackingOff] or [Retrying], and after d goes on to [Waking].
func (c *Cell) EnterFor(s State, d time.Duration) {
	c.mu.Lock()
	defer c.commit()
	if c.State() < Stopping {
		c.transition(s)
		c.setAlarm(d)
	}
}

// transition is the only code that changes a cell's state. It needs the lock.
func (c *Cell) transition(to State) {
	from := c.State()
	reopens := from >= Ended && to == Unstarted
	if from == to || from >= Stopping && to < from && !reopens {
		return
	}
	c.state.Store(uint32(to))
	if c.IsHost() {
		if to == Starting {
			c.Host().starts.Add(1)
		} else if from == Starting {
			c.Host().starts.Add(-1)
		}
		return
	}
	if from == Suspended || to == Suspended {
		c.setClocksRunning(from == Suspended)
	}
	if r := c.rare.Load(); from == Unstarted && r != nil && r.idleTimeout > 0 {
		c.noteWork()
	}
	c.stopAlarm()
	if to == Running || to == Dormant {
		c.watchIdleness()
	}
	if p := c.Pausing(); p != nil && to == Running {
		p.woken.Store(true)
	}
}

// An alarm ends a state that has a time limit: a back-off, idleness, or
// the wait to be added to a runtime.
type alarm struct {
	timer *time.Timer
	at    time.Duration
	set   bool
}

// setAlarm needs the lock.
func (c *Cell) setAlarm(d time.Duration) {
	a := &c.more().alarm
	a.at, a.set = now()+d, true
	if a.timer == nil {
		a.timer = time.AfterFunc(d, c.ring)
	} else {
		a.timer.Reset(d)
	}
}

// stopAlarm needs the lock.
func (c *Cell) stopAlarm() {
	if r := c.rare.Load(); r != nil && r.alarm.set {
		r.alarm.set = false
		r.alarm.timer.Stop()
	}
}

func (c *Cell) ring() {
	c.mu.Lock()
	defer c.commit()
	r := c.more()
	if !r.alarm.set || now()-r.alarm.at < 0 { // it was stopped or set anew just too late
		return
	}
	r.alarm.set = false
	switch c.State() {
	case BackingOff, Retrying:
		c.transition(Waking)
	case Unstarted:
		r.jobs = append(r.jobs, c.warnOfNoHost)
	default:
		r.jobs = append(r.jobs, c.CheckIdleness)
	}
}
