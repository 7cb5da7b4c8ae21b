package engine

import (
	"log/slog"
	"reflect"
	"slices"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
)

// missingFields names the fields that are set in genuine, and are zero in handMade.
func missingFields[T any](genuine, handMade *T) (names []string) {
	for field, value := range reflect.ValueOf(genuine).Elem().Fields() {
		if !value.IsZero() && reflect.ValueOf(handMade).Elem().FieldByIndex(field.Index).IsZero() {
			names = append(names, field.Name)
		}
	}
	return names
}

// If this test fails with a new version of Proto.Actor, check whether its spawner, its stop or its
// dead letters use a field that the system from Core lacks.
func TestTheHandMadeSystemLacksOnlyWhatAnAddressNeverUses(t *testing.T) {
	genuine := NewSystem(slog.New(slog.DiscardHandler))
	ours := Core()
	got := slices.Concat(missingFields(genuine, ours), missingFields(genuine.ProcessRegistry, ours.ProcessRegistry),
		missingFields(genuine.Config, ours.Config), missingFields(genuine.Root, ours.Root))
	if want := []string{"Guardians", "ID", "stopper", "logger"}; !slices.Equal(got, want) {
		t.Errorf("the hand-made system lacks %q, want %q", got, want)
	}
	if ours.Address() != genuine.Address() {
		t.Errorf("the hand-made system's address is %q, and a real system's is %q", ours.Address(), genuine.Address())
	}
}

// A recorder puts each message for an address in its channel.
type recorder chan any

func (r recorder) Deliver(msg any, _ *actor.PID) { r <- msg }
func (r recorder) Dismiss()                      { r <- "dismissed" }

func TestARealSystemReachesWatchesAndOutlivesAnAddress(t *testing.T) {
	h, _ := newHost()
	heard := make(recorder, 1)
	expect := func(want string) {
		t.Helper()
		if got := <-heard; got != want {
			t.Fatalf("got %v, want %q", got, want)
		}
	}
	defer h.Engine.Claim(func(path string, _ any) { heard <- "dead letter for " + path })()
	var a Address
	a.Open(h.ID(), nil, heard)
	root := System().Root
	watcher := root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		switch c.Message().(type) {
		case *actor.Started:
			c.Watch(a.PID())
			c.Send(a.PID(), "watching")
		case *actor.Terminated:
			heard <- "terminated"
		}
	}))
	defer root.Stop(watcher)
	expect("watching")
	root.Poison(a.PID())
	expect("dismissed")
	a.Close()
	expect("terminated")
	root.Send(System().NewLocalPID(h.ID()), "late")
	expect("dead letter for host")
}
