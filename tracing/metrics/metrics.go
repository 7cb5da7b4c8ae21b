package metrics

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/curtain/curtain/internal/errortype"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

// A Runtime is what is measured: a *runtime.Runtime.
type Runtime interface {
	Observe(func(phases.Event)) (stop func())
	State() phases.State
	Components(maxActors int) []phases.ComponentStatus
	Throughput() []phases.Throughput
}

// Record measures rt from now until it closes. The last measurements are taken
// before Close returns, so shut the provider down after that.
func Record(rt Runtime, provider metric.MeterProvider) error {
	if guard.IsNil(rt) || guard.IsNil(provider) {
		return errors.New("metrics: Record needs both a runtime and a meter provider")
	}
	if rt.State() == phases.StateClosed {
		return errors.New("metrics: the runtime is closed")
	}
	meter := provider.Meter("github.com/curtain/curtain")
	var errs []error
	histogram := func(name, description string, finer ...float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(append(finer, .001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 20, 30, 60, 120)...))
		errs = append(errs, err)
		return h
	}
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description), metric.WithUnit(unit))
		errs = append(errs, err)
		return c
	}
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithDescription(description), metric.WithUnit(unit))
		errs = append(errs, err)
		return g
	}
	r := &recorder{
		rt:          rt,
		operations:  histogram("curtain.operation.duration", "How long an operation took."),
		waves:       histogram("curtain.phase.duration", "How long a phase's part in an operation took."),
		calls:       histogram("curtain.component.duration", "How long a call to a component took."),
		commits:     histogram("curtain.commit.duration", "How long a durable group's commit took.", .0001, .00025, .0005),
		committed:   counter("curtain.commit.messages", "{message}", "Messages that were handled or stored in commits."),
		groups:      names{key: "curtain.group"},
		timeouts:    counter("curtain.timeouts", "{call}", "Calls to components that ran out of time."),
		restarts:    counter("curtain.restarts", "{restart}", "Restarts of components and their actors."),
		deadLetters: counter("curtain.dead_letters", "{message}", "Messages that were accepted and not handled."),
		state:       gauge("curtain.state", "{state}", "1 for the runtime's state, 0 for the others."),
		mail:        gauge("curtain.mailbox.depth", "{message}", "Messages that wait for a component's actors."),
		actors:      gauge("curtain.actors", "{actor}", "Actors beneath a component."),
		components:  names{key: "curtain.component"},
		phases:      names{key: "curtain.phase"},
	}
	var err error
	r.throughput, err = newThroughput(meter, rt, &r.components)
	err = errors.Join(append(errs, err)...)
	if err == nil {
		r.gauges, err = meter.RegisterCallback(r.collect, r.state, r.mail, r.actors)
	}
	if err != nil {
		return fmt.Errorf("metrics: %w", err)
	}
	rt.Observe(r.observe)
	return nil
}

type recorder struct {
	rt                              Runtime
	operations, waves, calls        metric.Float64Histogram
	timeouts, restarts, deadLetters metric.Int64Counter
	commits                         metric.Float64Histogram
	committed                       metric.Int64Counter
	state, mail, actors             metric.Int64ObservableGauge
	throughput                      *throughput
	gauges                          metric.Registration
	components, groups, phases      names
}

func (r *recorder) observe(e phases.Event) {
	ctx := context.Background()
	timed := func(h metric.Float64Histogram, o phases.Outcome, attrs ...attribute.KeyValue) {
		attrs = append(attrs, attribute.String("curtain.outcome", o.Result()))
		h.Record(ctx, o.Took.Seconds(), metric.WithAttributes(append(attrs, errortype.Of(o.Err)...)...))
	}
	switch e := e.(type) {
	case phases.OperationEnded:
		timed(r.operations, e.Outcome, attribute.String("curtain.operation", string(e.Kind)))
	case phases.PhaseEnded:
		timed(r.waves, e.Outcome, r.phases.of(e.Label), verb(e.Verb))
	case phases.CallEnded:
		component := r.components.of(e.Component)
		timed(r.calls, e.Outcome, component, verb(e.Verb))
		if errors.Is(e.Err, context.DeadlineExceeded) {
			r.timeouts.Add(ctx, 1, metric.WithAttributes(component, verb(e.Verb)))
		}
	case phases.Failed:
		if e.Action == phases.ActionRestart {
			r.restarts.Add(ctx, 1, metric.WithAttributes(r.components.of(e.Component)))
		}
	case phases.DeadLetter:
		r.deadLetters.Add(ctx, 1, metric.WithAttributes(r.components.of(e.Component)))
	case phases.Committed:
		component, group := r.components.of(e.Component), r.groups.of(e.Group)
		timed(r.commits, e.Outcome, component, group)
		r.committed.Add(ctx, int64(e.Messages), metric.WithAttributes(component, group, attribute.String("curtain.outcome", e.Result())))
	case phases.StateChanged:
		if e.State == phases.StateClosed {
			r.throughput.record(ctx)
			if err := r.gauges.Unregister(); err != nil { // or the provider would keep the runtime
				otel.Handle(err)
			}
		}
	}
}

func verb(v phases.Verb) attribute.KeyValue { return attribute.String("curtain.verb", string(v)) }

var states = []phases.State{
	phases.StateNew, phases.StateStarting, phases.StateRunning, phases.StatePausing,
	phases.StatePaused, phases.StateStopping, phases.StateStopped, phases.StateClosing,
}

func (r *recorder) collect(ctx context.Context, o metric.Observer) error {
	r.throughput.record(ctx)
	current := r.rt.State()
	for _, state := range states {
		var is int64
		if state == current {
			is = 1
		}
		o.ObserveInt64(r.state, is, metric.WithAttributes(attribute.String("curtain.state", string(state))))
	}
	actors, mail := map[attribute.KeyValue]int{}, map[attribute.KeyValue]int{}
	for _, c := range r.rt.Components(0) {
		if c.Actors > 0 {
			name := r.components.of(c.Name)
			actors[name], mail[name] = actors[name]+c.Actors, mail[name]+c.Mail
		}
	}
	for name := range actors {
		o.ObserveInt64(r.actors, int64(actors[name]), metric.WithAttributes(name))
		o.ObserveInt64(r.mail, int64(mail[name]), metric.WithAttributes(name))
	}
	return nil
}

// names bounds an attribute's values, since a program can attach components without end.
type names struct {
	key  attribute.Key
	mu   sync.Mutex
	seen map[string]bool
}

func (n *names) of(name string) attribute.KeyValue {
	const most = 100
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.seen == nil {
		n.seen = map[string]bool{}
	}
	if !n.seen[name] && len(n.seen) == most {
		return n.key.String("_other")
	}
	n.seen[name] = true
	return n.key.String(name)
}
