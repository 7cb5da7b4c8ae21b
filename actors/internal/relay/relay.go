// Package relay is what package cluster needs of package actors, and programs
// do not. Package actors fills it in.
package relay

import "context"

// Ask queues a message at an *actors.Ref, for an asker that is on another node
// and whose type of answer is not known here. build makes the message, and may
// give bind the address of its actors.Reply. actors.Respond answers it too.
var Ask func(ctx context.Context, ref any, build func(bind func(reply any)) (any, error)) (await func() (any, error), err error)

// A Guard that is embedded in an actor is asked before each of its messages,
// whichever behaviour is to take it. Its error fails the message.
type Guard func() error

func (g Guard) guard() Guard { return g }

// GuardOf returns an actor's guard, or nil.
func GuardOf(actor any) Guard {
	if g, ok := actor.(interface{ guard() Guard }); ok {
		return g.guard()
	}
	return nil
}
