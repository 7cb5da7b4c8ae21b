package engine

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A Request is one ask. Either a goroutine waits for its answer, or a
// [Listener] is told. It is used again once the asker, or the listener, and the
// mailbox have both let go of it. Anyone else holds a [Promise].
type Request struct {
	Wait
	Meta Meta

	answer   any          // points to where the answer goes; for a listener, the answer itself
	releases atomic.Int32 // it is free at two: the asker's and the mailbox's
	pool     *sync.Pool
	listener Listener
	deadline *deadline // nil if it has no timeout

	woken    *Cell  // see [Request.wake]
	takeTurn func() // that cell's, bound once so that "go" allocates nothing
}

// A Listener is told the outcome of a request.
type Listener interface {
	Answered(value any, err error)
}

// listened has the requests of listeners. They have no channel, so engines can share them.
var listened sync.Pool

// NewListenedRequest returns a request whose outcome goes to l.
func NewListenedRequest(l Listener) *Request {
	r, _ := listened.Get().(*Request)
	if r == nil {
		r = &Request{pool: &listened}
		r.Meta.Request, r.settled = r, r.tellListener
	}
	r.listener = l
	return r
}

func (r *Request) tellListener(err error) {
	r.listener.Answered(r.answer, err)
	r.Release()
}

// Listener returns the one that is told the outcome, or nil.
func (r *Request) Listener() Listener { return r.listener }

// A requestKind is what the requests of one pool have in common.
type requestKind struct {
	answer  any // a nil pointer to the answer's type
	timeout time.Duration
}

type requestPool struct {
	requestKind
	requests *sync.Pool
}

// poolFor returns the pool for asks of c. Most components are only ever asked
// for one type, so the first pool is kept at hand.
func (c *Cell) poolFor[R any](timeout time.Duration) *sync.Pool {
	h := c.Host()
	if h == nil {
		return new(sync.Pool)
	}
	first := h.requests.Load()
	if first != nil && first.timeout == timeout {
		if _, ok := first.answer.(*R); ok {
			return first.requests
		}
	}
	kind := requestKind{(*R)(nil), timeout}
	pool := c.poolOf(kind)
	if first == nil {
		h.requests.Store(&requestPool{kind, pool})
	}
	return pool
}

// NewRequest returns a request for an R, and where its answer will be. Unless
// timeout is zero, the request fails after that long.
func (c *Cell) NewRequest[R any](timeout time.Duration) (*Request, *R) {
	pool := c.poolFor[R](timeout)
	r, _ := pool.Get().(*Request)
	if r == nil {
		r = &Request{answer: new(R), pool: pool}
		r.done, r.Meta = make(chan struct{}, 1), Meta{Request: r, plain: true}
		lane := rand.Int()
		r.takeTurn = func() {
			c := r.woken
			r.woken = nil
			c.takeTurn(lane, nil)
		}
		if timeout > 0 {
			r.deadline = newDeadline(&r.Wait, timeout)
		}
	}
	if timeout > 0 {
		r.deadline.begin()
	}
	return r, r.answer.(*R)
}

// wake gives a turn to the idle cell that has just been handed the request. The
// asker is about to block and so leaves its processor to a new goroutine, which
// is quicker than the run queue.
func (r *Request) wake(c *Cell) {
	r.woken = c
	go r.takeTurn()
}

func (r *Request) retain() { r.releases.Add(-1) }

// Release says that the asker, or the mailbox, is done with the request.
func (r *Request) Release() {
	if r.releases.Load() != 1 && r.releases.Add(1) != 2 { // the last to let go needs no atomic write
		return
	}
	if !r.Meta.plain {
		r.Meta = Meta{Request: r, plain: r.listener == nil}
		if r.listener != nil {
			r.listener, r.answer = nil, nil
		}
	}
	r.releases = atomic.Int32{}
	r.Renew()
	r.pool.Put(r)
}

// WithTimeout bounds a wait that comes before a message is queued by the
// timeout of its ask, if it has one. m may be nil.
func (m *Meta) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if m == nil || m.Request == nil || m.Request.deadline == nil {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, m.Request.deadline.timeout)
}

// A Promise is the right to answer one use of a request. The zero Promise
// answers nothing.
type Promise struct {
	request *Request
	ticket  uint64
}

// Promise returns the promise of the request's present use.
func (r *Request) Promise() Promise { return Promise{r, r.Ticket()} }

// Open reports whether someone still waits for the answer.
func (p Promise) Open() bool { return p.request != nil && p.request.Open(p.ticket) }

func (p Promise) holdsUpAnActor() bool { return p.Open() && p.request.linked() }

// Fail answers with an error, and reports whether that was the first answer.
func (p Promise) Fail(err error) bool { return p.request != nil && p.request.Settle(p.ticket, err) }

// Answer keeps a promise, unless it is too late.
func (p Promise) Answer[R any](value R) {
	r := p.request
	if r == nil || !r.Claim(p.ticket) {
		return
	}
	if r.listener == nil {
		*r.answer.(*R) = value
	} else {
		r.answer = value
	}
	r.Finish(nil)
}
