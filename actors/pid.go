package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/internal/engine"
)

// System is the ActorSystem that every PID of this package belongs to. There is
// one for the process, and it must not be shut down.
func System() *actor.ActorSystem { return engine.System() }

type senderKey struct{}

// Respond answers the request that Receive is handling with ctx, now or later:
// a plain actor's, or a cluster's ask whose message has no [Reply].
func Respond[R any](ctx context.Context, response R) error {
	if ctx == nil {
		return errNilContext
	}
	switch sender := ctx.Value(senderKey{}).(type) {
	case *actor.PID:
		System().Root.Send(sender, response)
	case engine.Promise:
		sender.Answer(response)
	default:
		return errors.New("the message is not a plain actor's request")
	}
	return nil
}

// PID is the actor's address for plain Proto.Actor actors, in [System]. They
// can send to it, request from it and watch it. The PID of a group's key stays
// registered through passivation, until the key or the group is stopped. A key
// of a durable or a clustered group has none.
func (r *Ref[M]) PID() *actor.PID {
	switch {
	case r == nil || r.node == nil:
		return nil
	case r.key() != nil:
		return r.key().pid()
	}
	return r.node.pid()
}

// pid registers the actor with Proto.Actor on first use, as most are never asked for one.
func (n *node[M]) pid() *actor.PID {
	r := n.locked()
	defer r.mu.Unlock()
	if r.id == "" {
		r.id = n.box.NewID()
	}
	if r.address == nil && n.box.HasEnded() {
		return System().NewLocalPID(r.id)
	}
	if r.address == nil {
		r.address = new(engine.Address)
		r.address.Open(r.id, n.parentPID(), (*pidReceiver[M])(&n.ref))
	}
	return r.address.PID()
}

func (n *node[M]) parentPID() *actor.PID {
	if p := n.box.Parent(); p != nil && !p.IsHost() {
		return p.Life().(anyNode).pidForChildren()
	} else if p != nil {
		return p.Host().PID()
	}
	return nil
}

// pidForChildren is, for a member, its group's PID: its own would outlive it.
func (n *node[M]) pidForChildren() *actor.PID {
	if n.cfg.role == member {
		return n.parentPID()
	}
	return n.pid()
}

// reopenAddress makes a PID from an earlier run reach the actor again.
func (n *node[M]) reopenAddress() {
	if n.rare.Load() == nil {
		return
	}
	r := n.locked()
	known := r.id != ""
	r.mu.Unlock()
	if known {
		n.pid()
	}
}

// pidReceiver is a reference as its PID sees it.
type pidReceiver[M any] Ref[M]

// Deliver takes a message that was sent by PID.
func (p *pidReceiver[M]) Deliver(message any, sender *actor.PID) {
	r := (*Ref[M])(p)
	var err error
	if msg, ok := message.(M); !ok {
		err = fmt.Errorf("the actor takes %v, not %T", r.node.messageType(), message)
	} else {
		e := engine.Envelope[M]{Msg: msg}
		if sender != nil {
			e.Meta = &engine.Meta{Sender: sender}
		}
		err = r.send(context.Background(), &e, engine.Unnamed)
	}
	if err != nil {
		cmp.Or(r.present(), r.node).box.Bounce(message, sender, err)
	}
}

// Dismiss makes Proto.Actor's Stop and Poison a drain.
func (p *pidReceiver[M]) Dismiss() {
	r := (*Ref[M])(p)
	if n := r.present(); n != nil {
		n.stopSoon()
	} else {
		r.key().release()
	}
}
