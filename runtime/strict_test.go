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
func (rt *testRuntime) loseLeadership(ctx context.Context) error {
	return rt.Hold(ctx, "follower", pause.Only("job"), pause.Strict())
}

// winLeadership releases the hold that loseLeadership sets.
func (rt *testRuntime) winLeadership(ctx context.Context) error { return rt.Release(ctx, "follower") }

// writesUntilGraceEnds is work that would go on through a graceful stop until its timeout.
func (rt *testRuntime) writesUntilGraceEnds(ctx context.Context) error {
	rt.calls.add("writing")
	<-scope.Grace(ctx).Done()
	rt.calls.add("cancelled: " + context.Cause(scope.Grace(ctx)).Error())
	return nil
}

// jobKinds has a function for each place where work can run. Each function adds a component "job" that
// calls writesUntilGraceEnds in that place whenever the component starts.
var jobKinds = map[string]func(rt *testRuntime){
	"a Func": func(rt *testRuntime) { rt.Add("job", runtime.Func(rt.writesUntilGraceEnds)) },
	"a task": func(rt *testRuntime) { rt.Add("job", runtime.Hooks{OnStart: startsTask(rt.writesUntilGraceEnds)}) },
	"the task of a Pauser": func(rt *testRuntime) {
		rt.Add("job", pauser{runtime.Hooks{OnStart: startsTask(rt.writesUntilGraceEnds)}, sleeps(0), sleeps(0)})
	},
	"the task of an actor": func(rt *testRuntime) { rt.Add("job", newWorkerWithStart(startsTask(rt.writesUntilGraceEnds))) },
	"an actor's message": func(rt *testRuntime) {
		rt.Add("job", newWorkerWithStart(func(ctx context.Context) error { return actors.Self[hook](ctx).Tell(ctx, rt.writesUntilGraceEnds) }))
	},
	"a child actor's message": func(rt *testRuntime) {
		rt.Add("job", runtime.Hooks{OnStart: func(ctx context.Context) error {
			child := newWorker()
			return errors.Join(child.Start(ctx), child.Tell(ctx, rt.writesUntilGraceEnds))
		}})
	},
}

func TestAStrictHoldCancelsWorkAtOnceAndItsReleaseBeginsItAgain(t *testing.T) {
	for name, add := range jobKinds {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				add(rt)
				rt.setUp(rt.Start)
				rt.mustTake(0, rt.loseLeadership)
				time.Sleep(time.Minute)
				rt.expectCalls("cancelled: paused")
				rt.expectRunning()
				rt.mustRun(rt.winLeadership)
				rt.expectCalls("writing")
				rt.expectRunning("job")
				rt.mustRun(rt.loseLeadership, rt.Close)
			})
		})
	}
}

func TestAStrictHoldTakesEffectWhateverOperationIsUnderWay(t *testing.T) {
	slow := runtime.Hooks{OnStart: sleeps(8 * time.Second), OnStop: sleeps(8 * time.Second)}
	for operationName, operation := range map[string]func(rt *testRuntime) hook{
		"Close":  func(rt *testRuntime) hook { return rt.Close },
		"Stop":   func(rt *testRuntime) hook { return rt.Stop },
		"Pause":  func(rt *testRuntime) hook { return rt.Pause },
		"Remove": func(rt *testRuntime) hook { return withName(rt.Remove, "api") },
		"Attach": func(rt *testRuntime) hook {
			return func(ctx context.Context) error { return rt.Attach(ctx, "other", slow) }
		},
	} {
		for name, add := range jobKinds {
			t.Run(operationName+", "+name, func(t *testing.T) {
				onFakeTime(t, func(rt *testRuntime) {
					add(rt)
					rt.Add("api", slow, runtime.Phase(phases.Ingress))
					rt.setUp(rt.Start)
					finished := rt.inBackground(operation(rt))
					held := rt.inBackground(rt.loseLeadership)
					rt.expectCalls("cancelled: paused")
					check.NoError(rt.t, finished(), held())
					rt.expectCalls("")
					rt.mustRun(rt.Close)
				})
			})
		}
	}
}

func TestAStrictHoldCancelsWhatAnEarlierPauseLeftRunning(t *testing.T) {
	for _, name := range []string{"the task of a Pauser", "the task of an actor"} {
		onFakeTime(t, func(rt *testRuntime) {
			jobKinds[name](rt)
			rt.setUp(rt.Start, rt.Pause)
			rt.mustRun(rt.loseLeadership)
			rt.expectCalls("cancelled: paused")
			rt.mustRun(rt.winLeadership)
			rt.expectCalls("")
			rt.mustRun(rt.Resume)
			rt.expectCalls("writing")
			rt.mustRun(rt.loseLeadership, rt.Close)
		})
	}
}

func TestWhatAStrictHoldCancelledComesBackThoughTheHoldWasOverBeforeItsTurn(t *testing.T) {
	for name, add := range jobKinds {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				add(rt)
				rt.add("slow", hooks{"stop": sleeps(time.Second)})
				rt.setUp(rt.Start)
				stopped := rt.inBackground(withName(rt.StopComponent, "slow"))
				held := rt.inBackground(rt.loseLeadership)
				released := rt.inBackground(rt.winLeadership)
				check.NoError(rt.t, stopped(), held(), released())
				rt.expectCalls("stop slow, cancelled: paused, writing")
				rt.mustRun(rt.loseLeadership, rt.Close)
			})
		})
	}
}

func TestAStartThatAStrictHoldCancelsIsHeldBackAndIsNoFailure(t *testing.T) {
	for name, job := range map[string]func(start hook) runtime.Component{
		"a component": func(start hook) runtime.Component { return runtime.Hooks{OnStart: start} },
		"an actor":    func(start hook) runtime.Component { return newWorkerWithStart(start) },
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(rt *testRuntime) {
				rt.Add("job", job(inSequence(waitsForCancel)))
				rt.add("api", nil)
				started := rt.inBackground(rt.Start)
				check.NoError(rt.t, rt.runTaking(0, rt.loseLeadership), started())
				rt.expectRunning("api")
				rt.mustRun(rt.winLeadership)
				rt.expectRunning("api", "job")
				rt.mustRun(rt.Close)
			})
		})
	}
}

func TestAnActorKeepsItsMessagesThroughAStrictHoldAndItsStateIfItWasIdle(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		job := newWorkerWithStart(rt.records("new instance of job"))
		tell := func(n int) { check.NoError(rt.t, job.Tell(rt.ctx, rt.records("handle "+strconv.Itoa(n)))) }
		rt.Add("job", job)
		rt.setUp(rt.Start, rt.loseLeadership)
		tell(1)
		rt.expectCalls("")
		rt.mustRun(rt.winLeadership)
		rt.expectCalls("handle 1")

		check.NoError(rt.t, job.Tell(rt.ctx, rt.writesUntilGraceEnds))
		tell(2)
		rt.forgetCalls()
		rt.mustRun(rt.loseLeadership)
		tell(3)
		rt.expectCalls("cancelled: paused")
		rt.mustRun(rt.winLeadership)
		rt.expectCalls("new instance of job, handle 2, handle 3")
		rt.mustRun(rt.Close)
	})
}

func TestAStrictHoldEndsADrainAndCloseReportsWhatWasLost(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		job := newWorker()
		rt.Add("job", job)
		rt.setUp(rt.Start)
		check.NoError(rt.t, job.Tell(rt.ctx, rt.writesUntilGraceEnds), job.Tell(rt.ctx, rt.records("handle job")))
		closed := rt.inBackground(rt.Close)
		rt.mustRun(rt.loseLeadership)
		check.ErrorContains(rt.t, closed(), "1 message(s) became dead letters")
		rt.expectCalls("writing, cancelled: paused")
		check.ErrorIs(rt.t, rt.loseLeadership(rt.ctx), runtime.ErrClosed)
	})
}

func TestAStrictHoldSparesWhatItDoesNotCover(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var other, server context.Context
		rt.add("job", nil)
		rt.add("other", hooks{"start": savesContext(&other)})
		rt.add("server", hooks{"start": savesContext(&server)}, runtime.NotPauseable())
		rt.addFunc("finished", nil)
		rt.setUp(rt.Start, rt.loseLeadership)
		check.NoError(rt.t, other.Err())
		rt.setUp(rt.hold(pause.Strict()))
		check.NoError(rt.t, server.Err())
		rt.mustRun(withName(rt.Release, "test"))
		rt.expectCalls("start other")
	})
}
