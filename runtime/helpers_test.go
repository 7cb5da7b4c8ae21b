package runtime_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quietRuntime(opts ...runtime.Option) *runtime.Runtime {
	return runtime.New(append([]runtime.Option{runtime.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)
}

// A journal records what happened, in order.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// take returns the entries since the last take.
func (j *journal) take() (entries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}

// Write makes a journal of a log's lines.
func (j *journal) Write(line []byte) (int, error) {
	j.add(strings.TrimSpace(string(line)))
	return len(line), nil
}

const ms = time.Millisecond

var errBoom = errors.New("boom")

// A hook is what a component does in one of its calls.
type hook = func(context.Context) error

// does gives the hook for each verb. A verb that has none succeeds at once.
type does map[string]hook

func takes(d time.Duration) hook  { return func(context.Context) error { time.Sleep(d); return nil } }
func fails(context.Context) error { return errBoom }

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// inTurn does one hook at each call, and nothing once they are used up or for a nil one.
func inTurn(hooks ...hook) hook {
	return func(ctx context.Context) error {
		var next hook
		if len(hooks) > 0 {
			next, hooks = hooks[0], hooks[1:]
		}
		return runtime.Hooks{OnStart: next}.Start(ctx)
	}
}

// keeps stores the context of its call.
func keeps(into *context.Context) hook {
	return func(ctx context.Context) error { *into = ctx; return nil }
}

// A rig is a runtime on fake time, and a journal of its components' calls.
type rig struct {
	*runtime.Runtime
	t     *testing.T
	ctx   context.Context
	calls journal
	// release ends every hang. It is called at the latest when the test is over.
	release func()
	hung    chan struct{}
}

func onFakeTime(t *testing.T, test func(r *rig), opts ...runtime.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Runtime: quietRuntime(opts...), t: t, ctx: t.Context(), hung: make(chan struct{})}
		r.release = sync.OnceFunc(func() { close(r.hung) })
		defer func() {
			r.release()
			r.Abort()
			time.Sleep(time.Hour) // for stragglers, as time stops with the test
		}()
		test(r)
	})
}

// hangs is a hook that ignores its context.
func (r *rig) hangs(context.Context) error {
	<-r.hung
	return nil
}

// noted writes "verb name" in the journal, and then does the verb's hook.
func (r *rig) noted(name, verb string, d does) hook {
	return func(ctx context.Context) error {
		r.calls.add(verb + " " + name)
		return runtime.Hooks{OnStart: d[verb]}.Start(ctx)
	}
}

func (r *rig) hooks(name string, d does) runtime.Hooks {
	return runtime.Hooks{OnStart: r.noted(name, "start", d), OnStop: r.noted(name, "stop", d)}
}

// add adds a component that has Start and Stop.
func (r *rig) add(name string, d does, opts ...runtime.ComponentOption) {
	r.Add(name, r.hooks(name, d), opts...)
}

// addFunc adds a Func, whose verb is "run".
func (r *rig) addFunc(name string, run hook, opts ...runtime.ComponentOption) {
	r.Add(name, runtime.Func(r.noted(name, "run", does{"run": run})), opts...)
}

// A managed component has Init, AfterInit and Destroy too.
type managed struct {
	runtime.Hooks
	init, afterInit, destroy hook
}

func (m managed) Init(ctx context.Context) error      { return m.init(ctx) }
func (m managed) AfterInit(ctx context.Context) error { return m.afterInit(ctx) }
func (m managed) Destroy(ctx context.Context) error   { return m.destroy(ctx) }

func (r *rig) managed(name string, d does) managed {
	return managed{r.hooks(name, d), r.noted(name, "init", d), r.noted(name, "after-init", d), r.noted(name, "destroy", d)}
}

// A pauser has Pause and Resume too.
type pauser struct {
	runtime.Component
	pause, resume hook
}

func (p pauser) Pause(ctx context.Context) error  { return p.pause(ctx) }
func (p pauser) Resume(ctx context.Context) error { return p.resume(ctx) }

func (r *rig) pauser(name string, d does) pauser {
	return pauser{r.hooks(name, d), r.noted(name, "pause", d), r.noted(name, "resume", d)}
}

// worker returns an actor that runs each hook that it is sent.
func worker() *actors.Ref[hook] {
	return actors.New(func() actors.Actor[hook] { return actors.Func[hook](runHook) })
}

func runHook(ctx context.Context, h hook) error { return h(ctx) }

// A closingWorker has a stop hook too.
type closingWorker struct {
	actors.Func[hook]
	onStop hook
}

func (w closingWorker) OnStop(ctx context.Context) error { return w.onStop(ctx) }

func workerWith(onStop hook) *actors.Ref[hook] {
	return actors.New(func() actors.Actor[hook] { return closingWorker{runHook, onStop} })
}

// do runs operations that must succeed.
func (r *rig) do(ops ...hook) {
	r.t.Helper()
	for _, op := range ops {
		check.NoError(r.t, op(r.ctx))
	}
}

// given is do for setting the scene: the calls are left out of the journal.
func (r *rig) given(ops ...hook) {
	r.t.Helper()
	r.do(ops...)
	synctest.Wait()
	r.calls.take()
}

// begin runs an operation until it blocks. The function that it returns awaits the result.
func (r *rig) begin(op hook) func() error {
	result := make(chan error, 1)
	go func() { result <- op(r.ctx) }()
	synctest.Wait()
	return func() error { return <-result }
}

// timed runs an operation that must take exactly so long.
func (r *rig) timed(want time.Duration, op hook) error {
	r.t.Helper()
	began := time.Now()
	err := op(r.ctx)
	if took := time.Since(began); took != want {
		r.t.Errorf("took %v, want %v; error: %v", took, want, err)
	}
	return err
}

// within returns a context with a deadline.
func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, d)
	r.t.Cleanup(cancel)
	return ctx
}

// saw checks the calls since the last check.
func (r *rig) saw(want string) {
	r.t.Helper()
	synctest.Wait()
	if got := strings.Join(r.calls.take(), ", "); got != want {
		r.t.Errorf("the calls were\n\t%s\nwant\n\t%s", got, want)
	}
}

func (r *rig) running(want ...string) {
	r.t.Helper()
	if got := r.Running(); !slices.Equal(got, want) {
		r.t.Errorf("running are %q, want %q", got, want)
	}
}

// events collects the runtime's events of one type, from now on.
func events[E phases.Event](r *rig) (sofar func() []E) {
	var mu sync.Mutex
	var seen []E
	r.Observe(func(event phases.Event) {
		if e, ok := event.(E); ok {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, e)
		}
	})
	return func() []E {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

// failureIn returns the first *phases.Error in err.
func failureIn(t *testing.T, err error) *phases.Error {
	t.Helper()
	e, ok := errors.AsType[*phases.Error](err)
	if !ok {
		t.Fatalf("the error is %v, want a *phases.Error", err)
	}
	return e
}
