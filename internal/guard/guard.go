// Package guard calls users' code, so that a panic or runtime.Goexit in it
// becomes an error, and tells a failure from a harmless error.
package guard

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/curtain/curtain/internal/stacks"
)

// ErrPending says that something was begun and not awaited. It is never a failure.
var ErrPending = errors.New("begun, but not awaited: it would have to wait for its own caller")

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

// Caught makes the error for a value of recover. Call it from the deferred
// function itself, while the stack is still that of the panic.
func Caught(value any) *Panic {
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
	return stacks.Cap(b.String())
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

// IsNil reports whether a user's value is nil or a nil pointer. Comparing an
// interface with nil misses the pointer, whose methods would panic later.
func IsNil(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// Call calls fn and then done, however fn ends. After runtime.Goexit the
// goroutine still exits.
func Call(fn func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = Caught(recover())
		}
		done(err)
	}()
	err = Vet(fn())
	returned = true
}

// Catch calls fn, and returns its error or its panic. After runtime.Goexit the
// goroutine still exits, and Catch does not return.
func Catch(fn func() error) (err error) {
	Call(fn, func(outcome error) { err = outcome })
	return err
}

// Try calls fn on a goroutine of its own, so that it returns however fn ends.
func Try(fn func() error) error {
	result := make(chan error, 1)
	go Call(fn, func(err error) { result <- err })
	return <-result
}
