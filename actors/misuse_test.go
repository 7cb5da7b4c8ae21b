package actors_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestStartNamesAMistakeInAnActor(t *testing.T) {
	route := actors.RoundRobin[job]()
	for _, c := range []struct {
		component runtime.Component
		want      string
	}{
		{actors.New[job](nil), "is nil"},
		{actors.New(func() actors.Actor[job] { return nil }), "returned nil"},
		{actors.New(func() actors.Actor[job] { return actors.Func[job](nil) }), "returned nil"},
		{actors.New(func() actors.Actor[job] { panic("in produce") }), "in produce"},
		{actors.New(jobRunner, nil), "an option is nil"},
		{actors.New(jobRunner, actors.Capacity(0)), "Capacity must be positive"},
		{actors.New(jobRunner, actors.IdleTimeout(-1)), "IdleTimeout must be positive"},
		{actors.New(jobRunner, actors.WhenFull(9)), "unknown choice"},
		{actors.New(jobRunner, actors.Supervise(phases.Policy{MaxRestarts: -1})), "negative"},
		{actors.New(actors.Props(nil)), "Props are nil"},
		{actors.New(actors.Protocol(nil)), "Props are nil"},
		{actors.NewPool(0, route, jobRunner), "must be positive"},
		{actors.NewPool(1, route, nil), "is nil"},
		{actors.NewPool(1, actors.Route[job]{}, jobRunner), "no route"},
		{actors.NewPool(1, actors.ByKey[job, int](nil), jobRunner), "no route"},
		{actors.NewGroup[int, job](nil), "is nil"},
		{actors.NewGroup(func(int) actors.Actor[job] { return jobRunner() }, actors.Capacity(-1)), "Capacity"},
		{actors.NewGroup(func(int) actors.Actor[job] { return jobRunner() }).Ref(1), "already has an owner"},
		{actors.NewTopic[job](actors.Capacity(-1)), "Capacity"},
		{ref(nil), "nil"},
		{new(actors.Ref[job]), "not made by this package"},
		{new(actors.Group[int, job]), "not made by this package"},
		{new(actors.Topic[job]), "not made by this package"},
	} {
		onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
			rt.Add("a", c.component)
			check.ErrorContains(t, rt.Start(t.Context()), `"a"`, c.want)
			check.ErrorContains(t, rt.ExpectFailure(), c.want)
		})
	}
}

func TestOneActorCannotBeAddedTwice(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		check.ErrorContains(t, rt.Attach(t.Context(), "again", a), `already been added, as "a"`)
		check.ErrorContains(t, ask(t.Context(), a, a.Start), "already running")
		other := runtimetest.New(t)
		other.Add("b", a)
		check.ErrorContains(t, other.Start(t.Context()), `already been added, as "a"`)
		check.ErrorContains(t, other.ExpectFailure(), `already been added, as "a"`)
		mustAsk(t, a, doNothing)
	})
}

func TestAZeroReferenceFailsEveryCall(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		const want = "nil, or was not made by this package"
		a := addAndStart(t, rt, "a", jobRunner)
		for _, zero := range []ref{nil, {}, new(actors.Group[int, job]).Ref(1), new(actors.Topic[job]).Ref} {
			check.ErrorContains(t, zero.Tell(t.Context(), doNothing), want)
			check.ErrorContains(t, zero.TryTell(t.Context(), doNothing), want)
			check.ErrorContains(t, ask(t.Context(), zero, doNothing), want)
			check.ErrorContains(t, zero.Start(t.Context()), want)
			check.ErrorContains(t, zero.Stop(t.Context()), want)
			check.ErrorContains(t, ask(t.Context(), a, recordEndOf(new(list[string]), zero)), want)
			check.ErrorContains(t, actors.NewTopic[job]().Subscribe(zero), want)
			equal(t, zero.Path(), "")
			equal(t, zero.PID(), nil)
			actors.NewTopic[job]().Unsubscribe(zero)
		}
		// These calls have no result, and must not panic.
		actors.Reply[int]{}.Send(1)
		actors.Reply[int]{}.Fail(nil)
	})
}

func TestAContextThatIsNilOrHasNoOwnerIsRefused(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addAndStart(t, rt, "a", jobRunner)
		needOwner := []job{
			spawnInto(new(ref), "x", jobRunner),
			func(ctx context.Context) error {
				_, err := actors.Lookup[job](ctx, "a")
				return err
			},
			func(ctx context.Context) error { return actors.Become(ctx, jobRunner()) },
			actors.Unstash,
			func(ctx context.Context) error { return actors.After(ctx, "x", time.Second, job(doNothing)) },
			func(ctx context.Context) error { return actors.Every(ctx, "x", time.Second, job(doNothing)) },
			func(ctx context.Context) error { return actors.Cancel(ctx, "x") },
			recordEndOf(new(list[string]), a),
			actors.New(jobRunner).Start,
		}
		needNoOwner := []job{
			func(ctx context.Context) error { return a.Tell(ctx, doNothing) },
			func(ctx context.Context) error { return ask(ctx, a, doNothing) },
			a.Stop,
		}
		for _, call := range needOwner {
			check.ErrorContains(t, call(t.Context()), "belongs to no component or actor")
		}
		for _, call := range slices.Concat(needOwner, needNoOwner) {
			check.ErrorContains(t, call(nil), "the context is nil")
		}
	})
}

func TestMistakesWithinAnActorAreNamed(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failures := eventsOf[phases.Failed](rt)
		floats := actors.NewGroup(func(float64) actors.Actor[job] { return jobRunner() })
		topic := actors.NewTopic[job]()
		rt.Add("floats", floats)
		a := addAndStart(t, rt, "a", jobRunner)

		mustAsk(t, a, func(ctx context.Context) error {
			spawn := func(name string, produce func() actors.Actor[job], opts ...actors.Option) error {
				_, err := actors.Spawn(ctx, name, produce, opts...)
				return err
			}
			check.ErrorContains(t, spawn("", jobRunner), "empty")
			check.ErrorContains(t, spawn("a/b", jobRunner), "slash")
			check.ErrorContains(t, spawn("a\nb", jobRunner), `"a\nb" has a character that cannot be printed`)
			check.ErrorContains(t, spawn("\x1b[2J", jobRunner), `"\x1b[2J" has a character that cannot be printed`)
			check.ErrorContains(t, spawn("x", nil), "is nil")
			check.ErrorContains(t, spawn("x", jobRunner, actors.Capacity(0)), "Capacity")
			check.ErrorContains(t, actors.Become[job](ctx, nil), "the behaviour is nil")
			check.ErrorContains(t, actors.Become(ctx, actors.Func[job](nil)), "the behaviour is nil")
			check.ErrorContains(t, actors.After(ctx, "", time.Second, job(doNothing)), "the key is empty")
			check.ErrorContains(t, actors.Every(ctx, "x", 0, job(doNothing)), "must be positive")
			check.ErrorContains(t, actors.After(ctx, "x", time.Second, 7), "takes actors_test.job, not int")
			check.ErrorContains(t, actors.Watch[job](ctx, a, nil), "is nil")
			check.ErrorContains(t, actors.Respond(ctx, 1), "not a plain actor's request")
			_, err := actors.Ask[job, int](ctx, a, nil)
			check.ErrorContains(t, err, "is nil")
			check.ErrorContains(t, floats.Ref(math.NaN()).Tell(ctx, doNothing), "not equal to itself")
			check.ErrorContains(t, topic.Subscribe(topic.Ref), "subscribe to itself")
			check.ErrorContains(t, actors.New(jobRunner).Stop(ctx), "not been added")
			return nil
		})

		mustTell(t, a, func(ctx context.Context) error {
			return scope.Go(ctx, "task", func(ctx context.Context) error { return actors.Become(ctx, jobRunner()) })
		})
		check.ErrorContains(t, failures.all()[0].Err, "a task cannot change its actor")
	})
}

func TestANilPointerAsAnErrorIsAPanicOfItsActor(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		failures := eventsOf[phases.Failed](rt)
		returnTypedNil := job(func(context.Context) error { return (*fs.PathError)(nil) })
		a := addAndStart(t, rt, "a", jobRunner)

		// The error comes from a message, from a task and from a timer's message.
		check.ErrorContains(t, ask(t.Context(), a, returnTypedNil), "nil pointer")
		mustAsk(t, a, func(ctx context.Context) error { return scope.Go(ctx, "task", returnTypedNil) })
		mustAsk(t, a, func(ctx context.Context) error { return actors.After(ctx, "x", time.Nanosecond, returnTypedNil) })
		synctest.Sleep(time.Second)
		wantDeadLetters(t, rt, 1, "a", nil, "nil pointer")
		equal(t, len(failures.all()), 3)

		var child ref
		mustAsk(t, a, spawnInto(&child, "child", hooks{stop: returnTypedNil}.produce))
		check.ErrorContains(t, child.Stop(t.Context()), "nil pointer")
	})
}

func TestACancellationHidesNoErrorThatIsJoinedToIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		addAndStart(t, rt, "a", hooks{stop: func(context.Context) error {
			return fmt.Errorf("flush: %w", errors.Join(context.Canceled, errBoom))
		}}.produce)
		wantError(t, rt.ExpectFailure(), errBoom)
	})
}

func TestUseAfterCloseIsRefused(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var endedCtx context.Context
		g := addGroup(rt, "g", func(string) hooks { return hooks{} })
		pool := actors.NewPool(1, actors.ByLoad[job](), jobRunner)
		rt.Add("pool", pool)
		a := addAndStart(t, rt, "a", hooks{start: func(ctx context.Context) error {
			endedCtx = ctx
			return nil
		}}.produce)
		mustDo(t, rt.Close)

		for _, closed := range []ref{a, pool, g.Ref("x")} {
			wantError(t, closed.Tell(t.Context(), doNothing), actors.ErrStopped)
			wantError(t, ask(t.Context(), closed, doNothing), actors.ErrStopped)
			mustDo(t, closed.Stop)
		}
		_, err := actors.Spawn(endedCtx, "x", jobRunner)
		wantError(t, err, context.Canceled)
		wantError(t, actors.After(endedCtx, "x", time.Second, job(doNothing)), context.Canceled)
		wantError(t, actors.Become(endedCtx, jobRunner()), context.Canceled)
		wantError(t, scope.Go(endedCtx, "task", doNothing), context.Canceled)
	})
}
