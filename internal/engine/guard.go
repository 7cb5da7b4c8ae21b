package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// A Panic is the error of user code that panicked or exited its goroutine.
type Panic struct {
	Value any // nil after runtime.Goexit
	Stack string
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

func caught(value any) *Panic { return &Panic{value, capStack(string(debug.Stack()))} }

// StackOf returns the stack of the panic in err, if there is one.
func StackOf(err error) string {
	if p, ok := errors.AsType[*Panic](err); ok {
		return p.Stack
	}
	return ""
}

// Failure returns err, or nil if it is no failure: ErrPending never is, nor is
// a cancellation that was asked for.
func Failure(err error, asked bool) error {
	if err == nil || StackOf(err) != "" {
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
		_, _ = StackOf(err), err.Error()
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
