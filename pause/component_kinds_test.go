package pause_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/runtime"
)

// A callLog records the calls that a component gets.
type callLog struct {
	mu   sync.Mutex
	list []string
}

func (c *callLog) add(call string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.list = append(c.list, call)
	return nil
}

// take waits until every goroutine is blocked, returns the calls, and empties the log.
func (c *callLog) take() string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.list = nil }()
	return strings.Join(c.list, " ")
}

type (
	ordinary struct{ *callLog }
	pauser   struct{ ordinary }
	actor    struct{ *callLog }
)

func (c ordinary) Start(context.Context) error   { return c.add("Start") }
func (c ordinary) Stop(context.Context) error    { return c.add("Stop") }
func (c pauser) Pause(context.Context) error     { return c.add("Pause") }
func (c pauser) Resume(context.Context) error    { return c.add("Resume") }
func (actor) Receive(context.Context, int) error { return nil }
func (a actor) OnStop(context.Context) error     { return a.add("OnStop") }
func (a actor) OnPause(context.Context) error    { return a.add("OnPause") }
func (a actor) OnResume(context.Context) error   { return a.add("OnResume") }

// This test checks the table in docs/pause.md.
func TestWhatEachOperationDoesToEachKindOfComponent(t *testing.T) {
	plain := func(c *callLog) runtime.Component { return ordinary{c} }
	for name, kind := range map[string]struct {
		make   func(*callLog) runtime.Component
		option runtime.ComponentOption
		want   [4]string // the calls at a Pause, a Resume, a Restart and a Stop
	}{
		"ordinary":      {plain, nil, [4]string{"Stop", "Start", "Stop Start", "Stop"}},
		"manual":        {plain, runtime.Manual(), [4]string{"Stop", "Start", "Stop", "Stop"}},
		"not pauseable": {plain, runtime.NotPauseable(), [4]string{"", "", "", "Stop"}},
		"plain":         {plain, runtime.Plain(), [4]string{"", "", "", "Stop"}},
		"pauser": {func(c *callLog) runtime.Component { return pauser{ordinary{c}} },
			nil, [4]string{"Pause", "Resume", "Pause Resume", "Stop"}},
		"actor": {func(c *callLog) runtime.Component { return actors.New(func() actors.Actor[int] { return actor{c} }) },
			nil, [4]string{"OnPause", "OnResume", "OnPause OnResume", "OnStop"}},
		"func": {func(c *callLog) runtime.Component {
			return runtime.Func(func(ctx context.Context) error {
				_ = c.add("run")
				<-ctx.Done()
				return c.add(context.Cause(ctx).Error())
			})
		}, nil, [4]string{"paused", "run", "paused run", "stopping"}},
		"resource": {func(c *callLog) runtime.Component { return runtime.Resource(ordinary{c}.Start, ordinary{c}.Stop) },
			nil, [4]string{}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := pausetest.CloseAtEnd(t, runtime.New())
				ctx := t.Context()
				c := new(callLog)
				var opts []runtime.ComponentOption
				if kind.option != nil {
					opts = append(opts, kind.option)
				}
				rt.Add(name, kind.make(c), opts...)
				var got [4]string
				for i, operation := range []func(context.Context) error{rt.Pause, rt.Resume, rt.Restart, rt.Stop} {
					if i != 1 { // a resume follows the pause
						check.NoError(t, rt.StartAll(ctx))
						c.take()
					}
					check.NoError(t, operation(ctx))
					got[i] = c.take()
				}
				if got != kind.want {
					t.Errorf("got %q, want %q", got, kind.want)
				}
			})
		})
	}
}
