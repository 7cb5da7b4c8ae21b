package engine

import "sync"

// lastCalls are the calls that are owed when an owner ends for good. The zero value has none.
type lastCalls struct {
	mu    sync.Mutex
	byKey map[any]func()
}

func (l *lastCalls) add(key any, call func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	put(&l.byKey, key, call)
}

func (l *lastCalls) run() {
	l.mu.Lock()
	calls := l.byKey
	l.byKey = nil
	l.mu.Unlock()
	for _, call := range calls {
		call()
	}
}

// AtEnd has call made when c ends, and replaces the call with that key. A host's
// cell is only one run of its component, so its calls wait for [Host.End].
func (c *Cell) AtEnd(key any, call func()) {
	if c.IsHost() {
		c.Host().atEnd.add(key, call)
		return
	}
	if c.more().atEnd.add(key, call); c.HasEnded() {
		c.more().atEnd.run()
	}
}

// End says that the component will not run again.
func (h *Host) End() { h.atEnd.run() }
