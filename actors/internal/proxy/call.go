package proxy

import (
	"github.com/curtain/curtain/internal/engine"
)

// A Call is an ask whose outcome goes to a function, and not to a waiting
// goroutine. Only its first outcome counts. To abandon a call, fail it.
type Call struct {
	// OnAnswer is given the outcome, on the goroutine that answers, so it must
	// not block. Set it before the message is handed to anyone.
	OnAnswer func(value any, err error)

	request *engine.Request // another call's, once this one has been both answered and handled
	promise engine.Promise
}

// NewCall returns an open call, for [Post].
func NewCall() *Call {
	c := new(Call)
	c.request = engine.NewListenedRequest(c)
	c.promise = c.request.Promise()
	return c
}

// NewUnpostedCall returns an open call that is only to be bound to a Reply.
func NewUnpostedCall() *Call {
	c := NewCall()
	c.request.Release() // in place of a mailbox
	return c
}

// Answered implements [engine.Listener].
func (c *Call) Answered(value any, err error) {
	if c.OnAnswer != nil {
		c.OnAnswer(value, err)
	}
}

// Meta is what travels with the call's message, for a call that has not been queued yet.
func (c *Call) Meta() *engine.Meta { return &c.request.Meta }

// Send answers the call.
func (c *Call) Send(value any) { c.promise.Answer(value) }

// Fail fails the call, and reports whether that was its first outcome.
func (c *Call) Fail(err error) bool { return c.promise.Fail(err) }

// Open reports whether the call has had no outcome yet.
func (c *Call) Open() bool { return c.promise.Open() }

// Bind makes the actors.Reply that reply points to answer the call.
func (c *Call) Bind(reply any) { reply.(anyReply).bind(c.promise) }
