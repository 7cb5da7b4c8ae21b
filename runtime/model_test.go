package runtime_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"pgregory.net/rapid"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

var stormOperations = flag.Int64("storm.operations", 0,
	"have TestFaultStorm draw fresh storms until this many operations have run on an open runtime")

// TestFaultStorm drives random graphs of faulty components with random
// operations from several goroutines. The invariants are in invariants_test.go;
// a goroutine that is left over fails the bubble.
func TestFaultStorm(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; *stormOperations == 0 && seed.String() == "0" {
		check.NoError(t, seed.Set("1"))
	}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler)) // it warns of messages for each actor whose Attach was refused
	var operations atomic.Int64
	for more := true; more; more = operations.Load() < *stormOperations {
		rapid.Check(t, func(t *rapid.T) {
			plot := plots.Draw(t, "plot")
			rapid.SyncTest(t, func(t *rapid.T) {
				s := &storm{plot: plot, operations: &operations}
				if s.rage(); len(s.faults) > 0 {
					t.Fatalf("%s\n%s", errors.Join(s.faults...), s.history())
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

// A plot is all that is drawn for one storm.
type plot struct {
	Parts                                    []role // each may depend on those before it
	AddOrder                                 []int
	Scripts                                  [][]move // one for each goroutine
	Budget, StartTimeout, Concurrent, Serial bool
	Abort                                    bool
	CloseAt                                  time.Duration // zero for when all is at rest
}

type role struct {
	Kind                 string
	Phase                int // negative for none
	Needs                []int
	Manual, NotPauseable bool
	Policy               phases.Policy
	Acts                 map[string][]string // for each verb, what its calls do, round and round
}

type move struct {
	After    time.Duration
	Op       string
	Part     int
	Deadline time.Duration
}

var (
	faults = []string{"ok", "ok", "ok", "slow", "slow", "fail", "panic", "goexit", "wait", "hang", "task", "stuck task", "reenter"}
	moves  = []string{
		"Start", "StartAll", "Stop", "Pause", "Pause", "Resume", "Resume", "Restart", "Hold", "HoldOne", "HoldStrict",
		"Release", "Release", "StartComponent", "StopComponent", "Remove", "Attach", "Tell", "Look",
	}
	waits = rapid.SampledFrom([]time.Duration{0, 0, 0, 100 * ms, 300 * ms, stormTimeout, 4 * stormTimeout})
)

var plots = rapid.Custom(func(t *rapid.T) (p plot) {
	rarely := func(oneIn int) bool { return rapid.IntRange(1, oneIn).Draw(t, "rarely") == oneIn/2+1 }
	for i := range rapid.IntRange(1, 7).Draw(t, "parts") {
		r := role{
			Kind:   rapid.SampledFrom([]string{"managed", "managed", "pauser", "pauser", "func", "actor", "resource"}).Draw(t, "kind"),
			Phase:  rapid.IntRange(-2, 2).Draw(t, "phase"),
			Manual: rarely(6), NotPauseable: rarely(5), Acts: map[string][]string{},
			Policy: phases.Policy{Strategy: phases.Strategy(rapid.IntRange(0, 2).Draw(t, "strategy"))},
		}
		if rarely(5) {
			r.Policy.Action = rapid.SampledFrom([]phases.Action{phases.ActionStop, phases.ActionEscalate}).Draw(t, "action")
		}
		for dep := range i {
			if rarely(4) {
				r.Needs = append(r.Needs, dep)
			}
		}
		for _, verb := range []string{"init", "after-init", "start", "pause", "resume", "stop", "destroy", "run"} {
			r.Acts[verb] = rapid.SliceOfN(rapid.SampledFrom(faults), 1, 4).Draw(t, verb)
			if opening := verb == "init" || verb == "after-init" || verb == "start"; opening && !rarely(20) {
				r.Acts[verb] = slices.Insert(r.Acts[verb], 0, "ok") // or few storms would outlast their first start
			}
		}
		p.Parts, p.AddOrder = append(p.Parts, r), append(p.AddOrder, i)
	}
	p.AddOrder = rapid.Permutation(p.AddOrder).Draw(t, "order")
	p.Scripts = rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
		return move{waits.Draw(t, "after"), rapid.SampledFrom(moves).Draw(t, "op"), rapid.IntRange(0, len(p.Parts)-1).Draw(t, "part"), waits.Draw(t, "deadline")}
	}), 8, 40), 1, 4).Draw(t, "scripts")
	p.Budget, p.StartTimeout, p.Concurrent, p.Serial, p.Abort = rarely(2), rarely(2), rarely(2), rarely(3), rarely(8)
	if rarely(2) {
		p.CloseAt = time.Duration(rapid.IntRange(1, 300).Draw(t, "close")) * 100 * ms
	}
	return p
})

// A storm is a plot being played.
type storm struct {
	plot
	rt         *runtime.Runtime
	operations *atomic.Int64
	began      time.Time
	aborted    atomic.Bool

	mu      sync.Mutex
	players []*player
	events  []phases.Event
	lines   []string
	faults  []error
}

func partName(i int) string { return fmt.Sprint("c", i) }

func (s *storm) rage() {
	spans := tracetest.NewSpanRecorder()
	s.began, s.rt = time.Now(), quietRuntime(s.options(spans)...)
	s.rt.Observe(func(e phases.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, e)
	})
	for _, i := range s.AddOrder {
		c, opts := s.cast(i)
		s.rt.Add(partName(i), c, opts...)
	}
	var wg sync.WaitGroup
	wg.Go(func() { s.play(move{Op: "Start"}) })
	for _, script := range s.Scripts {
		wg.Go(func() {
			for _, m := range script {
				s.play(m)
			}
		})
	}
	if s.CloseAt > 0 {
		time.Sleep(s.CloseAt)
	} else {
		wg.Wait()
		time.Sleep(10 * time.Minute)
		synctest.Wait()
		s.checkAtRest()
	}
	s.close()
	wg.Wait()
	time.Sleep(time.Hour)
	synctest.Wait()
	s.checkPlayers()
	s.checkEvents()
	s.checkSpans(spans)
}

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

func (s *storm) play(m move) {
	time.Sleep(m.After)
	ctx, rt, name := context.Background(), s.rt, partName(m.Part)
	if m.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*m.Deadline)
		defer cancel()
	}
	s.note("%s %s, deadline %v", m.Op, name, 2*m.Deadline)
	var err error
	switch m.Op {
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
		c, opts := s.cast(m.Part)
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
		}[m.Op](ctx)
	}
	if !errors.Is(err, runtime.ErrClosed) {
		s.operations.Add(1)
	}
}

func (s *storm) tell(name string) {
	s.mu.Lock()
	players := s.players
	s.mu.Unlock()
	for _, p := range players {
		if p.name == name && p.ref != nil {
			_ = p.ref.TryTell(context.Background(), func(ctx context.Context) error { return p.act(ctx, "run") }) // it may refuse
		}
	}
}

// cast makes a fresh component for a role.
func (s *storm) cast(i int) (c runtime.Component, opts []runtime.ComponentOption) {
	r := s.Parts[i]
	p := &player{storm: s, role: r, name: partName(i), turns: map[string]int{}, state: "new"}
	whole := managed{runtime.Hooks{OnStart: p.call("start"), OnStop: p.call("stop")}, p.call("init"), p.call("after-init"), p.call("destroy")}
	switch r.Kind {
	case "managed":
		c = whole
	case "pauser":
		c = managedPauser{whole, p.call("pause"), p.call("resume")}
	case "resource":
		c = runtime.Resource(p.call("init"), p.call("destroy"))
	case "func":
		c = runtime.Func(p.call("run"))
	case "actor":
		p.ref = workerWith(func(ctx context.Context) error { return p.act(ctx, "stop") })
		c = p.ref
	}
	s.mu.Lock()
	s.players = append(s.players, p)
	s.mu.Unlock()
	opts = append(opts, runtime.Supervise(r.Policy))
	for _, dep := range r.Needs {
		opts = append(opts, runtime.DependsOn(partName(dep)))
	}
	if r.Phase >= 0 {
		opts = append(opts, runtime.Phase(phases.Phase(r.Phase)))
	}
	if r.Manual {
		opts = append(opts, runtime.Manual())
	}
	if r.NotPauseable {
		opts = append(opts, runtime.NotPauseable())
	}
	return c, opts
}

type managedPauser struct {
	managed
	pause, resume hook
}

func (p managedPauser) Pause(ctx context.Context) error  { return p.pause(ctx) }
func (p managedPauser) Resume(ctx context.Context) error { return p.resume(ctx) }

// A player is one component in a storm.
type player struct {
	storm *storm
	role
	name string
	ref  *actors.Ref[hook]

	// Under the storm's lock.
	turns       map[string]int
	state       string
	inCall      string
	failedStops int
	tasks       int // of its present run
}

// act does what the plot has in store for this call.
func (p *player) act(ctx context.Context, verb string) error {
	s := p.storm
	s.mu.Lock()
	act := p.Acts[verb][p.turns[verb]%len(p.Acts[verb])]
	if p.turns[verb]++; p.turns[verb] > 50 {
		act = "ok" // or two components could hold each other in turn for ever
	}
	s.mu.Unlock()
	s.note("  %s %s: %s", verb, p.name, act)
	switch act {
	case "slow":
		time.Sleep(300 * ms)
	case "fail":
		return errBoom
	case "panic":
		panic(errBoom)
	case "goexit":
		goruntime.Goexit()
	case "hang":
		time.Sleep(longestHang)
	case "wait":
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(longestHang):
		}
	case "reenter":
		if verb == "run" {
			return s.rt.StopComponent(ctx, p.name)
		}
		_ = s.rt.Hold(ctx, "storm", pause.Only(p.name)) // pending, or closed
	case "task":
		p.spawn(ctx, verb, func(context.Context) error { time.Sleep(300 * ms); return errBoom })
	case "stuck task":
		p.spawn(ctx, verb, func(ctx context.Context) error { <-ctx.Done(); return takes(longestHang)(ctx) })
	}
	return nil
}

func (p *player) spawn(ctx context.Context, verb string, task hook) {
	count := func(n int) {
		p.storm.mu.Lock()
		defer p.storm.mu.Unlock()
		if verb == "start" || verb == "resume" {
			p.tasks += n
		}
	}
	count(1)
	if scope.Go(ctx, "task", func(ctx context.Context) error { defer count(-1); return task(ctx) }) != nil {
		count(-1)
	}
}
