package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// retryTick is how soon a timer that a stopping or pausing team held back asks again.
const retryTick = 5 * time.Millisecond

// soonest is the least that a clock is set to. In a synctest bubble, setting two
// at once that are already due crashes Go 1.26's race detector.
const soonest = time.Nanosecond

// idleKey is the idle timeout's. No other key is empty.
const idleKey = ""

type timer struct {
	fire   func()
	period time.Duration // zero for once
	left   time.Duration // until it is due, while it stands still
	due    time.Time     // zero while it stands still
	clock  *time.Timer
}

// After has the actor that ctx belongs to receive msg once, after d. It
// replaces the timer with that key, whose message then never comes. Timers end
// with the instance, stand still in a pause, and do not keep a drain waiting.
func After[M any](ctx context.Context, key string, d time.Duration, msg M) error {
	return schedule(ctx, key, &timer{left: max(d, soonest)}, msg)
}

// Every is [After], again and again. Ticks that the actor is too busy for are
// skipped, and never pile up.
func Every[M any](ctx context.Context, key string, interval time.Duration, msg M) error {
	if interval <= 0 {
		return fmt.Errorf("timer %q: the interval must be positive, not %v", key, interval)
	}
	return schedule(ctx, key, &timer{left: interval, period: interval}, msg)
}

// Cancel ends the timer with that key, if there is one. Its message never comes.
func Cancel(ctx context.Context, key string) error {
	n, err := untypedOf(ctx)
	if err == nil && key != idleKey {
		n.setTimer(key, nil)
	}
	return err
}

func schedule[M any](ctx context.Context, key string, t *timer, msg M) error {
	n, err := nodeOf[M](ctx)
	if err == nil {
		err = ctx.Err()
	}
	if key == idleKey {
		err = errors.New("the key is empty")
	}
	if err != nil {
		return fmt.Errorf("timer %q: %w", key, err)
	}
	t.fire = func() {
		e := engine.Envelope[M]{Msg: msg}
		err := engine.Try(func() error { return n.behaviour.Receive(n.scope.Load(), msg) })
		if p, crashed := err.(*engine.Panic); crashed { //nolint:errorlint // an error that wraps one is another actor's panic
			n.Crashed(&e, p)
		} else if err != nil {
			n.rejected(&e, err)
		}
	}
	n.setTimer(key, t)
	return nil
}

func (n *node[M]) setTimer(key string, t *timer) {
	r := n.locked()
	defer r.mu.Unlock()
	if old := r.timers[key]; old != nil {
		old.clock.Stop()
		delete(r.timers, key)
	}
	if t == nil || n.box.Has(engine.Ended) {
		return
	}
	if r.timers == nil {
		r.timers = map[string]*timer{}
	}
	n.traits.Or(hasTimers)
	r.timers[key], t.due = t, time.Now().Add(t.left)
	t.clock = time.AfterFunc(t.left, func() { n.box.Do(func() { n.tick(key, t) }) })
	if r.frozen {
		t.clock.Stop()
		t.due = time.Time{}
	}
}

// tick runs on n's turn, where it can tell for certain whether t still stands.
func (n *node[M]) tick(key string, t *timer) {
	r := n.more()
	ifDue := func(do func()) bool {
		defer n.locked().mu.Unlock()
		due := r.timers[key] == t && !t.due.IsZero() && !t.due.After(time.Now())
		if due {
			do()
		}
		return due
	}
	if n.instance == nil || !ifDue(func() {}) {
		return
	}
	switch {
	case n.box.Tick(t.fire):
		ifDue(func() {
			if t.period == 0 {
				delete(r.timers, key)
				return
			}
			t.due = t.due.Add(time.Since(t.due).Truncate(t.period)).Add(t.period)
			t.clock.Reset(time.Until(t.due))
		})
	case n.box.InTeam():
		ifDue(func() { t.clock.Reset(retryTick) })
	default:
		n.freeze()
	}
}

// freeze stops the timers until the actor is next woken.
func (n *node[M]) freeze() {
	r := n.locked()
	r.frozen = true
	for _, t := range r.timers {
		if !t.due.IsZero() {
			t.clock.Stop()
			t.left, t.due = max(time.Until(t.due), soonest), time.Time{}
		}
	}
	r.mu.Unlock()
	n.box.Change(engine.Asleep, 0)
}

func (n *node[M]) thaw() {
	r := n.locked()
	defer r.mu.Unlock()
	r.frozen, r.lastMail = false, time.Now()
	for _, t := range r.timers {
		if t.due.IsZero() {
			t.due = time.Now().Add(t.left)
			t.clock.Reset(t.left)
		}
	}
}

func (n *node[M]) stopTimers() {
	r := n.locked()
	defer r.mu.Unlock()
	for _, t := range r.timers {
		t.clock.Stop()
	}
	r.timers, r.frozen = nil, false
}

func (n *node[M]) watchIdleness() {
	n.more().lastMail, n.attentive = time.Now(), true
	n.setTimer(idleKey, &timer{left: n.cfg.idle, fire: n.checkIdleness})
}

// checkIdleness ends an idle actor. A family's member keeps its mailbox open
// through its stop hook, so that a message that comes meanwhile simply starts
// the next instance.
func (n *node[M]) checkIdleness() {
	r := n.locked()
	inFamily, left := r.ended != nil, n.cfg.idle-time.Since(r.lastMail)
	owes := len(r.stash) > 0 || slices.ContainsFunc(r.promises, func(p promise) bool { return !p.kept() })
	r.mu.Unlock()
	if left <= 0 && (owes || n.box.InTeam() || n.box.Mail() > 0) {
		left = n.cfg.idle
	}
	switch {
	case left > 0:
		n.setTimer(idleKey, &timer{left: left, fire: n.checkIdleness})
	case inFamily:
		n.report(n.dismantle(nil), phases.ActionStop, 0)
		if !n.box.EndIfIdle(ErrStopped) {
			n.box.Change(engine.Asleep, 0)
		}
	default:
		n.dismiss()
	}
}
