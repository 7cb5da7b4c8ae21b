package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/backend"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/phases"
)

// A tenant is a service's part in one run of a node.
type tenant interface {
	ownership.Tenant
	// start is given the context of the run's root actor, which drains its children together.
	start(root context.Context) error
	// serve is a [transport.Handler].
	serve(ctx context.Context, call transport.Call, reply transport.Reply, wait bool) bool
	// remaining names what is still running on this node.
	remaining() []string
	// hurry gives up on the messages that have not been handled, so that there is time to save.
	hurry()
	// stop waits for what the root actor's drain does not cover.
	stop(ctx context.Context) error
}

// A run is a node from its Start to its Stop, through any number of leases.
type run struct {
	node   *Node
	client *client
	home   context.Context // the node's, as a component
	ctx    context.Context // ends when the node gives up what it still holds
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// These are set before the node's run is, and are nil if it hosts nothing.
	address    string
	tenants    map[string]tenant
	started    []tenant
	root       *actors.Ref[struct{}]
	server     *transport.Server
	reconciler *ownership.Reconciler

	serving atomic.Bool // it has joined, and has not begun to leave
	step    atomic.Pointer[string]

	mu      sync.Mutex
	leaving bool
	// What the leave has lost.
	faults      []error
	undelivered int
}

func newRun(home context.Context, c *client) *run {
	r := &run{node: c.node, client: c, home: home, tenants: map[string]tenant{}}
	r.ctx, r.cancel = context.WithCancel(c.ctx)
	return r
}

// join must be followed by leave, even if it returns an error.
func (r *run) join(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, joinTTLs*r.node.backend.TTL)
	defer cancel()
	mirror := r.client.mirror
	err = mirror.Until(ctx, func() bool { return mirror.View() != nil || errors.Is(mirror.Trouble(), backend.ErrDenied) })
	if mirror.View() == nil {
		return errors.Join(mirror.Trouble(), err)
	}
	if err := mirror.View().Readable(); err != nil {
		return err
	}
	if len(r.node.services) > 0 {
		if err := r.open(); err != nil {
			return err
		}
		if err := r.meetPeer(ctx); err != nil {
			return err
		}
	}
	r.node.run.Store(r)
	if r.reconciler != nil {
		r.tasks.Go(func() { unlabelled(func() { r.reconciler.Run(r.ctx) }) })
		err = r.reconciler.Until(ctx, func(s ownership.Status) bool { return s.Joined || errors.Is(s.Trouble, backend.ErrDenied) })
		if status := r.reconciler.Status(); !status.Joined {
			return errors.Join(status.Trouble, mirror.Trouble(), err)
		}
		ctx, cancel := context.WithTimeout(ctx, r.node.backend.TTL/10)
		defer cancel()
		_ = r.reconciler.Until(ctx, func(s ownership.Status) bool { return s.Settled }) // a slow key or a dead node holds up no join
	}
	r.serving.Store(true)
	return nil
}

// open starts the tenants, which hold no shard yet, and listens.
func (r *run) open() error {
	n := r.node
	address, err := n.settings.resolve()
	if err != nil {
		return err
	}
	listener, err := n.backend.Listen(address)
	if err != nil {
		return err
	}
	r.address = cmp.Or(n.settings.advertise, listener.Addr().String())
	config := ownership.Config{Address: r.address, Epoch: n.settings.epoch, Now: n.backend.Now}
	config.Report = func(err error) {
		if r.ctx.Err() == nil {
			proxy.Report(r.home, phases.Failed{Err: fmt.Errorf("%w: it serves again as soon as etcd allows", err), Action: phases.ActionRestart})
		}
	}
	config.Recovered = func() { proxy.Inform(r.home, "the node is back in the cluster") }
	for _, s := range n.services {
		group, t := s.host(r)
		group.Name, group.Tenant = s.name, t
		config.Groups, r.tenants[s.name] = append(config.Groups, group), t
	}
	r.reconciler = ownership.NewReconciler(r.client.mirror, config)
	unlabelled(func() { r.server = transport.Serve(&n.transport, listener, r.serve) })
	r.root = actors.New(func() actors.Actor[struct{}] { return parent(r.startTenants) })
	return r.root.Start(r.home)
}

func (r *run) startTenants(root context.Context) error {
	for _, s := range r.node.services {
		if err := r.tenants[s.name].start(root); err != nil {
			return fmt.Errorf("%q: %w", s.name, err)
		}
		r.started = append(r.started, r.tenants[s.name])
	}
	return nil
}

// A parent is an actor that takes no messages, and is there to own others.
type parent func(ctx context.Context) error

func (p parent) OnStart(ctx context.Context) error     { return p(ctx) }
func (parent) Receive(context.Context, struct{}) error { return errors.ErrUnsupported }

// unlabelled keeps the goroutines that f starts out of a straggler's stacks,
// where gRPC's would crowd out a stuck actor's.
func unlabelled(f func()) {
	var done sync.WaitGroup
	done.Go(func() {
		pprof.SetGoroutineLabels(context.Background())
		f()
	})
	done.Wait()
}

// meetPeer waits until the node and some member have reached each other, if
// there are members. A node with a wrong address or certificate would otherwise
// claim keys that no one could call.
func (r *run) meetPeer(ctx context.Context) (err error) {
	for ; ctx.Err() == nil; cond.Sleep(ctx, r.node.backend.TTL/20) {
		var peers []string
		for _, m := range r.client.mirror.View().Members {
			if m.Address != r.address && len(peers) < 3 { // one may be dead or frozen
				peers = append(peers, m.Address)
			}
		}
		if failure := r.reachAny(ctx, peers); failure == nil {
			return nil
		} else if ctx.Err() == nil || err == nil {
			err = failure
		}
	}
	return errors.Join(err, ctx.Err())
}

func (r *run) reachAny(ctx context.Context, peers []string) (err error) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(peers))
	for _, peer := range peers {
		attempts.Go(func() { results <- r.node.transport.Reach(ctx, peer, r.address) })
	}
	for range peers {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

// serve is the node's [transport.Handler].
func (r *run) serve(ctx context.Context, call transport.Call, reply transport.Reply, wait bool) bool {
	t := r.tenants[call.Group]
	if t == nil { // the caller has this node down as another that had its address
		reply.Send(r.node.answerOf(transport.Later, errNotHeld))
		return true
	}
	ctx, reply = r.node.arrive(ctx, call, reply)
	return t.serve(ctx, call, reply, wait)
}

func (r *run) check() error {
	trouble := r.client.mirror.Trouble()
	if r.reconciler == nil {
		return trouble
	}
	if status := r.reconciler.Status(); status.Standing != ownership.Sound {
		return errors.Join(errors.New("the node is out of the cluster"), cmp.Or(status.Trouble, trouble))
	}
	return nil
}

// pathOf returns the path of something beneath the node.
func (r *run) pathOf(name string) string { return strings.TrimSuffix(r.root.Path()+"/"+name, "/") }
