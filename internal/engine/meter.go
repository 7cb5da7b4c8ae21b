package engine

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// mostMeters bounds the meters of an engine, since a program can make components and groups without end.
const mostMeters = 1000

// A MeterName says whose messages a meter counts.
type MeterName struct {
	Component string
	Group     string // the path of the nearest group above the actors, if that is not the component itself
}

// A Reading is what a meter has counted.
type Reading struct {
	MeterName
	Messages int64
	Took     time.Duration
}

// A meter counts handled messages. Each run queue or request keeps to one lane,
// so that processors seldom share a cache line.
type meter struct{ lanes []lane }

type lane struct {
	messages, took atomic.Int64
	_              [48]byte
}

// meters are those of one engine. None counts before the first reading, so a
// program that takes none never reads the clock for a message.
type meters struct {
	on     atomic.Bool
	mu     sync.Mutex
	byName map[MeterName]*meter
}

// Readings returns what has been counted since the first call. e may be nil.
func (e *Engine) Readings() (readings []Reading) {
	if e == nil {
		return nil
	}
	e.meters.on.Store(true)
	e.meters.mu.Lock()
	defer e.meters.mu.Unlock()
	for name, m := range e.meters.byName {
		r := Reading{MeterName: name}
		for i := range m.lanes {
			r.Messages, r.Took = r.Messages+m.lanes[i].messages.Load(), r.Took+time.Duration(m.lanes[i].took.Load())
		}
		readings = append(readings, r)
	}
	return readings
}

func (ms *meters) named(name MeterName) *meter {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byName[name] == nil && len(ms.byName) >= mostMeters {
		name = MeterName{Component: "_other"}
	}
	if ms.byName[name] == nil {
		put(&ms.byName, name, &meter{make([]lane, runtime.GOMAXPROCS(0))})
	}
	return ms.byName[name]
}

// A stopwatch times the messages of one turn. The zero value is off.
type stopwatch struct {
	lane *lane
	last time.Duration
}

// startStopwatch returns c's stopwatch for one turn.
func (c *Cell) startStopwatch(lane int) stopwatch {
	h := c.Host()
	cache, name := &h.meter, MeterName{Component: h.Name}
	group := c
	for group != nil && !group.has(Unordered) {
		group = group.Parent()
	}
	if group != nil {
		cache = &group.more().meter
	}
	m := cache.Load()
	if m == nil {
		if group != nil && group.Path() != h.Name {
			name.Group = group.Path()
		}
		m = h.Engine.meters.named(name)
		cache.Store(m)
	}
	return stopwatch{&m.lanes[lane%len(m.lanes)], now()}
}

// lap counts a message that has been handled.
func (w *stopwatch) lap() {
	at := now()
	w.lane.messages.Add(1)
	w.lane.took.Add(int64(at - w.last))
	w.last = at
}
