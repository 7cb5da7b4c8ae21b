package actors

import (
	"context"
	"slices"

	"github.com/curtain/curtain/internal/engine"
)

// A backlog is the tells that a child had accepted when its start failed.
//
// The child's owner may start it again, as a parent does when it restarts. So the tells
// wait for the next start, and become dead letters only when that owner ends. The same
// holds for the mailbox of a child whose start was refused before it began.
type backlog[M any] struct {
	tells   map[slot[M]][]engine.Envelope[M] // by worker, and under nil for an actor that is no pool
	discard *engine.LastCall
}

// endKeepingBacklog ends a child that could not start, and its workers if it is a pool. It runs on n's turn.
func (n *node[M]) endKeepingBacklog(cause error) {
	n.box.Enter(engine.Stopping) // first, or a sender that waits could add another worker
	if n.cfg.role == keyedRoot {
		for _, c := range n.box.Children() {
			worker := c.Life().(*node[M])
			n.keepTells(worker, cause)
			// Ended from outside, a worker whose turn is not quite over would be abandoned, and keep its key.
			_ = worker.callToTheEnd(context.Background(), func() error { c.FailStart(cause); return nil })
		}
	}
	n.keepTells(n, cause)
	n.entrustBacklog(n.box.Parent(), cause)
	n.box.FailStart(cause)
}

// keepTells empties the mailbox of n or of one of its workers. Whoever waits for an answer gets the cause at once.
func (n *node[M]) keepTells(of *node[M], cause error) {
	var tells []engine.Envelope[M]
	for _, e := range of.box.Surrender() {
		switch {
		case e.Meta.HasSource(): // it ends with the instance, as its timer or its watch does
		case awaitsAnswer(&e):
			of.box.Fail(&e, engine.Stopped(cause))
		default:
			tells = append(tells, e)
		}
	}
	if tells == nil {
		return
	}
	key := of.more().slot
	r := n.locked()
	defer r.mu.Unlock()
	if r.backlog.tells == nil {
		r.backlog.tells = map[slot[M]][]engine.Envelope[M]{}
	}
	r.backlog.tells[key] = slices.Concat(r.backlog.tells[key], tells)
}

// restoreTells gives n or one of its workers what was kept for it. It runs on that actor's turn.
func (n *node[M]) restoreTells(to *node[M]) {
	if n.rare.Load() == nil {
		return
	}
	key := to.more().slot
	r := n.locked()
	tells := r.backlog.tells[key]
	delete(r.backlog.tells, key)
	r.mu.Unlock()
	to.box.PutBack(tells)
}

// entrustBacklog has the end of owner, and of no earlier one, make dead letters of
// the messages that wait for n's next start.
func (n *node[M]) entrustBacklog(owner *engine.Cell, cause error) {
	inMailbox, host := n.box.IsUnowned(), owner.Host()
	if !inMailbox && n.rare.Load() == nil {
		return
	}
	var discard *engine.LastCall
	r := n.locked()
	if inMailbox || len(r.backlog.tells) > 0 {
		discard = engine.NewLastCall(func(d *engine.Drain) {
			d.CountLost(&n.box.Cell, n.discardKeptTells(cause)+n.box.EndIfUnowned(host, cause))
		})
	}
	r.backlog.discard.Cancel()
	r.backlog.discard = discard
	if r.mu.Unlock(); discard != nil {
		owner.AtEnd(discard)
	}
}

func (n *node[M]) discardKeptTells(cause error) (lost int) {
	r := n.locked()
	kept := r.backlog.tells
	r.backlog.tells = nil
	r.mu.Unlock()
	for _, tells := range kept {
		for _, e := range tells {
			n.box.Fail(&e, engine.Stopped(cause))
		}
		lost += len(tells)
	}
	return lost
}

// awaitsAnswer reports whether an asker, or a plain actor's request, is waiting for the message's answer.
func awaitsAnswer[M any](e *engine.Envelope[M]) bool {
	return e.Meta.Promise().Open() || e.Meta != nil && e.Meta.Sender != nil || len(engine.OwnPromises(&e.Msg)) > 0
}
