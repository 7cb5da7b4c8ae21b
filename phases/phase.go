package phases

import (
	"fmt"
	"math"
	"strconv"
)

// A Phase is a component's place in the order. Low phases start first and stop last.
type Phase int64

const (
	// Default is where components with no phase are. It is Spring's DEFAULT_PHASE.
	Default Phase = math.MaxInt32
	// Ingress is where servers are: last up, first down.
	Ingress Phase = Default + 1
	// Readiness is above everything: where a service waits for its load balancers.
	Readiness Phase = math.MaxInt64
)

// String returns "default", "ingress", "readiness" or the number.
func (p Phase) String() string {
	switch p {
	case Default:
		return "default"
	case Ingress:
		return "ingress"
	case Readiness:
		return "readiness"
	}
	return strconv.FormatInt(int64(p), 10)
}

// Error says which component failed, and where. Several are joined with
// [errors.Join]. One that ran out of time matches [context.DeadlineExceeded].
type Error struct {
	Component string
	Phase     Phase // the one in whose wave it was asked
	Err       error
	Stack     string // of the panic, or of the goroutines that are stuck
	Verb      Verb
	Label     string // the phase as it is shown: "phase 100", "phase 100 storage"; empty outside every phase
	Straggler bool   // it was still running when its time was up
}

// Error leaves the stack out.
func (e *Error) Error() string {
	if e.Label == "" {
		return fmt.Sprintf("%s %q: %v", e.Verb, e.Component, e.Err)
	}
	return fmt.Sprintf("%s %q (%s): %v", e.Verb, e.Component, e.Label, e.Err)
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }
