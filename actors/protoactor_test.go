package actors_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// These tests mix typed actors with plain actors, which are unmodified Proto.Actor actors.

// A plainJob is a message that a plain actor runs.
type plainJob func(c actor.Context)

// plainRunner returns the props of a plain actor that runs each plainJob. If the type of any other
// message is among types, such as "*actor.Stopped", the actor adds its name and that type to a list.
func plainRunner(seen *list[string], name string, types ...string) *actor.Props {
	return actor.PropsFromFunc(func(c actor.Context) {
		if run, ok := c.Message().(plainJob); ok {
			run(c)
		} else if typ := fmt.Sprintf("%T", c.Message()); slices.Contains(types, typ) {
			seen.add(name + " " + typ)
		}
	})
}

// addPlain adds a plain actor to the runtime.
func addPlain(rt *runtimetest.Runtime, name string, props *actor.Props, opts ...actors.Option) *actors.Ref[any] {
	a := actors.New(actors.Props(props), opts...)
	rt.Add(name, a)
	return a
}

// spawnExternal spawns a plain actor that is in no runtime, and that records the notices and the answers it gets.
func spawnExternal(t *testing.T, seen *list[string]) *actor.PID {
	pid := actors.System().Root.Spawn(plainRunner(seen, "external", "*actor.Terminated", "*actor.DeadLetterResponse", "string"))
	t.Cleanup(func() { actors.System().Root.Stop(pid) })
	return pid
}

// mustTellPlain is mustTell for a plain actor's job.
func mustTellPlain(t *testing.T, to *actors.Ref[any], j plainJob) {
	t.Helper()
	mustTell[any](t, to, j)
}

// sendToPID sends a message through Proto.Actor, and waits until every other goroutine is blocked.
func sendToPID(to *actor.PID, msg any) {
	actors.System().Root.Send(to, msg)
	synctest.Wait()
}

func TestPlainActorsSendToRequestFromAndWatchTypedActors(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child ref
		a := addAndStart(t, rt, "a", hooks{start: spawnInto(&child, "child", jobRunner)}.produce)
		external := spawnExternal(t, &seen)
		respond := job(func(ctx context.Context) error { return actors.Respond(ctx, "answer") })
		for _, typed := range []ref{child, a} {
			pid := typed.PID()
			sendToPID(external, plainJob(func(c actor.Context) {
				c.Watch(pid)
				c.Send(pid, record(&seen, "sent"))
				c.Request(pid, respond)
			}))
			wantNew(t, &seen, "sent", "external string")

			mustTell(t, typed, busyFor(time.Second))
			stopped := inBackground(typed.Stop)
			wantNew(t, &seen)
			check.NoError(t, <-stopped)
			wantNew(t, &seen, "external *actor.Terminated")
		}
	})
}

func TestWhatCannotBeDeliveredByPIDIsADeadLetterAndItsSenderIsTold(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		external, pid := spawnExternal(t, &seen), a.PID()
		request := func(to *actor.PID, msg any) {
			sendToPID(external, plainJob(func(c actor.Context) { c.Request(to, msg) }))
		}

		request(pid, 7)
		wantDeadLetters(t, rt, 1, "a", nil, "takes actors_test.job, not int")
		request(pid, job(returnBoom))
		wantDeadLetters(t, rt, 1, "a", errBoom)
		mustDo(t, a.Stop)
		request(pid, job(doNothing))
		request(actor.NewPID(pid.Address, pid.Id), job(doNothing))
		wantDeadLetters(t, rt, 2, "a", actors.ErrStopped)
		wantNew(t, &seen, slices.Repeat([]string{"external *actor.DeadLetterResponse"}, 4)...)
	})
}

func TestAPIDOutlastsRestartsAndStops(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		external, pid := spawnExternal(t, &seen), a.PID()
		sendToPID(pid, record(&seen, "1"))
		mustCrash(t, a)
		mustDo(t, rt.Stop)
		mustDo(t, rt.Start)
		sendToPID(pid, record(&seen, "2"))
		sendToPID(external, plainJob(func(c actor.Context) { c.Watch(pid) }))
		wantNew(t, &seen, "1", "2")
		mustDo(t, a.Stop)
		wantNew(t, &seen, "external *actor.Terminated")
	})
}

func TestPoolsAndMembersHavePIDs(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		g := addGroup(rt, "g", func(string) hooks { return hooks{} })
		pool := actors.NewPool(1, actors.RoundRobin[job](), jobRunner)
		rt.Add("pool", pool)
		mustDo(t, rt.Start)
		sendToPID(g.Ref("x").PID(), recordPath(&seen))
		sendToPID(pool.PID(), recordPath(&seen))
		wantNew(t, &seen, "g/x", "pool/0")
	})
}

func TestStopAndPoisonByPIDAreADrain(t *testing.T) {
	root := actors.System().Root
	for name, stop := range map[string]func(*actor.PID){"Stop": root.Stop, "Poison": root.Poison} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				a := addAndStart(t, rt, "a", hooks{stop: record(&seen, "stop")}.produce)
				mustTell(t, a, busyFor(time.Second))
				mustTell(t, a, record(&seen, "queued"))
				stop(a.PID())
				synctest.Sleep(time.Minute)
				wantNew(t, &seen, "queued", "stop")
			})
		})
	}
}

func TestTwoRuntimesActorsOfOneNameHaveTheirOwnPIDs(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		other := runtimetest.New(t)
		namesake := addAndStart(t, other, "a", jobRunner)
		equal(t, a.PID().Equal(namesake.PID()), false)
		mustDo(t, other.Close)
		sendToPID(a.PID(), record(&seen, "alive"))
		wantNew(t, &seen, "alive")
	})
}

func TestASendByPIDIsRefusedInADrainOfTypedActors(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addAndStart(t, rt, "a", jobRunner)
		pid := a.PID()
		mustTell(t, a, func(context.Context) error {
			time.Sleep(time.Second)
			actors.System().Root.Send(pid, record(&seen, "never"))
			return nil
		})
		check.ErrorContains(t, rt.ExpectFailure(), "1 message(s)")
		wantDeadLetters(t, rt, 1, "a", actors.ErrStopped)
		wantNew(t, &seen)
	})
}

func TestAPlainActorAndItsChildrenArePausedAndDrained(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		var child *actor.PID
		sink := addActor(rt, "sink", jobRunner)
		parent := addPlain(rt, "parent", plainRunner(&seen, "parent", "*actor.Stopped"))
		mustDo(t, rt.Start)
		mustTellPlain(t, parent, func(c actor.Context) { child = c.Spawn(plainRunner(&seen, "child", "*actor.Stopped")) })

		mustDo(t, rt.Pause)
		sendToPID(child, plainJob(func(actor.Context) { seen.add("kept") }))
		wantNew(t, &seen)
		mustDo(t, rt.Resume)
		wantNew(t, &seen, "kept")

		// In the drain, each message goes from the parent through the child to the sink.
		sinkPID := sink.PID()
		inChild := plainJob(func(actor.Context) {
			time.Sleep(150 * time.Millisecond)
			actors.System().Root.Send(sinkPID, record(&seen, "arrived"))
		})
		for range 100 {
			mustTellPlain(t, parent, func(c actor.Context) {
				time.Sleep(time.Millisecond)
				c.Send(child, inChild)
			})
		}
		mustDo(t, rt.Close)
		wantNew(t, &seen, append(slices.Repeat([]string{"arrived"}, 100), "child *actor.Stopped", "parent *actor.Stopped")...)
	}, runtime.WithStopTimeout(30*time.Second))
}

func TestAPlainActorAnswersRequestsByPID(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addPlain(rt, "a", plainRunner(nil, "a"))
		mustDo(t, rt.Start)
		respond := plainJob(func(c actor.Context) { c.Respond(42) })
		got, err := actors.System().Root.RequestFuture(a.PID(), respond, time.Second).Result()
		check.NoError(t, err)
		equal(t, got, any(42))
	})
}

func TestAPlainActorSurvivesPanicsAndGoexitEvenInADrain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addPlain(rt, "a", plainRunner(&seen, "a", "*actor.Stopped"))
		mustDo(t, rt.Start)
		mustTellPlain(t, a, func(actor.Context) { goruntime.Goexit() })
		mustTellPlain(t, a, func(actor.Context) { time.Sleep(time.Second) })
		wantDeadLetters(t, rt, 1, "a", nil, "Goexit")

		for range 20 {
			mustTellPlain(t, a, func(actor.Context) { panic(errBoom) })
		}
		mustTellPlain(t, a, func(actor.Context) { seen.add("last") })
		check.ErrorContains(t, rt.ExpectFailure(), "20 message(s)")
		wantDeadLetters(t, rt, 20, "a", errBoom)
		wantNew(t, &seen, "last", "a *actor.Stopped")
	})
}

func TestAPlainActorThatKeepsPanickingFailsItsOwner(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addPlain(rt, "a", plainRunner(nil, "a"), actors.Supervise(phases.Policy{Action: phases.ActionEscalate}))
		mustDo(t, rt.Start)
		for range 11 {
			check.NoError(t, a.Tell(t.Context(), plainJob(func(actor.Context) { panic(errBoom) })))
		}
		wantDeadLetters(t, rt, 11, "a", errBoom)
		check.ErrorContains(t, rt.ExpectFailure(), "boom")
	})
}

func TestAPanicWhileAPlainActorStopsDoesNotBringItBack(t *testing.T) {
	for _, name := range []string{"*actor.Stopping", "*actor.Stopped"} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				addPlain(rt, "a", actor.PropsFromFunc(func(c actor.Context) {
					switch fmt.Sprintf("%T", c.Message()) {
					case name:
						panic(errBoom)
					case "*actor.Started":
						seen.add("started")
					}
				}))
				mustDo(t, rt.Start)
				began := time.Now()
				wantError(t, rt.ExpectFailure(), errBoom)
				equal(t, time.Since(began), 0)
				wantNew(t, &seen, "started")
			})
		})
	}
}

func TestARestartNeverOverridesThePlainTreesStop(t *testing.T) {
	var mu sync.Mutex
	stopped := map[string]bool{} // The keys are the IDs of all the actors that have started.
	// An actor that receives a depth spawns a tree of that depth, and makes each child panic.
	var props *actor.Props
	props = actor.PropsFromFunc(func(c actor.Context) {
		switch msg := c.Message().(type) {
		case *actor.Started, *actor.Stopped:
			mu.Lock()
			defer mu.Unlock()
			equal(t, stopped[c.Self().Id], false)
			_, stopped[c.Self().Id] = msg.(*actor.Stopped)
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
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Hour) // A late restart gets the time to show.
			a := actors.New(actors.Props(props))
			rt := newSilentRuntime()
			rt.Add("a", a)
			mustDo(t, rt.Start)
			began := time.Now()
			actors.System().Root.Send(a.PID(), 3)
			_ = rt.Close(t.Context()) // The close races with the panics, and reports those that it meets.
			equal(t, time.Since(began), 0)
		})
	}
	for id, did := range stopped {
		if !did {
			t.Errorf("%s never stopped", id)
		}
	}
}

func TestPropsAreNotChangedByUse(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		props := plainRunner(&seen, "plain", "int")
		addPlain(rt, "a", props)
		mustDo(t, rt.Start)
		mustDo(t, rt.Pause)
		unpaused := actors.System().Root.Spawn(props)
		defer actors.System().Root.Stop(unpaused)
		sendToPID(unpaused, 1)
		wantNew(t, &seen, "plain int")
	})
}

func TestAPlainActorThatStopsItselfStopsItsComponent(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		a := addPlain(rt, "a", plainRunner(nil, "a"))
		mustDo(t, rt.Start)
		mustTellPlain(t, a, func(c actor.Context) { c.Stop(c.Self()) })
		equal(t, len(rt.Running()), 0)
	})
}

func TestASendByNameDuringASpawnIsKept(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := addPlain(rt, "a", plainRunner(&seen, "a", "int"))
		child := plainRunner(&seen, "child", "int").Configure(actor.WithOnInit(func(c actor.Context) {
			actors.System().Root.Send(actors.System().NewLocalPID(c.Self().Id), 1)
		}))
		mustDo(t, rt.Start)
		mustTellPlain(t, a, func(c actor.Context) { c.Spawn(child) })
		wantNew(t, &seen, "child int")
	})
}

func TestWhatAPlainActorSendsWhileItStopsReachesItsChild(t *testing.T) {
	for name, poison := range map[string]bool{"left to stop": false, "poisoned": true} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
				var seen list[string]
				var child *actor.PID
				addPlain(rt, "parent", actor.PropsFromFunc(func(c actor.Context) {
					switch c.Message().(type) {
					case *actor.Started:
						child = c.Spawn(plainRunner(&seen, "child", "*actor.Stopped"))
					case *actor.Stopping:
						c.Send(child, plainJob(func(actor.Context) { time.Sleep(time.Second) }))
						c.Send(child, plainJob(func(actor.Context) { seen.add("flushed") }))
						if poison {
							equal(t, c.PoisonFuture(child).Wait(), nil)
						}
					}
				}))
				mustTake(t, 0, rt.Start)
				mustTake(t, time.Second, rt.Close)
				wantNew(t, &seen, "flushed", "child *actor.Stopped")
			})
		})
	}
}

func TestAPlainActorMayAnswerTheProtocolLater(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		a := actors.New(actors.Protocol(actor.PropsFromFunc(func(c actor.Context) {
			var answer any
			switch msg := c.Message().(type) {
			case plainJob:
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
			seen.add(fmt.Sprintf("%T", c.Message()))
			sender := c.Sender()
			time.AfterFunc(time.Second, func() { actors.System().Root.Send(sender, answer) })
		})))
		rt.Add("a", a)
		mustTake(t, time.Second, rt.Start)
		mustTake(t, time.Second, rt.Pause)
		mustTake(t, time.Second, rt.Resume)
		mustTellPlain(t, a, func(actor.Context) {
			time.Sleep(time.Second)
			seen.add("message")
		})
		wantError(t, rt.ExpectFailure(), errBoom)
		wantNew(t, &seen, "*phases.Start", "*phases.Pause", "*phases.Start", "message", "*phases.Stop")
	})
}

func TestAPlainActorThatNeverAnswersStopIsAStragglerAndIsEnded(t *testing.T) {
	onFakeTime(t, func(t *testing.T, rt *runtimetest.Runtime) {
		var seen list[string]
		rt.Add("a", actors.New(actors.Protocol(actor.PropsFromFunc(func(c actor.Context) {
			switch c.Message().(type) {
			case *phases.Start:
				c.Respond(&phases.Started{})
			case *actor.Stopped:
				seen.add("ended")
			}
		}))))
		mustDo(t, rt.Start)
		wantError(t, rt.ExpectFailure(), context.DeadlineExceeded, `stop "a"`)
		wantNew(t, &seen, "ended")
	})
}
