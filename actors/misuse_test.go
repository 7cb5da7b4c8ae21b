package actors_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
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
		{actors.New(bare, nil), "an option is nil"},
		{actors.New(bare, actors.Capacity(0)), "Capacity must be positive"},
		{actors.New(bare, actors.IdleTimeout(-1)), "IdleTimeout must be positive"},
		{actors.New(bare, actors.WhenFull(9)), "unknown choice"},
		{actors.New(bare, actors.Supervise(phases.Policy{MaxRestarts: -1})), "negative"},
		{actors.New(actors.Props(nil)), "Props are nil"},
		{actors.New(actors.Protocol(nil)), "Props are nil"},
		{actors.NewPool(0, route, bare), "must be positive"},
		{actors.NewPool(1, route, nil), "is nil"},
		{actors.NewPool(1, actors.Route[job]{}, bare), "no route"},
		{actors.NewPool(1, actors.ByKey[job, int](nil), bare), "no route"},
		{actors.NewGroup[int, job](nil), "is nil"},
		{actors.NewGroup(func(int) actors.Actor[job] { return bare() }, actors.Capacity(-1)), "Capacity"},
		{actors.NewGroup(func(int) actors.Actor[job] { return bare() }).Ref(1), "already has an owner"},
		{actors.NewTopic[job](actors.Capacity(-1)), "Capacity"},
		{ref(nil), "nil"},
		{new(actors.Ref[job]), "not made by this package"},
		{new(actors.Group[int, job]), "not made by this package"},
		{new(actors.Topic[job]), "not made by this package"},
	} {
		inWorld(t, func(w *world) {
			w.rt.Add("a", c.component)
			w.fails(w.rt.Start, nil, `"a"`, c.want)
			w.is(w.rt.ExpectFailure(), nil)
		})
	}
}

func TestOneActorCannotBeAddedTwice(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.is(w.rt.Attach(w.ctx, "again", a), nil, `already been added, as "a"`)
		w.fails(ask(a, a.Start), nil, "already running")
		other := runtimetest.New(w)
		other.Add("b", a)
		w.fails(other.Start, nil, `already been added, as "a"`)
		w.is(other.ExpectFailure(), nil)
		w.do(ask(a, nothing))
	})
}

func TestAZeroReferenceFailsEveryCall(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		for _, r := range []ref{nil, {}, new(actors.Group[int, job]).Ref(1), new(actors.Topic[job]).Ref} {
			for _, j := range []job{tell(r, nothing), tryTell(r, nothing), ask(r, nothing), r.Start, r.Stop, ask(a, w.watch(r)), subscribe(actors.NewTopic[job](), r)} {
				w.fails(j, nil, "nil, or was not made by this package")
			}
			equal(w, r.Path(), "")
			equal(w, r.PID(), nil)
			actors.NewTopic[job]().Unsubscribe(r)
		}
		actors.Reply[int]{}.Send(1)
		actors.Reply[int]{}.Fail(nil)
	})
}

func TestAContextThatIsNilOrNoActorsIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		needOwner := []job{spawn(new(ref), "x", bare), lookup(new(ref), "a"), become(bare()), actors.Unstash,
			after("x", 1, nothing), every("x", 1, nothing), cancel("x"), w.watch(a), actors.New(bare).Start}
		for _, j := range needOwner {
			w.fails(j, nil, "belongs to no component or actor")
		}
		for _, j := range append(needOwner, tell(a, nothing), ask(a, nothing), a.Stop) {
			w.is(j(nil), nil, "the context is nil")
		}
	})
}

func TestMistakesWithinAnActorAreNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		floats := actors.NewGroup(func(float64) actors.Actor[job] { return bare() })
		topic := actors.NewTopic[job]()
		w.rt.Add("floats", floats)
		a := w.started(bare)
		for _, c := range []struct {
			mistake job
			want    string
		}{
			{spawn(new(ref), "", bare), "empty"},
			{spawn(new(ref), "a/b", bare), "slash"},
			{spawn(new(ref), "a\nb", bare), `"a\nb" has a character that cannot be printed`},
			{spawn(new(ref), "\x1b[2J", bare), `"\x1b[2J" has a character that cannot be printed`},
			{spawn(new(ref), "x", nil), "is nil"},
			{spawn(new(ref), "x", bare, actors.Capacity(0)), "Capacity"},
			{become(nil), "the behaviour is nil"},
			{become(actors.Func[job](nil)), "the behaviour is nil"},
			{after("", 1, nothing), "the key is empty"},
			{every("x", 0, nothing), "must be positive"},
			{func(ctx context.Context) error { return actors.After(ctx, "x", time.Second, 7) }, "takes actors_test.job, not int"},
			{func(ctx context.Context) error { return actors.Watch[job](ctx, a, nil) }, "is nil"},
			{func(ctx context.Context) error { return actors.Respond(ctx, 1) }, "not a plain actor's request"},
			{func(ctx context.Context) error { _, err := actors.Ask[job, int](ctx, a, nil); return err }, "is nil"},
			{tell(floats.Ref(math.NaN()), nothing), "not equal to itself"},
			{subscribe(topic, topic.Ref), "subscribe to itself"},
			{actors.New(bare).Stop, "not been added"},
		} {
			w.fails(ask(a, c.mistake), nil, c.want)
		}
		w.do(tell(a, task(become(bare()))))
		w.is(w.failed()[0].Err, nil, "a task cannot change its actor")
	})
}

func TestANilPointerAsAnErrorIsAPanicOfItsActor(t *testing.T) {
	typedNil := func(context.Context) error { return (*fs.PathError)(nil) }
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(bare)
		w.fails(ask(a, typedNil), nil, "nil pointer")
		w.do(ask(a, task(typedNil)), ask(a, after("x", 1, typedNil)), sleep(time.Second))
		w.lost(1, "a", nil, "nil pointer")
		equal(w, len(w.failed()), 3)
		w.do(ask(a, spawn(&child, "child", hooks{stop: typedNil}.produce)))
		w.fails(child.Stop, nil, "nil pointer")
	})
}

func TestACancellationHidesNoErrorThatIsJoinedToIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.started(hooks{stop: func(context.Context) error {
			return fmt.Errorf("flush: %w", errors.Join(context.Canceled, errBoom))
		}}.produce)
		w.is(w.rt.ExpectFailure(), errBoom)
	})
}

func TestUseAfterCloseIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		var old context.Context
		g, pool := w.group(w.noted), actors.NewPool(1, actors.ByLoad[job](), bare)
		w.rt.Add("pool", pool)
		a := w.started(hooks{start: func(ctx context.Context) error { old = ctx; return nil }}.produce)
		w.do(w.rt.Close)
		for _, r := range []ref{a, pool, g.Ref("x")} {
			w.fails(tell(r, nothing), actors.ErrStopped)
			w.fails(ask(r, nothing), actors.ErrStopped)
			w.do(r.Stop)
		}
		for _, j := range []job{spawn(new(ref), "x", bare), after("x", 1, nothing), become(bare()), task(nothing)} {
			w.is(j(old), context.Canceled)
		}
	})
}
