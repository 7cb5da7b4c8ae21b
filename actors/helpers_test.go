package actors_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

// Most tests in this package run on fake time, so a sleep costs nothing and a
// duration can be checked exactly. Many use actors whose messages are functions,
// called jobs, so that what an actor does is written where its message is sent.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errBoom = errors.New("boom")
	errDown = errors.New("the database is down")
)

// onFakeTime runs a test on fake time with a runtime that closes when the test ends.
// An unexpected dead letter, or an unexpected error from Close, fails the test.
func onFakeTime(t *testing.T, test func(t *testing.T, rt *runtimetest.Runtime), opts ...runtime.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(2 * time.Hour) }) // Abandoned actors get the time to return.
		test(t, runtimetest.New(t, opts...))
	})
}

// newSilentRuntime returns a runtime that logs nothing, and that leaves its
// dead letters and its Close to the test.
func newSilentRuntime() *runtime.Runtime {
	return runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
}

// Actors with typed messages.

// A script is an actor made of functions, any of which may be nil.
type script[M any] struct {
	start, stop func(context.Context) error
	receive     func(context.Context, M) error
}

func (s script[M]) produce() actors.Actor[M]          { return s }
func (s script[M]) OnStart(ctx context.Context) error { return runIfSet(ctx, s.start) }
func (s script[M]) OnStop(ctx context.Context) error  { return runIfSet(ctx, s.stop) }

func (s script[M]) Receive(ctx context.Context, msg M) error {
	if s.receive == nil {
		return nil
	}
	return s.receive(ctx, msg)
}

// handler returns the producer of an actor that calls receive and has no hooks.
func handler[M any](receive func(context.Context, M) error) func() actors.Actor[M] {
	return func() actors.Actor[M] { return actors.Func[M](receive) }
}

// A question is a message with a text. It has a reply if it was sent by an ask.
type question struct {
	text  string
	reply actors.Reply[string]
}

// askText asks an actor a question, and returns the answer.
func askText(ctx context.Context, to *actors.Ref[question], text string) (string, error) {
	return actors.Ask(ctx, to, func(r actors.Reply[string]) question { return question{text, r} })
}

// echo answers a question with the question's own text.
func echo(_ context.Context, q question) error {
	q.reply.Send(q.text)
	return nil
}

// Actors whose messages are jobs.

// A job is a function that an actor runs, as a message or as a hook.
type job func(ctx context.Context) error

// A ref is the address of an actor that runs jobs.
type ref = *actors.Ref[job]

// jobRunner produces an actor that runs each job it receives, and has no hooks.
func jobRunner() actors.Actor[job] {
	return actors.Func[job](func(ctx context.Context, j job) error { return j(ctx) })
}

// hooks is an actor that runs each job it receives, and has all four hooks. Any field may be nil.
type hooks struct{ start, stop, pause, resume job }

func (h hooks) produce() actors.Actor[job]             { return h }
func (hooks) Receive(ctx context.Context, j job) error { return j(ctx) }
func (h hooks) OnStart(ctx context.Context) error      { return runIfSet(ctx, h.start) }
func (h hooks) OnStop(ctx context.Context) error       { return runIfSet(ctx, h.stop) }
func (h hooks) OnPause(ctx context.Context) error      { return runIfSet(ctx, h.pause) }
func (h hooks) OnResume(ctx context.Context) error     { return runIfSet(ctx, h.resume) }

// recordingHooks returns an actor whose hooks add "start name", "stop name" and so on to a list.
func recordingHooks(seen *list[string], name string) hooks {
	return hooks{
		start:  record(seen, "start "+name),
		stop:   record(seen, "stop "+name),
		pause:  record(seen, "pause "+name),
		resume: record(seen, "resume "+name),
	}
}

// runIfSet runs a job unless the job is nil.
func runIfSet(ctx context.Context, j job) error {
	if j == nil {
		return nil
	}
	return j(ctx)
}

// doNothing is a job that succeeds at once.
func doNothing(context.Context) error { return nil }

// returnBoom is a job that fails with errBoom.
func returnBoom(context.Context) error { return errBoom }

// panicBoom is a job that panics with errBoom.
func panicBoom(context.Context) error { panic(errBoom) }

// stash is a job that is stashed each time it is run.
func stash(context.Context) error { return actors.ErrStash }

// startFailingTask is a job that starts a task named "task", which fails with errBoom at once.
func startFailingTask(ctx context.Context) error { return scope.Go(ctx, "task", returnBoom) }

// busyFor returns a job that takes d, and ignores a cancellation.
func busyFor(d time.Duration) job {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

// record returns a job that adds an entry to a list.
func record(seen *list[string], entry string) job {
	return func(context.Context) error {
		seen.add(entry)
		return nil
	}
}

// recordPath returns a job that adds the path of the actor that runs it to a list.
func recordPath(seen *list[string]) job {
	return func(ctx context.Context) error {
		seen.add(actors.Self[job](ctx).Path())
		return nil
	}
}

// sendReply returns a job that answers an ask.
func sendReply(reply actors.Reply[bool]) job {
	return func(context.Context) error {
		reply.Send(true)
		return nil
	}
}

// spawnInto returns a job that spawns an actor, and stores the actor's address in child.
func spawnInto(child *ref, name string, produce func() actors.Actor[job], opts ...actors.Option) job {
	return func(ctx context.Context) (err error) {
		*child, err = actors.Spawn(ctx, name, produce, opts...)
		return err
	}
}

// ask has an actor run a job, and returns when the job has ended or the ask has failed.
func ask(ctx context.Context, to ref, j job) error {
	return askWithReply(ctx, to, func(ctx context.Context, reply actors.Reply[bool]) error {
		if err := j(ctx); err != nil {
			return err
		}
		reply.Send(true)
		return nil
	})
}

// askWithReply has an actor run handle, which decides when and where the reply is sent.
func askWithReply(ctx context.Context, to ref, handle func(context.Context, actors.Reply[bool]) error) error {
	_, err := actors.Ask(ctx, to, func(reply actors.Reply[bool]) job {
		return func(ctx context.Context) error { return handle(ctx, reply) }
	})
	return err
}

// askAnsweredByTimer makes an ask that the actor answers after d, from a timer with that key.
func askAnsweredByTimer(ctx context.Context, to ref, key string, d time.Duration) error {
	return askWithReply(ctx, to, func(ctx context.Context, reply actors.Reply[bool]) error {
		return actors.After(ctx, key, d, sendReply(reply))
	})
}

// askNeverAnswered makes an ask that the actor handles and does not answer.
func askNeverAnswered(ctx context.Context, to ref) error {
	return askWithReply(ctx, to, func(context.Context, actors.Reply[bool]) error { return nil })
}

// Setting up.

// addActor adds an actor to the runtime.
func addActor(rt *runtimetest.Runtime, name string, produce func() actors.Actor[job], opts ...actors.Option) ref {
	a := actors.New(produce, opts...)
	rt.Add(name, a)
	return a
}

// addGroup adds a group to the runtime. Each member has the hooks that member returns for its key.
func addGroup[K comparable](rt *runtimetest.Runtime, name string, member func(K) hooks, opts ...actors.Option) *actors.Group[K, job] {
	g := actors.NewGroup(func(key K) actors.Actor[job] { return member(key) }, opts...)
	rt.Add(name, g)
	return g
}

// addAndStart adds a last actor to the runtime, and starts the runtime.
func addAndStart(t *testing.T, rt *runtimetest.Runtime, name string, produce func() actors.Actor[job], opts ...actors.Option) ref {
	t.Helper()
	a := addActor(rt, name, produce, opts...)
	mustDo(t, rt.Start)
	return a
}

// The steps of a test. Each is taken from outside the runtime, needs fake time, and
// returns only when every other goroutine is blocked, so the next step meets a known state.

// mustDo makes a call such as rt.Start, and ends the test if the call fails.
func mustDo(t *testing.T, call func(context.Context) error) {
	t.Helper()
	check.NoError(t, call(context.Background()))
	synctest.Wait()
}

// mustTake is mustDo, and also checks that the call takes exactly d.
func mustTake(t *testing.T, d time.Duration, call func(context.Context) error) {
	t.Helper()
	began := time.Now()
	mustDo(t, call)
	equal(t, time.Since(began), d)
}

// mustCloseWithin closes the runtime, and checks that the close succeeds and takes at most d.
func mustCloseWithin(t *testing.T, rt *runtimetest.Runtime, d time.Duration) {
	t.Helper()
	began := time.Now()
	mustDo(t, rt.Close)
	if took := time.Since(began); took > d {
		t.Errorf("Close took %v, want at most %v", took, d)
	}
}

// mustTell tells an actor a message, and ends the test if the message is refused.
func mustTell[M any](t *testing.T, to *actors.Ref[M], msg M) {
	t.Helper()
	check.NoError(t, to.Tell(context.Background(), msg))
	synctest.Wait()
}

// mustAsk has an actor run a job, and ends the test if the job or the ask fails.
func mustAsk(t *testing.T, to ref, j job) {
	t.Helper()
	check.NoError(t, ask(context.Background(), to, j))
	synctest.Wait()
}

// mustCrash makes an actor panic in an ask, and checks that the ask fails with the panic.
func mustCrash(t *testing.T, a ref) {
	t.Helper()
	wantError(t, ask(context.Background(), a, panicBoom), errBoom)
	synctest.Wait()
}

// inBackground begins a call on another goroutine, and returns a channel for the call's result.
func inBackground(call func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call(context.Background()) }()
	synctest.Wait()
	return result
}

// Recording what happens.

// A list is a slice that any goroutine may add to.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

// add appends an item.
func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

// all returns a copy of the items.
func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// take waits until every other goroutine is blocked, then empties the list and returns its items.
func (l *list[T]) take() []T {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	items := l.items
	l.items = nil
	return items
}

// eventsOf returns a list that collects the runtime's events of type E from now on.
func eventsOf[E any](rt *runtimetest.Runtime) *list[E] {
	events := new(list[E])
	rt.Observe(func(event phases.Event) {
		if e, ok := event.(E); ok {
			events.add(e)
		}
	})
	return events
}

// Checks.

// equal checks that got equals want.
func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// wantError checks that err matches want, and that its message contains each text.
func wantError(t testing.TB, err, want error, texts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	} else if len(texts) > 0 {
		check.ErrorContains(t, err, texts...)
	}
}

// wantItems checks all of a list's items, once every other goroutine is blocked.
func wantItems[T comparable](t testing.TB, got *list[T], want ...T) {
	t.Helper()
	synctest.Wait()
	if items := got.all(); !slices.Equal(items, want) {
		t.Errorf("got %v, want %v", items, want)
	}
}

// wantNew checks a list's items and empties the list, so that the next check sees only later items.
func wantNew(t testing.TB, got *list[string], want ...string) {
	t.Helper()
	if items := got.take(); !slices.Equal(items, want) {
		t.Fatalf("got %q, want %q", items, want)
	}
}

// wantNewInAnyOrder is wantNew for items whose order is not defined.
func wantNewInAnyOrder(t testing.TB, got *list[string], want ...string) {
	t.Helper()
	if items := slices.Sorted(slices.Values(got.take())); !slices.Equal(items, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got %q, want %q in any order", items, want)
	}
}

// wantDeadLetters takes the next n dead letters, and checks the path and the reason of each.
// A nil reason stands for any error.
func wantDeadLetters(t testing.TB, rt *runtimetest.Runtime, n int, path string, reason error, texts ...string) {
	t.Helper()
	for range n {
		letter := rt.ExpectDeadLetter()
		equal(t, letter.Path, path)
		if reason != nil {
			wantError(t, letter.Reason, reason)
		} else if letter.Reason == nil {
			t.Error("the dead letter has no reason")
		}
		check.ErrorContains(t, letter.Reason, texts...)
	}
}

// Small tools.

// sleepUnlessCancelled sleeps for d, or returns the context's error if the context ends first.
func sleepUnlessCancelled(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// upTo returns the numbers from 0 to n-1.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
