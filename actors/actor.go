package actors

import (
	"context"
	"errors"

	"github.com/curtain/curtain/internal/engine"
)

// An Actor handles messages, one at a time. An error fails that message alone,
// as its asker's error or as a dead letter. A panic restarts the actor as a
// fresh instance, which keeps the messages. ctx lasts as long as the instance.
//
// An actor may also be a [Starter], a [Stopper] or a [Pauser].
type Actor[M any] interface {
	Receive(ctx context.Context, msg M) error
}

// Func is an [Actor] with no state of its own.
type Func[M any] func(ctx context.Context, msg M) error

// Receive calls f.
func (f Func[M]) Receive(ctx context.Context, msg M) error { return f(ctx, msg) }

func isNil[M any](a Actor[M]) bool {
	f, isFunc := a.(Func[M])
	return a == nil || isFunc && f == nil
}

// A Starter has OnStart called on each instance, before its first message.
type Starter interface {
	OnStart(ctx context.Context) error
}

// A Stopper has OnStop called once on each instance that started, after its
// last message, its tasks and its children. [Failure] says if it crashed. If the
// OnStop of a group's member returns an error, it is called again.
type Stopper interface {
	OnStop(ctx context.Context) error
}

// A Pauser has OnPause called when it has paused, and OnResume before its next message.
type Pauser interface {
	OnPause(ctx context.Context) error
	OnResume(ctx context.Context) error
}

var (
	// ErrStopped says that an actor has ended, or is draining and refuses the sender.
	ErrStopped = engine.ErrStopped
	// ErrFull says that a mailbox or a stash had no room.
	ErrFull = engine.ErrFull
	// ErrDeadlock says that a wait could never end. The error names the cycle.
	ErrDeadlock = engine.ErrDeadlock

	errNilContext = errors.New("the context is nil")
	errNoActor    = errors.New("the reference is nil, or was not made by this package")
)
