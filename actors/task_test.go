package actors_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestATaskHandsBackItsResultEvenDuringAStop(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", hooks{stop: record(&seen, "stop")}.produce)
		mustTell(t, a, func(ctx context.Context) error {
			return scope.Go(ctx, "quick", func(ctx context.Context) error { return a.Tell(ctx, record(&seen, "result")) })
		})
		mustTell(t, a, func(ctx context.Context) error {
			return scope.Go(ctx, "slow", func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(time.Second)
				return a.Tell(scope.Grace(ctx), record(&seen, "last result"))
			})
		})
		mustTake(t, time.Second, rt.Close)
		wantNew(t, &seen, "result", "last result", "stop")
	})
}

func TestAFailingTaskRestartsItsActor(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		failures := eventsOf[phases.Failed](rt)
		a := addAndStart(t, rt, "a", recordingHooks(&seen, "a").produce)
		mustTell(t, a, startFailingTask)
		synctest.Sleep(time.Second)
		wantNew(t, &seen, "start a", "stop a", "start a")
		wantError(t, failures.all()[0].Err, errBoom, `task "task"`)
	})
}

func TestATaskThatOutlivesItsInstanceDoesNotFailTheNextInstance(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		failures := eventsOf[phases.Failed](rt)
		a := addAndStart(t, rt, "a", hooks{start: record(&seen, "start")}.produce)
		mustTell(t, a, func(ctx context.Context) error {
			return scope.Go(ctx, "slow", func(context.Context) error {
				time.Sleep(time.Minute)
				return errBoom
			})
		})
		mustCrash(t, a)
		synctest.Sleep(time.Hour)
		wantNew(t, &seen, "start", "start")
		equal(t, len(failures.all()), 2)
		wantError(t, failures.all()[1].Err, errBoom, `task "slow"`)
	})
}

func TestWorkThatARestartCancelsIsADeadLetterOfItsMessage(t *testing.T) {
	longWork := func(ctx context.Context) error { return sleepUnlessCancelled(ctx, time.Hour) }
	inTask := func(ctx context.Context, _ string) error { return scope.Go(ctx, "export", longWork) }
	for name, begin := range map[string]func(context.Context, string) error{
		"a task": inTask,
		"a pipe": func(ctx context.Context, _ string) error {
			return actors.Pipe(ctx,
				func(ctx context.Context) (int, error) { return 0, longWork(ctx) },
				func(int, error) string { return "never" })
		},
		"a child's task": func(ctx context.Context, msg string) error {
			child, err := actors.Spawn(ctx, "child", handler(inTask))
			return errors.Join(err, child.Tell(ctx, msg))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				a := actors.New(script[string]{
					start: func(ctx context.Context) error { return scope.Go(ctx, "background", longWork) },
					receive: func(ctx context.Context, msg string) error {
						if msg == "crash" {
							check.NoError(t, scope.Go(ctx, "begun by the crash", longWork))
							panic(errBoom)
						}
						return begin(ctx, msg)
					},
				}.produce)
				rt.Add("a", a)
				check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), "export"))
				synctest.Wait()
				check.NoError(t, a.Tell(t.Context(), "crash"))
				equal(t, rt.ExpectDeadLetter().Message, "crash")
				equal(t, rt.ExpectDeadLetter().Message, "export")
			})
		})
	}
}

func TestATaskBegunInADrainThatOnlyReportsItsCancellationIsLostWork(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := actors.New(handler(func(ctx context.Context, _ string) error {
			time.Sleep(time.Second)
			return scope.Go(ctx, "fetch", func(ctx context.Context) error { return sleepUnlessCancelled(ctx, time.Hour) })
		}))
		rt.Add("a", a)
		check.NoError(t, rt.Start(t.Context()), a.Tell(t.Context(), "a loop, which a stop is meant to end"))
		time.Sleep(time.Minute)
		check.NoError(t, a.Tell(t.Context(), "never fetched"))
		check.ErrorContains(t, rt.ExpectFailure(), "1 message(s) became dead letters")
		equal(t, rt.ExpectDeadLetter().Message, "never fetched")
	})
}
