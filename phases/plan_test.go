package phases

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/curtain/curtain/internal/engine"
)

// linked returns the members of a tree, ranked as after a start. Each word is
// "name[@phase][>dependency...]". A name in capitals is an actor's.
func linked(t *testing.T, words string) []*Member {
	t.Helper()
	tree := NewTree(Config{})
	t.Cleanup(tree.Close)
	for word := range strings.FieldsSeq(words) {
		parts := strings.Split(word, ">")
		name, phase, phased := strings.Cut(parts[0], "@")
		spec := &Spec{Name: name, Phase: Default, Phased: phased, DependsOn: parts[1:]}
		if n, err := strconv.Atoi(phase); err == nil {
			spec.Phase = Phase(n)
		}
		if name == strings.ToUpper(name) {
			spec.Component = anActor{engine.NewHandle(new(engine.Cell))}
		}
		if _, err := tree.Add(spec); err != nil {
			t.Fatal(err)
		}
	}
	if err := tree.Link(tree.Members()); err != nil {
		t.Fatal(err)
	}
	for _, s := range planStart(tree.Members(), never) {
		for _, st := range s.steps {
			st.member.Park()
		}
	}
	return tree.Members()
}

type anActor struct{ engine.Handle }

func (anActor) Start(context.Context) error { return nil }
func (anActor) Stop(context.Context) error  { return nil }

func never(Phase) bool  { return false }
func always(Phase) bool { return true }

// show writes each wave as its phase and its rounds: those who can be asked
// at once, when the round before is done. A team's leader shows its team.
func show(plan []stage) string {
	var waves []string
	for _, s := range plan {
		var rounds []string
		for left := len(s.steps); left > 0; {
			var ready []int
			for i, st := range s.steps {
				if st.waits == 0 {
					ready = append(ready, i)
				}
			}
			if len(ready) == 0 {
				return "a cycle"
			}
			var names []string
			for _, i := range ready {
				name := s.steps[i].member.Name
				if len(s.steps[i].team) > 1 {
					name += fmt.Sprintf("(team of %d)", len(s.steps[i].team))
				}
				for _, j := range append(slices.Clone(s.steps[i].next), i) {
					s.steps[j].waits--
				}
				names, left = append(names, name), left-1
			}
			rounds = append(rounds, strings.Join(names, "+"))
		}
		if len(rounds) > 0 {
			waves = append(waves, s.phase.String()+": "+strings.Join(rounds, " "))
		}
	}
	return strings.Join(waves, "; ")
}

func TestPlanStart(t *testing.T) {
	for _, c := range []struct {
		name, members string
		concurrent    func(Phase) bool
		want          string
	}{
		{"nothing", "", never, ""},
		{"rising phase, ties as added", "d c@2 a@-1 b@2", never, "-1: a; 2: c b; default: d"},
		{"dependencies as listed", "a@1>c>b b@1 c@1", never, "1: c b a"},
		{"a dependency joins the earlier wave", "late@9 early@1>late next@5", never, "1: late early; 5: next"},
		{"a diamond", "top@1>l>r l@1>base r@1>base base@1", never, "1: base l r top"},
		{"an early unphased one brings those before it", "a b c p@1>b", never, "1: a b p; default: c"},
		{"but not one that needs its puller", "a>p b p@1>b", never, "1: b p; default: a"},
		{"nor one that needs it", "a>c b c", never, "default: b c a"},
		{"concurrent", "a@1 b@1>c c@1 d@2", always, "1: a+c b; 2: d"},
		{"the unphased are never concurrent", "a b c@2147483647", always, "default: a+c b"},
	} {
		if got := show(planStart(linked(t, c.members), c.concurrent)); got != c.want {
			t.Errorf("%s: the plan is %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPlanStop(t *testing.T) {
	for _, c := range []struct {
		name, members string
		serial        func(Phase) bool
		want          string
	}{
		{"nothing", "", never, ""},
		{"falling phase, together, in reverse", "a@1 b@1 c@2", never, "2: c; 1: b+a"},
		{"the unphased one by one, first", "a b p@1 c", never, "default: c b a; 1: p"},
		{"the default phase by name opts out", "a b c@2147483647", never, "default: c+b a"},
		{"serial", "a@1 b@1 c@1", always, "1: c b a"},
		{"dependents first", "db@1 a@1>db b@1>db other@1", never, "1: other+b+a db"},
		{"a dependent joins the higher wave", "late@9 early@1>late mid@5", never, "9: early late; 5: mid"},
		{"order passes through one that is down", "a@1>down down@1>db db@1", never, "1: a down db"},
		{"one that is down and not needed is left out", "a down b", never, "default: b a"},
		{"a phase's actors are a team", "A@1 B@1 c@1", never, "1: c+B(team of 2) A"},
		{"unphased actors are one if they are neighbours", "A B c D", never, "default: D c B(team of 2) A"},
		{"a direct dependency keeps a team", "A@1 B@1>A", never, "1: B(team of 2) A"},
		{"one through another component splits it", "A@1 m@1>A B@1>m", never, "1: B m A"},
		{"a team waits for what any member must", "A@1 c@1>A B@1", never, "1: c B(team of 2) A"},
	} {
		live := func(m *Member) bool { return m.Name != "down" }
		if got := show(planStop(linked(t, c.members), live, c.serial)); got != c.want {
			t.Errorf("%s: the plan is %q, want %q", c.name, got, c.want)
		}
	}
}
