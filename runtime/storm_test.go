package runtime_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"pgregory.net/rapid"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

var stormOperations = flag.Int64("storm.operations", 0,
	"have TestFaultStorm draw fresh storms until this many operations have run on an open runtime")

// TestFaultStorm drives random graphs of faulty components with random operations from several
// goroutines, and checks the invariants in storm_invariants_test.go. A goroutine that is left over
// fails the synctest bubble.
func TestFaultStorm(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; *stormOperations == 0 && seed.String() == "0" {
		check.NoError(t, seed.Set("1"))
	}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the default log warns of the messages of each actor whose Attach was refused
	var operations atomic.Int64
	for more := true; more; more = operations.Load() < *stormOperations {
		rapid.Check(t, func(t *rapid.T) {
			scenario := stormScenarios.Draw(t, "scenario")
			rapid.SyncTest(t, func(t *rapid.T) {
				s := &storm{stormScenario: scenario, operations: &operations}
				s.run()
				if len(s.violations) > 0 {
					t.Fatalf("%s\n%s", errors.Join(s.violations...), s.history())
				}
			})
		})
	}
	t.Logf("%d operations", operations.Load())
}

const (
	stormTimeout = time.Second
	stormBudget  = 3 * time.Second
	longestHang  = 5 * stormTimeout
)

// A storm is one execution of a stormScenario.
type storm struct {
	stormScenario
	rt         *runtime.Runtime
	operations *atomic.Int64
	began      time.Time
	aborted    atomic.Bool

	mu         sync.Mutex         // guards the fields below, and the state of each faultyComponent
	made       []*faultyComponent // every component that was made, also for an Attach that was refused
	events     []phases.Event
	lines      []string // the history that a failure prints
	violations []error
}

func componentName(i int) string { return fmt.Sprint("c", i) }

// run adds the components, performs the scripts concurrently, closes the runtime, and checks the
// invariants.
func (s *storm) run() {
	spans := tracetest.NewSpanRecorder()
	s.began, s.rt = time.Now(), newQuietRuntime(s.options(spans)...)
	s.rt.Observe(func(e phases.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, e)
	})
	for _, i := range s.AddOrder {
		c, opts := s.newComponent(i)
		s.rt.Add(componentName(i), c, opts...)
	}
	var wg sync.WaitGroup
	wg.Go(func() { s.perform(stormStep{Op: "Start"}) })
	for _, script := range s.Scripts {
		wg.Go(func() {
			for _, step := range script {
				s.perform(step)
			}
		})
	}
	if s.CloseAt > 0 {
		time.Sleep(s.CloseAt)
	} else {
		wg.Wait()
		synctest.Sleep(10 * time.Minute)
		s.checkAtRest()
	}
	s.close()
	wg.Wait()
	synctest.Sleep(time.Hour)
	s.checkComponents()
	s.checkEvents()
	s.checkSpans(spans)
}

// options returns the runtime's options for the scenario.
func (s *storm) options(spans sdktrace.SpanProcessor) []runtime.Option {
	opts := []runtime.Option{
		runtime.WithStopTimeout(stormTimeout),
		runtime.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
	}
	for _, o := range []struct {
		on     bool
		option runtime.Option
	}{
		{s.Budget, runtime.WithShutdownBudget(stormBudget)},
		{s.StartTimeout, runtime.WithStartTimeout(stormTimeout)},
		{s.Concurrent, runtime.WithConcurrentStart(0)},
		{s.Serial, runtime.WithSerialStop(1)},
	} {
		if o.on {
			opts = append(opts, o.option)
		}
	}
	return opts
}

// close closes the runtime, and checks the time and the result of the Close.
func (s *storm) close() {
	s.note("Close")
	if s.Abort {
		time.AfterFunc(300*ms, func() {
			s.aborted.Store(true)
			s.rt.Abort()
		})
	}
	began := time.Now()
	err := s.rt.Close(context.Background())
	took := time.Since(began)
	s.expect(!s.Budget || took <= stormBudget, "Close took %v, over its budget", took)
	s.expect(!s.Abort || took <= 300*ms, "Close took %v, in spite of Abort", took)
	s.expect(errors.Is(s.rt.Close(context.Background()), err), "a second Close had another result")
	s.expect(len(s.rt.Running()) == 0, "%v run after Close", s.rt.Running())
}

// perform carries out one step of a script. Any operation may fail in a storm, so errors are not
// checked.
func (s *storm) perform(step stormStep) {
	time.Sleep(step.After)
	ctx, rt, name := context.Background(), s.rt, componentName(step.Component)
	if step.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*step.Deadline)
		defer cancel()
	}
	s.note("%s %s, deadline %v", step.Op, name, 2*step.Deadline)
	var err error
	switch step.Op {
	case "Hold":
		err = rt.Hold(ctx, "storm")
	case "HoldOne":
		err = rt.Hold(ctx, "storm", pause.Only(name))
	case "HoldStrict":
		err = rt.Hold(ctx, "storm", pause.Strict())
	case "Release":
		err = rt.Release(ctx, "storm")
	case "StartComponent":
		err = rt.StartComponent(ctx, name)
	case "StopComponent":
		err = rt.StopComponent(ctx, name)
	case "Remove":
		err = rt.Remove(ctx, name)
	case "Attach":
		c, opts := s.newComponent(step.Component)
		err = rt.Attach(ctx, name, c, opts...)
	case "Tell":
		s.tell(name)
		return
	case "Look":
		_, _, _ = rt.Components(10), rt.Forecast(), rt.Running()
		return
	default:
		err = map[string]hook{
			"Start": rt.Start, "StartAll": rt.StartAll, "Stop": rt.Stop, "Pause": rt.Pause, "Resume": rt.Resume, "Restart": rt.Restart,
		}[step.Op](ctx)
	}
	if !errors.Is(err, runtime.ErrClosed) {
		s.operations.Add(1)
	}
}

// tell sends a message to each actor of that name. The message behaves as the verb "run" does.
func (s *storm) tell(name string) {
	s.mu.Lock()
	made := s.made
	s.mu.Unlock()
	for _, fc := range made {
		if fc.name == name && fc.ref != nil {
			_ = fc.ref.TryTell(context.Background(), func(ctx context.Context) error { return fc.behave(ctx, "run") }) // the actor may refuse
		}
	}
}

// note adds a line to the history.
func (s *storm) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, fmt.Sprintf("%8v ", time.Since(s.began))+fmt.Sprintf(format, args...))
}

func (s *storm) history() string { return strings.Join(s.lines, "\n") }

// expect records a violation unless the invariant holds.
func (s *storm) expect(holds bool, format string, args ...any) {
	if !holds {
		s.note("FAULT: "+format, args...)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.violations = append(s.violations, fmt.Errorf(format, args...))
	}
}
