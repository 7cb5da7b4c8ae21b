package cluster

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/actors/cluster/internal/backend"
	"github.com/curtain/curtain/actors/cluster/internal/ownership"
	"github.com/curtain/curtain/actors/cluster/internal/transport"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases"
)

// A Provider connects a node to its cluster. Packages etcd and clustertest make them.
type Provider interface {
	Backend() (backend.Backend, error)
}

// A Component is as in package runtime.
type Component interface {
	Start(ctx context.Context) error
	Stop(ctx context.Context) error
}

// Waits are counted in TTLs, since a dead member is listed for one.
const (
	joinTTLs = 5
	callTTLs = 2
)

// A Node is a process's place in a cluster, and a component. Add it after what
// its actors use: it joins at its Start, and leaves at its Stop. If it loses
// its membership in between, it joins again.
//
// Calls work for the whole life of the runtime, whether or not the node is
// running. A node that hosts nothing only calls, and is no member.
type Node struct {
	name      string
	settings  settings
	backend   backend.Backend
	transport transport.Config

	run     atomic.Pointer[run]    // from Start to Stop
	client  atomic.Pointer[client] // nil when nothing has needed one since the last Stop
	view    atomic.Pointer[ownership.View]
	changed cond.Signal // the view
	clients sync.WaitGroup
	tooLate atomic.Pointer[error]

	mu       sync.Mutex
	services []service
	mistakes []error
	home     context.Context // Init's
	life     context.Context // from Init to Destroy, or until a test kills the node
	end      context.CancelFunc
	tracer   trace.Tracer // like life, it is set once, before any client exists
	gauges   metric.Registration
}

// A service is something that a node hosts: a group, a durable group or a singleton.
type service struct {
	name string
	// component, if not nil, is the user's, and has its Init and Destroy with the node's.
	component Component
	// host returns the service's part in one run of the node.
	host func(*run) (ownership.Group, tenant)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func checkName(of, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("a %s's name must be 1 to 63 letters, digits, dots, dashes or underscores, not %q", of, name)
	}
	return nil
}

// New returns a node of the named cluster. Mistakes in it, or in what it hosts,
// fail the runtime's Start.
func New(name string, provider Provider, opts ...Option) *Node {
	n := &Node{name: name, settings: defaults()}
	err := errors.New("the provider is nil")
	if provider != nil {
		n.backend, err = provider.Backend()
	}
	n.mistakes = append(n.mistakes, checkName("cluster", name), err)
	for _, opt := range opts {
		if opt == nil {
			n.mistakes = append(n.mistakes, errors.New("an option is nil"))
		} else {
			n.mistakes = append(n.mistakes, opt(&n.settings))
		}
	}
	n.transport = transport.Config{Cluster: name, TLS: n.settings.tls, Dial: n.backend.Dial, TTL: n.backend.TTL}
	return n
}

// declare makes a change to what the node knows of a group or a singleton. A
// mistake in it fails the node's start. If it is too late for that, declare
// returns an error, and makes no change.
func (n *Node) declare(what, name string, change func() error) error {
	if n == nil {
		return errors.New("the node is nil")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.life != nil {
		return fmt.Errorf("the %s %q was declared after its node had started", what, name)
	}
	if err := change(); err != nil {
		n.mistakes = append(n.mistakes, fmt.Errorf("%s %q: %w", what, name, err))
	}
	return nil
}

// declareService is declare for what has no calls through which to fail. One
// that comes too late is reported to the runtime, and fails [Node.Check].
func (n *Node) declareService(what, name string, change func() error) {
	if err := n.declare(what, name, change); err != nil {
		n.tooLate.Store(&err)
		report(n.home, "", err)
	}
}

// report puts a failure that no caller sees into the runtime's events.
func report(home context.Context, path string, err error) {
	proxy.Report(home, phases.Failed{Path: path, Err: err, Action: phases.ActionStop})
}

// add needs the lock.
func (n *Node) add(s service) error {
	if slices.ContainsFunc(n.services, func(other service) bool { return other.name == s.name }) {
		return errors.New("the node has another of that name")
	}
	n.services = append(n.services, s)
	return nil
}

// Init reports mistakes before anything has started, and initialises the
// node's singletons and durable groups.
func (n *Node) Init(ctx context.Context) error {
	if err := n.prepare(ctx); err != nil {
		return err
	}
	for i, s := range n.services {
		if c, ok := s.component.(interface{ Init(context.Context) error }); ok {
			if err := guard.Try(func() error { return c.Init(ctx) }); err != nil {
				return errors.Join(fmt.Errorf("init %q: %w", s.name, err), n.destroy(ctx, n.services[:i]))
			}
		}
	}
	return nil
}

var errNoRuntime = errors.New("a node runs as a component: add it to a runtime")

func (n *Node) prepare(ctx context.Context) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case scopes.Of(ctx) == nil:
		return errNoRuntime
	case n.life != nil:
		return errors.New("the node has already been added to a runtime")
	}
	_, err = n.settings.resolve()
	if err = errors.Join(append(n.mistakes, err)...); err != nil {
		return err
	}
	if n.gauges, err = n.measure(); err != nil {
		return err
	}
	for _, s := range n.services {
		if group, ok := s.component.(Durable); ok {
			n.settings.sentinels = append(n.settings.sentinels, placement.Of(group).Errors()...)
		}
	}
	n.home, n.tracer = ctx, tracerOf(ctx)
	n.life, n.end = context.WithCancel(n.backend.Process)
	return nil
}

// AfterInit passes the call on to the node's singletons.
func (n *Node) AfterInit(ctx context.Context) error {
	for _, s := range n.services {
		if c, ok := s.component.(interface{ AfterInit(context.Context) error }); ok {
			if err := c.AfterInit(ctx); err != nil {
				return fmt.Errorf("%q: %w", s.name, err)
			}
		}
	}
	return nil
}

// Start joins. It returns when the node has claimed its share of the keys, or
// fails if that takes five TTLs. It gives those keys a tenth of a TTL to arrive.
func (n *Node) Start(ctx context.Context) error {
	if scopes.Of(ctx) == nil {
		return errNoRuntime
	}
	if n.run.Load() != nil {
		return errors.New("the node is already running")
	}
	c, err := n.acquire()
	if err != nil {
		return errNoRuntime
	}
	r := newRun(ctx, c)
	if err := r.join(ctx); err != nil {
		// An abandoned start has no time left, and its keys should still be saved.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), n.backend.TTL/2)
		defer cancel()
		return errors.Join(fmt.Errorf("join %q: %w", n.name, err), r.leave(ctx))
	}
	return nil
}

// Stop leaves: it hands its keys to the other nodes, drains those that have
// nowhere to go, finishes its calls, and gives up its lease.
func (n *Node) Stop(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if r := n.run.Load(); r != nil {
		return r.leave(ctx)
	}
	return nil
}

// Destroy closes the node's connections. Calls then fail with [actors.ErrStopped].
func (n *Node) Destroy(ctx context.Context) error { return n.destroy(ctx, n.services) }

func (n *Node) destroy(ctx context.Context, services []service) (err error) {
	for _, s := range slices.Backward(services) {
		if c, ok := s.component.(interface{ Destroy(context.Context) error }); ok {
			if failure := guard.Try(func() error { return c.Destroy(ctx) }); failure != nil {
				err = errors.Join(err, fmt.Errorf("destroy %q: %w", s.name, failure))
			}
		}
	}
	n.mu.Lock()
	if n.end != nil {
		n.end()
	}
	if n.gauges != nil {
		err = errors.Join(err, n.gauges.Unregister())
	}
	n.mu.Unlock()
	n.retireClient()
	n.clients.Wait()
	return err
}

// Explain tells the runtime what a Stop that is out of time was doing.
func (n *Node) Explain() string {
	if r := n.run.Load(); r != nil {
		return r.explain()
	}
	return ""
}

// Check returns nil while the node is running and in touch with etcd, and
// otherwise says why it is not. It suits a readiness probe.
func (n *Node) Check(context.Context) error {
	if err := n.tooLate.Load(); err != nil {
		return *err
	}
	if r := n.run.Load(); r != nil && r.serving.Load() {
		return r.check()
	}
	return errors.New("the node is not running")
}
