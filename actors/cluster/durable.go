package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

// A Durable is a *durable.Group.
type Durable interface {
	Component
	placement.Placeable
}

// Host spreads a durable group over every node that hosts it. They must share
// one store. Call it in place of the runtime's Add, before the runtime starts.
// The group's references then reach each key on whichever node owns it.
func Host(node *Node, group Durable) {
	if guard.IsNil(group) {
		node.declareService("durable group", "", func() error { return errors.New("it is nil") })
		return
	}
	d := &durableRouter{node: node, component: group, group: placement.Of(group)}
	name := d.group.Name()
	node.declareService("durable group", name, func() error {
		d.group.Place(d)
		return errors.Join(checkName("group", name), node.add(service{name: name, component: group, host: func(r *run) (ownership.Group, tenant) {
			return ownership.Group{Shards: codec.Shards}, &durableHost{durableRouter: d, run: r, inFlight: map[string]int{}}
		}}))
	})
}

// A durableRouter is the cluster, as a durable group sees it.
type durableRouter struct {
	node      *Node
	component Component
	group     placement.Group
	holds     atomic.Pointer[[]ownership.Hold]
}

func (d *durableRouter) hold(shard int) ownership.Hold {
	if holds := d.holds.Load(); holds != nil {
		return (*holds)[shard]
	}
	return ownership.Hold{}
}

// Serves need not read the clock, since the store refuses a late commit.
func (d *durableRouter) Serves(shard int) bool { return d.hold(shard).Open() }

func (d *durableRouter) Ask(ctx context.Context, c placement.Call) (codec.Value, error) {
	call := transport.Call{Kind: transport.Ask, Group: d.group.Name(), Key: c.Key, Type: c.Message.Type, Body: c.Message.Data}
	setIdempotencyKey(&call, c.IdempotencyKey)
	answer, err := d.node.call(ctx, call, cmp.Or(d.group.AskTimeout(), defaultAskTimeout))
	switch { // so that code which was written for one process still knows what to do
	case errors.Is(err, ErrUnknown):
		err = &alsoMatching{err, durable.ErrUnknown}
	case errors.Is(err, ErrUnavailable):
		err = &alsoMatching{err, durable.ErrUnavailable}
	}
	return answer, err
}

// An alsoMatching is an error that matches one more, with no change to its text.
type alsoMatching struct {
	error
	other error
}

func (e *alsoMatching) Unwrap() []error { return []error{e.error, e.other} }

func (d *durableRouter) Nudge(key string) {
	c := d.node.client.Load()
	if c == nil || c.mirror.View() == nil {
		return
	}
	if owner := c.mirror.View().Owner(d.group.Name(), codec.Shard(key)); owner != nil {
		if link := c.link(owner); link != nil {
			link.Notify(&transport.Call{Kind: transport.Wake, Group: d.group.Name(), Key: key})
		}
	}
}

const idempotencyHeader = "idempotency-key"

func setIdempotencyKey(call *transport.Call, key string) {
	if key != "" {
		call.Headers = map[string]string{idempotencyHeader: key}
	}
}

// A durableHost is one node's share of a durable group. Its shards pass at
// once, with no move: all that a key has is in the store, which keeps the order
// and refuses a former owner's commit.
type durableHost struct {
	*durableRouter
	run   *run
	owner *actors.Ref[struct{}]

	mu       sync.Mutex
	stopped  bool
	inFlight map[string]int // calls, by key
	calls    sync.WaitGroup
}

// maxInFlight bounds the calls to one key that have a goroutine each.
const maxInFlight = 1024

// start puts an actor above the group's, so that their paths have the group's
// name. It is outside the root's drain, since ordinary actors call the group as they save.
func (h *durableHost) start(context.Context) (err error) {
	h.owner, err = actors.Spawn(h.run.home, h.group.Name(), func() actors.Actor[struct{}] { return parent(h.component.Start) },
		actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
	return err
}

func (h *durableHost) stop(ctx context.Context) error {
	h.mu.Lock()
	h.stopped = true
	h.mu.Unlock()
	err := h.component.Stop(ctx)
	defer context.AfterFunc(ctx, h.run.cancel)()
	h.calls.Wait()
	return errors.Join(err, h.owner.Stop(ctx))
}

func (*durableHost) remaining() []string { return nil }
func (*durableHost) hurry()              {}
func (*durableHost) Vacant(int) bool     { return true }

func (h *durableHost) Update(holds []ownership.Hold) {
	var closed []int
	gained := false
	for shard, hold := range holds {
		was := h.hold(shard)
		if was.Open() && !hold.Open() {
			closed = append(closed, shard)
		}
		// The last holder may have stored messages up to the moment that it let go.
		gained = gained || hold.Open() && (!was.Open() || hold.First != was.First)
	}
	h.holds.Store(&holds)
	if gained {
		h.group.Scan()
	}
	for _, shard := range closed {
		h.run.tasks.Go(func() { _ = h.group.Release(h.run.ctx, shard) }) // it fails only when the run is over
	}
}

func (h *durableHost) serve(ctx context.Context, call transport.Call, reply transport.Reply, _ bool) bool {
	if call.Kind == transport.Wake {
		h.group.Wake(call.Key)
		return true
	}
	if status := h.enter(call.Key); status != transport.Done {
		reply.Send(transport.Answer{Status: status})
		return true
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	reply.Await(cancellation(cancel))
	go func() {
		defer h.exit(call.Key)
		defer cancel(nil)
		defer context.AfterFunc(h.run.ctx, func() { cancel(ErrEvicted) })()
		reply.Send(h.handle(ctx, call))
	}()
	return true
}

func (h *durableHost) handle(ctx context.Context, call transport.Call) transport.Answer {
	c := placement.Call{Key: call.Key, IdempotencyKey: call.Headers[idempotencyHeader], Message: codec.Value{Type: call.Type, Data: call.Body}}
	var answer codec.Value
	var err error
	if call.Kind == transport.Ask {
		answer, err = h.group.Ask(ctx, c)
	} else if err = h.group.Decodes(c); err == nil {
		err = h.group.Tell(ctx, c)
	}
	switch {
	case err == nil:
		return transport.Answer{Status: transport.Done, Type: answer.Type, Body: answer.Data}
	case errors.Is(err, placement.ErrNotServed) && h.hold(codec.Shard(call.Key)).Passing:
		return transport.Answer{Status: transport.Passed}
	case errors.Is(err, placement.ErrNotServed):
		return h.node.answerOf(transport.Later, err)
	case h.group.Decodes(c) != nil:
		return h.node.answerOf(transport.Refused, err)
	case ctx.Err() != nil:
		return transport.Answer{Status: transport.Unknown}
	}
	return h.node.answerOf(transport.Failed, err)
}

// enter returns Done if a call may go ahead, and else the status to answer with.
func (h *durableHost) enter(key string) transport.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.stopped:
		return transport.Later
	case h.inFlight[key] == maxInFlight:
		return transport.Busy
	}
	h.inFlight[key]++
	h.calls.Add(1)
	return transport.Done
}

func (h *durableHost) exit(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inFlight[key]--; h.inFlight[key] == 0 {
		delete(h.inFlight, key)
	}
	h.calls.Done()
}

// A cancellation fails a call by ending its context.
type cancellation context.CancelCauseFunc

func (c cancellation) Fail(err error) bool {
	c(err)
	return true
}
