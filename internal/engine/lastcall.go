package engine

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A LastCall is a call that is made once, when an owner ends for good, unless it is cancelled first.
// The call is given the drain that ends the owner, or nil.
type LastCall struct{ call atomic.Pointer[func(*Drain)] }

// NewLastCall returns a call to give to [Cell.AtEnd].
func NewLastCall(call func(*Drain)) *LastCall {
	l := new(LastCall)
	l.call.Store(&call)
	return l
}

// Cancel withdraws the call, and lets go of it. l may be nil.
func (l *LastCall) Cancel() {
	if l != nil {
		l.call.Store(nil)
	}
}

func (l *LastCall) isPending() bool { return l.call.Load() != nil }

// lastCalls are those that one owner owes. The zero value has none.
type lastCalls struct {
	mu    sync.Mutex
	calls []*LastCall
}

func (o *lastCalls) add(l *LastCall) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.calls = appendPruned(o.calls, l, func(l *LastCall) bool { return !l.isPending() })
}

func (o *lastCalls) anyPending() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.calls, (*LastCall).isPending)
}

func (o *lastCalls) take() []*LastCall {
	o.mu.Lock()
	defer o.mu.Unlock()
	calls := o.calls
	o.calls = nil
	return calls
}

func (o *lastCalls) run(d *Drain) {
	for _, l := range o.take() {
		if call := l.call.Swap(nil); call != nil {
			(*call)(d)
		}
	}
}

// AtEnd has a call made when c ends, or at once if it has ended. A host's cell is
// only one run of its component, so its calls wait for [Host.End].
func (c *Cell) AtEnd(l *LastCall) {
	owed, hasEnded := &c.more().atEnd, c.HasEnded
	if c.IsHost() {
		owed, hasEnded = &c.Host().atEnd, c.Host().ended.Load
	}
	if owed.add(l); hasEnded() {
		owed.run(c.Draining())
	}
}

// FailStart is [Cell.Finish] for a child that could not start. Its owner may try
// again, so the owner takes over the calls that the child owes at its end.
func (c *Cell) FailStart(reason error) {
	for _, l := range c.more().atEnd.take() {
		c.Parent().AtEnd(l)
	}
	c.Finish(reason)
}

// End says that the component will not run again.
func (h *Host) End() {
	h.ended.Store(true)
	h.atEnd.run(nil)
}
