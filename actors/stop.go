package actors

import (
	"cmp"
	"context"
	"errors"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
)

// Stop drains the actor and ends it, by way of its owner, and returns an error
// if messages became dead letters meanwhile. ctx bounds only the waiting. From
// the actor itself, or from one that it waits for, Stop begins that and returns
// the runtime's ErrPending.
func (r *Ref[M]) Stop(ctx context.Context) error {
	if !r.isSet() || ctx == nil {
		return r.check(ctx)
	}
	if target := r.proxied(); target != nil {
		return target.Stop(ctx)
	}
	if n := r.present(); n != nil {
		return n.stop(ctx)
	}
	r.key().release()
	return nil
}

func (n *node[M]) stop(ctx context.Context) error {
	if n.box.HasEnded() {
		return nil
	}
	if n.box.Host() == nil || n.box.IsUnowned() && !n.isComponent() {
		return errors.New("the actor has not been added to a runtime")
	}
	w, err := engine.AwaitingEnd(ctx, &n.box.Cell)
	if err != nil {
		n.stopSoon()
		return guard.ErrPending
	}
	defer w.Unlink()
	if n.isComponent() {
		return n.box.Host().Stop(ctx)
	}
	if ctx.Err() != nil { // as with a runtime, a context that is done still gets a whole drain
		ctx = context.WithoutCancel(ctx)
	}
	return engine.Retire(scope.ErrStopping, &n.box.Cell).Wait(ctx)
}

// stopSoon begins to stop n. No one waits for the result, so a bad one is reported.
func (n *node[M]) stopSoon() {
	if n.box.Host() == nil || n.box.HasEnded() {
		return
	}
	n.more().unattended.Store(true)
	if n.isComponent() {
		_ = n.box.Host().Stop(n.box.Context()) // it is pending, or the runtime is closing
	} else if retirement := engine.Retire(scope.ErrStopping, &n.box.Cell); retirement != nil {
		go func() { n.report(retirement.Wait(context.Background()), phases.ActionStop, 0) }()
	}
}

// End ends the actor for good, or until its component starts again.
func (n *node[M]) End(reason error) {
	n.Cancel(reason)
	if n.rare.Load() == nil {
		n.box.BreakPromises(reason)
		return
	}
	n.endWatches()
	r := n.locked()
	watchers, address, onEnd, failure := r.watchers, r.address, r.onEnd, r.failure
	r.watchers, r.address = nil, nil
	r.mu.Unlock()
	n.box.BreakPromises(cmp.Or(failure, reason))
	if address != nil {
		address.Close()
	}
	if onEnd != nil {
		onEnd()
	}
	if r.slot != nil {
		r.slot.leave(n, errors.Is(reason, scope.ErrStopping))
	}
	if errors.Is(reason, context.DeadlineExceeded) {
		failure = errors.Join(failure, reason)
	}
	for w := range watchers {
		w.notify(n.box.Draining(), failure)
	}
}

// Gone frees the key of a member that was abandoned.
func (n *node[M]) Gone() {
	if slot := n.more().slot; slot != nil {
		slot.free(n)
	}
}
