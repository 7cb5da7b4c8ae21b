package runtimetest

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

// A Probe is an actor that keeps its messages for the test to read. Give its
// Ref to the code under test.
type Probe[M any] struct {
	*actors.Ref[M]
	t    testing.TB
	mail queue[M]
}

// NewProbe adds a probe to rt, before or after its start. The probe starts
// first, stops last and never pauses, so it hears from every hook.
func NewProbe[M any](rt *Runtime, name string) *Probe[M] {
	rt.t.Helper()
	p := &Probe[M]{t: rt.t}
	p.Ref = actors.New(func() actors.Actor[M] {
		return actors.Func[M](func(_ context.Context, msg M) error {
			p.mail.put(msg)
			return nil
		})
	})
	opts := []runtime.ComponentOption{runtime.Phase(math.MinInt64), runtime.NotPauseable()}
	if rt.State() == phases.StateNew {
		rt.Add(name, p.Ref, opts...)
	} else if err := rt.Attach(context.Background(), name, p.Ref, opts...); err != nil {
		rt.t.Fatalf("the probe was not added: %v", err)
	}
	return p
}

// Next returns the next message. It ends the test if none comes within 30 seconds.
func (p *Probe[M]) Next() M {
	p.t.Helper()
	msg, ok := p.mail.take(patience)
	if !ok {
		p.t.Fatalf("probe %q got no message within %v", p.Path(), patience)
	}
	return msg
}

// ExpectNone fails the test if a message is waiting, or comes within d.
func (p *Probe[M]) ExpectNone(d time.Duration) {
	p.t.Helper()
	if msg, ok := p.mail.take(d); ok {
		p.t.Errorf("probe %q got %+v, and expected nothing", p.Path(), msg)
	}
}
