package engine

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The errors that the public packages export.
var (
	ErrStopped  = errors.New("the actor has stopped, or is stopping")
	ErrFull     = errors.New("the mailbox is full")
	ErrDeadlock = errors.New("deadlock")
)

// An Engine is what the actors of one runtime share. Goroutines and channels
// never cross from one engine to another, so each can live in a synctest bubble.
type Engine struct {
	// Arrivals gets a token when a message comes for an actor that is paused or
	// not yet started.
	Arrivals chan struct{}

	id        string
	queues    sync.Pool
	pools     sync.Map
	meters    meters
	watchdog  watchdog
	lateHooks chan struct{} // has a token for each stop hook of an abandoned cell that is running
	pauses    atomic.Int32  // how many are under way
	work      atomic.Int32  // the calls of BeginWork that have not ended
}

var lastID atomic.Uint64

func nextID() string { return strconv.FormatUint(lastID.Add(1), 36) }

// New returns an engine. It has no goroutine while its actors are idle.
func New() *Engine {
	e := &Engine{id: "curtain-" + nextID(), Arrivals: make(chan struct{}, 1), lateHooks: make(chan struct{}, MaxHooksAtOnce)}
	var made atomic.Uint32
	e.queues.New = func() any { return newRunQueue(int(made.Add(1) % math.MaxInt32)) }
	return e
}

// Of returns the engine of the component or actor that ctx belongs to, or nil.
func Of(ctx context.Context) *Engine {
	if c, _ := CallerOf(ctx); c != nil {
		return c.Host().Engine
	}
	return nil
}

func (e *Engine) noteArrival() {
	select {
	case e.Arrivals <- struct{}{}:
	default:
	}
}

// poolOf returns the pool that c's engine keeps under a key. A cell that has
// no engine yet gets a pool to throw away.
func (c *Cell) poolOf[K comparable](key K) *sync.Pool {
	h := c.Host()
	if h == nil {
		return new(sync.Pool)
	}
	value, ok := h.Engine.pools.Load(key)
	if !ok {
		value, _ = h.Engine.pools.LoadOrStore(key, new(sync.Pool))
	}
	return value.(*sync.Pool)
}

var epoch = time.Now()

// now reads the monotonic clock, at half the cost of [time.Now]. Only the
// difference between two readings means anything.
func now() time.Duration { return time.Since(epoch) }
