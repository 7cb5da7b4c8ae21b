package actors_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestDeadLettersAreLoggedAtALimitedRateWithoutPayloads(t *testing.T) {
	var lines bytes.Buffer
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := actors.New(handler(func(context.Context, string) error { return errBoom }))
		rt.Add("a", a)
		mustDo(t, rt.Start)
		for range 100 {
			mustTell(t, a, "secret")
		}
		wantDeadLetters(t, rt, 100, "a", errBoom)
	}, runtime.WithLogger(slog.New(slog.NewTextHandler(&lines, nil))))
	equal(t, strings.Count(lines.String(), `msg="dead letter" to=a type=string reason=boom`), 10)
	equal(t, strings.Contains(lines.String(), "secret"), false)
}

func TestAnActorWithMessagesThatIsInNoRuntimeIsLoggedOnce(t *testing.T) {
	var lines bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&lines)
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		forgotten := actors.NewGroup(func(int) actors.Actor[question] { return script[question]{} })
		addedLate := actors.New(script[string]{}.produce)
		actors.New(script[int]{}.produce) // This actor gets no message, so it is not logged.
		check.NoError(t, forgotten.Ref(1).Tell(t.Context(), question{}), forgotten.Ref(2).Tell(t.Context(), question{}))
		check.NoError(t, addedLate.Tell(t.Context(), ""))
		time.Sleep(time.Second)
		rt.Add("late", addedLate)
		time.Sleep(time.Minute)
		check.NoError(t, rt.Start(t.Context()))
	})
	equal(t, strings.Count(lines.String(), "\n"), 1)
	equal(t, strings.Contains(lines.String(), "never added to a runtime takes=actors_test.question"), true)
}

func TestAnActorThatIsLongInOneMessageOrInItsStartIsReportedEverLessOften(t *testing.T) {
	for name, c := range map[string]struct {
		onStart, message job
		handling         string
	}{
		"a message": {nil, busyFor(100 * time.Second), "actors_test.job"},
		"OnStart":   {busyFor(100 * time.Second), doNothing, ""},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				reports := eventsOf[phases.Slow](rt)
				g := actors.NewGroup(func(string) actors.Actor[job] { return hooks{start: c.onStart} })
				busy := actors.New(jobRunner)
				rt.Add("g", g)
				rt.Add("busy", busy)
				check.NoError(t, rt.Start(t.Context()), g.Ref("slow").Tell(t.Context(), c.message))
				for range 20 { // This actor is busy for longer, but no one message is slow.
					check.NoError(t, busy.Tell(t.Context(), busyFor(9*time.Second)))
				}
				time.Sleep(time.Hour)
				var seconds []int
				for _, e := range reports.all() {
					seconds = append(seconds, int(e.For.Seconds()))
					if e.Path != "g/slow" || e.Handling != c.handling || !strings.Contains(e.Stack, "time.Sleep") {
						t.Errorf("got the report %+v", e)
					}
				}
				equal(t, fmt.Sprint(seconds), "[10 20 40 80]")
			})
		})
	}
}

func TestADrainGroupIsHeldUpByTheActorThatWorkedLongest(t *testing.T) {
	for _, order := range [][]string{{"slow", "fed", "idle"}, {"idle", "fed", "slow"}, {"fed", "slow", "idle"}} {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			refs := map[string]ref{}
			for _, name := range order {
				refs[name] = addActor(rt, name, jobRunner)
			}
			mustDo(t, rt.Start)
			mustTell(t, refs["slow"], func(ctx context.Context) error {
				time.Sleep(time.Second)
				return refs["fed"].Tell(ctx, busyFor(time.Millisecond))
			})
			phasesEnded := eventsOf[phases.PhaseEnded](rt)
			mustDo(t, rt.Close)
			if ended := phasesEnded.all(); len(ended) != 1 || ended[0].HeldUpBy != "slow" {
				t.Errorf(`with the order %q, got %+v, want one phase that "slow" held up`, order, ended)
			}
		})
	}
}

func TestABusyActorIsListedHoweverManyCameBeforeIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		g := actors.NewGroup(func(int) actors.Actor[job] { return jobRunner() })
		rt.Add("g", g)
		mustDo(t, rt.Start)
		for key := range 100 {
			mustTell(t, g.Ref(key), doNothing)
		}
		mustTell(t, g.Ref(77), busyFor(time.Second))
		status := rt.Components(3)[0]
		equal(t, status.Actors, 101)
		equal(t, len(status.Listed), 4)
		equal(t, status.Listed[3], phases.ActorStatus{Path: "g/77", Depth: 1, State: phases.StateRunning, Handling: "actors_test.job"})
	})
}
