package plan_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/phases"
)

type member struct {
	name   string
	traits plan.Traits
	deps   []*member
}

func (m *member) Traits() *plan.Traits    { return &m.traits }
func (m *member) Dependencies() []*member { return m.deps }

// parse makes a member of each word. A word is "name[@phase][>dependency...]", so "api@2>db" is api in
// phase 2, which depends on db. A name in capitals makes an actor.
func parse(words string) (members []*member) {
	byName := map[string]*member{}
	needs := map[*member][]string{}
	for i, word := range strings.Fields(words) {
		parts := strings.Split(word, ">")
		name, phase, phased := strings.Cut(parts[0], "@")
		m := &member{name: name, traits: plan.Traits{Phase: phases.Default, Phased: phased, Actor: name == strings.ToUpper(name), Added: int64(i)}}
		if n, err := strconv.Atoi(phase); err == nil {
			m.traits.Phase = phases.Phase(n)
		}
		members, byName[name], needs[m] = append(members, m), m, parts[1:]
	}
	for m, names := range needs {
		for _, name := range names {
			m.deps = append(m.deps, byName[name])
		}
	}
	for _, m := range plan.DependenciesFirst(members) {
		m.traits.StopPhase = m.traits.Phase
		for _, dep := range m.deps {
			m.traits.StopPhase = max(m.traits.StopPhase, dep.traits.StopPhase)
		}
	}
	return members
}

// inStartOrder returns the live members in the order in which they start.
func inStartOrder(words string, live func(*member) bool) (members []*member) {
	for _, stage := range plan.Start(parse(words), never) {
		for _, step := range stage.Steps {
			if live(step.Member) {
				members = append(members, step.Member)
			}
		}
	}
	return members
}

func never(phases.Phase) bool  { return false }
func always(phases.Phase) bool { return true }

// format writes a plan such as "2: c; 1: b+a db". Each stage is its phase and then its rounds. A round
// is the members, joined by "+", that can be called at once when the round before is done. The first
// member of a drain group shows the group's size.
func format(stages []plan.Stage[*member]) string {
	var shown []string
	for _, s := range stages {
		var rounds []string
		left := len(s.Steps)
		for walk := s.Walk(); len(walk.Ready) > 0; {
			var names []string
			slices.Sort(walk.Ready)
			for range len(walk.Ready) {
				i := walk.Take()
				name := s.Steps[i].Member.name
				if len(s.Steps[i].Peers) > 1 {
					name += fmt.Sprintf("(group of %d)", len(s.Steps[i].Peers))
				}
				walk.Finish(i)
				names, left = append(names, name), left-1
			}
			rounds = append(rounds, strings.Join(names, "+"))
		}
		if left > 0 {
			return "a cycle"
		}
		if len(rounds) > 0 {
			shown = append(shown, s.Phase.String()+": "+strings.Join(rounds, " "))
		}
	}
	return strings.Join(shown, "; ")
}

func TestPlanStart(t *testing.T) {
	for _, c := range []struct {
		name, members string
		concurrent    func(phases.Phase) bool
		want          string
	}{
		{"nothing", "", never, ""},
		{"lowest phase first, ties as added", "d c@2 a@-1 b@2", never, "-1: a; 2: c b; default: d"},
		{"dependencies as listed", "a@1>c>b b@1 c@1", never, "1: c b a"},
		{"a dependency joins the earlier wave", "late@9 early@1>late next@5", never, "1: late early; 5: next"},
		{"a diamond", "top@1>l>r l@1>base r@1>base base@1", never, "1: base l r top"},
		{"an unphased member that starts early brings the members before it", "a b c p@1>b", never, "1: a b p; default: c"},
		{"but not a member that needs the early dependent", "a>p b p@1>b", never, "1: b p; default: a"},
		{"nor a member that needs the unphased member", "a>c b c", never, "default: b c a"},
		{"concurrent", "a@1 b@1>c c@1 d@2", always, "1: a+c b; 2: d"},
		{"the unphased are never concurrent", "a b c@2147483647", always, "default: a+c b"},
	} {
		if got := format(plan.Start(parse(c.members), c.concurrent)); got != c.want {
			t.Errorf("%s: the plan is %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPlanStop(t *testing.T) {
	for _, c := range []struct {
		name, members string
		serial        func(phases.Phase) bool
		want          string
	}{
		{"nothing", "", never, ""},
		{"highest phase first, together, in reverse", "a@1 b@1 c@2", never, "2: c; 1: b+a"},
		{"the unphased one by one, first", "a b p@1 c", never, "default: c b a; 1: p"},
		{"the default phase by name opts out", "a b c@2147483647", never, "default: c+b a"},
		{"serial", "a@1 b@1 c@1", always, "1: c b a"},
		{"dependents first", "db@1 a@1>db b@1>db other@1", never, "1: other+b+a db"},
		{"a dependent joins the higher wave", "late@9 early@1>late mid@5", never, "9: early late; 5: mid"},
		{"order passes through a member that is down", "a@1>down down@1>db db@1", never, "1: a down db"},
		{"a member that is down and not needed is left out", "a down b", never, "default: b a"},
		{"a phase's actors are a group", "A@1 B@1 c@1", never, "1: c+B(group of 2) A"},
		{"unphased actors are a group if they are neighbours", "A B c D", never, "default: D c B(group of 2) A"},
		{"a direct dependency keeps a group", "A@1 B@1>A", never, "1: B(group of 2) A"},
		{"a dependency through another component splits a group", "A@1 m@1>A B@1>m", never, "1: B m A"},
		{"a group waits for what any member must", "A@1 c@1>A B@1", never, "1: c B(group of 2) A"},
	} {
		live := func(m *member) bool { return m.name != "down" }
		if got := format(plan.Stop(inStartOrder(c.members, live), live, c.serial)); got != c.want {
			t.Errorf("%s: the plan is %q, want %q", c.name, got, c.want)
		}
	}
}
