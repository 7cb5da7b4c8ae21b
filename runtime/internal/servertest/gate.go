package servertest

import "context"

// A Gate blocks a handler or a hook until the test opens the gate.
type Gate struct{ arrivals, open chan struct{} }

// NewGate returns a closed gate.
func NewGate() *Gate { return &Gate{make(chan struct{}, 100), make(chan struct{})} }

// Wait blocks until the gate is open. It has the signature of a hook, and ignores the context.
func (g *Gate) Wait(context.Context) error {
	g.arrivals <- struct{}{}
	<-g.open
	return nil
}

// AwaitArrival blocks until one more goroutine has called Wait.
func (g *Gate) AwaitArrival() { <-g.arrivals }

// Open makes every call of Wait return, later calls included.
func (g *Gate) Open() { close(g.open) }
