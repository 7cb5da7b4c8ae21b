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

// calls records the calls that a component gets.
type calls struct {
	mu   sync.Mutex
	list []string
}

func (c *calls) add(call string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.list = append(c.list, call)
	return nil
}

func (c *calls) take() string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.list = nil }()
	return strings.Join(c.list, " ")
}

type (
	ordinary struct{ *calls }
	pauser   struct{ ordinary }
	actor    struct{ *calls }
)

func (c ordinary) Start(context.Context) error   { return c.add("Start") }
func (c ordinary) Stop(context.Context) error    { return c.add("Stop") }
func (c pauser) Pause(context.Context) error     { return c.add("Pause") }
func (c pauser) Resume(context.Context) error    { return c.add("Resume") }
func (actor) Receive(context.Context, int) error { return nil }
func (a actor) OnStop(context.Context) error     { return a.add("OnStop") }
func (a actor) OnPause(context.Context) error    { return a.add("OnPause") }
func (a actor) OnResume(context.Context) error   { return a.add("OnResume") }

// This is the table of docs/pause.md.
func TestWhatEachOperationDoesToEachKindOfComponent(t *testing.T) {
	plain := func(c *calls) runtime.Component { return ordinary{c} }
	for name, kind := range map[string]struct {
		make   func(*calls) runtime.Component
		option runtime.ComponentOption
		want   [4]string // Pause, Resume, Restart, Stop
	}{
		"ordinary":      {plain, nil, [4]string{"Stop", "Start", "Stop Start", "Stop"}},
		"manual":        {plain, runtime.Manual(), [4]string{"Stop", "Start", "Stop", "Stop"}},
		"not pauseable": {plain, runtime.NotPauseable(), [4]string{3: "Stop"}},
		"plain":         {plain, runtime.Plain(), [4]string{3: "Stop"}},
		"pauser": {func(c *calls) runtime.Component { return pauser{ordinary{c}} },
			nil, [4]string{"Pause", "Resume", "Pause Resume", "Stop"}},
		"actor": {func(c *calls) runtime.Component { return actors.New(func() actors.Actor[int] { return actor{c} }) },
			nil, [4]string{"OnPause", "OnResume", "OnPause OnResume", "OnStop"}},
		"func": {func(c *calls) runtime.Component {
			return runtime.Func(func(ctx context.Context) error {
				_ = c.add("run")
				<-ctx.Done()
				return c.add(context.Cause(ctx).Error())
			})
		}, nil, [4]string{"paused", "run", "paused run", "stopping"}},
		"resource": {func(c *calls) runtime.Component { return runtime.Resource(ordinary{c}.Start, ordinary{c}.Stop) },
			nil, [4]string{}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt, ctx, c := pausetest.CloseAtEnd(t, runtime.New()), t.Context(), new(calls)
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
