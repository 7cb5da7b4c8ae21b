package cluster

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster/internal/codec"
	"github.com/curtain/curtain/actors/cluster/internal/mesh"
	"github.com/curtain/curtain/internal/engine"
)

var (
	// ErrUnavailable says that a message was not handled, and never will be: no
	// node hosts its group, or its key found no node in time. It is safe to send again.
	ErrUnavailable = errors.New("the message was not delivered")
	// ErrUnknown says that a message was sent and nothing came back, because its
	// node was lost or the context ended. It may have been handled, or yet be.
	ErrUnknown = mesh.ErrUnknown
	// ErrTooLarge says that a message or an answer is over 1 MiB when encoded.
	ErrTooLarge = codec.ErrTooLarge
	// ErrEvicted is the cause with which actors' contexts end when their node
	// has lost its membership. They get no further message, and no OnStop.
	ErrEvicted = errors.New("the node has lost its membership")
)

// Waits are counted in the provider's TTLs, since a dead member is listed for one.
const (
	joinTTLs = 5
	callTTLs = 2
)

// A Node is a process's place in a cluster, and a component. Add it after what
// its actors use: it joins at its Start, and leaves at its Stop. If it loses
// its membership in between, it stops its actors and joins again.
//
// Calls work for the whole life of the runtime. One that is made while the node
// is not running has it join as a guest, which hosts nothing.
type Node struct {
	settings settings
	provider Provider
	tenure   atomic.Pointer[tenure]
	ttl      atomic.Int64
	delay    atomic.Pointer[string] // what held up the last leave

	mu       sync.Mutex
	groups   []hosted
	mistakes []error
	life     context.Context // from Init to Destroy
	fixed    bool            // its groups can change no more
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func checkName(of, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("a %s's name must be 1 to 63 letters, digits, dots, dashes or underscores, not %q", of, name)
	}
	return nil
}

// New returns a node of the named cluster. Mistakes in it, or in its groups,
// fail the runtime's Start.
func New(name string, provider Provider, opts ...Option) *Node {
	n := &Node{settings: defaults(name), provider: provider}
	n.ttl.Store(int64(heartbeat{}.TTL()))
	n.mistakes = append(n.mistakes, checkName("cluster", name))
	if provider == nil {
		n.mistakes = append(n.mistakes, errors.New("the provider is nil"))
	}
	for _, opt := range opts {
		if opt == nil {
			n.mistakes = append(n.mistakes, errors.New("an option is nil"))
		} else {
			n.mistakes = append(n.mistakes, opt(&n.settings))
		}
	}
	return n
}

// prepare needs the lock.
func (n *Node) prepare(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if owner, _ := engine.CallerOf(ctx); owner == nil {
		return errors.New("a node runs as a component: add it to a runtime")
	}
	n.fixed = true
	_, err := n.settings.resolve()
	return errors.Join(append(n.mistakes, err)...)
}

// Init reports mistakes before anything has started.
func (n *Node) Init(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	err := n.prepare(ctx)
	if err == nil {
		n.life = ctx
	}
	return err
}

// Start joins. It returns when every member has made way for the node, or
// fails if that takes five of the provider's TTLs.
func (n *Node) Start(ctx context.Context) error {
	n.mu.Lock()
	err := n.prepare(ctx)
	if t := n.tenure.Load(); t != nil && !t.guest && t.ctx.Err() == nil {
		err = errors.New("the node is already running")
	}
	if err != nil {
		n.mu.Unlock()
		return err
	}
	t := n.begin(ctx, false)
	n.mu.Unlock()
	defer context.AfterFunc(ctx, t.dismiss)()
	if err := <-t.joined; err != nil {
		<-t.done
		return errors.Join(fmt.Errorf("join %q: %w", n.settings.Cluster, err), t.err)
	}
	return nil
}

// Stop leaves: it sends new work elsewhere, drains and stops its actors,
// finishes its calls, waits for its peers to acknowledge, and deregisters.
func (n *Node) Stop(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if t := n.tenure.Load(); t != nil {
		return t.stop(ctx)
	}
	return nil
}

// Destroy ends the node's time as a guest. Calls then fail with [actors.ErrStopped].
func (n *Node) Destroy(ctx context.Context) error {
	n.mu.Lock()
	n.life = nil
	n.mu.Unlock()
	return n.Stop(ctx)
}

// Explain tells the runtime what a Stop that is out of time was doing.
func (n *Node) Explain() string {
	if delay := n.delay.Load(); delay != nil {
		return *delay
	}
	return ""
}

// Check returns nil while the node is a member that hosts its groups, and
// otherwise says why it is not. It suits a readiness probe.
func (n *Node) Check(context.Context) error {
	t := n.tenure.Load()
	if t == nil || t.guest || t.ctx.Err() != nil {
		return errors.New("the node is not running")
	}
	if s := t.session.Load(); s == nil || s.fence.check() != nil || s.leaving.Load() {
		return t.absence()
	}
	return nil
}

// present returns the tenure that a call is to use.
func (n *Node) present() (*tenure, error) {
	if t := n.tenure.Load(); t != nil {
		return t, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch t := n.tenure.Load(); {
	case t != nil:
		return t, nil
	case n.life == nil || n.life.Err() != nil:
		return nil, fmt.Errorf("%w: the node's runtime has not started, or has closed: %w", ErrUnavailable, actors.ErrStopped)
	}
	return n.begin(n.life, true), nil
}

// call sends a message until it is no longer known not to have been handled.
func (n *Node) call(ctx context.Context, msg mesh.Message, ask bool) (answer mesh.Message, _ error) {
	const first, most = 500 * time.Microsecond, 25 * time.Millisecond
	var since time.Time
	for pause := first; ; pause = min(2*pause, most) {
		t, err := n.present()
		if err != nil {
			return answer, err
		}
		if s := t.session.Load(); s == nil {
			err = t.absence()
		} else if answer, err = s.mesh.Call(ctx, msg, ask); errors.Is(err, mesh.ErrNoHost) && s.fence.doubt.Err() == nil {
			return answer, fmt.Errorf("%w: %w", ErrUnavailable, err)
		} else if !errors.Is(err, mesh.ErrNotHandled) && !errors.Is(err, mesh.ErrNoHost) {
			return answer, err
		}
		if since.IsZero() {
			since = time.Now()
		}
		if patience := callTTLs * time.Duration(n.ttl.Load()); time.Since(since) > patience {
			return answer, fmt.Errorf("%w in %v: %w", ErrUnavailable, patience, err)
		}
		if sleep(ctx, pause) != nil {
			return answer, fmt.Errorf("%w: %w: %w", ErrUnavailable, err, ctx.Err())
		}
	}
}
