package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// A Panic is the error of user code that panicked or exited its goroutine.
type Panic struct {
	Value any // nil after runtime.Goexit
	calls []uintptr
}

func (p *Panic) Error() string {
	if p.Value == nil {
		return "runtime.Goexit was called"
	}
	return fmt.Sprintf("panic: %v", p.Value)
}

// Unwrap returns the value, if it is an error.
func (p *Panic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}

func caught(value any) *Panic {
	var calls [64]uintptr
	return &Panic{value, slices.Clone(calls[:runtime.Callers(3, calls[:])])}
}

// Stack is where it happened. It is written out only on demand, as most in a storm of panics are never shown.
func (p *Panic) Stack() string {
	var b strings.Builder
	for frames, more := runtime.CallersFrames(p.calls), true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		fmt.Fprintf(&b, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return capStack(b.String())
}

// StackOf returns the stack of the panic in err, if there is one.
func StackOf(err error) string {
	if p, ok := errors.AsType[*Panic](err); ok {
		return p.Stack()
	}
	return ""
}

func panicked(err error) bool {
	_, ok := errors.AsType[*Panic](err)
	return ok
}

// Failure returns err, or nil if it is no failure: ErrPending never is, nor is
// a cancellation that was asked for.
func Failure(err error, asked bool) error {
	if err == nil || panicked(err) {
		return err
	}
	if joined, ok := errors.AsType[joinedError](err); ok { // one harmless part must not hide the rest
		for _, part := range joined.Unwrap() {
			if Failure(part, asked) != nil {
				return err
			}
		}
		return nil
	}
	if errors.Is(err, ErrPending) || asked && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

type joinedError interface {
	error
	Unwrap() []error
}

// Vet returns user code's error. A nil pointer in one panics here, where that
// is caught, and not in whoever reads it later.
func Vet(err error) error {
	if err != nil {
		_, _ = panicked(err), err.Error()
	}
	return err
}

// Guard calls fn and then done, however fn ends. After runtime.Goexit the
// goroutine still exits.
func Guard(fn func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = caught(recover())
		}
		done(err)
	}()
	err = Vet(fn())
	returned = true
}

// Try calls fn on a goroutine of its own, so that it returns however fn ends.
func Try(fn func() error) error {
	result := make(chan error, 1)
	go Guard(fn, func(err error) { result <- err })
	return <-result
}
