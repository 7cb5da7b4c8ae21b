package ownership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors/cluster/internal/backend"
	"github.com/curtain/curtain/internal/cond"
)

// A Group is something that a node hosts, in shards.
type Group struct {
	Name   string
	Shards int
	Sticky bool // a shard stays where it is until that node leaves
	Tenant Tenant
}

// A Tenant lives in a group's shards. The reconciler calls it from one goroutine.
type Tenant interface {
	// Update gives the node's hold on each shard, after any has changed.
	Update(holds []Hold)
	// Vacant reports whether nothing is on its way out of a shard. For one that is
	// passing, that means that all its keys have left. The tenant calls
	// [Reconciler.Poke] when it becomes true.
	Vacant(shard int) bool
}

// A Config describes a node to its reconciler.
type Config struct {
	Address string
	Groups  []Group
	Epoch   int64
	Now     func() time.Time
	// Report is told when the node's membership is in trouble.
	Report func(error)
	// Recovered is told when the membership is sound again after such trouble.
	Recovered func()
}

// A Status is how a node's membership stands.
type Status struct {
	Standing Standing
	Holds    map[string][]Hold // by group
	// Joined says that the node has claimed each shard that belongs on it.
	Joined bool
	// Settled says that their earlier holders have let go of them too.
	Settled bool
	// HandedOver says that the node is leaving, and has only the shards that have
	// nowhere to go, with no keys on their way in or out.
	HandedOver bool
	// Trouble is why the last request to etcd failed, if it did.
	Trouble error
}

// A Reconciler keeps a node in its cluster. After each change it looks at the view
// and the lease, tells the tenants what they hold, and makes at most one
// request to etcd. It never acts on a request's result, only on the view that
// follows, so a request whose outcome is unknown needs no special care.
type Reconciler struct {
	config  Config
	mirror  *Mirror
	poked   chan struct{}
	leaving atomic.Bool
	granted atomic.Pointer[Lease] // the latest lease, which may be lost
	status  atomic.Pointer[Status]
	changed cond.Signal
	tasks   sync.WaitGroup

	// The rest belongs to Run's goroutine.
	situation
	holds     [][]Hold // by group and shard
	wanted    [][]bool
	highest   int64     // token seen
	notBefore time.Time // of any claim
	troubled  bool      // trouble has been reported, and no recovery since
}

// NewReconciler returns a reconciler that does nothing until it is run.
func NewReconciler(mirror *Mirror, config Config) *Reconciler {
	r := &Reconciler{config: config, mirror: mirror, poked: make(chan struct{}, 1)}
	r.status.Store(new(Status))
	r.view = new(View)
	for _, g := range config.Groups {
		r.holds, r.wanted = append(r.holds, make([]Hold, g.Shards)), append(r.wanted, nil)
	}
	return r
}

// Poke has the reconciler look again.
func (r *Reconciler) Poke() {
	select {
	case r.poked <- struct{}{}:
	default:
	}
}

// Leave asks the other members to claim the node's shards.
func (r *Reconciler) Leave() {
	r.leaving.Store(true)
	r.Poke()
}

// Status returns how the membership stands.
func (r *Reconciler) Status() Status { return *r.status.Load() }

// Until waits for a condition, which is tested at each change and each poke.
func (r *Reconciler) Until(ctx context.Context, holds func(Status) bool) error {
	return r.changed.Until(ctx, func() bool { return holds(r.Status()) })
}

// Revoke frees the node's shards at once. Call it after Run has returned.
func (r *Reconciler) Revoke(ctx context.Context) error {
	for lease := r.granted.Load(); lease != nil; {
		err := r.mirror.store.Revoke(ctx, lease.id)
		if err == nil || errors.Is(err, backend.ErrNoLease) {
			break
		}
		if !cond.Sleep(ctx, r.mirror.ttl/100) {
			return err
		}
	}
	return nil
}

// Run keeps the node a member until ctx ends, and then takes every shard from
// the tenants. The mirror must have a view.
func (r *Reconciler) Run(ctx context.Context) {
	defer r.tasks.Wait()
	r.tasks.Go(func() {
		for seen := (*View)(nil); r.mirror.Until(ctx, func() bool { return r.mirror.View() != seen }) == nil; r.Poke() {
			seen = r.mirror.View()
		}
	})
	var result chan error // nil while no request is under way
	var trouble error
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		timer.Reset(r.look())
		r.publish(trouble)
		if result == nil {
			result = r.begin(ctx, r.request())
		}
		select {
		case trouble = <-result:
			result = nil
		case <-r.poked:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	r.situation = situation{view: new(View)}
	r.update()
	r.publish(context.Cause(ctx))
}

var (
	errRemoved  = errors.New("the node's record has been removed from etcd")
	errRollback = errors.New("etcd has lost data")
	errInDoubt  = errors.New("the node's lease has not been renewed in time")
)

// look brings the situation up to date, and returns how long that can last.
func (r *Reconciler) look() time.Duration {
	view, lease := r.mirror.View(), r.granted.Load()
	if view != r.view {
		r.compare(view, lease)
	}
	if was := r.lease; was != nil && view.Members[was.member] == nil {
		was.lose(errRemoved)
	}
	if lease != nil && (lease.ctx.Err() != nil || view.Members[lease.member] == nil) {
		lease = nil
	}
	standing, lasts := lease.judge()
	if wait := r.notBefore.Sub(r.config.Now()); wait > 0 {
		lasts = min(lasts, wait)
	}
	was, now := r.situation, situation{view, lease, standing}
	if now == was {
		return lasts
	}
	r.situation = now
	r.update()
	r.reportChange(was)
	return lasts
}

// reportChange tells of a membership that has got into trouble, or out of it.
func (r *Reconciler) reportChange(was situation) {
	switch {
	case was.lease != nil && was.lease != r.lease:
		r.troubled = true
		r.config.Report(context.Cause(was.lease.ctx))
	case was.standing == Sound && r.standing != Sound:
		r.troubled = true
		r.config.Report(errInDoubt)
	}
	if r.troubled && r.standing == Sound {
		r.troubled = false
		r.config.Recovered()
	}
}

// compare holds claims back if a new view shows that other nodes may still have the shards.
func (r *Reconciler) compare(view *View, lease *Lease) {
	holdBack := func(d time.Duration) {
		if until := r.config.Now().Add(d); until.After(r.notBefore) {
			r.notBefore = until
		}
	}
	for id, m := range r.view.Members {
		// A leader of etcd that wakes from a hang can revoke the leases of healthy
		// nodes. This is their time to take their shards back, with their state.
		if view.Members[id] == nil && !m.Leaving && m.Address != r.config.Address {
			holdBack(r.mirror.ttl / 10)
		}
	}
	if r.rolledBack(view) {
		// Nodes that cannot reach etcd may be serving under leases that it has forgotten.
		holdBack(r.mirror.ttl)
		if lease != nil {
			lease.lose(errRollback)
		}
	}
}

// rolledBack reports whether a token has gone down since the last view, which
// happens only when etcd has been emptied, or restored from a backup.
func (r *Reconciler) rolledBack(view *View) (lower bool) {
	for _, g := range r.config.Groups {
		for i := range g.Shards {
			token := view.Shard(g.Name, i).last().Token
			lower = lower || token < r.view.Shard(g.Name, i).last().Token
			r.highest = max(r.highest, token)
		}
	}
	return lower
}

// update tells each tenant what it holds in the present situation.
func (r *Reconciler) update() {
	for i, g := range r.config.Groups {
		holds := make([]Hold, g.Shards)
		for shard, was := range r.holds[i] {
			holds[shard] = r.hold(was, r.view.Shard(g.Name, shard))
		}
		if !slices.Equal(holds, r.holds[i]) {
			r.holds[i] = holds
			g.Tenant.Update(holds)
		}
		if r.lease != nil {
			r.wanted[i] = r.belongs(g)
		}
	}
}

func (r *Reconciler) publish(trouble error) {
	status := &Status{Standing: r.standing, Holds: map[string][]Hold{}, Trouble: trouble}
	for i, g := range r.config.Groups {
		status.Holds[g.Name] = r.holds[i]
	}
	if r.standing == Sound {
		status.Joined, status.Settled, status.HandedOver = true, true, r.view.Members[r.lease.member].Leaving
		for i, holds := range r.holds {
			for shard, hold := range holds {
				wanted := r.wanted[i][shard]
				status.Joined = status.Joined && (hold.Held() || !wanted)
				status.Settled = status.Settled && (hold.Sole() || !wanted)
				status.HandedOver = status.HandedOver && status.Settled && (wanted || !hold.Held()) && r.config.Groups[i].Tenant.Vacant(shard)
			}
		}
	}
	r.status.Store(status)
	r.changed.Notify()
}
