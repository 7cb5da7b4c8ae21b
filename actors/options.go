package actors

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/curtain/curtain/actors/internal/options"
	"github.com/curtain/curtain/internal/engine"
	"github.com/curtain/curtain/phases"
)

// An Option shapes an actor, or each member of a group or a pool.
type Option func(*options.Values)

// A role is the part that a node plays.
type role uint8

const (
	single    role = iota // from New or Spawn
	member                // of a group
	worker                // of a pool
	keyedRoot             // the parent of members or workers, which takes no messages itself
	publisher             // a topic
)

// config is what is fixed about a node. Nodes with the same options share one.
type config struct {
	options.Values
	role role
}

var defaults = config{Capacity: 4096}

func (c *config) with(opts []Option) *config {
	if len(opts) == 0 {
		return c
	}
	return &config{options.Apply(c.Values, opts), c.role}
}

func mistake(v *options.Values, format string, args ...any) {
	v.Err = errors.Join(v.Err, fmt.Errorf(format, args...))
}

// Capacity sets how many messages may wait. The default is 4,096.
func Capacity(n int) Option {
	return func(v *options.Values) {
		if n <= 0 {
			mistake(v, "the Capacity must be positive, not %d", n)
			return
		}
		v.Capacity = int32(min(n, maxCapacity))
	}
}

// maxCapacity is as good as none, and leaves room to count past it on a 32-bit machine.
const maxCapacity = math.MaxInt32 / 4

// Overflow is what Tell does when a mailbox is full.
type Overflow uint8

// What [WhenFull] can have a sender do.
const (
	Wait       = Overflow(engine.Block)      // wait for room
	Refuse     = Overflow(engine.Refuse)     // return ErrFull
	DropOldest = Overflow(engine.DropOldest) // make the oldest a dead letter
)

// WhenFull sets what Tell and Ask do at a full mailbox. The default is [Wait].
func WhenFull(o Overflow) Option {
	return func(v *options.Values) {
		if v.Overflow = engine.Overflow(o); o > DropOldest {
			mistake(v, "WhenFull has the unknown choice %d", o)
		}
	}
}

// The back-off of an actor, unless its policy says otherwise.
const (
	minBackoff = time.Millisecond
	maxBackoff = time.Second
)

// Supervise sets what is done when the actor panics or cannot start, one of its
// tasks fails or a child escalates. The policy's back-off is from 1 ms to 1 s
// unless it says otherwise.
//
// With no policy, a failure that a message causes restarts the actor, however
// often it happens. Any other escalates when it is the eleventh in a row, except
// that a group's member that cannot start goes on trying for a minute.
func Supervise(p phases.Policy) Option {
	err := p.Validate()
	p.MinBackoff = cmp.Or(p.MinBackoff, minBackoff)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(p.MinBackoff, maxBackoff))
	return func(v *options.Values) { v.Policy, v.Err = &p, errors.Join(v.Err, err) }
}

// IdleTimeout stops the actor when neither it nor a descendant has worked for d.
// It stays while it has a stash, an unanswered ask, or a one-shot timer that a
// sent message set. Ticks are no work, and time in a pause does not count. A
// group's default is five minutes; other actors have none.
func IdleTimeout(d time.Duration) Option {
	return func(v *options.Values) {
		if v.IdleTimeout = d; d <= 0 {
			mistake(v, "the IdleTimeout must be positive, not %v", d)
		}
	}
}

// AskTimeout fails each ask of the actor that has had no answer after d, or up
// to a tenth later, with an error that matches [context.DeadlineExceeded]. The
// message is still handled. Unlike a context with a timeout, it allocates
// nothing. There is none by default.
func AskTimeout(d time.Duration) Option {
	return func(v *options.Values) {
		if v.AskTimeout = d; d <= 0 {
			mistake(v, "the AskTimeout must be positive, not %v", d)
		}
	}
}
