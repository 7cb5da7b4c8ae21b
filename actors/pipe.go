package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases/scope"
)

// Pipe runs work beside the actor that ctx belongs to, and sends it the
// outcome, a panic included, as the message that done makes. Neither function
// runs on the actor's turn, so neither may touch its state.
//
// A drain waits for the work, and does not cancel it. A restart of the actor
// does, and the message that began it is then a dead letter.
func Pipe[M, R any](ctx context.Context, work func(context.Context) (R, error), done func(R, error) M) error {
	n, err := changeable[M](ctx)
	if err == nil && (work == nil || done == nil) {
		err = errors.New("a function is nil")
	}
	if err == nil {
		err = n.box.GoToEnd(scopes.Join(n.pipeContext(scopes.Of(ctx)), ctx), "pipe", func(ctx context.Context) error {
			var result R
			err := guard.Try(func() (err error) { result, err = work(ctx); return err })
			if err != nil && ctx.Err() != nil && !isPanic(err) {
				return ctx.Err()
			}
			n.deliverResult(ctx, done(result, err))
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("pipe: %w", err)
	}
	return nil
}

// deliverResult goes past the mailbox's bound, since the work has been done.
func (n *node[M]) deliverResult(ctx context.Context, msg M) {
	meta := &engine.Meta{Origin: n.box.CauseOf(ctx).Origin, Piped: true}
	if err := n.box.Post(ctx, &engine.Envelope[M]{Msg: msg, Meta: meta}, engine.Force); err != nil {
		n.box.DeadLetter(msg, err)
	}
}

// pipes is the context of one instance's pipes. Unlike that of its tasks, a drain does not cancel it.
type pipes struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	instance *scopes.Scope
}

func (n *node[M]) pipeContext(instance *scopes.Scope) context.Context {
	r := n.locked()
	defer r.mu.Unlock()
	if r.pipes == nil || r.pipes.instance != instance {
		r.pipes = &pipes{instance: instance}
		r.pipes.ctx, r.pipes.cancel = context.WithCancelCause(instance)
	}
	return r.pipes.ctx
}

func (n *node[M]) hasPiped() bool {
	r := n.locked()
	defer r.mu.Unlock()
	return r.pipes != nil
}

func (n *node[M]) cancelPipes() {
	r := n.locked()
	defer r.mu.Unlock()
	if r.pipes != nil {
		r.pipes.cancel(scope.ErrStopping)
	}
}
