package scope_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/internal/scopes"
	"github.com/curtain/curtain/phases/scope"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type key string

// An owner stands for a component. It stores the context of the latest task, and runs no task.
type owner struct {
	task    context.Context
	refusal error
}

func (*owner) Value(k any) any {
	if k == key("owner") {
		return "mine"
	}
	return nil
}

func (o *owner) Go(ctx context.Context, _ string, _ func(context.Context) error) error {
	o.task = ctx
	return o.refusal
}

// newScope returns a scope beneath parent, and the scope's owner.
func newScope(parent context.Context) (*scopes.Scope, *owner) {
	s, o := new(scopes.Scope), new(owner)
	s.Init(parent, o)
	return s, o
}

func doNothing(context.Context) error { return nil }

// startTask calls scope.Go, and returns the context that the task would get.
func (o *owner) startTask(ctx context.Context, t *testing.T) context.Context {
	t.Helper()
	if err := scope.Go(ctx, "task", doNothing); err != nil {
		t.Fatal(err)
	}
	return o.task
}

// expectCause fails the test unless each context has ended with the cause, or is live if want is nil.
func expectCause(t *testing.T, want error, contexts ...context.Context) {
	t.Helper()
	for i, ctx := range contexts {
		if got := context.Cause(ctx); !errors.Is(got, want) || (ctx.Err() != nil) != (want != nil) {
			t.Errorf("context %d has the cause %v and the error %v, want %v", i, got, ctx.Err(), want)
		}
	}
}

func TestAStopCancelsTasksFirstAndTheScopeLast(t *testing.T) {
	s, o := newScope(context.Background())
	task := o.startTask(s, t)
	grace := scope.Grace(task)
	derived, cancel := context.WithCancel(grace)
	defer cancel()
	expectCause(t, nil, task, s, grace, derived)

	s.Interrupt(scope.ErrPaused)
	expectCause(t, scope.ErrPaused, task, o.startTask(grace, t))
	expectCause(t, nil, s, grace, derived)

	s.End(scope.ErrStopping)
	s.End(errors.New("too late"))
	expectCause(t, scope.ErrPaused, task)
	expectCause(t, scope.ErrStopping, s, grace, derived)
}

func TestAScopeThatNobodyWaitedOnStillEnds(t *testing.T) {
	s, _ := newScope(context.Background())
	s.End(scope.ErrStopping)
	expectCause(t, scope.ErrStopping, s)
	<-s.Done()
}

func TestAScopeEndsWithItsParentAndNotWithItsChild(t *testing.T) {
	root, cancel := context.WithCancelCause(context.Background())
	parent, _ := newScope(root)
	first, _ := newScope(parent)
	second, _ := newScope(parent)
	first.End(scope.ErrPaused)
	expectCause(t, nil, parent, second)
	cancel(scope.ErrStopping)
	expectCause(t, scope.ErrStopping, parent, second)
	expectCause(t, scope.ErrPaused, first)
}

func TestEndingRacesSafelyWithFirstUse(t *testing.T) {
	for range 1000 {
		s, _ := newScope(context.Background())
		var wg sync.WaitGroup
		wg.Go(func() { s.End(scope.ErrStopping) })
		wg.Go(func() { <-s.Done(); expectCause(t, scope.ErrStopping, s) })
		wg.Wait()
	}
}

func TestATaskKeepsItsCallersValuesButNotItsCancellation(t *testing.T) {
	s, o := newScope(context.WithValue(context.Background(), key("parent"), "mine"))
	request, cancel := context.WithTimeout(context.WithValue(s, key("request"), "mine"), 1<<40)
	task := o.startTask(request, t)
	cancel()
	for _, ctx := range []context.Context{task, scope.Grace(task), scope.Grace(request)} {
		expectCause(t, nil, ctx)
		if _, ok := ctx.Deadline(); ok || scopes.Of(ctx) != s {
			t.Error("the context has the request's deadline, or not its scope")
		}
		for _, k := range []key{"parent", "owner", "request"} {
			if ctx.Value(k) != "mine" {
				t.Errorf("the %s's value is missing", k)
			}
		}
	}
}

func TestBothCausesMatchCanceledAndNotEachOther(t *testing.T) {
	if !errors.Is(scope.ErrStopping, context.Canceled) || !errors.Is(scope.ErrPaused, context.Canceled) || errors.Is(scope.ErrPaused, scope.ErrStopping) {
		t.Error("the causes match wrongly")
	}
}

func TestGoSaysWhyItRefusesATask(t *testing.T) {
	live, _ := newScope(context.Background())
	ended, _ := newScope(context.Background())
	ended.End(scope.ErrStopping)
	refusing, o := newScope(context.Background())
	o.refusal = errors.New("not now")
	for _, c := range []struct {
		ctx  context.Context
		task func(context.Context) error
		want string
	}{
		{nil, doNothing, "belongs to no component"},
		{context.Background(), doNothing, "belongs to no component"},
		{live, nil, "the function is nil"},
		{ended, doNothing, "stopping"},
		{refusing, doNothing, "not now"},
	} {
		if err := scope.Go(c.ctx, "a\nb", c.task); err == nil || !strings.Contains(err.Error(), `"a\nb": `) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("the error is %v, want one that says %q", err, c.want)
		}
	}
}

func TestGraceWithNoOwnerNeverEnds(t *testing.T) {
	done, cancel := context.WithCancel(context.Background())
	cancel()
	for _, ctx := range []context.Context{done, nil} {
		if scope.Grace(ctx).Done() != nil {
			t.Errorf("the grace of %v can end", ctx)
		}
	}
}
