package cluster_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// A singletonRun is one run of a singleton, and the cause with which its context ended.
type singletonRun struct {
	node     string
	token    int64
	from, to time.Time
	cause    error
}

// A runLog records the runs of a singleton on all nodes.
type runLog struct {
	mu   sync.Mutex
	runs []singletonRun
}

// component returns a singleton that logs its runs under the node's name. After its
// context ends, the singleton takes 100 ms to finish, unless its grace period ends first.
func (l *runLog) component(node string) cluster.Component {
	return runtime.Func(func(ctx context.Context) error {
		l.mu.Lock()
		i := len(l.runs)
		l.runs = append(l.runs, singletonRun{node: node, token: cluster.Token(ctx), from: time.Now()})
		l.mu.Unlock()
		<-ctx.Done()
		cause := context.Cause(ctx)
		select {
		case <-time.After(100 * time.Millisecond):
		case <-scope.Grace(ctx).Done():
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.runs[i].to, l.runs[i].cause = time.Now(), cause
		return ctx.Err()
	})
}

// expectRunsOn checks that the singleton has run on the given nodes in that order, each
// time with a token, and returns the runs.
func (l *runLog) expectRunsOn(c *testCluster, nodes ...string) []singletonRun {
	c.Helper()
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.EqualFunc(l.runs, nodes, func(r singletonRun, node string) bool { return r.node == node && r.token > 0 }) {
		c.Fatalf("the singleton ran as %+v, want on %q", l.runs, nodes)
	}
	return slices.Clone(l.runs)
}

// startSingletonHost starts a node that offers to run the component as the singleton "leader".
func (c *testCluster) startSingletonHost(name string, component cluster.Component) *runtime.Runtime {
	c.Helper()
	node := c.NewNode(name)
	cluster.Singleton(node, "leader", component)
	return c.startNode(node)
}

func TestASingletonStaysOnItsNodeUntilThatLeavesAndIsThenHandedOverAtOnce(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		history := new(runLog)
		first := c.startSingletonHost("first", history.component("first"))
		var others []*runtime.Runtime
		for _, name := range []string{"b", "c", "d", "e"} {
			others = append(others, c.startSingletonHost(name, history.component("other")))
		}
		time.Sleep(time.Minute)
		history.expectRunsOn(c, "first")

		check.NoError(c.T, first.Close(c.Context()))
		runs := history.expectRunsOn(c, "first", "other")
		if old, next := runs[0], runs[1]; !next.from.Equal(old.to) || next.token <= old.token || !errors.Is(old.cause, scope.ErrStopping) {
			c.Errorf("the singleton went from %+v to %+v", old, next)
		}
		for _, rt := range others {
			check.NoError(c.T, rt.Close(c.Context()))
		}
		c.expectNothingReported()
	})
}

func TestASingletonIsCancelledWellBeforeAnotherNodeCanStartIt(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		history := new(runLog)
		c.startSingletonHost("cut", history.component("cut"))
		c.startSingletonHost("other", history.component("other"))
		c.CutOff("cut")
		cut := time.Now()
		time.Sleep(ttl + 2*time.Second)
		c.Heal()
		time.Sleep(time.Minute)

		runs := history.expectRunsOn(c, "cut", "other")
		old, next := runs[0], runs[1]
		if old.to.Sub(cut) != 6500*time.Millisecond || next.from.Sub(cut) != ttl+time.Second || !errors.Is(old.cause, cluster.ErrEvicted) || next.token <= old.token {
			c.Errorf("the singleton went from %+v to %+v", old, next)
		}
	})
}

func TestASingletonRunsAgainWhenItsNodeIsNoLongerInDoubt(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		history := new(runLog)
		c.startSingletonHost("node", history.component("node"))
		for _, stall := range []time.Duration{5 * time.Second, 8 * time.Second, time.Minute} {
			c.StallEtcd()
			time.Sleep(stall)
			c.Heal()
			time.Sleep(time.Second)
		}
		history.expectRunsOn(c, "node", "node", "node")
	})
}

func TestASingletonOfAKilledNodeRunsElsewhereWithinTheTTLAndASecond(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		history := new(runLog)
		c.startSingletonHost("victim", history.component("victim"))
		c.startSingletonHost("other", history.component("other"))
		c.Kill("victim")
		time.Sleep(ttl + time.Second)
		history.expectRunsOn(c, "victim", "other")
	})
}

func TestASingletonsFailureClosesItsRuntimeSoThatAnotherTakesOver(t *testing.T) {
	broken := errors.New("broken")
	for name, component := range map[string]cluster.Component{
		"of its task":  runtime.Func(func(context.Context) error { time.Sleep(time.Second); return broken }),
		"of its start": runtime.Hooks{OnStart: func(context.Context) error { time.Sleep(time.Second); return broken }},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				history := new(runLog)
				rt := c.startSingletonHost("failing", component)
				c.startSingletonHost("other", history.component("other"))
				time.Sleep(2 * time.Second)
				history.expectRunsOn(c, "other")
				if err := rt.Close(c.Context()); !errors.Is(err, broken) {
					c.Errorf("got %v", err)
				}
			})
		})
	}
}

// A server is a component that records its calls. Its task ends only when Stop is called.
type server struct {
	calls   []string
	stopped chan struct{}
}

func (s *server) note(call string) error { s.calls = append(s.calls, call); return nil }

func (s *server) Init(context.Context) error      { return s.note("init") }
func (s *server) AfterInit(context.Context) error { return s.note("after init") }
func (s *server) Destroy(context.Context) error   { return s.note("destroy") }
func (s *server) Stop(context.Context) error      { defer close(s.stopped); return s.note("stop") }

func (s *server) Start(ctx context.Context) error {
	s.stopped = make(chan struct{})
	return errors.Join(s.note("start"), scope.Go(ctx, "serve", func(context.Context) error {
		<-s.stopped
		return s.note("task ends")
	}))
}

func TestASingletonGetsAllOfAComponentsCallsInTheirOrder(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		s := new(server)
		rt := c.startSingletonHost("node", s)
		synctest.Wait()
		check.NoError(c.T, rt.Close(c.Context()))
		if want := []string{"init", "after init", "start", "stop", "task ends", "destroy"}; !slices.Equal(s.calls, want) {
			c.Errorf("got %q", s.calls)
		}
	})
}

func TestAnActorCanBeASingletonAndDrainsAtTheHandOver(t *testing.T) {
	withCluster(t, func(c *testCluster) {
		var tokens []int64
		actor := actors.New(func() actors.Actor[time.Duration] {
			return actors.Func[time.Duration](func(ctx context.Context, work time.Duration) error {
				time.Sleep(work)
				tokens = append(tokens, cluster.Token(ctx))
				return nil
			})
		})
		rt := c.startSingletonHost("node", actor)
		for round := range 2 {
			synctest.Wait()
			for range 3 {
				check.NoError(c.T, actor.Tell(c.Context(), time.Second))
			}
			if path := actor.Path(); path != "cluster/leader" {
				c.Errorf("the actor's path is %q", path)
			}
			check.NoError(c.T, rt.Restart(c.Context()))
			if len(tokens) != 3*(round+1) {
				c.Fatalf("the actor has handled %d messages", len(tokens))
			}
		}
		if tokens[0] <= 0 || tokens[5] <= tokens[0] {
			c.Errorf("the actor's tokens were %v", tokens)
		}
	})
}
