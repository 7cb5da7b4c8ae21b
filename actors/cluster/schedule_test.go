package cluster_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/runtime"
)

type job = func(context.Context) error

// sleepUntil sleeps until the given minute and second after midnight. Fake time begins at midnight.
func sleepUntil(minute, second int) {
	time.Sleep(time.Until(time.Date(2000, 1, 1, 0, minute, second, 0, time.UTC)))
}

func TestASingletonsScheduleCarriesOnFromNodeToNode(t *testing.T) {
	nightly := func(run job) job { return schedule.Cron("2 0 * * *", time.UTC, run) }
	every := func(interval time.Duration) func(job) job {
		return func(run job) job { return schedule.Every(interval, run) }
	}
	// The singleton begins on node a. Each run takes 20 s.
	tests := map[string]struct {
		schedule func(job) job
		failure  error // of each run
		events   func(c *testCluster, nodes map[string]*runtime.Runtime)
		want     []string // each run's node, and the minute in which the run began
	}{
		"a run that falls due after a kill comes on the next node": {
			schedule: nightly,
			events: func(c *testCluster, _ map[string]*runtime.Runtime) {
				sleepUntil(1, 55)
				c.Kill("a")
			},
			want: []string{"b 00:02"},
		},
		"a run that a kill cuts short comes again": {
			schedule: nightly,
			events: func(c *testCluster, _ map[string]*runtime.Runtime) {
				sleepUntil(2, 5)
				c.Kill("a")
			},
			want: []string{"a 00:02", "b 00:02"},
		},
		"a run that ends during a leave is not repeated": {
			schedule: nightly,
			events: func(c *testCluster, nodes map[string]*runtime.Runtime) {
				sleepUntil(2, 17)
				check.NoError(c.T, nodes["a"].Close(c.Context()))
			},
			want: []string{"a 00:02"},
		},
		"a run that fails is not repeated": {
			schedule: nightly,
			failure:  errors.New("the report is wrong"),
			events:   func(*testCluster, map[string]*runtime.Runtime) {},
			want:     []string{"a 00:02"},
		},
		"a run that ends while etcd stalls is not repeated": {
			schedule: nightly,
			events: func(c *testCluster, _ map[string]*runtime.Runtime) {
				sleepUntil(2, 18)
				c.StallEtcd()
				sleepUntil(2, 22)
				c.Heal()
				sleepUntil(2, 30)
				c.Kill("a")
			},
			want: []string{"a 00:02"},
		},
		"a node that gets the singleton back does not repeat another node's run": {
			schedule: nightly,
			events: func(c *testCluster, nodes map[string]*runtime.Runtime) {
				c.CutOff("a")
				sleepUntil(1, 0)
				c.Heal()
				sleepUntil(3, 0)
				check.NoError(c.T, nodes["b"].Close(c.Context()))
			},
			want: []string{"b 00:02"},
		},
		"a run that falls due while every node is stopped comes at the next start": {
			schedule: nightly,
			events: func(c *testCluster, nodes map[string]*runtime.Runtime) {
				check.NoError(c.T, errors.Join(nodes["b"].Stop(c.Context()), nodes["a"].Stop(c.Context())))
				sleepUntil(3, 0)
				check.NoError(c.T, nodes["b"].Start(c.Context()))
			},
			want: []string{"b 00:03"},
		},
		"an interval goes on counting": {
			schedule: every(3 * time.Minute),
			events: func(c *testCluster, nodes map[string]*runtime.Runtime) {
				sleepUntil(2, 0)
				check.NoError(c.T, nodes["a"].Close(c.Context()))
			},
			want: []string{"b 00:03"},
		},
		"a short interval begins afresh": {
			schedule: every(50 * time.Second),
			events: func(c *testCluster, nodes map[string]*runtime.Runtime) {
				check.NoError(c.T, errors.Join(nodes["b"].Stop(c.Context()), nodes["a"].Stop(c.Context())))
				sleepUntil(3, 30)
				check.NoError(c.T, nodes["a"].Start(c.Context()))
			},
			want: []string{"a 00:04"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			withCluster(t, func(c *testCluster) {
				var mu sync.Mutex
				var runs []string
				nodes := map[string]*runtime.Runtime{}
				for _, node := range []string{"a", "b"} {
					nodes[node] = c.startSingletonHost(node, runtime.Func(test.schedule(func(ctx context.Context) error {
						mu.Lock()
						runs = append(runs, node+time.Now().UTC().Format(" 15:04"))
						mu.Unlock()
						select {
						case <-time.After(20 * time.Second):
							return test.failure
						case <-ctx.Done():
							return ctx.Err()
						}
					})))
				}
				sleepUntil(0, 10)
				test.events(c, nodes)
				sleepUntil(5, 0)

				mu.Lock()
				defer mu.Unlock()
				if !slices.Equal(runs, test.want) {
					c.Errorf("the runs were %q, want %q", runs, test.want)
				}
			})
		})
	}
}
