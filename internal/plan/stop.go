package plan

import (
	"slices"

	"github.com/curtain/curtain/phases"
)

// Stop orders a stop or a pause of the members, which are given in start order.
// Stages go by falling phase, and their steps in the reverse of start order.
// live must be true of those members, and says which of their dependencies stop too.
func Stop[M Member[M]](members []M, live func(M) bool, serial func(phases.Phase) bool) (stages []Stage[M]) {
	isActor := func(m M) bool { return m.Traits().Actor && live(m) }
	groups := byPhase(DependenciesFirst(members), func(m M) phases.Phase { return m.Traits().StopPhase })
	for _, group := range slices.Backward(groups) {
		slices.Reverse(group)
		s := stageOf(group[0].Traits().StopPhase, group)
		s.dependencies(s.order)
		oneByOne := serial(s.Phase)
		s.chain(func(m M) bool { return (oneByOne || !m.Traits().Phased) && live(m) })
		if slices.ContainsFunc(group, isActor) {
			s.formGroups(isActor)
		}
		stages = append(stages, s)
	}
	return stages
}

// formGroups gathers the actors into groups, which drain or pause as one. A step's depth
// counts how often the order leads out of a group on the way to it. Actors of one
// depth, all phased or all not, have no other component due between them.
func (s *Stage[M]) formGroups(isActor func(M) bool) {
	type identity struct {
		actor, phased bool
		depth         int
	}
	ids, groups := make([]identity, len(s.Steps)), map[identity][]int{}
	for i, step := range s.Steps {
		ids[i].actor, ids[i].phased = isActor(step.Member), step.Member.Traits().Phased
	}
	for i, step := range s.Steps {
		for _, j := range step.Next {
			depth := ids[i].depth
			if ids[i].actor && (!ids[j].actor || ids[j].phased != ids[i].phased) {
				depth++
			}
			ids[j].depth = max(ids[j].depth, depth)
		}
		if ids[i].actor {
			groups[ids[i]] = append(groups[ids[i]], i)
		}
	}
	// What comes before any member comes before the whole group.
	for i, step := range s.Steps {
		for k, j := range step.Next {
			if ids[j].actor && ids[j] != ids[i] {
				step.Next[k] = groups[ids[j]][0]
				s.Steps[j].Waits--
				s.Steps[step.Next[k]].Waits++
			}
		}
	}
	for _, group := range groups {
		s.Steps[group[0]].Peers = group
		for k := 1; k < len(group); k++ {
			s.order(group[k-1], group[k])
		}
	}
}
