package runtime_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/phases"
)

// checkAtRest checks that the runtime's status agrees with each component's own record.
func (s *storm) checkAtRest() {
	running, state := s.rt.Running(), s.rt.State()
	s.expect(!strings.HasSuffix(string(state), "ing") || state == phases.StateRunning, "the runtime rests in state %s", state)
	for _, c := range s.rt.Components(0) {
		isRunning := slices.Contains(running, c.Name)
		spec := s.specOf(c.Name)
		up := slices.ContainsFunc(s.made, func(fc *faultyComponent) bool { return fc.name == c.Name && fc.state == "up" })
		s.expect(isRunning == up || spec.Kind == "func" || spec.Kind == "actor", "%s is up: %v, but running: %v", c.Name, up, isRunning)
		s.expect(spec.Kind == "resource" || isRunning == (c.State == phases.StateRunning), "%s is %s, but running: %v", c.Name, c.State, isRunning)
		for _, h := range s.rt.Holds() {
			s.expect(!isRunning || spec.NotPauseable || h.Only != nil && !slices.Contains(h.Only, c.Name), "%s runs under a hold", c.Name)
		}
	}
}

// checkComponents checks that each Start was followed by a Stop and each Init by a Destroy, and that
// an event reported every Stop that failed.
func (s *storm) checkComponents() {
	straggled, failed := map[string]bool{}, map[string]int{}
	for _, event := range s.events {
		switch e := event.(type) {
		case phases.LateReply:
			straggled[e.Component] = true
			failed[e.Component] += countInjectedFailures(e.Err)
		case phases.CallEnded:
			failed[e.Component] += countInjectedFailures(e.Err)
		}
	}
	for _, fc := range s.made {
		failed[fc.name] -= fc.failedStops
		s.expect(failed[fc.name] >= 0 || s.aborted.Load(), "a Stop of %s failed, and no event says so", fc.name)
		done := fc.state == "new" || fc.state == "destroyed" || straggled[fc.name] && (fc.state == "down" || fc.state == "initialised")
		s.expect(done && fc.inCall == "" && fc.tasks == 0, "%s is left %s, in call %q, with %d tasks", fc.name, fc.state, fc.inCall, fc.tasks)
	}
}

// countInjectedFailures counts the failures of faulty components that an error mentions.
func countInjectedFailures(err error) int {
	return strings.Count(fmt.Sprint(err), "boom") + strings.Count(fmt.Sprint(err), "Goexit")
}

// specOf returns the spec behind a name from componentName.
func (s *storm) specOf(name string) componentSpec {
	i, _ := strconv.Atoi(name[1:])
	return s.Components[i]
}

// dependsOn reports whether a depends on b, directly or through other components.
func (s *storm) dependsOn(a, b string) bool {
	return slices.ContainsFunc(s.specOf(a).DependsOn, func(dep int) bool { return componentName(dep) == b || s.dependsOn(componentName(dep), b) })
}

// stopPhase returns the phase in which a component stops: the highest phase among the component and
// all its dependencies.
func (s *storm) stopPhase(name string) phases.Phase {
	spec := s.specOf(name)
	phase := phases.Phase(spec.Phase)
	if spec.Kind == "resource" {
		phase = -1
	} else if spec.Phase < 0 {
		phase = phases.Default
	}
	for _, dep := range spec.DependsOn {
		phase = max(phase, s.stopPhase(componentName(dep)))
	}
	return phase
}

// checkEvents checks that events nest, and that order and deadlines hold.
func (s *storm) checkEvents() {
	var op *phases.Operation
	var asked []*phases.Call
	waves := map[*phases.Wave]bool{}
	calls := map[*phases.Call]bool{}
	for _, event := range s.events {
		switch e := event.(type) {
		case phases.OperationBegan:
			s.expect(op == nil, "a %s began within another operation", e.Kind)
			op, asked = e.Operation, nil
		case phases.OperationEnded:
			s.expect(op == e.Operation && len(waves) == 0, "a %s ended out of turn", e.Kind)
			s.expect(e.Budget == 0 || e.Took <= e.Budget, "a %s took %v of a budget of %v", e.Kind, e.Took, e.Budget)
			op = nil
		case phases.PhaseBegan:
			s.expect(e.Operation == op, "%s began outside its operation", e.Label)
			waves[e.Wave] = true
		case phases.PhaseEnded:
			s.expect(waves[e.Wave], "%s ended, and had not begun", e.Label)
			delete(waves, e.Wave)
		case phases.CallBegan:
			s.expect(waves[e.Wave], "%s %s began outside its wave", e.Verb, e.Component)
			for _, earlier := range asked {
				s.checkOrder(earlier, e.Call, calls[earlier])
			}
			calls[e.Call], asked = true, append(asked, e.Call)
		case phases.CallEnded:
			s.expect(calls[e.Call] && waves[e.Wave], "%s %s ended out of turn", e.Verb, e.Component)
			delete(calls, e.Call)
			s.checkDeadline(e)
		}
	}
	s.expect(op == nil && len(calls) == 0, "an operation or a call never ended")
}

// checkOrder checks the order of two calls of one operation. unfinished says that the first call had
// not ended when the second began.
func (s *storm) checkOrder(first, then *phases.Call, unfinished bool) {
	a := first.Component
	b := then.Component
	kind := first.Wave.Operation.Kind
	bothActors := s.specOf(a).Kind == "actor" && s.specOf(b).Kind == "actor"
	switch verb := first.Wave.Verb; {
	case verb != then.Wave.Verb, verb == phases.VerbAfterInit:
	case verb == phases.VerbInit || verb == phases.VerbDestroy:
		wrong := s.dependsOn(a, b) && verb == phases.VerbInit || s.dependsOn(b, a) && verb == phases.VerbDestroy
		s.expect(!unfinished && !wrong, "%s %s before %s", verb, a, b)
	case verb == phases.VerbStart:
		s.expect(!unfinished || !s.dependsOn(b, a), "start %s before %s is up", b, a)
		s.expect(first.Wave != then.Wave || !s.dependsOn(a, b), "start %s before %s", a, b)
	default:
		s.expect(!unfinished || bothActors || !s.dependsOn(a, b), "%s %s before %s has replied", verb, b, a)
		// A start that fails is undone out of order, so stops in different waves are compared only
		// in a pause, or in a close during which no start failed.
		if first.Wave == then.Wave || kind == phases.KindPause || kind == phases.KindClose && !s.startFailed(first.Wave.Operation) {
			s.expect(s.stopPhase(a) >= s.stopPhase(b) && (bothActors || !s.dependsOn(b, a)), "%s %s before %s", verb, a, b)
			s.expect(!unfinished || first.Wave == then.Wave, "%s %s and %s overlap", verb, a, b)
		}
	}
}

// startFailed reports whether a start failed within an operation.
func (s *storm) startFailed(op *phases.Operation) bool {
	return slices.ContainsFunc(s.events, func(event phases.Event) bool {
		e, ok := event.(phases.PhaseEnded)
		return ok && e.Operation == op && e.Verb == phases.VerbStart && e.Err != nil
	})
}

// checkDeadline checks that a call ended within its timeout.
func (s *storm) checkDeadline(e phases.CallEnded) {
	switch {
	case s.specOf(e.Component).Kind == "actor": // a drain group's calls begin together, and end one by one
	case isShutdownVerb(e.Verb):
		s.expect(e.Took <= e.Timeout && e.Timeout <= stormTimeout, "%s %s took %v of %v", e.Verb, e.Component, e.Took, e.Timeout)
	case e.Timeout > 0:
		s.expect(e.Took <= e.Timeout+stormTimeout, "%s %s took %v of %v", e.Verb, e.Component, e.Took, e.Timeout)
	}
}

// checkSpans checks that every span has ended, and that its parent has ended too.
func (s *storm) checkSpans(spans *tracetest.SpanRecorder) {
	ended := map[trace.SpanID]bool{}
	for _, span := range spans.Ended() {
		ended[span.SpanContext().SpanID()] = true
	}
	s.expect(len(ended) > 0, "there is no span")
	for _, span := range spans.Started() {
		s.expect(ended[span.SpanContext().SpanID()], "the span %q never ended", span.Name())
		s.expect(!span.Parent().IsValid() || ended[span.Parent().SpanID()], "the span %q has no parent", span.Name())
	}
}
