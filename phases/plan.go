package phases

import (
	"cmp"
	"math"
	"slices"
)

// outside is the phase of a resource.
const outside Phase = math.MinInt64

// A stage is one wave of a plan: steps, and which must wait for which. A member
// that is not to be asked may still be a step, as order passes through it.
type stage struct {
	phase Phase
	steps []step
}

type step struct {
	member *Member
	waits  int   // how many steps come directly before it
	next   []int // those that come directly after it
	team   []int // on a team's first step: all its steps, in order
}

func (s *stage) order(before, after int) {
	s.steps[before].next = append(s.steps[before].next, after)
	s.steps[after].waits++
}

// chain orders one after another the steps whose members satisfy in.
func (s *stage) chain(in func(*Member) bool) {
	last, links := -1, []int(nil)
	for i := range s.steps {
		if !in(s.steps[i].member) {
			continue
		}
		if last >= 0 {
			if s.steps[last].next == nil { // share one allocation
				if len(links) == 0 {
					links = make([]int, len(s.steps)-last)
				}
				s.steps[last].next, links = links[:0:1], links[1:]
			}
			s.order(last, i)
		}
		last = i
	}
}

// dependencies calls edge for each step and each of its dependencies in the stage.
func (s *stage) dependencies(edge func(dependent, dependency int)) {
	var index map[*Member]int
	for i := range s.steps {
		for _, dep := range s.steps[i].member.deps {
			if index == nil {
				index = make(map[*Member]int, len(s.steps))
				for j := range s.steps {
					index[s.steps[j].member] = j
				}
			}
			if j, ok := index[dep]; ok {
				edge(i, j)
			}
		}
	}
}

func all(*Member) bool { return true }

func hasDeps(m *Member) bool { return len(m.deps) > 0 }

// dependenciesFirst returns the members, each after all that it needs and
// otherwise in the order given. What they need is included.
func dependenciesFirst(members []*Member) []*Member {
	if !slices.ContainsFunc(members, hasDeps) {
		return slices.Clone(members)
	}
	seen, order := make(map[*Member]bool, len(members)), make([]*Member, 0, len(members))
	var visit func(*Member)
	visit = func(m *Member) {
		if !seen[m] {
			seen[m] = true
			for _, dep := range m.deps {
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

// sequence is the plan that asks the members one by one.
func sequence(members []*Member) []stage {
	s := stage{phase: outside, steps: make([]step, len(members))}
	for i, m := range members {
		s.steps[i].member = m
	}
	s.chain(all)
	return []stage{s}
}

// planStart orders a start. It takes the roots by rising phase, ties as given,
// and walks from each through its dependencies, which join the root's wave.
func planStart(roots []*Member, concurrent func(Phase) bool) []stage {
	w := startWalk{steps: make([]step, 0, len(roots))}
	if slices.ContainsFunc(roots, hasDeps) {
		w.placed = make(map[*Member]bool, len(roots))
		w.unphased = slices.DeleteFunc(slices.Clone(roots), func(m *Member) bool { return m.Phased })
	}
	var plan []stage
	for _, group := range byPhase(roots, func(m *Member) Phase { return m.Phase }) {
		first := len(w.steps)
		for _, m := range group {
			w.visit(m)
		}
		s := stage{group[0].Phase, w.steps[first:]}
		if concurrent(s.phase) {
			s.dependencies(func(dependent, dependency int) { s.order(dependency, dependent) })
			s.chain(func(m *Member) bool { return !m.Phased })
		} else {
			s.chain(all)
		}
		plan = append(plan, s)
	}
	return plan
}

type startWalk struct {
	steps    []step
	placed   map[*Member]bool // false while the walk is within it; nil if no root has a dependency
	unphased []*Member        // the roots with no phase that have not been tried
}

// visit places m after what it needs. It fails if one of those is further up
// the walk, which only a member that is tried early can meet.
func (w *startWalk) visit(m *Member) bool {
	if w.placed != nil {
		if placed, seen := w.placed[m]; seen {
			return placed
		}
		w.placed[m] = false
		for !m.Phased && len(w.unphased) > 0 && w.unphased[0].added < m.added {
			earlier := w.unphased[0]
			w.unphased = w.unphased[1:]
			w.visit(earlier)
		}
		for _, dep := range m.deps {
			if !w.visit(dep) {
				delete(w.placed, m)
				return false
			}
		}
		w.placed[m] = true
	}
	w.steps = append(w.steps, step{member: m})
	return true
}

// byPhase groups the members by rising phase, and keeps their order within each.
func byPhase(members []*Member, phase func(*Member) Phase) [][]*Member {
	index := map[Phase]int{}
	var groups [][]*Member
	for _, m := range members {
		i, ok := index[phase(m)]
		if !ok {
			i, index[phase(m)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], m)
	}
	slices.SortFunc(groups, func(a, b []*Member) int { return cmp.Compare(phase(a[0]), phase(b[0])) })
	return groups
}

// planStop orders a stop or a pause of the members for which live is true.
// Waves go by falling phase. Within one, steps are in the reverse of start order.
func planStop(members []*Member, live func(*Member) bool, serial func(Phase) bool) []stage {
	type ranked struct {
		member *Member
		rank   int64
	}
	ranks := make([]ranked, 0, len(members))
	for _, m := range members {
		if live(m) {
			ranks = append(ranks, ranked{m, m.rank.Load()})
		}
	}
	slices.SortFunc(ranks, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	started := make([]*Member, len(ranks))
	for i, r := range ranks {
		started[i] = r.member
	}
	var plan []stage
	for _, group := range slices.Backward(byPhase(dependenciesFirst(started), func(m *Member) Phase { return m.stopWave })) {
		s := stage{group[0].stopWave, make([]step, len(group))}
		for i, m := range group {
			s.steps[len(group)-1-i].member = m
		}
		s.dependencies(s.order)
		oneByOne := serial(s.phase)
		s.chain(func(m *Member) bool { return (oneByOne || !m.Phased) && live(m) })
		if isActor := func(m *Member) bool { return m.resident != nil && live(m) }; slices.ContainsFunc(group, isActor) {
			s.formTeams(isActor)
		}
		plan = append(plan, s)
	}
	return plan
}

// formTeams gathers the actors into teams. A step's depth counts how often the
// order leads out of a team on the way to it. Actors of one depth and kind can
// then stop as one, with nothing due between them.
func (s *stage) formTeams(isActor func(*Member) bool) {
	type identity struct {
		actor, phased bool
		depth         int
	}
	ids, teams := make([]identity, len(s.steps)), map[identity][]int{}
	for i, st := range s.steps {
		ids[i].actor, ids[i].phased = isActor(st.member), st.member.Phased
	}
	for i, st := range s.steps {
		for _, j := range st.next {
			depth := ids[i].depth
			if ids[i].actor && (!ids[j].actor || ids[j].phased != ids[i].phased) {
				depth++
			}
			ids[j].depth = max(ids[j].depth, depth)
		}
		if ids[i].actor {
			teams[ids[i]] = append(teams[ids[i]], i)
		}
	}
	// What comes before any member comes before the whole team.
	for i, st := range s.steps {
		for k, j := range st.next {
			if ids[j].actor && ids[j] != ids[i] {
				st.next[k] = teams[ids[j]][0]
				s.steps[j].waits--
				s.steps[st.next[k]].waits++
			}
		}
	}
	for _, team := range teams {
		s.steps[team[0]].team = team
		for k := 1; k < len(team); k++ {
			s.order(team[k-1], team[k])
		}
	}
}
