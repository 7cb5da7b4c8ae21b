package runtime_test

import (
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/curtain/curtain/phases"
)

// A stormScenario is everything that is drawn at random for one storm.
type stormScenario struct {
	Components                               []componentSpec // a component may depend only on earlier components
	AddOrder                                 []int           // the indexes of the components, in the order in which they are added
	Scripts                                  [][]stormStep   // the steps of each goroutine
	Budget, StartTimeout, Concurrent, Serial bool            // which options the runtime gets
	Abort                                    bool            // whether an Abort interrupts the Close
	CloseAt                                  time.Duration   // zero to close once the scripts are over and all is at rest
}

// A componentSpec says how to make one component.
type componentSpec struct {
	Kind                 string
	Phase                int   // negative for no phase
	DependsOn            []int // indexes of the dependencies
	Manual, NotPauseable bool
	Policy               phases.Policy
	Behaviours           map[string][]string // for each verb, what its calls do in turn, starting over at the end
}

// A stormStep is one operation of a script. After is the sleep before the step, and Component is the
// index of the component for an operation that takes a name. Unless Deadline is zero, the operation's
// context ends after twice that time.
type stormStep struct {
	After     time.Duration
	Op        string
	Component int
	Deadline  time.Duration
}

var (
	behaviours          = []string{"ok", "ok", "ok", "slow", "slow", "fail", "panic", "goexit", "wait", "hang", "task", "stuck task", "reenter"}
	stormOperationNames = []string{
		"Start", "StartAll", "Stop", "Pause", "Pause", "Resume", "Resume", "Restart", "Hold", "HoldOne", "HoldStrict",
		"Release", "Release", "StartComponent", "StopComponent", "Remove", "Attach", "Tell", "Look",
	}
	stormDelays = rapid.SampledFrom([]time.Duration{0, 0, 0, 100 * ms, 300 * ms, stormTimeout, 4 * stormTimeout})
)

// stormScenarios generates scenarios.
var stormScenarios = rapid.Custom(func(t *rapid.T) (scenario stormScenario) {
	rarely := func(oneIn int) bool { return rapid.IntRange(1, oneIn).Draw(t, "rarely") == oneIn/2+1 }
	for i := range rapid.IntRange(1, 7).Draw(t, "components") {
		spec := componentSpec{
			Kind:   rapid.SampledFrom([]string{"managed", "managed", "pauser", "pauser", "func", "actor", "resource"}).Draw(t, "kind"),
			Phase:  rapid.IntRange(-2, 2).Draw(t, "phase"),
			Manual: rarely(6), NotPauseable: rarely(5), Behaviours: map[string][]string{},
			Policy: phases.Policy{Strategy: phases.Strategy(rapid.IntRange(0, 2).Draw(t, "strategy"))},
		}
		if rarely(5) {
			spec.Policy.Action = rapid.SampledFrom([]phases.Action{phases.ActionStop, phases.ActionEscalate}).Draw(t, "action")
		}
		for dep := range i {
			if rarely(4) {
				spec.DependsOn = append(spec.DependsOn, dep)
			}
		}
		for _, verb := range []string{"init", "after-init", "start", "pause", "resume", "stop", "destroy", "run"} {
			spec.Behaviours[verb] = rapid.SliceOfN(rapid.SampledFrom(behaviours), 1, 4).Draw(t, verb)
			if opening := verb == "init" || verb == "after-init" || verb == "start"; opening && !rarely(20) {
				spec.Behaviours[verb] = slices.Insert(spec.Behaviours[verb], 0, "ok") // otherwise few storms would get past their first start
			}
		}
		scenario.Components = append(scenario.Components, spec)
		scenario.AddOrder = append(scenario.AddOrder, i)
	}
	scenario.AddOrder = rapid.Permutation(scenario.AddOrder).Draw(t, "order")
	steps := rapid.Custom(func(t *rapid.T) stormStep {
		return stormStep{
			After:     stormDelays.Draw(t, "after"),
			Op:        rapid.SampledFrom(stormOperationNames).Draw(t, "op"),
			Component: rapid.IntRange(0, len(scenario.Components)-1).Draw(t, "component"),
			Deadline:  stormDelays.Draw(t, "deadline"),
		}
	})
	scenario.Scripts = rapid.SliceOfN(rapid.SliceOfN(steps, 8, 40), 1, 4).Draw(t, "scripts")
	scenario.Budget = rarely(2)
	scenario.StartTimeout = rarely(2)
	scenario.Concurrent = rarely(2)
	scenario.Serial = rarely(3)
	scenario.Abort = rarely(8)
	if rarely(2) {
		scenario.CloseAt = time.Duration(rapid.IntRange(1, 300).Draw(t, "close")) * 100 * ms
	}
	return scenario
})
