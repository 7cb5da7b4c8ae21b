package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
)

// A request is what a member's mailbox holds: one attempt at an ask, or a wake-up.
type request struct {
	placement.Call
	arrival uint64 // zero for a wake-up
	nested  bool   // a handler of the same group waits for it, so a pause must too

	// posted is the request as the mailbox knows it. It is answered with what the
	// handler replies, a failure included. It fails only if nothing is to be committed.
	posted *proxy.Call
	stage  atomic.Int32

	reply    result // what the handler replied, once replying is done
	replying sync.WaitGroup
	outcome  result // what the asker gets, once done is closed
	finished atomic.Bool
	done     chan struct{}
}

// The stages of a request. The member and the asker race to end the first.
const (
	waiting = iota
	taken
	withdrawn
)

// A result is how an attempt ended.
type result struct {
	answer codec.Value
	err    error
	retry  error // why the call had no effect and was not answered
}

// after returns what the asker gets, once the commit of a result has ended with err.
func (res result) after(err error) result {
	switch {
	case err == nil:
		return res
	case errors.Is(err, errAgain):
		return result{retry: err}
	}
	return result{err: err}
}

func newAsk(call placement.Call, arrival uint64, nested bool) *request {
	r := &request{Call: call, arrival: arrival, nested: nested, posted: proxy.NewCall(), done: make(chan struct{})}
	r.replying.Add(1)
	r.posted.OnAnswer = r.answered
	return r
}

// MessageType is what traces and the live view show for the request.
func (r *request) MessageType() string { return cmp.Or(r.Message.Type, "stored messages") }

// newReply returns the call for the message's Reply to answer.
func (r *request) newReply() *proxy.Call {
	reply := proxy.NewUnpostedCall()
	reply.OnAnswer = func(value any, err error) {
		if err != nil {
			value = result{err: err}
		}
		r.posted.Send(value)
	}
	return reply
}

// answered encodes the handler's answer at once, so that it shares no memory with the state.
func (r *request) answered(value any, err error) {
	res, ready := value.(result)
	switch {
	case err != nil: // the request was refused, or its member was abandoned
		res.retry = err
		r.finish(res)
	case !ready:
		if res.answer, err = codec.Encode(value); err != nil {
			res.retry = fmt.Errorf("the answer could not come back, so nothing was committed: %w", err)
		}
	}
	r.reply = res
	r.replying.Done()
}

// takeReply returns what a handler that has returned had replied, or why that is no answer.
func (r *request) takeReply() (result, error) {
	if r.posted.Open() {
		r.posted.Send(result{retry: errNoAnswer})
	}
	r.replying.Wait()
	return r.reply, r.reply.retry
}

// refuse ends a request that no handler has taken.
func (r *request) refuse(reason error) { r.posted.Fail(reason) }

// finish tells the asker. Only the first result counts.
func (r *request) finish(res result) {
	if !r.finished.Swap(true) {
		r.outcome = res
		close(r.done)
	}
}

// await returns the request's result, or withdraws the request when ctx ends.
func (r *request) await(ctx context.Context) result {
	select {
	case <-r.done:
		return r.outcome
	case <-ctx.Done():
	}
	if r.stage.CompareAndSwap(waiting, withdrawn) {
		r.refuse(ctx.Err())
		return result{err: ctx.Err()}
	}
	r.finish(result{err: fmt.Errorf("%w: %w", ErrUnknown, ctx.Err())})
	if <-r.done; r.outcome.retry != nil {
		return result{err: ctx.Err()}
	}
	return r.outcome
}
