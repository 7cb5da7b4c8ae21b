package actors_test

import (
	"context"
	"fmt"
	"log/slog"
	goruntime "runtime"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// A chore is a job for a plain actor.
type chore func(c actor.Context)

// plainProps is an actor that does chores, and notes the other messages that keep returns true for.
func (w *world) plainProps(name string, keep func(msg any) bool) *actor.Props {
	return actor.PropsFromFunc(func(c actor.Context) {
		if do, ok := c.Message().(chore); ok {
			do(c)
		} else if keep(c.Message()) {
			_ = w.note(name, fmt.Sprintf("%T", c.Message()))(w.ctx)
		}
	})
}

func is[T any](msg any) bool { _, ok := msg.(T); return ok }

func (w *world) chore(j job) chore { return func(actor.Context) { equal(w, j(w.ctx), nil) } }

func tellPlain(to *actors.Ref[any], c chore) job {
	return func(ctx context.Context) error { return to.Tell(ctx, c) }
}

func send(to *actor.PID, msg any) job {
	return func(context.Context) error { actors.System().Root.Send(to, msg); return nil }
}

// outsider is a plain actor that is in no runtime.
func (w *world) outsider() *actor.PID {
	pid := actors.System().Root.Spawn(w.plainProps("outsider", func(msg any) bool {
		return is[*actor.Terminated](msg) || is[*actor.DeadLetterResponse](msg) || is[string](msg)
	}))
	w.Cleanup(func() { actors.System().Root.Stop(pid) })
	return pid
}

func TestPlainActorsSendToRequestFromAndWatchOurs(t *testing.T) {
	inWorld(t, func(w *world) {
		var child ref
		a := w.started(hooks{start: spawn(&child, "child", bare)}.produce)
		plain := w.outsider()
		respond := job(func(ctx context.Context) error { return actors.Respond(ctx, "answer") })
		for _, r := range []ref{child, a} {
			pid := r.PID()
			w.do(send(plain, chore(func(c actor.Context) {
				c.Watch(pid)
				c.Send(pid, w.note("sent"))
				c.Request(pid, respond)
			})))
			w.saw("sent", "outsider string")
			w.do(tell(r, sleep(time.Second)))
			stopped := w.meanwhile(r.Stop)
			w.saw()
			w.do(stopped)
			w.saw("outsider *actor.Terminated")
		}
	})
}

func TestWhatCannotBeDeliveredByPIDIsADeadLetterAndItsSenderIsTold(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		plain, pid := w.outsider(), a.PID()
		request := func(to *actor.PID, msg any) job {
			return send(plain, chore(func(c actor.Context) { c.Request(to, msg) }))
		}
		w.do(request(pid, 7), request(pid, job(refuse)), a.Stop, request(pid, job(nothing)), request(actor.NewPID(pid.Address, pid.Id), job(nothing)))
		w.lost(1, "a", nil, "takes actors_test.job, not int")
		w.lost(1, "a", errBoom)
		w.lost(2, "a", actors.ErrStopped)
		equal(w, len(w.take()), 4)
	})
}

func TestAPIDOutlastsRestartsAndStops(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		plain, pid := w.outsider(), a.PID()
		w.do(send(pid, w.note(1)), w.crash(a), w.rt.Stop, w.rt.Start, send(pid, w.note(2)))
		w.do(send(plain, chore(func(c actor.Context) { c.Watch(pid) })))
		w.saw("1", "2")
		w.do(a.Stop)
		w.saw("outsider *actor.Terminated")
	})
}

func TestStopAndPoisonByPIDAreADrain(t *testing.T) {
	root := actors.System().Root
	for _, stop := range []func(*actor.PID){root.Stop, root.Poison} {
		inWorld(t, func(w *world) {
			a := w.started(hooks{stop: w.note("stop")}.produce)
			w.do(tell(a, sleep(time.Second)), tell(a, w.note("queued")))
			stop(a.PID())
			w.do(sleep(time.Minute))
			w.saw("queued", "stop")
		})
	}
}

func TestTwoRuntimesActorsOfOneNameHaveTheirOwnPIDs(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.started(bare), actors.New(bare)
		other := runtime.New(runtime.WithLogger(w.rt.Logger()))
		other.Add("a", b)
		w.do(other.Start)
		equal(w, a.PID().Equal(b.PID()), false)
		w.do(other.Close, send(a.PID(), w.note("alive")))
		w.saw("alive")
	})
}

func TestAnUnmodifiedActorAndItsChildrenArePausedAndDrained(t *testing.T) {
	inWorld(t, func(w *world) {
		sink := w.add("sink", bare)
		parent := actors.New(actors.Props(w.plainProps("parent", is[*actor.Stopped])))
		w.rt.Add("parent", parent)
		var child *actor.PID
		w.do(w.rt.Start, tellPlain(parent, func(c actor.Context) { child = c.Spawn(w.plainProps("child", is[*actor.Stopped])) }))
		w.do(w.rt.Pause, send(child, w.chore(w.note("kept"))))
		w.saw()
		w.do(w.rt.Resume)
		w.saw("kept")
		pass := w.chore(steps(sleep(150*time.Millisecond), send(sink.PID(), w.note())))
		w.do(times(100, tellPlain(parent, func(c actor.Context) { time.Sleep(time.Millisecond); c.Send(child, pass) })), w.rt.Close)
		equal(w, fmt.Sprint(w.take()[100:]), "[child *actor.Stopped parent *actor.Stopped]")
	}, runtime.WithStopTimeout(30*time.Second))
}

func TestASendByPIDIsRefusedInADrainOfTypedActors(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(bare)
		w.do(tell(a, steps(sleep(time.Second), send(a.PID(), w.note("never")))))
		w.is(w.rt.ExpectFailure(), nil, "1 message(s)")
		w.lost(1, "a", actors.ErrStopped)
	})
}

func TestAnUnmodifiedActorAnswersRequestsByPID(t *testing.T) {
	inWorld(t, func(w *world) {
		a := actors.New(actors.Props(w.plainProps("a", is[int])))
		w.rt.Add("a", a)
		w.do(w.rt.Start)
		got, err := actors.System().Root.RequestFuture(a.PID(), chore(func(c actor.Context) { c.Respond(42) }), time.Second).Result()
		equal(w, fmt.Sprint(got, err), "42 <nil>")
	})
}

func TestAnUnmodifiedActorSurvivesPanicsAndGoexitEvenInADrain(t *testing.T) {
	inWorld(t, func(w *world) {
		a := actors.New(actors.Props(w.plainProps("a", is[*actor.Stopped])))
		w.rt.Add("a", a)
		w.do(w.rt.Start, tellPlain(a, func(actor.Context) { goruntime.Goexit() }), tellPlain(a, w.chore(sleep(time.Second))))
		w.lost(1, "a", nil, "Goexit")
		w.do(times(20, tellPlain(a, w.chore(crash))), tellPlain(a, w.chore(w.note("last"))))
		w.is(w.rt.ExpectFailure(), nil, "20 message(s)")
		w.lost(20, "a", errBoom)
		w.saw("last", "a *actor.Stopped")
	})
}

func TestAnUnmodifiedActorThatKeepsPanickingFailsItsOwner(t *testing.T) {
	inWorld(t, func(w *world) {
		a := actors.New(actors.Props(w.plainProps("a", is[int])), actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
		w.rt.Add("a", a)
		w.do(w.rt.Start, times(11, tellPlain(a, w.chore(crash))))
		w.lost(11, "a", errBoom)
		w.is(w.rt.ExpectFailure(), nil, "boom")
	})
}

func TestAPanicWhileAPlainActorStopsDoesNotBringItBack(t *testing.T) {
	for _, panicsOn := range []func(any) bool{is[*actor.Stopping], is[*actor.Stopped]} {
		inWorld(t, func(w *world) {
			w.rt.Add("a", actors.New(actors.Props(w.plainProps("a", func(msg any) bool {
				if panicsOn(msg) {
					panic(errBoom)
				}
				return is[*actor.Started](msg)
			}))))
			w.do(w.rt.Start)
			w.takes(0, w.expecting(func(context.Context) error { return w.rt.ExpectFailure() }, errBoom))
			w.saw("a *actor.Started")
		})
	}
}

func TestARestartNeverOverridesThePlainTreesStop(t *testing.T) {
	var mu sync.Mutex
	stopped := map[string]bool{}
	var props *actor.Props
	props = actor.PropsFromFunc(func(c actor.Context) {
		switch msg := c.Message().(type) {
		case *actor.Started, *actor.Stopped:
			mu.Lock()
			defer mu.Unlock()
			equal(t, stopped[c.Self().Id], false)
			stopped[c.Self().Id] = is[*actor.Stopped](msg)
		case int:
			for i := 0; i < 3 && msg > 0; i++ {
				child := c.Spawn(props)
				c.Send(child, msg-1)
				c.Send(child, errBoom)
			}
		case error:
			panic(msg)
		}
	})
	for range 100 {
		inWorld(t, func(w *world) {
			a := actors.New(actors.Props(props))
			rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
			rt.Add("a", a)
			w.do(rt.Start)
			w.takes(0, steps(send(a.PID(), 3), func(ctx context.Context) error { _ = rt.Close(ctx); return nil }))
		})
	}
	for id, did := range stopped {
		if !did {
			t.Errorf("%s never stopped", id)
		}
	}
}

func TestPropsAreNotChangedByUse(t *testing.T) {
	inWorld(t, func(w *world) {
		props := w.plainProps("plain", is[int])
		a := actors.New(actors.Props(props))
		w.rt.Add("a", a)
		w.do(w.rt.Start, w.rt.Pause)
		pid := actors.System().Root.Spawn(props)
		defer actors.System().Root.Stop(pid)
		w.do(send(pid, 1))
		w.saw("plain int")
	})
}

func TestAPlainActorThatStopsItselfStopsItsComponent(t *testing.T) {
	inWorld(t, func(w *world) {
		a := actors.New(actors.Props(w.plainProps("a", is[int])))
		w.rt.Add("a", a)
		w.do(w.rt.Start, tellPlain(a, func(c actor.Context) { c.Stop(c.Self()) }))
		equal(w, len(w.rt.Running()), 0)
	})
}

func TestASendByNameDuringASpawnIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		a := actors.New(actors.Props(w.plainProps("a", is[int])))
		w.rt.Add("a", a)
		early := w.plainProps("child", is[int]).Configure(actor.WithOnInit(func(c actor.Context) {
			_ = send(actors.System().NewLocalPID(c.Self().Id), 1)(w.ctx)
		}))
		w.do(w.rt.Start, tellPlain(a, func(c actor.Context) { c.Spawn(early) }))
		w.saw("child int")
	})
}

func TestAPlainActorThatNeverAnswersStopIsAStragglerAndIsEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.rt.Add("a", actors.New(actors.Protocol(actor.PropsFromFunc(func(c actor.Context) {
			switch c.Message().(type) {
			case *phases.Start:
				c.Respond(&phases.Started{})
			case *actor.Stopped:
				_ = w.note("ended")(w.ctx)
			}
		}))))
		w.do(w.rt.Start)
		w.is(w.rt.ExpectFailure(), context.DeadlineExceeded, `stop "a"`)
		w.saw("ended")
	})
}

func TestPoolsAndMembersHavePIDs(t *testing.T) {
	inWorld(t, func(w *world) {
		g, pool := w.group(func(string) hooks { return hooks{} }), actors.NewPool(1, actors.RoundRobin[job](), bare)
		w.rt.Add("pool", pool)
		w.do(w.rt.Start)
		w.do(send(g.Ref("x").PID(), job(w.notePath)), send(pool.PID(), job(w.notePath)))
		w.saw("g/x", "pool/0")
	})
}

func TestAPlainActorMayAnswerTheProtocolLater(t *testing.T) {
	inWorld(t, func(w *world) {
		a := actors.New(actors.Protocol(actor.PropsFromFunc(func(c actor.Context) {
			var answer any
			switch msg := c.Message().(type) {
			case chore:
				msg(c)
				return
			case *phases.Start:
				answer = &phases.Started{}
			case *phases.Pause:
				answer = &phases.Stopped{}
			case *phases.Stop:
				answer = &phases.Stopped{Err: errBoom}
			default:
				return
			}
			_ = w.note(fmt.Sprintf("%T", c.Message()))(w.ctx)
			sender := c.Sender()
			time.AfterFunc(time.Second, func() { _ = send(sender, answer)(w.ctx) })
		})))
		w.rt.Add("a", a)
		w.takes(3*time.Second, steps(w.rt.Start, w.rt.Pause, w.rt.Resume))
		w.do(tellPlain(a, w.chore(steps(sleep(time.Second), w.note("mail")))))
		w.is(w.rt.ExpectFailure(), errBoom)
		w.saw("*phases.Start", "*phases.Pause", "*phases.Start", "mail", "*phases.Stop")
	})
}

func TestAPlainActorsLastWordsReachItsChild(t *testing.T) {
	for name, finish := range map[string]func(actor.Context, *actor.PID) error{
		"left to stop": func(actor.Context, *actor.PID) error { return nil },
		"poisoned":     func(c actor.Context, child *actor.PID) error { return c.PoisonFuture(child).Wait() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var child *actor.PID
				w.rt.Add("parent", actors.New(actors.Props(actor.PropsFromFunc(func(c actor.Context) {
					switch c.Message().(type) {
					case *actor.Started:
						child = c.Spawn(w.plainProps("child", is[*actor.Stopped]))
					case *actor.Stopping:
						c.Send(child, w.chore(sleep(time.Second)))
						c.Send(child, w.chore(w.note("flushed")))
						equal(w, finish(c, child), nil)
					}
				}))))
				began := time.Now()
				w.do(w.rt.Start, w.rt.Close)
				w.saw("flushed", "child *actor.Stopped")
				equal(w, time.Since(began), time.Second)
			})
		})
	}
}
