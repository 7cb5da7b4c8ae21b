package runtime_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// A springScenario is one line of testdata/spring.jsonl: components, and what Spring did with them.
type springScenario struct {
	Name       string
	Components []bean // in registration order
	Steps      []struct {
		Op             string
		Calls          []string // each attempt, in Spring's order
		Running        []string
		ContextRunning bool
		Error          bool // a start failed
	}
}

// A bean is one component of a scenario.
type bean struct {
	Name, Kind                                string
	Phase                                     phases.Phase
	AutoStart, Pauseable, FailStart, FailStop bool
	FailStartFrom                             int // the nth and later starts fail
	DependsOn                                 []string
}

var errStart, errStop = errors.New("start failed"), errors.New("stop failed")

func TestAgreesWithSpring(t *testing.T) {
	data, err := os.ReadFile("testdata/spring.jsonl")
	check.NoError(t, err)
	count := 0
	for line := range strings.Lines(string(data)) {
		var s springScenario
		check.NoError(t, json.Unmarshal([]byte(line), &s))
		count++
		t.Run(s.Name, func(t *testing.T) { synctest.Test(t, s.replay) })
	}
	if count != 745 {
		t.Errorf("replayed %d scenarios, want 745", count)
	}
}

// replay runs the scenario's steps on a runtime, and compares each result with Spring's.
func (s springScenario) replay(t *testing.T) {
	rt, log := newQuietRuntime(), new(journal)
	defer rt.Abort()
	for i, b := range s.Components {
		rt.Add(b.Name, b.component(log, time.Duration(i%3+1)), b.options()...)
	}
	ops := map[string]func(context.Context) error{
		"refresh": rt.Start, "start": rt.StartAll, "stop": rt.Stop, "pause": rt.Pause, "restart": rt.Restart, "close": rt.Close,
	}
	for i, step := range s.Steps {
		err := ops[step.Op](t.Context())
		got := log.take()
		if want := namesAfter("start:", step.Calls); !slices.Equal(namesAfter("start:", got), want) {
			t.Fatalf("step %d, %s: calls %v, want the starts %v", i, step.Op, got, want)
		}
		stops := namesAfter("stop:", step.Calls)
		if !slices.Equal(slices.Sorted(slices.Values(namesAfter("stop:", got))), slices.Sorted(slices.Values(stops))) {
			t.Fatalf("step %d, %s: calls %v, want the stops %v", i, step.Op, got, stops)
		}
		for _, a := range stops {
			returned := slices.Index(got, "stopped:"+a)
			if returned < 0 {
				t.Fatalf("step %d, %s: the stop of %s had not returned: %v", i, step.Op, a, got)
			}
			for _, b := range stops {
				if (s.stopPhase(a) > s.stopPhase(b) || s.dependsOn(a, b)) && returned > slices.Index(got, "stop:"+b) {
					t.Fatalf("step %d, %s: %s must stop before %s: %v", i, step.Op, a, b, got)
				}
			}
			if step.Op == "restart" && len(namesAfter("start:", got[:returned])) > 0 {
				t.Fatalf("step %d: a start came before the stop of %s: %v", i, a, got)
			}
		}
		stopFailed := slices.ContainsFunc(stops, func(name string) bool { return s.bean(name).FailStop })
		if errors.Is(err, errStart) != step.Error || errors.Is(err, errStop) != stopFailed || (err != nil) != (step.Error || stopFailed) {
			t.Fatalf("step %d, %s: error %v; a start failed: %v, a stop failed: %v", i, step.Op, err, step.Error, stopFailed)
		}
		if !slices.Equal(rt.Running(), step.Running) || rt.IsRunning() != step.ContextRunning {
			t.Fatalf("step %d, %s: running %v, %v; want %v, %v", i, step.Op, rt.Running(), rt.IsRunning(), step.Running, step.ContextRunning)
		}
	}
	_ = rt.Close(t.Context()) // a stop that fails here is no part of the scenario
}

// component returns a component that records its calls in log, and fails where the bean says so.
func (b bean) component(log *journal, stopTakes time.Duration) runtime.Component {
	starts := 0
	return runtime.Hooks{
		OnStart: func(context.Context) error {
			log.add("start:" + b.Name)
			starts++
			if b.FailStart || b.FailStartFrom > 0 && starts >= b.FailStartFrom {
				return errStart
			}
			return nil
		},
		OnStop: func(context.Context) error {
			log.add("stop:" + b.Name)
			time.Sleep(stopTakes)
			log.add("stopped:" + b.Name)
			if b.FailStop {
				return errStop
			}
			return nil
		},
	}
}

func (b bean) options() []runtime.ComponentOption {
	opts := []runtime.ComponentOption{runtime.Phase(b.Phase), runtime.DependsOn(b.DependsOn...)}
	if b.Kind == "plain" {
		return append(opts, runtime.Plain())
	}
	if !b.AutoStart {
		opts = append(opts, runtime.Manual())
	}
	if !b.Pauseable {
		opts = append(opts, runtime.NotPauseable())
	}
	return opts
}

func (s springScenario) bean(name string) bean {
	return s.Components[slices.IndexFunc(s.Components, func(b bean) bool { return b.Name == name })]
}

// dependsOn reports whether a depends on b, directly or through other components.
func (s springScenario) dependsOn(a, b string) bool {
	return slices.ContainsFunc(s.bean(a).DependsOn, func(dep string) bool { return dep == b || s.dependsOn(dep, b) })
}

// stopPhase returns the phase in which a component stops: the highest phase among the component and
// all its dependencies.
func (s springScenario) stopPhase(name string) phases.Phase {
	phase := s.bean(name).Phase
	for _, dep := range s.bean(name).DependsOn {
		phase = max(phase, s.stopPhase(dep))
	}
	return phase
}

// namesAfter returns the rest of each call that begins with the prefix.
func namesAfter(prefix string, calls []string) (names []string) {
	for _, call := range calls {
		if name, ok := strings.CutPrefix(call, prefix); ok {
			names = append(names, name)
		}
	}
	return names
}
