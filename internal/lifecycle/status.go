package lifecycle

import (
	"slices"
	"time"

	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
)

// Running returns the names of the members that have started and not ended by themselves, sorted.
func (l *Lifecycle) Running() []string {
	names := []string{}
	for _, m := range l.registry.where((*member).isUp) {
		alive := true
		if m.IsRunning != nil {
			alive, _ = m.askIsRunning() // a panic there is reported by its stop
		}
		if alive {
			names = append(names, m.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Components describes the members, and lists the first maxActors actors of
// each. It runs none of the user's code, so it answers while a component hangs.
func (l *Lifecycle) Components(maxActors int) []phases.ComponentStatus {
	members, atWork := l.registry.all(), l.engine.TimesAtWork()
	statuses := make([]phases.ComponentStatus, len(members))
	for i, m := range members {
		s := &statuses[i]
		*s = phases.ComponentStatus{
			Name: m.Name, Phase: m.Phase, Label: l.config.label(m.Phase), State: m.status(),
			Pauseable: m.Pauseable, Explain: m.Explain, Details: m.Details, DependsOn: slices.Clone(m.DependsOn),
		}
		list := actorList{status: s, most: maxActors, atWork: atWork}
		if r := live(m.component.initRun.Load()); r != nil {
			list.add(&r.cell, 0)
		}
		if r := m.liveRun(); r != nil {
			list.add(&r.cell, 0)
		} else if m.rootActor != nil {
			list.add(m.rootActor, 0)
		}
		s.Listed = append(s.Listed, list.busiest...)
	}
	return statuses
}

func (m *member) status() phases.State {
	c := &m.component
	switch {
	case c.is(initialising, starting, resuming):
		return phases.StateStarting
	case c.is(pausing):
		return phases.StatePausing
	case c.is(stopping, destroying), m.host.HasAbandoned(), m.isRevoked(), c.is(stopped) && m.liveRun() != nil:
		return phases.StateStopping
	case m.isUp() && (!m.Func || m.IsRunning()), m.Resource && c.isInitialised():
		return phases.StateRunning
	case m.isSuspended():
		return phases.StateSuspended
	case m.isParked():
		return phases.StatePaused
	}
	return phases.StateStopped
}

// An actorList counts a component's actors. It lists the first few, and keeps as many of the busiest others.
type actorList struct {
	status  *phases.ComponentStatus
	most    int
	atWork  map[*engine.Cell]time.Duration
	busiest []phases.ActorStatus
}

func (l *actorList) add(c *engine.Cell, depth int) {
	if s := l.status; !c.IsHost() && !c.HasEnded() {
		a := phases.ActorStatus{Depth: depth, Mail: c.Waiting(), For: l.atWork[c]}
		s.Actors, s.Mail = s.Actors+1, s.Mail+a.Mail
		if s.Actors <= l.most {
			s.Listed = append(s.Listed, describeActor(c, a))
		} else if i, _ := slices.BinarySearchFunc(l.busiest, a, phases.BusiestFirst); i < l.most && c.Load() > 0 {
			l.busiest = slices.Insert(l.busiest[:min(len(l.busiest), l.most-1)], i, describeActor(c, a))
		}
		depth++
	}
	for _, child := range c.Children() {
		l.add(child, depth)
	}
}

func describeActor(c *engine.Cell, a phases.ActorStatus) phases.ActorStatus {
	a.Path, a.State, a.Handling = c.Path(), actorState(c), c.Handling()
	return a
}

func actorState(c *engine.Cell) phases.State {
	switch {
	case c.Draining() != nil:
		return phases.StateStopping
	case c.State() == engine.Unstarted:
		return phases.StateNew
	case c.Paused():
		return phases.StatePaused
	case c.State() == engine.BackingOff, c.State() == engine.Retrying:
		return phases.StateStarting
	}
	return phases.StateRunning
}

// Forecast returns the waves of a close that began now.
func (l *Lifecycle) Forecast() (forecast []phases.Forecast) {
	l.registry.mu.Lock() // dependencies must hold still
	stops, destroys := l.planStop(l.registry.members, (*member).needsStop), plan.DependenciesFirst(l.registry.members)
	l.registry.mu.Unlock()
	add := func(s stage, label string, timeout time.Duration, asked func(*member) bool) {
		order, worstCase := s.Forecast(timeout, asked)
		wave := phases.Forecast{Label: label, Timeout: timeout, WorstCase: worstCase}
		for _, m := range order {
			wave.Components = append(wave.Components, m.Name)
		}
		if len(order) > 0 {
			forecast = append(forecast, wave)
		}
	}
	for _, s := range stops {
		add(s, l.config.label(s.Phase), l.timeout(s.Phase), (*member).needsStop)
	}
	slices.Reverse(destroys)
	add(plan.Sequence(destroys)[0], string(phases.VerbDestroy), l.config.StopTimeout, (*member).needsDestroy)
	return forecast
}
