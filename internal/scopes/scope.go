package scopes

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// An Owner is the component or actor that a [Scope] belongs to.
type Owner interface {
	// Value answers for the owner's own keys, and is nil for any other.
	Value(key any) any
	// Go runs a task that the owner will await.
	Go(ctx context.Context, name string, task func(context.Context) error) error
}

// A Scope is a node of the context tree, as its owner sees it. Programs see a
// [context.Context], and need only package scope.
//
// Most scopes are never waited on, so the standard contexts behind one are
// made on first use.
type Scope struct {
	parent context.Context
	owner  Owner
	made   atomic.Pointer[contexts]
	over   atomic.Bool

	mu                 sync.Mutex
	interrupted, ended error
}

type contexts struct {
	run, tasks     context.Context
	end, interrupt context.CancelCauseFunc
}

type scopeKey struct{}

// Init places a zero Scope beneath parent.
func (s *Scope) Init(parent context.Context, owner Owner) {
	if p, ok := parent.(*Scope); ok {
		parent = p.contexts().run // so that Err does not climb the tree
	}
	s.parent, s.owner = parent, owner
}

// Of returns the scope that ctx derives from, or nil.
func Of(ctx context.Context) *Scope {
	if ctx == nil {
		return nil
	}
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// Go hands task to the scope's owner. The task's context has ctx's values, and
// is cancelled only by [Scope.Interrupt] or the scope's end.
func (s *Scope) Go(ctx context.Context, name string, task func(context.Context) error) error {
	return s.owner.Go(Join(s.contexts().tasks, ctx), name, task)
}

// Interrupt cancels the scope's tasks, those yet to start included.
func (s *Scope) Interrupt(cause error) { s.cancel(&s.interrupted, cause) }

// End cancels the scope and everything beneath it.
func (s *Scope) End(cause error) { s.cancel(&s.ended, cause) }

func (s *Scope) cancel(first *error, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *first == nil {
		*first = cause
		s.apply(s.made.Load())
		s.over.Store(s.ended != nil)
	}
}

func (s *Scope) apply(c *contexts) {
	if c != nil && s.interrupted != nil {
		c.interrupt(s.interrupted)
	}
	if c != nil && s.ended != nil {
		c.end(s.ended)
	}
}

func (s *Scope) contexts() *contexts {
	if c := s.made.Load(); c != nil {
		return c
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.made.Load() == nil {
		c, parent := new(contexts), s.parent
		if s.ended != nil { // its cause is its own, whatever has become of its parent since
			parent = context.WithoutCancel(parent)
		}
		c.run, c.end = context.WithCancelCause(parent)
		c.tasks, c.interrupt = context.WithCancelCause(c.run)
		s.apply(c)
		s.made.Store(c)
	}
	return s.made.Load()
}

// Deadline reports that a scope has none.
func (*Scope) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done implements [context.Context].
func (s *Scope) Done() <-chan struct{} { return s.contexts().run.Done() }

// Err implements [context.Context].
func (s *Scope) Err() error { return s.current().Err() }

// Value implements [context.Context].
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	if v := s.owner.Value(key); v != nil {
		return v
	}
	return s.current().Value(key)
}

// current is the cheapest context that answers as the scope does.
func (s *Scope) current() context.Context {
	if s.over.Load() || s.made.Load() != nil {
		return s.contexts().run
	}
	return s.parent
}

// ValuesOf is [context.WithoutCancel] for a context that actors will look through for each message.
// The standard library's allocates in each look-up, unless one of its own contexts is in front.
func ValuesOf(ctx context.Context) context.Context {
	type unused struct{}
	return context.WithValue(context.WithoutCancel(ctx), unused{}, nil)
}

// Join returns a context that ends with life. It looks for a value in values
// first, and then in life.
func Join(life, values context.Context) context.Context {
	return &joined{life, ValuesOf(values)}
}

type joined struct {
	context.Context
	values context.Context
}

func (j *joined) Value(key any) any {
	if v := j.values.Value(key); v != nil {
		return v
	}
	return j.Context.Value(key)
}
