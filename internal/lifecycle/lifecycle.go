package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/internal/events"
	"github.com/curtain/curtain/internal/holds"
	"github.com/curtain/curtain/internal/plan"
	"github.com/curtain/curtain/internal/serial"
	"github.com/curtain/curtain/phases"
)

// The errors that package runtime exports.
var (
	ErrClosed  = errors.New("the runtime is closed")
	ErrAborted = errors.New("the shutdown was aborted")
)

// Config is a lifecycle's settings.
type Config struct {
	StopTimeout  time.Duration
	StartTimeout time.Duration // zero for none
	Budget       time.Duration // of a Stop or a Close; zero for none
	Phases       map[phases.Phase]PhaseConfig
}

// PhaseConfig is one phase's settings.
type PhaseConfig struct {
	Name            string
	Timeout         time.Duration // zero for the stop timeout
	ConcurrentStart bool
	SerialStop      bool
}

func (c *Config) concurrent(p phases.Phase) bool { return c.Phases[p].ConcurrentStart }
func (c *Config) serial(p phases.Phase) bool     { return c.Phases[p].SerialStop }

func (c *Config) label(p phases.Phase) string {
	if p == plan.Outside {
		return ""
	}
	if name := c.Phases[p].Name; name != "" {
		return "phase " + p.String() + " " + name
	}
	return "phase " + p.String()
}

// A Lifecycle is what a runtime.Runtime is a facade for. Its exported methods
// are documented there, and may be called from any goroutine.
type Lifecycle struct {
	drainDelay atomic.Int64 // the longest that a member has asked for

	config   Config
	events   *events.Stream
	engine   *engine.Engine
	registry registry
	holds    holds.Set
	pool     serial.Pool // for the components' mailboxes; warm during an operation
	changed  cond.Signal // the state has changed
	done     chan struct{}

	// The running operation owns these.
	tree        tree
	firstValues context.Context // of the first start's caller
	lastRank    int64

	mu       sync.Mutex
	facts    facts
	queue    []*operation // the first is running
	mistakes []error      // what the first start will report
	causes   []error      // what Close will report
	err      error

	measured atomic.Bool // someone has asked for the throughput
}

// Init prepares a zero lifecycle, which until then can only be looked at. Its
// first start fails with the mistakes, if there are any.
func (l *Lifecycle) Init(config Config, stream *events.Stream, mistakes []error) {
	l.config, l.events, l.mistakes = config, stream, mistakes
	l.engine, l.done = engine.New(), make(chan struct{})
}

// Add registers a component before the first start. If describing it failed, spec is not used and err says why.
func (l *Lifecycle) Add(name string, spec *Spec, err error) {
	l.mu.Lock()
	if !l.facts.begun && !l.facts.closing {
		defer l.mu.Unlock()
		if err == nil {
			err = l.registry.add(newMember(l, spec))
		}
		if err != nil {
			l.mistakes = append(l.mistakes, fmt.Errorf("add %q: %w", name, err))
		}
		return
	}
	err = fmt.Errorf("add %q: the runtime has already started: use Attach", name)
	l.causes = append(l.causes, err)
	l.mu.Unlock()
	l.events.Log(slog.LevelError, "component not added", "error", err)
	l.events.CatchUp(context.Background(), events.Patience)
}

// Done is closed when the lifecycle has closed.
func (l *Lifecycle) Done() <-chan struct{} { return l.done }

// Err is the result of the close, once that is over.
func (l *Lifecycle) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// join is [errors.Join], except that one error stays as it is.
func join(a, b error) error {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return errors.Join(a, b)
}

// causeOf says why ctx is done, in an error that also matches ctx.Err(). It is nil if ctx is not done.
func causeOf(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if err == nil {
		return nil
	} else if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
