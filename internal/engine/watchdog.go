package engine

import (
	"log/slog"
	"sync"
	"time"

	"github.com/curtain/curtain/internal/stacks"
)

const (
	// slowAfter is how long an actor may be in one message, or in its start,
	// before it is reported. Each further report comes after twice as long.
	slowAfter = 10 * time.Second
	// giveUpAfter ends the reports, so that a test on fake time that hangs still fails as a deadlock.
	giveUpAfter = 24 * time.Hour
	// lookInterval is how often the watchdog looks, while there is anything to watch.
	lookInterval = time.Second
)

// A watchdog knows the cells of an engine that may be at work, and reports
// those that make no progress. A cell hands itself in when it wakes, and stays
// until a look finds it idle, so a busy cell pays nothing for each message.
type watchdog struct {
	mu    sync.Mutex
	fresh []*Cell // handed in since the last sweep
	timer *time.Timer
	set   bool

	sweeping sync.Mutex // taken before any cell's lock
	cells    []watched
}

type watched struct {
	cell     *Cell
	progress uint64
	since    time.Duration // when that progress was first seen
	reportAt time.Duration // how long after since; zero until it has been seen
}

// A slowCell is the content of one report.
type slowCell struct {
	cell     *Cell
	handling string
	took     time.Duration
}

// needsWatching needs the lock.
func (c *Cell) needsWatching() bool {
	return !c.IsHost() && !c.HasEnded() && c.Host() != nil && (c.active || !c.Paused() && c.working())
}

// watch needs the lock.
func (c *Cell) watch() {
	c.watched = true
	w := &c.Host().Engine.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fresh = append(w.fresh, c)
	w.setTimer(true)
}

// setTimer needs mu.
func (w *watchdog) setTimer(set bool) {
	switch {
	case set == w.set:
	case !set:
		w.timer.Stop()
	case w.timer == nil:
		w.timer = time.AfterFunc(lookInterval, w.look)
	default:
		w.timer.Reset(lookInterval)
	}
	w.set = set
}

func (w *watchdog) look() {
	w.mu.Lock()
	w.set = false
	w.mu.Unlock()
	var slow []slowCell
	w.sweep(&slow)
	if len(slow) == 0 {
		return
	}
	profile, byHost := stacks.Take(), map[*Host]string{}
	for _, s := range slow {
		h := s.cell.Host()
		if _, ok := byHost[h]; !ok {
			byHost[h] = profile.Of(h.id)
		}
		h.Slow(s.cell.Path(), s.handling, s.took, byHost[h])
	}
}

// sweep lets go of the cells that are idle, and reports whether any may be
// working. Unless slow is nil, it adds to that the cells that are due a report.
func (w *watchdog) sweep(slow *[]slowCell) (working bool) {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	w.mu.Lock()
	for _, c := range w.fresh {
		w.cells = append(w.cells, watched{cell: c})
	}
	w.fresh = nil
	w.mu.Unlock()

	var kept []watched
	awake, at := false, now()
	for _, entry := range w.cells {
		c := entry.cell
		c.mu.Lock()
		if c.watched = c.needsWatching(); c.watched {
			working = working || c.working()
			if slow != nil && entry.isSlow(at) {
				*slow = append(*slow, entry.report(at))
			}
			awake = awake || entry.reportAt < giveUpAfter
			kept = append(kept, entry)
		}
		c.mu.Unlock()
	}
	w.cells = kept

	w.mu.Lock()
	defer w.mu.Unlock()
	w.setTimer(awake || len(w.fresh) > 0)
	return working || len(w.fresh) > 0 // work may have moved to a cell that was already let go
}

// TimesAtWork returns how long cells have been at their present message or
// hook, as far as the watchdog has seen. That is up to a second short. e may be nil.
func (e *Engine) TimesAtWork() map[*Cell]time.Duration {
	if e == nil {
		return nil
	}
	w := &e.watchdog
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	times, at := map[*Cell]time.Duration{}, now()
	for _, entry := range w.cells {
		entry.cell.mu.Lock()
		if entry.reportAt > 0 && entry.cell.active && entry.cell.queue.progress() == entry.progress {
			times[entry.cell] = at - entry.since
		}
		entry.cell.mu.Unlock()
	}
	return times
}

// isSlow needs the cell's lock.
func (e *watched) isSlow(at time.Duration) bool {
	if progress := e.cell.queue.progress(); progress != e.progress || e.reportAt == 0 {
		e.progress, e.since, e.reportAt = progress, at, slowAfter
	}
	if at-e.since < e.reportAt {
		return false
	}
	e.reportAt *= 2
	_, _, inMessage := e.cell.queue.inHand()
	return inMessage || e.cell.State() == Starting
}

// report needs the cell's lock.
func (e *watched) report(at time.Duration) slowCell {
	s := slowCell{cell: e.cell, took: at - e.since}
	if msg, _, ok := e.cell.queue.inHand(); ok {
		s.handling = TypeOf(msg)
	}
	return s
}

// expectHost is called for a message to a cell that is in no runtime. If that
// is still so after a while, it is logged, once for the tree. It needs the lock.
func (c *Cell) expectHost() {
	if c.State() == Unstarted && c.more().alarm.timer == nil {
		c.setAlarm(slowAfter)
	}
}

func (c *Cell) warnOfNoHost() {
	root := c
	for root.Parent() != nil {
		root = root.Parent()
	}
	root.mu.Lock()
	first := !root.more().warned && root.Host() == nil
	root.more().warned = true
	root.mu.Unlock()
	if !first {
		return
	}
	c.mu.Lock()
	takes, waiting := c.queue.messageType(), c.queue.waiting()
	c.mu.Unlock()
	slog.Warn("an actor has messages, but was never added to a runtime", "takes", takes, "waiting", waiting)
}

// NoteProgress says that c's message in hand stands for several, and that it has
// gone on to the next. It is then taken neither for slow nor for hung.
func (c *Cell) NoteProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue.noteProgress()
	c.noteBusy()
}
