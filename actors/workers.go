package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/curtain/curtain/internal/engine"
)

// startWorkers starts a pool's workers in order, and lets them serve once all have
// started. If one cannot start, or the start is cancelled, those before it stop again.
func (k *keyed[K, M]) startWorkers(ctx context.Context) error {
	ready, err := k.readyWorkers(ctx)
	if err != nil { // all the workers keep their messages for the next start
		for _, n := range slices.Backward(ready) {
			err = errors.Join(err, n.callToTheEnd(ctx, n.undoStart))
		}
		return err
	}
	for _, n := range ready {
		err = errors.Join(err, n.callToTheEnd(ctx, func() error {
			if n.box.State() == engine.Unstarted { // else a task of its start hook has failed it since
				n.box.Enter(engine.Running)
			}
			return nil
		}))
	}
	return err
}

// readyWorkers gives each worker an instance that takes no messages yet, and returns the workers that have one.
func (k *keyed[K, M]) readyWorkers(ctx context.Context) (ready []*node[M], err error) {
	wanted := cmp.Or(k.root.more().wanted, ctx)
	for _, a := range k.eager {
		n, err := a.occupant(ctx, engine.Force)
		if err == nil {
			err = n.callToTheEnd(ctx, func() error {
				defer n.box.Enter(engine.Unstarted)
				k.root.restoreTells(n)
				return n.startInstance(wanted, nil, engine.TraceOf(ctx))
			})
		}
		if err != nil {
			return ready, fmt.Errorf("worker %v: %w", a.key, err)
		}
		ready = append(ready, n)
		if err := cmp.Or(context.Cause(ctx), context.Cause(wanted)); err != nil { // the workers would handle their messages with a dead context
			return ready, err
		}
	}
	return ready, nil
}
