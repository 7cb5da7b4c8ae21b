package engine

import (
	"container/heap"
	"math"
	"time"
)

// A timer delivers one message, once or again and again. It stays in its
// cell's map until that message has been handled, so it can be cancelled
// wherever the message is.
type timer struct {
	source   Source
	meta     Meta
	envelope any // an *Envelope[M]
	key      string
	period   time.Duration // zero for once
	due      time.Duration // by the clock of its cell's timers
	nth      uint64        // timers that are due together fire in the order in which they were set
	index    int           // in the heap, or -1
	stashed  bool
	finite   bool // it cannot be one of an endless row of timers in a drain
}

// timers are those of one instance, guarded by its cell's lock. They have a
// clock of their own, which stands still in a pause.
type timers struct {
	byKey    map[string]*timer
	queue    timerQueue
	count    uint64
	oneShots int // how many in the heap fire once
	awaited  int // how many in the map keep the actor from passivating
	inHand   *timer

	bell    *time.Timer // set for the first timer
	ringing bool        // the first timer may be due
	stopped bool
	offset  time.Duration // while stopped, the clock's reading; else what to add to now
}

// SetTimer has the handler given msg after a time, and then every period unless
// that is zero. It replaces the timer with that key. by is the message or hook
// that sets it, and t is the trace of that.
func (b *Mailbox[M]) SetTimer(key string, after, period time.Duration, msg M, by *Cause, t Trace) {
	set := &timer{key: key, period: period}
	set.source.timer, set.meta.Source = set, &set.source
	set.envelope = &Envelope[M]{Msg: msg, Meta: &set.meta}
	if period == 0 {
		set.source.OnHandled = func() { b.endTimer(set) }
	}
	if period == 0 && by.isWork() && !by.Delayed {
		if !t.Sent.IsZero() {
			t.Sent = t.Sent.Add(after)
		}
		set.meta.Delayed, set.meta.Trace = true, t
	} else if set.meta.Background = by.Background; by.Background == nil {
		set.meta.Background = &b.Cell
	}
	set.finite = period == 0 && (set.meta.Delayed || b.Draining() == nil)
	b.mu.Lock()
	defer b.commit()
	if b.HasEnded() {
		return
	}
	r := b.more()
	if r.timers == nil {
		r.timers = &timers{byKey: map[string]*timer{}, offset: -now(), bell: time.AfterFunc(math.MaxInt64, b.ringTimers)}
		r.timers.setRunning(b.State() != Suspended)
	}
	r.timers.add(set, after)
}

// CancelTimer ends the timer with that key, if there is one.
func (c *Cell) CancelTimer(key string) {
	c.mu.Lock()
	defer c.commit()
	if ts := c.more().timers; ts != nil {
		ts.cancel(ts.byKey[key])
	}
}

// CancelTimers ends all of c's timers.
func (c *Cell) CancelTimers() {
	if c.rare.Load() != nil {
		c.mu.Lock()
		defer c.commit()
		c.cancelTimers()
	}
}

// cancelTimers needs the lock.
func (c *Cell) cancelTimers() {
	if r := c.rare.Load(); r != nil && r.timers != nil {
		r.timers.putDown()
		for _, t := range r.timers.byKey {
			t.source.Cancel()
		}
		r.timers.bell.Stop()
		r.timers = nil
	}
}

// OneShots returns the messages of the one-shot timers that are still to come.
func (b *Mailbox[M]) OneShots() (messages []M) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ts := b.more().timers; ts != nil {
		for _, t := range ts.byKey {
			if t.period == 0 {
				messages = append(messages, t.envelope.(*Envelope[M]).Msg)
			}
		}
	}
	return messages
}

// endTimer ends t, unless that has happened.
func (c *Cell) endTimer(t *timer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ts := c.more().timers; ts != nil {
		ts.cancel(t)
	}
}

// awaitsTimer reports whether a one-shot timer that a sent message set is pending. It needs the lock.
func (c *Cell) awaitsTimer() bool {
	r := c.rare.Load()
	return r != nil && r.timers != nil && r.timers.awaited > 0
}

func (c *Cell) ringTimers() {
	c.mu.Lock()
	defer c.commit()
	if ts := c.more().timers; ts != nil {
		ts.ringing = true
	}
}

// timerDue reports whether a timer is due, and may fire. It needs the lock.
func (c *Cell) timerDue() bool {
	r := c.rare.Load()
	if r == nil || r.timers == nil {
		return false
	}
	ts := r.timers
	d := c.Draining()
	for ts.ringing {
		switch {
		case len(ts.queue) == 0 || ts.queue[0].due > ts.clock():
			ts.ringing = false
			ts.wind()
		case d == nil:
			return true
		case !c.owes(): // in a drain, only an actor that owes needs its timers
			return false
		case d.letsTimerFire(c, ts.queue[0]):
			return true
		default: // it must not stand in the way of one that may fire
			t := ts.queue[0]
			ts.unschedule(t)
			ts.schedule(t, max(t.period, postponement))
		}
	}
	return false
}

// postponement is the least by which a timer that a drain holds back is put off.
const postponement = 5 * time.Millisecond

// takeTimer takes the timer that is due. It needs the lock.
func (c *Cell) takeTimer() *timer {
	ts := c.more().timers
	ts.inHand = ts.queue[0]
	ts.unschedule(ts.inHand)
	return ts.inHand
}

// putDown sets a repeating timer, whose message was in hand, for its next tick still to come.
func (ts *timers) putDown() {
	t := ts.inHand
	if t == nil {
		return
	}
	ts.inHand = nil
	if t.period > 0 && !t.source.Cancelled() {
		late := ts.clock() - t.due
		ts.schedule(t, t.period-late%t.period)
	}
}

func (ts *timers) clock() time.Duration {
	if ts.stopped {
		return ts.offset
	}
	return now() + ts.offset
}

func (ts *timers) setRunning(running bool) {
	reading := ts.clock()
	if ts.stopped, ts.offset = !running, reading; running {
		ts.offset -= now()
	}
	ts.wind()
}

func (ts *timers) add(t *timer, after time.Duration) {
	ts.cancel(ts.byKey[t.key])
	ts.count++
	ts.byKey[t.key], t.nth = t, ts.count
	if t.meta.Delayed {
		ts.awaited++
	}
	ts.schedule(t, after)
}

// cancel ends t, which may be nil or over.
func (ts *timers) cancel(t *timer) {
	if t == nil || t.source.Cancelled() {
		return
	}
	t.source.Cancel()
	delete(ts.byKey, t.key)
	if t.meta.Delayed {
		ts.awaited--
	}
	ts.unschedule(t)
}

func (ts *timers) schedule(t *timer, after time.Duration) {
	reading := ts.clock()
	t.due = reading + min(after, math.MaxInt64-reading)
	if t.period == 0 {
		ts.oneShots++
	}
	if heap.Push(&ts.queue, t); t.index == 0 {
		ts.wind()
	}
}

func (ts *timers) unschedule(t *timer) {
	if t.index < 0 {
		return
	}
	if t.period == 0 {
		ts.oneShots--
	}
	heap.Remove(&ts.queue, t.index)
}

// wind sets the bell for the first timer.
func (ts *timers) wind() {
	if len(ts.queue) == 0 || ts.stopped {
		ts.bell.Stop()
		return
	}
	ts.bell.Reset(ts.queue[0].due - ts.clock())
}

// timerQueue is a [heap.Interface].
type timerQueue []*timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	return q[i].due < q[j].due || q[i].due == q[j].due && q[i].nth < q[j].nth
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
	(*q)[last], *q, t.index = nil, (*q)[:last], -1
	return t
}
