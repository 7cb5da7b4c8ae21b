package runtime_test

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// pidOf returns the PID of the component that ctx belongs to.
func pidOf(ctx context.Context) *actor.PID {
	cell, _ := engine.CallerOf(ctx)
	return cell.Host().PID()
}

// parentOf returns an actor's parent, or nil. Proto.Actor names a child by its parent's id, a slash and a name.
func parentOf(pid *actor.PID) *actor.PID {
	if parent, _, found := strings.CutLast(pid.Id, "/"); found {
		if _, ok := actors.System().ProcessRegistry.GetLocal(parent); ok {
			return actor.NewPID(pid.Address, parent)
		}
	}
	return nil
}

// A wiretap takes an actor's place in Proto.Actor's registry. The wiretap writes each message's type
// in a journal and forwards the message, and does the same for the replies.
type wiretap struct {
	actor.Process
	journal *journal
}

// tap puts a wiretap in front of an actor.
func tap(pid *actor.PID, j *journal) {
	registry := actors.System().ProcessRegistry
	process, _ := registry.Get(pid)
	registry.Remove(pid)
	registry.Add(wiretap{process, j}, pid.Id)
}

func (w wiretap) SendUserMessage(pid *actor.PID, envelope any) {
	_, message, sender := actor.UnwrapEnvelope(envelope)
	w.journal.add(fmt.Sprintf("%T", message))
	if sender != nil {
		tap(sender, w.journal)
	}
	w.Process.SendUserMessage(pid, envelope)
}

func TestEachCallComesThroughProtoActorAsAProtocolMessage(t *testing.T) {
	onFakeTime(t, func(rt *testRuntime) {
		var initCtx context.Context
		inReceive := func(context.Context) error {
			stack := string(debug.Stack())
			if !strings.Contains(stack, "(*component).Receive") || !strings.Contains(stack, "(*actorContext).InvokeUserMessage") {
				rt.t.Errorf("the call did not come from a Receive that Proto.Actor invoked:\n%s", stack)
			}
			return nil
		}
		calls := hooks{"init": savesContext(&initCtx), "start": inReceive, "stop": inReceive}
		rt.Add("c", managedPauser{rt.newManaged("c", calls), rt.recordsThen("pause c", inReceive), rt.recordsThen("resume c", inReceive)}, runtime.Manual())
		rt.setUp(rt.Start)
		tap(pidOf(initCtx), &rt.calls)

		rt.mustRun(rt.StartAll)
		rt.expectCalls("*phases.Start, start c, *phases.Started")
		rt.mustRun(rt.Pause)
		rt.expectCalls("*phases.Pause, pause c, *phases.Stopped")
		rt.mustRun(rt.Resume)
		rt.expectCalls("*phases.Start, resume c, *phases.Started")
		rt.mustRun(rt.Stop)
		rt.expectCalls("*phases.Stop, stop c, *phases.Stopped")
	})
}

func TestEachComponentIsAProtoActorBeneathItsPhasesSupervisor(t *testing.T) {
	rt, pids := newQuietRuntime(), make([]*actor.PID, 3)
	for i, name := range []string{"a", "b", "c"} {
		rt.Add(name, runtime.Hooks{OnStart: func(ctx context.Context) error {
			pids[i] = pidOf(ctx)
			return nil
		}}, runtime.Phase(phases.Phase(i/2)))
	}
	check.NoError(t, rt.Start(t.Context()))
	low, high := parentOf(pids[0]), parentOf(pids[2])
	root := parentOf(low)
	if !low.Equal(parentOf(pids[1])) || low.Equal(high) || !root.Equal(parentOf(high)) || parentOf(root) != nil {
		t.Errorf("the supervisors are %v and %v, beneath %v", low, high, root)
	}

	watching := make(chan struct{})
	ended := make(chan string, 1)
	watcher := actors.System().Root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		switch msg := c.Message().(type) {
		case *actor.Started:
			c.Watch(pids[0])
			c.Stop(pids[0]) // has no effect, because only the runtime may stop a component
			close(watching)
		case *actor.Terminated:
			ended <- msg.Who.Id
		}
	}))
	<-watching
	check.Equal(t, "running", strings.Join(rt.Running(), ""), "abc")
	check.NoError(t, rt.Close(t.Context()))
	check.Equal(t, "the actor that ended", <-ended, pids[0].Id)
	check.NoError(t, actors.System().Root.StopFuture(watcher).Wait())
	for _, pid := range slices.Concat(pids, []*actor.PID{low, high, root}) {
		if _, ok := actors.System().ProcessRegistry.GetLocal(pid.Id); ok {
			t.Errorf("%v is still registered", pid)
		}
	}
}
