package actors

import (
	"context"
	"errors"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/engine"
)

type reply = proxy.Reply

// A Reply is the way back to an asker. It may be used later, or by another
// actor, for as long as the instance that was asked lives. Only its first use
// counts, and one that comes too late does nothing.
type Reply[R any] struct{ reply }

// Send answers.
func (r Reply[R]) Send(value R) { proxy.PromiseOf(r.reply).Answer(value) }

// Fail answers with an error.
func (r Reply[R]) Fail(err error) {
	if err == nil {
		err = errors.New("the request failed, with no reason given")
	}
	proxy.PromiseOf(r.reply).Fail(err)
}

// Abandoned reports whether no one waits for the answer any more.
func (r Reply[R]) Abandoned() bool { return !proxy.PromiseOf(r.reply).Open() }

// Ask sends the message that build makes, and waits for its reply. It fails at
// once if the message fails, here or wherever its Reply is forwarded, if the
// actor ends, or if the wait would close a cycle. A handler that returns nil may
// answer later, or never, so bound the wait with ctx or with [AskTimeout]. The
// message is still handled if the asker gives up.
func Ask[M, R any](ctx context.Context, to *Ref[M], build func(Reply[R]) M) (result R, err error) {
	if err := to.check(ctx); err != nil {
		return result, err
	}
	if build == nil {
		return result, errors.New("the function that builds the message is nil")
	}
	if to.node == nil {
		return askProxy[M, R](ctx, to.proxied(), build(Reply[R]{}))
	}
	request, answer := to.node.box.NewRequest[R](to.node.cfg.AskTimeout)
	promise := request.Promise()
	e := engine.Envelope[M]{Msg: build(Reply[R]{proxy.NewReply(promise)}), Meta: &request.Meta}
	if to.router == nil {
		err = to.node.box.Post(ctx, &e, engine.Normal)
	} else {
		err = to.route(ctx, &e, engine.Normal)
	}
	if err != nil {
		promise.Fail(err) // build may have kept the Reply
		return result, err
	}
	if err = request.Await(ctx); err == nil {
		result, *answer = *answer, result
	}
	request.Release()
	return result, err
}

// askProxy is apart from Ask so that a local ask's result stays off the heap.
func askProxy[M, R any](ctx context.Context, target proxy.Target[M], msg M) (result R, err error) {
	err = target.Ask(ctx, msg, &result)
	return result, err
}
