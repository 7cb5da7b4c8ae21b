package actors_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

func TestADrainGroupIsHeldUpByTheMemberThatWorkedLongest(t *testing.T) {
	for _, order := range [][]string{{"slow", "fed", "idle"}, {"idle", "fed", "slow"}, {"fed", "slow", "idle"}} {
		inWorld(t, func(w *world) {
			refs := map[string]ref{}
			for _, name := range order {
				refs[name] = w.add(name, bare)
			}
			w.do(w.rt.Start, tell(refs["slow"], steps(sleep(time.Second), tell(refs["fed"], sleep(time.Millisecond)))))
			w.rt.Observe(func(e phases.Event) {
				if ended, ok := e.(phases.PhaseEnded); ok {
					_ = w.note(ended.HeldUpBy)(w.ctx)
				}
			})
			w.do(w.rt.Close)
			w.saw("slow")
		})
	}
}

func TestABusyActorIsListedHoweverManyCameBeforeIt(t *testing.T) {
	inWorld(t, func(w *world) {
		g := actors.NewGroup(func(int) actors.Actor[job] { return bare() })
		w.rt.Add("g", g)
		w.do(w.rt.Start)
		for key := range 100 {
			w.do(tell(g.Ref(key), nothing))
		}
		w.do(tell(g.Ref(77), sleep(time.Second)))
		status := w.rt.Components(3)[0]
		equal(w, status.Actors, 101)
		equal(w, len(status.Listed), 4)
		equal(w, status.Listed[3], phases.ActorStatus{Path: "g/77", Depth: 1, State: phases.StateRunning, Handling: "actors_test.job"})
	})
}

func TestAnActorSpawnedFromInitIsFoundAndLastsUntilDestroy(t *testing.T) {
	inWorld(t, func(w *world) {
		var early, found ref
		w.rt.Add("c", struct {
			runtime.Hooks
			initialiser
		}{initialiser: initialiser(spawn(&early, "early", bare))})
		w.do(w.rt.Start, w.rt.Restart)
		w.do(ask(early, lookup(&found, "c/early")))
		equal(w, found, early)
		w.do(w.rt.Close)
		w.fails(tell(early, nothing), actors.ErrStopped)
	})
}

func TestADeepTreeEndsFromTheBottom(t *testing.T) {
	inWorld(t, func(w *world) {
		const depth = 2000
		var want []string
		at := w.started(bare)
		for i := range depth {
			name := strconv.Itoa(i)
			w.do(ask(at, spawn(&at, name, hooks{stop: w.note(name)}.produce)))
			want = append(want, strconv.Itoa(depth-1-i))
		}
		w.do(w.rt.Close)
		w.saw(want...)
	})
}

type initialiser job

func (i initialiser) Init(ctx context.Context) error { return i(ctx) }

func TestATaskThatOutlivesItsInstanceDoesNotFailTheNext(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{start: w.note("start")}.produce)
		w.do(tell(a, func(ctx context.Context) error { return scope.Go(ctx, "slow", steps(sleep(time.Minute), refuse)) }))
		w.fails(ask(a, crash), errBoom)
		w.do(sleep(time.Hour))
		w.saw("start", "start")
		w.mu.Lock()
		defer w.mu.Unlock()
		equal(w, len(w.failures), 2)
		w.is(w.failures[1].Err, errBoom, `task "slow"`)
	})
}

func TestAStartAndAnActorsOperationNeverWaitOnEachOther(t *testing.T) {
	t.Run("the start asks first", func(t *testing.T) {
		inWorld(t, func(w *world) {
			a := w.add("a", bare)
			w.rt.Add("asker", runtime.Hooks{OnStart: ask(a, func(ctx context.Context) error {
				w.is(w.rt.Attach(ctx, "lazy", runtime.Hooks{}), runtime.ErrPending)
				return nil
			})})
			w.do(w.rt.Start)
			equal(w, strings.Join(w.rt.Running(), " "), "a asker lazy")
		})
	})
	t.Run("the operation comes first", func(t *testing.T) {
		inWorld(t, func(w *world) {
			a := w.started(bare)
			w.fails(ask(a, func(ctx context.Context) error {
				return w.rt.Attach(ctx, "lazy", runtime.Hooks{OnStart: ask(a, nothing)})
			}), actors.ErrDeadlock, `"lazy" waits on "a" waits on an operation`)
		})
	})
}

func TestCloseDoesNotWaitOnAnActorThatWillTakeNoMail(t *testing.T) {
	for name, idle := range map[string]func(*world, ref){
		"never started": func(w *world, r ref) { w.rt.Add("idle", r, runtime.Manual()); w.do(w.rt.Start) },
		"strictly held": func(w *world, r ref) {
			w.rt.Add("idle", r, runtime.Phase(0))
			w.do(w.rt.Start, func(ctx context.Context) error { return w.rt.Hold(ctx, "follower", pause.Strict()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				asker, asked := actors.New(bare), actors.New(bare)
				w.rt.Add("asker", asker, runtime.NotPauseable())
				idle(w, asked)
				w.do(tell(asker, func(ctx context.Context) error {
					w.is(ask(asked, nothing)(ctx), actors.ErrStopped)
					return w.note("refused")(ctx)
				}))
				began := time.Now()
				w.do(w.rt.Close)
				w.saw("refused")
				equal(w, time.Since(began), 0)
			})
		})
	}
}
