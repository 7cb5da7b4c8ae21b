package engine

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// looksPerTimeout is how often a deadline looks at its wait within one timeout.
// It notices an ask up to one look late, and that its time is up one more.
const looksPerTimeout = 25

// A deadline times out the asks that use one request, one after another. An ask
// neither reads the clock nor sets a timer. While asks come, the deadline looks
// in now and then, and fails one that it has seen for the whole timeout.
type deadline struct {
	wait    *Wait
	timeout time.Duration
	timer   *time.Timer
	looking atomic.Bool   // the timer is set
	latest  atomic.Uint64 // one more than the ticket of the latest ask

	// These belong to whoever is looking.
	seen  uint64
	since time.Duration
}

func newDeadline(w *Wait, timeout time.Duration) *deadline {
	d := &deadline{wait: w, timeout: timeout}
	d.timer = time.AfterFunc(math.MaxInt64, d.look)
	return d
}

// begin says that an ask has begun.
func (d *deadline) begin() {
	d.latest.Store(d.wait.Ticket() + 1)
	d.keepLooking()
}

func (d *deadline) keepLooking() {
	if !d.looking.Load() && d.looking.CompareAndSwap(false, true) {
		d.timer.Reset(max(d.timeout/looksPerTimeout, time.Nanosecond))
	}
}

func (d *deadline) look() {
	latest := d.latest.Load()
	if latest != d.seen {
		d.seen, d.since = latest, now()
	} else if now()-d.since >= d.timeout {
		d.wait.Settle(latest-1, fmt.Errorf("no answer within %v: %w", d.timeout, context.DeadlineExceeded))
	}
	d.looking.Store(false)
	if d.wait.Open(d.latest.Load() - 1) {
		d.keepLooking()
	}
}
