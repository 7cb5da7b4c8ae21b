package runtime_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// loseLeadership sets a strict hold on the component "job".
func (r *rig) loseLeadership(ctx context.Context) error {
	return r.Hold(ctx, "follower", pause.Only("job"), pause.Strict())
}

func (r *rig) winLeadership(ctx context.Context) error { return r.Release(ctx, "follower") }

// writes is work that would go on through a graceful stop, for as long as it may.
func (r *rig) writes(ctx context.Context) error {
	r.calls.add("writing")
	<-scope.Grace(ctx).Done()
	r.calls.add("cancelled: " + context.Cause(scope.Grace(ctx)).Error())
	return nil
}

// writers add a component "job" that writes whenever it runs.
var writers = map[string]func(r *rig){
	"a Func": func(r *rig) { r.Add("job", runtime.Func(r.writes)) },
	"a task": func(r *rig) { r.Add("job", runtime.Hooks{OnStart: asTask(r.writes)}) },
	"the task of a Pauser": func(r *rig) {
		r.Add("job", pauser{runtime.Hooks{OnStart: asTask(r.writes)}, takes(0), takes(0)})
	},
	"the task of an actor": func(r *rig) { r.Add("job", startingWith(asTask(r.writes))) },
	"an actor's message": func(r *rig) {
		r.Add("job", startingWith(func(ctx context.Context) error { return actors.Self[hook](ctx).Tell(ctx, r.writes) }))
	},
	"a child actor's message": func(r *rig) {
		r.Add("job", runtime.Hooks{OnStart: func(ctx context.Context) error {
			child := worker()
			return errors.Join(child.Start(ctx), child.Tell(ctx, r.writes))
		}})
	},
}

func asTask(task hook) hook {
	return func(ctx context.Context) error { return scope.Go(ctx, "task", task) }
}

type startingWorker struct {
	actors.Func[hook]
	onStart hook
}

func (w startingWorker) OnStart(ctx context.Context) error { return w.onStart(ctx) }

// startingWith returns a worker that has a start hook.
func startingWith(onStart hook) *actors.Ref[hook] {
	return actors.New(func() actors.Actor[hook] { return startingWorker{runHook, onStart} })
}

func TestAStrictHoldCancelsWorkAtOnceAndItsReleaseBeginsItAgain(t *testing.T) {
	for name, add := range writers {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				add(r)
				r.given(r.Start)
				check.NoError(r.t, r.timed(0, r.loseLeadership))
				time.Sleep(time.Minute)
				r.saw("cancelled: paused")
				r.running()
				r.do(r.winLeadership)
				r.saw("writing")
				r.running("job")
				r.do(r.loseLeadership, r.Close)
			})
		})
	}
}

func TestAStrictHoldTakesEffectWhateverOperationIsUnderWay(t *testing.T) {
	slow := runtime.Hooks{OnStart: takes(8 * time.Second), OnStop: takes(8 * time.Second)}
	for operationName, operation := range map[string]func(r *rig) hook{
		"Close":  func(r *rig) hook { return r.Close },
		"Stop":   func(r *rig) hook { return r.Stop },
		"Pause":  func(r *rig) hook { return r.Pause },
		"Remove": func(r *rig) hook { return named(r.Remove, "api") },
		"Attach": func(r *rig) hook {
			return func(ctx context.Context) error { return r.Attach(ctx, "other", slow) }
		},
	} {
		for name, add := range writers {
			t.Run(operationName+", "+name, func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					add(r)
					r.Add("api", slow, runtime.Phase(phases.Ingress))
					r.given(r.Start)
					finished, held := r.begin(operation(r)), r.begin(r.loseLeadership)
					r.saw("cancelled: paused")
					check.NoError(r.t, errors.Join(finished(), held()))
					r.saw("")
					r.do(r.Close)
				})
			})
		}
	}
}

func TestAStrictHoldCancelsWhatAnEarlierPauseLeftRunning(t *testing.T) {
	for _, name := range []string{"the task of a Pauser", "the task of an actor"} {
		onFakeTime(t, func(r *rig) {
			writers[name](r)
			r.given(r.Start, r.Pause)
			r.do(r.loseLeadership)
			r.saw("cancelled: paused")
			r.do(r.winLeadership)
			r.saw("")
			r.do(r.Resume)
			r.saw("writing")
			r.do(r.loseLeadership, r.Close)
		})
	}
}

func TestWhatAStrictHoldCancelledComesBackThoughTheHoldWasOverBeforeItsTurn(t *testing.T) {
	for name, add := range writers {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				add(r)
				r.add("slow", does{"stop": takes(time.Second)})
				r.given(r.Start)
				stopped, held, released := r.begin(named(r.StopComponent, "slow")), r.begin(r.loseLeadership), r.begin(r.winLeadership)
				check.NoError(r.t, errors.Join(stopped(), held(), released()))
				r.saw("stop slow, cancelled: paused, writing")
				r.do(r.loseLeadership, r.Close)
			})
		})
	}
}

func TestAStartThatAStrictHoldCancelsIsHeldBackAndIsNoFailure(t *testing.T) {
	for name, job := range map[string]func(start hook) runtime.Component{
		"a component": func(start hook) runtime.Component { return runtime.Hooks{OnStart: start} },
		"an actor":    func(start hook) runtime.Component { return startingWith(start) },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.Add("job", job(inTurn(untilCancelled)))
				r.add("api", nil)
				started := r.begin(r.Start)
				check.NoError(r.t, errors.Join(r.timed(0, r.loseLeadership), started()))
				r.running("api")
				r.do(r.winLeadership)
				r.running("api", "job")
				r.do(r.Close)
			})
		})
	}
}

func TestAnActorKeepsItsMailThroughAStrictHoldAndItsStateIfItWasAtRest(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		job := startingWith(r.noted("job", "new instance of", nil))
		mail := func(n int) { check.NoError(r.t, job.Tell(r.ctx, r.noted(strconv.Itoa(n), "mail", nil))) }
		r.Add("job", job)
		r.given(r.Start, r.loseLeadership)
		mail(1)
		r.saw("")
		r.do(r.winLeadership)
		r.saw("mail 1")

		check.NoError(r.t, job.Tell(r.ctx, r.writes))
		mail(2)
		r.given()
		r.do(r.loseLeadership)
		mail(3)
		r.saw("cancelled: paused")
		r.do(r.winLeadership)
		r.saw("new instance of job, mail 2, mail 3")
		r.do(r.Close)
	})
}

func TestAStrictHoldEndsADrainAndCloseReportsWhatWasLost(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		job := worker()
		r.Add("job", job)
		r.given(r.Start)
		check.NoError(r.t, errors.Join(job.Tell(r.ctx, r.writes), job.Tell(r.ctx, r.noted("job", "mail for", nil))))
		closed := r.begin(r.Close)
		r.do(r.loseLeadership)
		check.ErrorContains(r.t, closed(), "1 message(s) became dead letters")
		r.saw("writing, cancelled: paused")
		check.ErrorIs(r.t, r.loseLeadership(r.ctx), runtime.ErrClosed)
	})
}

func TestAStrictHoldSparesWhatItDoesNotCover(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		var other, server context.Context
		r.add("job", nil)
		r.add("other", does{"start": keeps(&other)})
		r.add("server", does{"start": keeps(&server)}, runtime.NotPauseable())
		r.addFunc("finished", nil)
		r.given(r.Start, r.loseLeadership)
		check.NoError(r.t, other.Err())
		r.given(r.hold(pause.Strict()))
		check.NoError(r.t, server.Err())
		r.do(named(r.Release, "test"))
		r.saw("start other")
	})
}
