package runtime

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/internal/lifecycle"
	"github.com/curtain/curtain/internal/names"
	"github.com/curtain/curtain/internal/resource"
	"github.com/curtain/curtain/phases"
)

// An Option shapes a runtime. Start reports one that makes no sense.
type Option func(*settings) error

type settings struct {
	lifecycle.Config
	signals  []os.Signal
	provider trace.TracerProvider
	logger   *slog.Logger
}

func duration(name string, d time.Duration, set func(*settings)) Option {
	return func(s *settings) error {
		if d <= 0 {
			return fmt.Errorf("%s: %v is not a positive duration", name, d)
		}
		set(s)
		return nil
	}
}

func (s *settings) phase(p phases.Phase, change func(*lifecycle.PhaseConfig)) error {
	if s.Phases == nil {
		s.Phases = map[phases.Phase]lifecycle.PhaseConfig{}
	}
	changed := s.Phases[p]
	change(&changed)
	s.Phases[p] = changed
	return nil
}

// WithStopTimeout sets how long each member of a phase has to stop or pause.
// The default is 10 s. CURTAIN_STOP_TIMEOUT wins over it.
func WithStopTimeout(d time.Duration) Option {
	return duration("WithStopTimeout", d, func(s *settings) { s.StopTimeout = d })
}

// WithPhaseTimeout overrides the stop timeout for one phase.
func WithPhaseTimeout(p phases.Phase, d time.Duration) Option {
	return duration("WithPhaseTimeout", d, func(s *settings) { _ = s.phase(p, func(s *lifecycle.PhaseConfig) { s.Timeout = d }) })
}

// WithShutdownBudget bounds a Stop or a Close, all phases together. There is
// none by default. CURTAIN_SHUTDOWN_BUDGET wins over it.
func WithShutdownBudget(d time.Duration) Option {
	return duration("WithShutdownBudget", d, func(s *settings) { s.Budget = d })
}

// WithStartTimeout bounds each Init, AfterInit, Start and Resume. There is none by default.
func WithStartTimeout(d time.Duration) Option {
	return duration("WithStartTimeout", d, func(s *settings) { s.StartTimeout = d })
}

// WithPhaseName names a phase in errors, logs and traces.
func WithPhaseName(p phases.Phase, name string) Option {
	return func(s *settings) error {
		if err := names.Check(name); err != nil {
			return fmt.Errorf("WithPhaseName: %w", err)
		}
		return s.phase(p, func(s *lifecycle.PhaseConfig) { s.Name = name })
	}
}

// WithConcurrentStart starts a phase's members together, each after its dependencies.
func WithConcurrentStart(p phases.Phase) Option {
	return func(s *settings) error {
		return s.phase(p, func(s *lifecycle.PhaseConfig) { s.ConcurrentStart = true })
	}
}

// WithSerialStop stops a phase's members one by one, in the reverse of their start order.
func WithSerialStop(p phases.Phase) Option {
	return func(s *settings) error { return s.phase(p, func(s *lifecycle.PhaseConfig) { s.SerialStop = true }) }
}

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(tp trace.TracerProvider) Option {
	return func(s *settings) error {
		if guard.IsNil(tp) {
			return errors.New("WithTracerProvider: the provider is nil")
		}
		s.provider = tp
		return nil
	}
}

// WithLogger sets the logger. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option {
	return func(s *settings) error {
		if l == nil {
			return errors.New("WithLogger: the logger is nil")
		}
		s.logger = l
		return nil
	}
}

// A ComponentOption shapes a component's part in the runtime.
type ComponentOption func(*lifecycle.Spec)

// Phase puts a component in a phase, whose members stop together.
func Phase(p phases.Phase) ComponentOption {
	return func(s *lifecycle.Spec) { s.Phase, s.Phased = p, true }
}

// DependsOn makes a component start after the named ones, and stop before them.
func DependsOn(names ...string) ComponentOption {
	return func(s *lifecycle.Spec) { s.DependsOn = append(s.DependsOn, names...) }
}

// Manual leaves a component to StartAll and StartComponent.
func Manual() ComponentOption { return func(s *lifecycle.Spec) { s.Manual = true } }

// NotPauseable keeps a component running through a pause.
func NotPauseable() ComponentOption { return func(s *lifecycle.Spec) { s.Pauseable = false } }

// Plain puts a component in phase 0, never paused, and manual unless a component
// that starts by itself needs it. It is Spring's plain Lifecycle.
func Plain() ComponentOption { return func(s *lifecycle.Spec) { s.Plain = true } }

// Group puts a component in named groups, which a hold can cover.
func Group(names ...string) ComponentOption {
	return func(s *lifecycle.Spec) { s.Groups = append(s.Groups, names...) }
}

// Supervise says what is done when a component fails while it runs. By default
// the runtime closes, with that cause.
func Supervise(p phases.Policy) ComponentOption { return func(s *lifecycle.Spec) { s.Policy = &p } }

// describe gathers what a component and its options say.
func describe(name string, c Component, opts []ComponentOption) (*lifecycle.Spec, error) {
	if err := names.Check(name); err != nil {
		return nil, err
	}
	if guard.IsNil(c) {
		return nil, errNil
	}
	s := &lifecycle.Spec{Name: name, Component: c, Phase: phases.Default, Pauseable: true}
	methodsOf(c, s)
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("an option is nil")
		}
		opt(s)
	}
	if s.Plain {
		s.Phase, s.Phased, s.Manual, s.Pauseable = 0, true, true, false
	}
	if s.Policy != nil {
		return s, s.Policy.Validate()
	}
	return s, nil
}

func methodsOf(c Component, s *lifecycle.Spec) {
	s.Resource = resource.Is(c)
	switch c := c.(type) {
	case *openCloser:
		s.Init, s.Destroy = c.open, c.close
	case *function:
		s.Func = true
	}
	if c, ok := c.(Initializer); ok {
		s.Init = c.Init
	}
	if c, ok := c.(AfterInitializer); ok {
		s.AfterInit = c.AfterInit
	}
	if c, ok := c.(Destroyer); ok {
		s.Destroy = c.Destroy
	}
	if c, ok := c.(Pauser); ok {
		s.Pause, s.Resume = c.Pause, c.Resume
	}
	if c, ok := c.(SelfEnding); ok {
		s.IsRunning = c.IsRunning
	}
	if c, ok := c.(Explainer); ok {
		s.Explain = c.Explain
	}
	if c, ok := c.(Detailer); ok {
		s.Details = c.Details
	}
	if c, ok := c.(interface{ DrainDelay() time.Duration }); ok {
		s.DrainDelay = c.DrainDelay()
	}
	if c, ok := c.(Phased); ok {
		s.Phase, s.Phased = c.Phase(), true
	}
	if c, ok := c.(Pauseable); ok {
		s.Pauseable = c.Pauseable()
	}
}
