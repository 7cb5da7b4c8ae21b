package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/phases"
)

func (s *storm) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, fmt.Sprintf("%8v ", time.Since(s.began))+fmt.Sprintf(format, args...))
}

func (s *storm) history() string { return strings.Join(s.lines, "\n") }

func (s *storm) expect(holds bool, format string, args ...any) {
	if !holds {
		s.note("FAULT: "+format, args...)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = append(s.faults, fmt.Errorf(format, args...))
	}
}

// protocol says in which states a component may get each call, and where that
// leaves it. A call on the way up that fails leaves it where it was.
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

func falling[V ~string](verb V) bool { return verb == "stop" || verb == "pause" || verb == "destroy" }

// call checks that a player's calls alternate and never overlap.
func (p *player) call(verb string) hook {
	s, rule := p.storm, protocol[verb]
	return func(ctx context.Context) error {
		s.mu.Lock()
		state, inCall, tasks := p.state, p.inCall, p.tasks
		p.inCall = verb
		s.mu.Unlock()
		s.expect(inCall == "", "%s %s overlaps its %s", verb, p.name, inCall)
		s.expect(slices.Contains(rule.from, state), "%s %s while it is %s", verb, p.name, state)
		s.expect(verb != "start" || tasks == 0, "start %s while a task of its last run lives", p.name)
		s.expect(!falling(verb) || ctx.Err() == nil || s.aborted.Load(), "%s %s begins with a dead context", verb, p.name)
		err := errBoom
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if p.inCall = ""; err == nil || falling(verb) {
				p.state = rule.to
			}
			if verb == "stop" && errors.Is(err, errBoom) {
				p.failedStops++
			}
		}()
		err = p.act(ctx, verb)
		return err
	}
}

// checkAtRest checks that the runtime's account agrees with the players' own.
func (s *storm) checkAtRest() {
	running, state := s.rt.Running(), s.rt.State()
	s.expect(!strings.HasSuffix(string(state), "ing") || state == phases.StateRunning, "the runtime rests in state %s", state)
	for _, c := range s.rt.Components(0) {
		is, r := slices.Contains(running, c.Name), s.roleOf(c.Name)
		up := slices.ContainsFunc(s.players, func(p *player) bool { return p.name == c.Name && p.state == "up" })
		s.expect(is == up || r.Kind == "func" || r.Kind == "actor", "%s is up: %v, but running: %v", c.Name, up, is)
		s.expect(r.Kind == "resource" || is == (c.State == phases.StateRunning), "%s is %s, but running: %v", c.Name, c.State, is)
		for _, h := range s.rt.Holds() {
			s.expect(!is || r.NotPauseable || h.Only != nil && !slices.Contains(h.Only, c.Name), "%s runs under a hold", c.Name)
		}
	}
}

// checkPlayers checks that each start got its Stop, each Init its Destroy, and
// that no Stop failed unheard.
func (s *storm) checkPlayers() {
	straggled, failed := map[string]bool{}, map[string]int{}
	for _, event := range s.events {
		switch e := event.(type) {
		case phases.LateReply:
			straggled[e.Component] = true
			failed[e.Component] += failuresIn(e.Err)
		case phases.CallEnded:
			failed[e.Component] += failuresIn(e.Err)
		}
	}
	for _, p := range s.players {
		failed[p.name] -= p.failedStops
		s.expect(failed[p.name] >= 0 || s.aborted.Load(), "a Stop of %s failed unheard", p.name)
		done := p.state == "new" || p.state == "destroyed" || straggled[p.name] && (p.state == "down" || p.state == "initialised")
		s.expect(done && p.inCall == "" && p.tasks == 0, "%s is left %s, in call %q, with %d tasks", p.name, p.state, p.inCall, p.tasks)
	}
}

func failuresIn(err error) int {
	return strings.Count(fmt.Sprint(err), "boom") + strings.Count(fmt.Sprint(err), "Goexit")
}

func (s *storm) roleOf(name string) role {
	i, _ := strconv.Atoi(name[1:])
	return s.Parts[i]
}

func (s *storm) needs(a, b string) bool {
	return slices.ContainsFunc(s.roleOf(a).Needs, func(dep int) bool { return partName(dep) == b || s.needs(partName(dep), b) })
}

func (s *storm) stopWave(name string) phases.Phase {
	r := s.roleOf(name)
	wave := phases.Phase(r.Phase)
	if r.Kind == "resource" {
		wave = -1
	} else if r.Phase < 0 {
		wave = phases.Default
	}
	for _, dep := range r.Needs {
		wave = max(wave, s.stopWave(partName(dep)))
	}
	return wave
}

// checkEvents checks that events nest, and that order and deadlines hold.
func (s *storm) checkEvents() {
	var op *phases.Operation
	var asked []*phases.Call
	waves, calls := map[*phases.Wave]bool{}, map[*phases.Call]bool{}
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

// checkOrder checks two calls of one operation. open says that the first has not ended.
func (s *storm) checkOrder(first, then *phases.Call, open bool) {
	a, b, kind := first.Component, then.Component, first.Wave.Operation.Kind
	peers := s.roleOf(a).Kind == "actor" && s.roleOf(b).Kind == "actor"
	switch verb := first.Wave.Verb; {
	case verb != then.Wave.Verb, verb == phases.VerbAfterInit:
	case verb == phases.VerbInit || verb == phases.VerbDestroy:
		wrong := s.needs(a, b) && verb == phases.VerbInit || s.needs(b, a) && verb == phases.VerbDestroy
		s.expect(!open && !wrong, "%s %s before %s", verb, a, b)
	case verb == phases.VerbStart:
		s.expect(!open || !s.needs(b, a), "start %s before %s is up", b, a)
		s.expect(first.Wave != then.Wave || !s.needs(a, b), "start %s before %s", a, b)
	default:
		s.expect(!open || peers || !s.needs(a, b), "%s %s before %s has replied", verb, b, a)
		// A start that fails is undone out of turn, so only a plan of its own is held to the order.
		if first.Wave == then.Wave || kind == phases.KindPause || kind == phases.KindClose && !s.startFailed(first.Wave.Operation) {
			s.expect(s.stopWave(a) >= s.stopWave(b) && (peers || !s.needs(b, a)), "%s %s before %s", verb, a, b)
			s.expect(!open || first.Wave == then.Wave, "%s %s and %s overlap", verb, a, b)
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

func (s *storm) checkDeadline(e phases.CallEnded) {
	switch {
	case s.roleOf(e.Component).Kind == "actor": // a drain group's calls begin together, and end one by one
	case falling(e.Verb):
		s.expect(e.Took <= e.Timeout && e.Timeout <= stormTimeout, "%s %s took %v of %v", e.Verb, e.Component, e.Took, e.Timeout)
	case e.Timeout > 0:
		s.expect(e.Took <= e.Timeout+stormTimeout, "%s %s took %v of %v", e.Verb, e.Component, e.Took, e.Timeout)
	}
}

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
