package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/curtain/curtain/phases"
)

// Outside is the phase of what belongs to none: a resource, and the stage of a [Sequence].
const Outside phases.Phase = math.MinInt64

// A Member is a component as the planner sees it. Its dependencies must have no cycle.
type Member[M any] interface {
	comparable
	Traits() *Traits
	Dependencies() []M
}

// Traits are what decides a member's place, apart from its dependencies.
type Traits struct {
	Phase     phases.Phase
	StopPhase phases.Phase // the highest among its own and those of all that it needs
	Phased    bool         // its phase was given, so it need not stop one by one
	Actor     bool         // it is an actor, and drains with its neighbours
	Added     int64        // its place in the order of adding
}

// A Stage is one phase's part in a plan. A member that is not to be asked may
// still have a step, because order passes through it.
type Stage[M Member[M]] struct {
	Phase phases.Phase
	Steps []Step[M]
}

// A Step is one member's turn. Steps refer to each other by their index in the stage.
type Step[M Member[M]] struct {
	Member M
	Waits  int   // how many steps come directly before it
	Next   []int // the steps that come directly after it
	Peers  []int // on the first step of a drain or pause group: all the group's steps, in order
}

// Sequence is the plan that takes the members one by one.
func Sequence[M Member[M]](members []M) []Stage[M] {
	s := stageOf(Outside, members)
	s.chain(func(M) bool { return true })
	return []Stage[M]{s}
}

// DependenciesFirst returns the members, each after all that it needs and
// otherwise in the order given. What they need is included.
func DependenciesFirst[M Member[M]](members []M) []M {
	if !slices.ContainsFunc(members, hasDependencies) {
		return slices.Clone(members)
	}
	seen, order := make(map[M]bool, len(members)), make([]M, 0, len(members))
	var visit func(M)
	visit = func(m M) {
		if !seen[m] {
			seen[m] = true
			for _, dep := range m.Dependencies() {
				visit(dep)
			}
			order = append(order, m)
		}
	}
	for _, m := range members {
		visit(m)
	}
	return order
}

// Precedes reports whether step j can begin only when step i is over.
func (s *Stage[M]) Precedes(i, j int) bool {
	seen := map[int]bool{}
	for queue := slices.Clone(s.Steps[i].Next); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !seen[next] {
			seen[next], queue = true, append(queue, s.Steps[next].Next...)
		}
	}
	return seen[j]
}

// Forecast returns the members for which asked is true, in the order of their
// turns, and how long the stage would take if each used its whole timeout.
func (s *Stage[M]) Forecast(timeout time.Duration, asked func(M) bool) (order []M, worstCase time.Duration) {
	ends := make([]time.Duration, len(s.Steps))
	for walk := s.Walk(); len(walk.Ready) > 0; {
		i := walk.Take()
		if m := s.Steps[i].Member; asked(m) {
			order = append(order, m)
			ends[i] += timeout
		}
		worstCase = max(worstCase, ends[i])
		for _, j := range s.Steps[i].Next {
			ends[j] = max(ends[j], ends[i])
		}
		walk.Finish(i)
	}
	return order, worstCase
}

// A Walk is the progress through a stage, which itself never changes.
type Walk[M Member[M]] struct {
	Ready []int // the steps that may begin, and have not been taken
	steps []Step[M]
	waits []int
}

// Walk begins a walk through the stage.
func (s *Stage[M]) Walk() *Walk[M] {
	w := &Walk[M]{Ready: make([]int, 0, len(s.Steps)), steps: s.Steps, waits: make([]int, len(s.Steps))}
	for i := range s.Steps {
		if w.waits[i] = s.Steps[i].Waits; w.waits[i] == 0 {
			w.Ready = append(w.Ready, i)
		}
	}
	return w
}

// Take removes and returns the first step that is ready.
func (w *Walk[M]) Take() (step int) {
	step, w.Ready = w.Ready[0], w.Ready[1:]
	return step
}

// Finish makes ready the steps that were waiting only for this one.
func (w *Walk[M]) Finish(step int) {
	for _, next := range w.steps[step].Next {
		if w.waits[next]--; w.waits[next] == 0 {
			w.Ready = append(w.Ready, next)
		}
	}
}

func stageOf[M Member[M]](phase phases.Phase, members []M) Stage[M] {
	s := Stage[M]{phase, make([]Step[M], len(members))}
	for i, m := range members {
		s.Steps[i].Member = m
	}
	return s
}

func (s *Stage[M]) order(before, after int) {
	s.Steps[before].Next = append(s.Steps[before].Next, after)
	s.Steps[after].Waits++
}

// chain orders one after another the steps whose members satisfy in.
func (s *Stage[M]) chain(in func(M) bool) {
	last := -1
	for i := range s.Steps {
		if in(s.Steps[i].Member) {
			if last >= 0 {
				s.order(last, i)
			}
			last = i
		}
	}
}

// dependencies calls edge for each step and each of its dependencies in the stage.
func (s *Stage[M]) dependencies(edge func(dependent, dependency int)) {
	if !slices.ContainsFunc(s.Steps, func(step Step[M]) bool { return hasDependencies(step.Member) }) {
		return
	}
	index := make(map[M]int, len(s.Steps))
	for i := range s.Steps {
		index[s.Steps[i].Member] = i
	}
	for i := range s.Steps {
		for _, dep := range s.Steps[i].Member.Dependencies() {
			if j, ok := index[dep]; ok {
				edge(i, j)
			}
		}
	}
}

func hasDependencies[M Member[M]](m M) bool { return len(m.Dependencies()) > 0 }

// byPhase groups the members by rising phase, and keeps their order within each.
func byPhase[M any](members []M, phase func(M) phases.Phase) [][]M {
	index := map[phases.Phase]int{}
	var groups [][]M
	for _, m := range members {
		i, ok := index[phase(m)]
		if !ok {
			i, index[phase(m)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], m)
	}
	slices.SortFunc(groups, func(a, b []M) int { return cmp.Compare(phase(a[0]), phase(b[0])) })
	return groups
}
