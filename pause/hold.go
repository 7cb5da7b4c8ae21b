package pause

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Hold is one reason to be paused.
type Hold struct {
	Reason string
	Only   []string // the groups and components that it covers; nil for all
	Strict bool
	Since  time.Time
}

// An Option shapes a hold.
type Option func(*Hold)

// Only limits a hold to the named groups and components.
func Only(names ...string) Option {
	return func(h *Hold) { h.Only = append(append([]string{}, h.Only...), names...) }
}

// Strict makes a hold let nothing that it covers start or handle a message,
// even to drain at shutdown. It suits a process that is not the leader.
func Strict() Option { return func(h *Hold) { h.Strict = true } }

// Covers reports whether the hold applies to a component, given which names it goes by.
func (h Hold) Covers(named func(string) bool) bool {
	return h.Only == nil || slices.ContainsFunc(h.Only, named)
}

// Check reports a name that the hold is limited to, and that is not known.
func (h Hold) Check(known func(name string) bool) error {
	if h.Only != nil && len(h.Only) == 0 {
		return fmt.Errorf("hold %q: Only names nothing", h.Reason)
	}
	for _, name := range h.Only {
		if !known(name) {
			return fmt.Errorf("hold %q: no group or component is named %q", h.Reason, name)
		}
	}
	return nil
}

// Holds is the set of holds that stand, as a runtime keeps it. The zero value
// is empty, and it is safe for concurrent use.
type Holds struct {
	mu   sync.Mutex
	list []Hold // replaced, never changed
}

// Put sets a hold, in place of any with that reason. known says which names
// [Only] may have.
func (s *Holds) Put(reason string, known func(name string) bool, opts ...Option) error {
	h := Hold{Reason: reason, Since: time.Now()}
	for _, opt := range opts {
		if opt == nil {
			return fmt.Errorf("hold %q: an option is nil", reason)
		}
		opt(&h)
	}
	if reason == "" {
		return errors.New("a hold needs a reason")
	}
	if err := h.Check(known); err != nil {
		return err
	}
	s.replace(reason, h)
	return nil
}

// Remove lifts a hold, if it stands.
func (s *Holds) Remove(reason string) { s.replace(reason) }

func (s *Holds) replace(reason string, with ...Hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(s.list), func(h Hold) bool { return h.Reason == reason })
	s.list = append(others, with...)
}

// List returns the holds, oldest first. The caller must not change them.
func (s *Holds) List() []Hold {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list
}
