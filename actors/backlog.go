package actors

import (
	"slices"

	"github.com/curtain/curtain/internal/engine"
)

// endKeepingBacklog ends a child that could not start, and its workers if it is a pool.
//
// Its owner may start it again, as a parent does when it restarts, so the tells that
// it had accepted are kept for as long as that owner lasts. Askers get the cause at once.
func (n *node[M]) endKeepingBacklog(owner *engine.Cell, cause error) {
	n.box.Enter(engine.Stopping) // first, or a sender that waits could add another worker
	kept := false
	for _, c := range n.box.Children() {
		if worker, ok := c.Life().(*node[M]); ok {
			kept = n.keepBacklog(worker, cause) || kept
		}
		c.End(cause)
	}
	if n.keepBacklog(n, cause) || kept {
		owner.AtEnd(n, func() { n.discardBacklogs(cause) })
	}
	n.box.Finish(cause)
}

// keepBacklog takes the messages of n or of one of its workers, and reports whether it kept any.
func (n *node[M]) keepBacklog(of *node[M], cause error) bool {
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
		return false
	}
	key := of.more().slot
	r := n.locked()
	defer r.mu.Unlock()
	if r.backlogs == nil {
		r.backlogs = map[slot[M]][]engine.Envelope[M]{}
	}
	r.backlogs[key] = slices.Concat(r.backlogs[key], tells)
	return true
}

// restoreBacklog gives n or one of its workers what was kept for it, on that one's turn.
func (n *node[M]) restoreBacklog(to *node[M]) {
	if n.rare.Load() == nil {
		return
	}
	key := to.more().slot
	r := n.locked()
	tells := r.backlogs[key]
	delete(r.backlogs, key)
	r.mu.Unlock()
	to.box.PutBack(tells)
}

func (n *node[M]) discardBacklogs(cause error) {
	r := n.locked()
	backlogs := r.backlogs
	r.backlogs = nil
	r.mu.Unlock()
	for _, tells := range backlogs {
		for _, e := range tells {
			n.box.Fail(&e, engine.Stopped(cause))
		}
	}
}

// awaitsAnswer reports whether someone is waiting for the message to be answered.
func awaitsAnswer[M any](e *engine.Envelope[M]) bool {
	return e.Meta.Promise().Open() || len(engine.OwnPromises(&e.Msg)) > 0
}
