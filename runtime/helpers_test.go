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

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newQuietRuntime returns a runtime that logs nothing, unless an option gives it a logger.
func newQuietRuntime(opts ...runtime.Option) *runtime.Runtime {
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

// take returns the journal's entries, and empties the journal.
func (j *journal) take() (entries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}

// Write adds a line of a log as an entry.
func (j *journal) Write(line []byte) (int, error) {
	j.add(strings.TrimSpace(string(line)))
	return len(line), nil
}

// A testRuntime is a runtime on fake time, with helpers that add components, run operations, and check
// which calls the components received.
type testRuntime struct {
	*runtime.Runtime
	t     *testing.T
	ctx   context.Context // what the helpers pass to operations; a test may replace it
	calls journal         // an entry such as "stop db" for each call that a component has received

	// A hook that hangs waits for hangsEnded, which endHangs closes. onFakeTime calls endHangs
	// after the test, and a test may call it sooner.
	hangsEnded chan struct{}
	endHangs   func()
}

// onFakeTime runs a test in a synctest bubble with a new runtime, and aborts the runtime afterwards.
func onFakeTime(t *testing.T, test func(rt *testRuntime), opts ...runtime.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		rt := &testRuntime{Runtime: newQuietRuntime(opts...), t: t, ctx: t.Context(), hangsEnded: make(chan struct{})}
		rt.endHangs = sync.OnceFunc(func() { close(rt.hangsEnded) })
		defer func() {
			rt.endHangs()
			rt.Abort()
			time.Sleep(time.Hour) // lets stragglers return, because fake time stops with the test
		}()
		test(rt)
	})
}

// mustRun runs operations in order, and ends the test at the first error.
func (rt *testRuntime) mustRun(ops ...hook) {
	rt.t.Helper()
	for _, op := range ops {
		check.NoError(rt.t, op(rt.ctx))
	}
}

// setUp runs the operations that only prepare a test, and leaves their calls out of the journal.
func (rt *testRuntime) setUp(ops ...hook) {
	rt.t.Helper()
	rt.mustRun(ops...)
	rt.forgetCalls()
}

// forgetCalls waits until every goroutine is blocked, and empties the journal of calls.
func (rt *testRuntime) forgetCalls() {
	synctest.Wait()
	rt.calls.take()
}

// inBackground runs an operation on another goroutine, and returns once every goroutine is blocked.
// The returned function waits for the operation's error.
func (rt *testRuntime) inBackground(op hook) func() error {
	result := make(chan error, 1)
	go func() { result <- op(rt.ctx) }()
	synctest.Wait()
	return func() error { return <-result }
}

// runTaking runs an operation that must take exactly the given time, and returns the operation's
// error.
func (rt *testRuntime) runTaking(want time.Duration, op hook) error {
	rt.t.Helper()
	began := time.Now()
	err := op(rt.ctx)
	if took := time.Since(began); took != want {
		rt.t.Errorf("took %v, want %v; error: %v", took, want, err)
	}
	return err
}

// mustTake runs an operation that must succeed, and must take exactly the given time.
func (rt *testRuntime) mustTake(want time.Duration, op hook) {
	rt.t.Helper()
	check.NoError(rt.t, rt.runTaking(want, op))
}

// mustTakeAtMost runs an operation that must succeed within the limit.
func (rt *testRuntime) mustTakeAtMost(limit time.Duration, op hook) {
	rt.t.Helper()
	began := time.Now()
	check.NoError(rt.t, op(rt.ctx))
	if took := time.Since(began); took > limit {
		rt.t.Errorf("took %v, want %v at most", took, limit)
	}
}

// withTimeout returns a context that ends after d.
func (rt *testRuntime) withTimeout(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(rt.ctx, d)
	rt.t.Cleanup(cancel)
	return ctx
}

// expectCalls waits until every goroutine is blocked, compares the journal of calls with a list such
// as "stop b, stop a", and empties the journal.
func (rt *testRuntime) expectCalls(want string) {
	rt.t.Helper()
	synctest.Wait()
	if got := strings.Join(rt.calls.take(), ", "); got != want {
		rt.t.Errorf("the calls were\n\t%s\nwant\n\t%s", got, want)
	}
}

// expectCallsInAnyOrder is expectCalls for calls that run concurrently.
func (rt *testRuntime) expectCallsInAnyOrder(want ...string) {
	rt.t.Helper()
	synctest.Wait()
	got := rt.calls.take()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		rt.t.Errorf("the calls were %q, want %q in any order", got, want)
	}
}

// expectRunning fails the test unless exactly the named components run. The names must be sorted.
func (rt *testRuntime) expectRunning(want ...string) {
	rt.t.Helper()
	if got := rt.Running(); !slices.Equal(got, want) {
		rt.t.Errorf("the running components are %q, want %q", got, want)
	}
}

// collectEvents begins to collect the runtime's events of type E. The returned function waits until
// every goroutine is blocked, and returns the events so far.
func collectEvents[E phases.Event](rt *testRuntime) (soFar func() []E) {
	var mu sync.Mutex
	var seen []E
	rt.Observe(func(event phases.Event) {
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

// asPhasesError returns the first *phases.Error in err, and ends the test if there is none.
func asPhasesError(t *testing.T, err error) *phases.Error {
	t.Helper()
	e, ok := errors.AsType[*phases.Error](err)
	if !ok {
		t.Fatalf("the error is %v, want a *phases.Error", err)
	}
	return e
}

// withName binds the name that an operation such as Remove or Release takes.
func withName(op func(context.Context, string) error, name string) hook {
	return func(ctx context.Context) error { return op(ctx, name) }
}

// hold returns an operation that sets a hold with the reason "test".
func (rt *testRuntime) hold(opts ...pause.Option) hook {
	return func(ctx context.Context) error { return rt.Hold(ctx, "test", opts...) }
}

// abort is Abort with the signature of an operation.
func (rt *testRuntime) abort(context.Context) error {
	rt.Abort()
	return nil
}

// operation returns the operation that a table of cases names. Hold and Release use the reason "test".
func (rt *testRuntime) operation(name string) hook {
	return map[string]hook{
		"Pause": rt.Pause, "Resume": rt.Resume, "Stop": rt.Stop, "Close": rt.Close,
		"Hold": rt.hold(), "Release": withName(rt.Release, "test"),
	}[name]
}

// logToJournal returns an option that makes a runtime log to a new journal without timestamps, and
// that journal.
func logToJournal() (runtime.Option, *journal) {
	log := new(journal)
	return runtime.WithLogger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))), log
}
