package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/internal/engine"
)

// A Reply is the way back to an asker. It may be used later, or by another
// actor, for as long as the instance that was asked lives. Only its first use
// counts, and one that comes too late does nothing.
type Reply[R any] struct {
	slot   *slot[R]
	ticket uint64
}

// Send answers.
func (r Reply[R]) Send(value R) {
	if r.slot != nil && r.slot.wait.Claim(r.ticket) {
		r.slot.value = value
		r.slot.wait.Finish(nil)
	}
}

// Fail answers with an error.
func (r Reply[R]) Fail(err error) {
	if err == nil {
		err = errors.New("the request failed, with no reason given")
	}
	if r.slot != nil {
		r.slot.wait.Settle(r.ticket, err)
	}
}

// A slot is one ask. It is used again once the asker and the mailbox have both let go.
type slot[R any] struct {
	wait  *engine.Wait
	meta  engine.Meta
	value R
	users atomic.Int32
	pool  *sync.Pool
}

func (s *slot[R]) Wait() *engine.Wait { return s.wait }

func (s *slot[R]) Release() {
	if s.users.Add(-1) == 0 {
		var zero R
		s.value, s.meta.Span = zero, nil
		s.wait.Renew()
		s.pool.Put(s)
	}
}

// Ask sends the message that build makes, and waits for its reply. It fails at
// once if the handler returns an error or panics, the actor ends, or the wait
// would close a cycle. If ctx ends first, the message is still handled.
// It has no timeout but ctx's: a handler that returns nil may answer later, or never.
func Ask[M, R any](ctx context.Context, to *Ref[M], build func(Reply[R]) M) (result R, err error) {
	if err := to.unusable(ctx); err != nil {
		return result, err
	}
	if build == nil {
		return result, errors.New("the function that builds the message is nil")
	}
	pool := engine.PoolOf[slot[R]](&to.node.box.Cell)
	s, _ := pool.Get().(*slot[R])
	if s == nil {
		s = &slot[R]{wait: engine.NewWait(), pool: pool}
		s.meta.Asker = s
	}
	s.users.Store(2)
	s.meta.Span = spanOf(ctx)
	e := engine.Envelope[M]{Msg: build(Reply[R]{s, s.wait.Ticket()}), Meta: &s.meta}
	if err := to.send(ctx, &e, engine.Normal, s.wait); err != nil {
		return result, err
	}
	if err = s.wait.Await(ctx); err == nil {
		result = s.value
	}
	s.wait.Unlink() // a reply can come before the link, if build hands it to someone else
	s.Release()
	return result, err
}
