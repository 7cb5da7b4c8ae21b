package actors

import (
	"container/heap"
	"time"
)

// soonest is the least that a clock is set to. In a synctest bubble, setting two
// at once that are already due crashes Go 1.26's race detector.
const soonest = time.Nanosecond

type timer struct {
	key    string
	fire   func()
	period time.Duration // zero for once
	due    time.Time     // by its agenda's time
	nth    uint64        // timers that are due together fire in the order in which they were set
	index  int
}

// An agenda is an instance's timers. It has a time of its own, which stands
// still in a pause, and one clock, for the timer that is due first.
type agenda struct {
	byKey  map[string]*timer
	queue  timerQueue
	count  uint64
	clock  *time.Timer
	frozen time.Time     // since when; zero while it runs
	behind time.Duration // all its pauses together
}

func newAgenda(ring func()) *agenda {
	a := &agenda{byKey: map[string]*timer{}, clock: time.AfterFunc(time.Hour, ring)}
	a.clock.Stop()
	return a
}

func (a *agenda) now() time.Time {
	if a.frozen.IsZero() {
		return time.Now().Add(-a.behind)
	}
	return a.frozen.Add(-a.behind)
}

func (a *agenda) set(t *timer, after time.Duration) {
	a.cancel(t.key)
	a.count++
	a.byKey[t.key], t.due, t.nth = t, a.now().Add(after), a.count
	if heap.Push(&a.queue, t); t.index == 0 {
		a.wind(0)
	}
}

func (a *agenda) cancel(key string) {
	if t := a.byKey[key]; t != nil {
		delete(a.byKey, key)
		heap.Remove(&a.queue, t.index)
	}
}

// dueBy returns the first timer, if it is due by then.
func (a *agenda) dueBy(then time.Time) *timer {
	if len(a.queue) == 0 || !a.frozen.IsZero() || a.queue[0].due.After(then) {
		return nil
	}
	return a.queue[0]
}

// fired ends t, or sets it for its next tick still to come, unless its message has replaced it.
func (a *agenda) fired(t *timer) {
	switch {
	case a.byKey[t.key] != t:
	case t.period == 0:
		a.cancel(t.key)
	default:
		t.due = t.due.Add(a.now().Sub(t.due).Truncate(t.period)).Add(t.period)
		heap.Fix(&a.queue, t.index)
	}
}

// wind sets the clock for the first timer, but for no less than least.
func (a *agenda) wind(least time.Duration) {
	if len(a.queue) == 0 || !a.frozen.IsZero() {
		a.clock.Stop()
		return
	}
	a.clock.Reset(max(a.queue[0].due.Sub(a.now()), least, soonest))
}

func (a *agenda) freeze() {
	if a.frozen.IsZero() {
		a.frozen = time.Now()
		a.clock.Stop()
	}
}

func (a *agenda) thaw() {
	if !a.frozen.IsZero() {
		a.behind, a.frozen = a.behind+time.Since(a.frozen), time.Time{}
		a.wind(0)
	}
}

// timerQueue is a [heap.Interface].
type timerQueue []*timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	order := q[i].due.Compare(q[j].due)
	return order < 0 || order == 0 && q[i].nth < q[j].nth
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *timerQueue) Push(x any) {
	t := x.(*timer)
	t.index, *q = len(*q), append(*q, t)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return t
}
