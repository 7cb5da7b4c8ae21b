package runtime_test

import (
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// A faultyComponent misbehaves as its spec says, and keeps its own record of the calls that it gets.
type faultyComponent struct {
	storm *storm
	componentSpec
	name string
	ref  *actors.Ref[hook]

	// The storm's lock guards these fields.
	callCounts  map[string]int // for each verb, how many calls there have been
	state       string         // one of the states in protocol
	inCall      string         // the verb of the call in progress, or ""
	failedStops int
	tasks       int // how many tasks of the current run are alive
}

// newComponent returns a fresh component for the spec at index i, and the component's options.
func (s *storm) newComponent(i int) (c runtime.Component, opts []runtime.ComponentOption) {
	spec := s.Components[i]
	fc := &faultyComponent{storm: s, componentSpec: spec, name: componentName(i), callCounts: map[string]int{}, state: "new"}
	base := managed{
		OnStart: fc.checkedCall("start"), OnStop: fc.checkedCall("stop"),
		init:      fc.checkedCall("init"),
		afterInit: fc.checkedCall("after-init"),
		destroy:   fc.checkedCall("destroy"),
	}
	switch spec.Kind {
	case "managed":
		c = base
	case "pauser":
		c = managedPauser{base, fc.checkedCall("pause"), fc.checkedCall("resume")}
	case "resource":
		c = runtime.Resource(fc.checkedCall("init"), fc.checkedCall("destroy"))
	case "func":
		c = runtime.Func(fc.checkedCall("run"))
	case "actor":
		fc.ref = newWorkerWithStop(func(ctx context.Context) error { return fc.behave(ctx, "stop") })
		c = fc.ref
	}
	s.mu.Lock()
	s.made = append(s.made, fc)
	s.mu.Unlock()
	opts = append(opts, runtime.Supervise(spec.Policy))
	for _, dep := range spec.DependsOn {
		opts = append(opts, runtime.DependsOn(componentName(dep)))
	}
	if spec.Phase >= 0 {
		opts = append(opts, runtime.Phase(phases.Phase(spec.Phase)))
	}
	if spec.Manual {
		opts = append(opts, runtime.Manual())
	}
	if spec.NotPauseable {
		opts = append(opts, runtime.NotPauseable())
	}
	return c, opts
}

// protocol says in which states a component may get each call, and which state the call leads to. A
// call that fails leaves the state unchanged, unless the call is a stop, a pause or a destroy.
var protocol = map[string]struct {
	from []string
	to   string
}{
	"init":       {[]string{"new"}, "initialised"},
	"after-init": {[]string{"initialised"}, "down"},
	"start":      {[]string{"down"}, "up"},
	"pause":      {[]string{"up"}, "suspended"},
	"resume":     {[]string{"suspended"}, "up"},
	"stop":       {[]string{"up", "suspended"}, "down"},
	"destroy":    {[]string{"initialised", "down"}, "destroyed"},
	"run":        {[]string{"new"}, "new"},
}

func isShutdownVerb[V ~string](verb V) bool {
	return verb == "stop" || verb == "pause" || verb == "destroy"
}

// checkedCall returns the hook for a verb. The hook checks that the call follows the protocol and
// overlaps no other call, and then misbehaves.
func (fc *faultyComponent) checkedCall(verb string) hook {
	s, rule := fc.storm, protocol[verb]
	return func(ctx context.Context) error {
		s.mu.Lock()
		state, inCall, tasks := fc.state, fc.inCall, fc.tasks
		fc.inCall = verb
		s.mu.Unlock()
		s.expect(inCall == "", "%s %s overlaps its %s", verb, fc.name, inCall)
		s.expect(slices.Contains(rule.from, state), "%s %s while it is %s", verb, fc.name, state)
		s.expect(verb != "start" || tasks == 0, "start %s while a task of its last run lives", fc.name)
		s.expect(!isShutdownVerb(verb) || ctx.Err() == nil || s.aborted.Load(), "%s %s begins with a dead context", verb, fc.name)
		err := errBoom // stays if the call panics or exits
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			fc.inCall = ""
			if err == nil || isShutdownVerb(verb) {
				fc.state = rule.to
			}
			if verb == "stop" && errors.Is(err, errBoom) {
				fc.failedStops++
			}
		}()
		err = fc.behave(ctx, verb)
		return err
	}
}

// behave carries out the next of the verb's behaviours.
func (fc *faultyComponent) behave(ctx context.Context, verb string) error {
	s := fc.storm
	s.mu.Lock()
	behaviour := fc.Behaviours[verb][fc.callCounts[verb]%len(fc.Behaviours[verb])]
	fc.callCounts[verb]++
	if fc.callCounts[verb] > 50 {
		behaviour = "ok" // otherwise two components could hold each other in turn for ever
	}
	s.mu.Unlock()
	s.note("  %s %s: %s", verb, fc.name, behaviour)
	switch behaviour {
	case "slow":
		time.Sleep(300 * ms)
	case "fail":
		return errBoom
	case "panic":
		panic(errBoom)
	case "goexit":
		goruntime.Goexit()
	case "hang":
		time.Sleep(longestHang)
	case "wait":
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(longestHang):
		}
	case "reenter":
		if verb == "run" {
			return s.rt.StopComponent(ctx, fc.name)
		}
		_ = s.rt.Hold(ctx, "storm", pause.Only(fc.name)) // returns ErrPending or ErrClosed
	case "task":
		fc.startTask(ctx, verb, func(context.Context) error { time.Sleep(300 * ms); return errBoom })
	case "stuck task":
		fc.startTask(ctx, verb, func(ctx context.Context) error { <-ctx.Done(); return sleeps(longestHang)(ctx) })
	}
	return nil
}

// startTask starts a task, and counts the task while it lives if it belongs to a run.
func (fc *faultyComponent) startTask(ctx context.Context, verb string, task hook) {
	count := func(n int) {
		fc.storm.mu.Lock()
		defer fc.storm.mu.Unlock()
		if verb == "start" || verb == "resume" {
			fc.tasks += n
		}
	}
	count(1)
	if scope.Go(ctx, "task", func(ctx context.Context) error { defer count(-1); return task(ctx) }) != nil {
		count(-1)
	}
}
