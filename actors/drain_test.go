package actors_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestAChildHandlesAllThatItsStoppedParentHandedIt(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(hooks{start: spawn(&child, "child", bare)}.produce)
		w.do(tell(a, steps(sleep(time.Second), times(100, tell(child, steps(sleep(time.Millisecond), w.note()))))), a.Stop)
		equal(w, len(w.take()), 100)
	})
}

func TestALongDrainIsWaitedForAsItsPhaseAllows(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(hooks{start: spawn(&child, "child", bare)}.produce)
		w.do(times(15, tell(child, sleep(time.Second))))
		w.takes(15*time.Second, child.Stop)
		w.do(times(15, tell(a, sleep(time.Second))))
		w.takes(15*time.Second, w.rt.Close)
	}, runtime.WithStopTimeout(30*time.Second))
}

func TestACycleOfPeersLosesNothing(t *testing.T) {
	for name, opts := range map[string][]runtime.ComponentOption{"in one phase": {runtime.Phase(1)}, "added together": nil} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				ring := []ref{actors.New(bare), actors.NewPool(2, actors.ByLoad[job](), bare), actors.New(bare)}
				for i, r := range ring {
					w.rt.Add(string(rune('a'+i)), r, opts...)
				}
				lap := w.note("arrived")
				for i := range 30 {
					lap = tell(ring[i%3], steps(sleep(time.Millisecond), lap))
				}
				w.do(w.rt.Start, lap)
				closed := w.meanwhile(w.rt.Close)
				for _, r := range ring {
					w.fails(tell(r, nothing), actors.ErrStopped)
				}
				w.takes(30*time.Millisecond, closed)
				w.saw("arrived")
			})
		})
	}
}

func TestAnotherComponentSplitsADrainGroup(t *testing.T) {
	for name, add := range map[string]func(w *world, low, high ref, between runtime.Component){
		"added between": func(w *world, low, high ref, between runtime.Component) {
			w.rt.Add("low", low)
			w.rt.Add("between", between)
			w.rt.Add("high", high)
		},
		"a dependency through it": func(w *world, low, high ref, between runtime.Component) {
			w.rt.Add("high", high, runtime.Phase(1), runtime.DependsOn("between"))
			w.rt.Add("low", low, runtime.Phase(1))
			w.rt.Add("between", between, runtime.Phase(1), runtime.DependsOn("low"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				low, high := actors.New(bare), actors.New(hooks{stop: w.note("stop high")}.produce)
				add(w, low, high, runtime.Hooks{OnStop: steps(w.expecting(tell(high, nothing), actors.ErrStopped), ask(low, w.note("low serves")))})
				w.do(w.rt.Start, w.rt.Close)
				w.saw("stop high", "low serves")
			})
		})
	}
}

func TestStopHooksRunDependentsFirstWithADrainAfterEach(t *testing.T) {
	inWorld(t, func(w *world) {
		sink := actors.New(hooks{stop: w.note("stop sink")}.produce)
		relay := actors.New(hooks{stop: w.note("stop relay")}.produce)
		flush := tell(relay, steps(sleep(time.Second), tell(sink, w.note("flushed"))))
		w.rt.Add("source", actors.New(hooks{stop: steps(w.note("stop source"), flush)}.produce), runtime.Phase(1), runtime.DependsOn("sink"))
		w.rt.Add("relay", relay, runtime.Phase(1))
		w.rt.Add("sink", sink, runtime.Phase(1), runtime.DependsOn("relay"))
		w.do(w.rt.Start, w.rt.Close)
		w.saw("stop source", "flushed", "stop sink", "stop relay")
	})
}

func TestAnActorTakesNothingOnceItsStopHookHasBegun(t *testing.T) {
	inWorld(t, func(w *world) {
		var a ref
		b := w.add("b", bare)
		a = w.started(hooks{stop: ask(b, w.expecting(func(ctx context.Context) error { return a.Tell(ctx, nothing) }, actors.ErrStopped))}.produce)
		w.do(w.rt.Close)
	})
}

func TestAStoppingActorsSendsToItselfAreRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(tell(a, steps(sleep(time.Second), w.expecting(tell(a, w.note("never")), actors.ErrStopped))), w.rt.Close)
		w.saw()
	})
}

func TestAnOutsiderThatWaitsForRoomIsRefusedWhenTheDrainBegins(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare, actors.Capacity(1))
		w.do(times(2, tell(a, sleep(time.Second))))
		waiting := w.meanwhile(tell(a, nothing))
		closed := w.meanwhile(w.rt.Close)
		w.takes(0, w.expecting(waiting, actors.ErrStopped))
		w.do(closed)
	})
}

func TestTimersFireWhileADrainGroupIsBusyAndAreNotWork(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, name := range []string{"x", "y"} {
			w.add(name, hooks{start: every("slow", time.Millisecond, sleep(20*time.Millisecond))}.produce)
		}
		batcher := w.add("batcher", hooks{start: after("never", time.Minute, w.note("never"))}.produce)
		a := w.started(bare)
		batched := askFor(batcher, func(answer job) job { return after("flush", time.Second, answer) })
		w.do(tell(a, steps(batched, w.note("answered"))), w.rt.Close)
		w.saw("answered")
	})
}

func TestTimersFireWhileOnlyTheActorsOwnTaskIsBusy(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(tell(a, task(graceful(askFor(a, func(answer job) job { return after("flush", time.Second, answer) })))))
		w.takes(time.Second, w.rt.Close)
	})
}

func TestAPanicInADrainRestartsAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare, actors.Supervise(phases.Policy{MinBackoff: time.Hour, MaxRestarts: 1}))
		w.do(tell(a, sleep(time.Second)), times(20, tell(a, crash)), tell(a, w.note("last")))
		w.is(w.rt.ExpectFailure(), nil, `"a"`, "20 message(s) became dead letters")
		w.lost(20, "a", errBoom)
		w.saw("last")
	})
}

func TestStopReportsTheDeadLettersOfItsDrain(t *testing.T) {
	for name, doomed := range map[string]job{"an error": steps(sleep(time.Second), refuse), "a stash": stash} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var child ref
				a := w.started(hooks{start: spawn(&child, "child", bare)}.produce)
				for _, r := range []ref{child, a} {
					w.do(tell(r, doomed))
					w.fails(r.Stop, nil, "1 message(s) became dead letters")
					w.lost(1, r.Path(), nil)
				}
			})
		})
	}
}

func TestAFailingStopHookIsReportedAndTheRestGoOn(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{stop: w.note("stop a")}.produce)
		w.do(ask(a, steps(spawn(new(ref), "x", hooks{stop: crash}.produce), spawn(new(ref), "y", hooks{stop: refuse}.produce))))
		w.is(w.rt.ExpectFailure(), errBoom, `actor "a/x": panic: boom`, `actor "a/y": boom`)
		w.saw("stop a")
	})
}

func TestAHungActorIsCutOffAndItsPeersStillGetTheirHooks(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		w.add("first", hooks{stop: w.note("stop first")}.produce)
		a := w.add("a", hooks{start: spawn(&child, "child", bare), stop: w.note("stop a")}.produce)
		last := w.add("last", hooks{stop: w.note("stop last")}.produce)
		w.do(w.rt.Start)
		w.do(ask(last, tell(child, hang)), times(3, tell(child, nothing)), ask(a, nothing))
		w.do(tell(last, w.expecting(ask(child, nothing), actors.ErrStopped)))
		var err error
		w.takes(10*time.Second, func(context.Context) error { err = w.rt.ExpectFailure(); return nil })
		w.is(err, context.DeadlineExceeded, `stop "a"`, `actor "a/child" is handling a actors_test.job, with 4 in its mailbox`)
		straggler, _ := errors.AsType[*phases.Error](err)
		if straggler.Component != "a" || !strings.Contains(straggler.Stack, "time.Sleep") || strings.Contains(err.Error(), `"last"`) {
			w.Errorf("the blame is wrong: %v\n%s", err, straggler.Stack)
		}
		w.lost(3, "a/child", actors.ErrStopped)
		w.saw("stop last", "stop a", "stop first")
	})
}

func TestAChildsOwnStopHasItsPhasesTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		var child, leaf ref
		w.started(hooks{start: spawn(&child, "child", hooks{start: spawn(&leaf, "leaf", bare), stop: w.note("stop child")}.produce)}.produce)
		w.do(tell(leaf, steps(untilStopped, w.note("cancelled"), hang)))
		w.fails(child.Stop, context.DeadlineExceeded, `"a/child/leaf" is handling`)
		w.sawInAnyOrder("cancelled", "stop child")
	})
}

func TestAPausedActorKeepsItsStateAndItsMail(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(w.noted("a").produce)
		w.do(tell(a, steps(sleep(time.Second), w.note("in hand"))), tell(a, w.note(1)))
		w.takes(time.Second, w.rt.Pause)
		w.do(tell(a, w.note(2)), sleep(time.Hour))
		w.saw("start a", "in hand", "pause a")
		w.do(w.rt.Resume)
		w.saw("resume a", "1", "2")
	})
}

func TestAPausedActorIsDrainedAtClose(t *testing.T) {
	inWorld(t, func(w *world) {
		w.rt.Add("db", runtime.Hooks{OnStart: w.note("start db"), OnStop: w.note("stop db")})
		a := w.started(w.noted("a").produce)
		w.do(w.rt.Pause, tell(a, w.note("mail")))
		w.take()
		w.do(w.rt.Close)
		w.saw("start db", "resume a", "mail", "stop a", "stop db")
	})
}

func TestAPausingActorServesWhileAPeerWaitsOnIt(t *testing.T) {
	for name, wait := range map[string]func(b, c, d ref) job{
		"for a reply": func(b, c, _ ref) job { return ask(b, ask(c, nothing)) },
		"for room":    func(b, _, _ ref) job { return times(5, tell(b, nothing)) },
		"for a timer": func(b, _, _ ref) job {
			return askFor(b, func(answer job) job { return after("flush", time.Second, answer) })
		},
		"for a reply that was handed on": func(b, c, _ ref) job {
			return askFor(b, func(answer job) job { return tell(c, answer) })
		},
		"for a reply that was handed on to one that asks": func(b, c, d ref) job {
			return askFor(b, func(answer job) job { return steps(tell(c, ask(d, nothing)), tell(c, answer)) })
		},
		"for a reply that was handed on to one whose own asks are": func(b, c, d ref) job {
			batched := askFor(d, func(answer job) job { return after("flush", time.Second, answer) })
			return askFor(b, func(answer job) job { return steps(tell(c, batched), tell(c, answer)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				b, c, d := w.add("b", bare, actors.Capacity(1)), w.add("c", bare), w.add("d", bare)
				a := w.started(bare)
				w.do(tell(a, steps(sleep(time.Second), wait(b, c, d), w.note("done"))), tell(a, w.note("kept")), w.rt.Pause)
				w.saw("done")
			})
		})
	}
}

func TestAPauseGroupServesTheTasksAndChildrenOfAMemberThatRestarts(t *testing.T) {
	inWorld(t, func(w *world) {
		b := w.add("b", bare)
		a := w.started(hooks{start: spawn(new(ref), "child", hooks{stop: ask(b, w.note("flushed"))}.produce)}.produce)
		w.do(tell(a, steps(task(graceful(steps(sleep(time.Millisecond), ask(b, w.note("task"))))), sleep(time.Second), crash)), w.rt.Pause)
		w.saw("task", "flushed")
		w.lost(1, "a", errBoom)
	})
}

func TestAPauseWaitsForAndServesAChildThatIsStopping(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(hooks{start: spawn(&child, "child", bare)}.produce)
		w.do(tell(child, steps(sleep(time.Second), ask(a, w.note("served")))))
		stopped := w.meanwhile(child.Stop)
		w.takes(time.Second, w.rt.Pause)
		w.do(stopped)
		w.saw("served")
	})
}

func TestAPauseEndsThoughPeersHaveEndlessAsksToMake(t *testing.T) {
	inWorld(t, func(w *world) {
		batcher := w.add("batcher", bare)
		askers := []ref{w.add("x", bare), w.add("y", bare), w.add("z", bare)}
		w.do(w.rt.Start)
		for _, r := range askers {
			batched := askFor(batcher, func(answer job) job { return after(r.Path(), time.Second, answer) })
			w.do(times(30, tell(r, batched)), sleep(300*time.Millisecond))
		}
		w.do(w.rt.Pause, w.rt.Resume, sleep(time.Minute))
	})
}

func TestAnActorThatAPauseHookWakesIsPausedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		w.started(hooks{
			start: spawn(&child, "child", w.noted("child").produce),
			pause: func(ctx context.Context) error { return ask(child, w.note("asked"))(ctx) },
		}.produce)
		w.do(w.rt.Pause)
		w.saw("start child", "pause child", "resume child", "asked", "pause child")
	})
}

func TestAPauseThatRunsOutOfTimeKillsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{pause: w.note("pause"), resume: w.note("resume")}.produce)
		w.do(tell(a, steps(sleep(time.Minute), func(ctx context.Context) error { return ctx.Err() })), tell(a, w.note("kept")))
		w.fails(w.rt.Pause, context.DeadlineExceeded, `actor "a" is handling`)
		w.do(sleep(time.Minute), w.rt.Resume)
		w.saw("pause", "resume", "kept")
		w.is(w.rt.ExpectFailure(), context.DeadlineExceeded)
	})
}
