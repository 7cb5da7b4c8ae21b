package runtimetest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeT is a testing.TB that only records its failures.
type fakeT struct {
	testing.TB
	cleanups []func()
	failures []string
}

func (*fakeT) Helper()            {}
func (*fakeT) Output() io.Writer  { return io.Discard }
func (t *fakeT) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *fakeT) Errorf(format string, args ...any) {
	t.failures = append(t.failures, fmt.Sprintf(format, args...))
}

func (t *fakeT) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	goruntime.Goexit()
}

// run runs a test and its cleanups with a fakeT, and returns the failures, one on each line.
func run(test func(testing.TB)) string {
	t, done := new(fakeT), make(chan struct{})
	go func() {
		defer close(done)
		test(t)
	}()
	<-done
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
	return strings.Join(t.failures, "\n")
}

func TestWhatFailsATest(t *testing.T) {
	ctx := context.Background()
	slow := runtime.Hooks{OnStop: func(context.Context) error { time.Sleep(15 * time.Second); return nil }}
	start := func(rt *runtimetest.Runtime, c runtime.Component) {
		rt.Add("subject", c)
		if err := rt.Start(ctx); err != nil {
			t.Error(err)
		}
	}
	causeDeadLetter := func(rt *runtimetest.Runtime) {
		shouter := newShouter(nil)
		start(rt, shouter)
		_ = shouter.Tell(ctx, "")
		synctest.Wait()
	}
	for name, c := range map[string]struct {
		test func(*runtimetest.Runtime)
		want string // "" if the test passes
	}{
		"a clean runtime":              {func(rt *runtimetest.Runtime) { start(rt, runtime.Hooks{}) }, ""},
		"a runtime that never started": {func(*runtimetest.Runtime) {}, ""},
		"a straggler at the close":     {func(rt *runtimetest.Runtime) { start(rt, slow) }, "still running after 10s"},
		"a straggler before the close": {func(rt *runtimetest.Runtime) {
			start(rt, slow)
			_ = rt.Stop(ctx)
			time.Sleep(time.Minute)
		}, "still running after 10s"},
		"an expected straggler": {func(rt *runtimetest.Runtime) {
			start(rt, slow)
			if err := rt.ExpectFailure(); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		}, ""},
		"a failure that closed the runtime": {func(rt *runtimetest.Runtime) {
			start(rt, runtime.Func(func(context.Context) error { time.Sleep(time.Second); return io.ErrNoProgress }))
			<-rt.Done()
		}, io.ErrNoProgress.Error()},
		"a failure that never comes":     {func(rt *runtimetest.Runtime) { _ = rt.ExpectFailure() }, "came down cleanly"},
		"a dead letter":                  {causeDeadLetter, "1 unexpected dead letter"},
		"an expected dead letter":        {func(rt *runtimetest.Runtime) { causeDeadLetter(rt); rt.ExpectDeadLetter() }, ""},
		"a dead letter that never comes": {func(rt *runtimetest.Runtime) { rt.ExpectDeadLetter() }, "no dead letter came"},
		"a message that never comes":     {func(rt *runtimetest.Runtime) { runtimetest.NewProbe[int](rt, "p").Next() }, `"p" got no message`},
		"an unwanted message for a late probe": {func(rt *runtimetest.Runtime) {
			start(rt, runtime.Hooks{})
			p := runtimetest.NewProbe[int](rt, "p")
			_ = p.Tell(ctx, 7)
			p.ExpectNone(time.Second)
		}, `"p" got 7`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got := run(func(t testing.TB) { c.test(runtimetest.New(t)) })
				if !strings.Contains(got, c.want) || c.want == "" && got != "" {
					t.Errorf("the test failed with %q, want %q", got, c.want)
				}
				time.Sleep(time.Minute) // for a straggler to return
			})
		})
	}
}

func TestProbeHearsFromAPauseAndFromTheLowestPhase(t *testing.T) {
	rt := runtimetest.New(t)
	var p *runtimetest.Probe[string]
	rt.Add("early", runtime.Hooks{OnStop: func(ctx context.Context) error { return p.Tell(ctx, "stopped") }}, runtime.Phase(-1000))
	p = runtimetest.NewProbe[string](rt, "probe")
	if err := errors.Join(rt.Start(t.Context()), rt.Pause(t.Context())); err != nil {
		t.Fatal(err)
	}
	if got := p.Next(); got != "stopped" {
		t.Errorf("got %q", got)
	}
}
