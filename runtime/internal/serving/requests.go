package serving

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Requests is a set of requests under way. Once it has grown, it allocates
// nothing. Its owner must guard it.
type Requests[T comparable] struct {
	slots []T // the zero T marks a free one
	free  []int
}

// Add records r, which must not be zero, and returns its slot.
func (s *Requests[T]) Add(r T) int {
	if last := len(s.free) - 1; last >= 0 {
		slot := s.free[last]
		s.free, s.slots[slot] = s.free[:last], r
		return slot
	}
	s.slots = append(s.slots, r)
	return len(s.slots) - 1
}

// Remove frees a slot.
func (s *Requests[T]) Remove(slot int) {
	var none T
	s.slots[slot], s.free = none, append(s.free, slot)
}

// Len returns how many there are.
func (s *Requests[T]) Len() int { return len(s.slots) - len(s.free) }

// All yields them.
func (s *Requests[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		var none T
		for _, r := range s.slots {
			if r != none && !yield(r) {
				return
			}
		}
	}
}

// Describe sums up requests by name, commonest first, in a line of bounded
// length: "3 requests active: GET /a (2), GET /b".
func Describe(names []string) string {
	const mostNames = 10
	counts := map[string]int{}
	for _, name := range names {
		counts[name]++
	}
	list := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	if len(list) > mostNames {
		list = append(list[:mostNames], "and others")
	}
	for i, name := range list {
		quoted := fmt.Sprintf("%.100q", name) // the client chose it
		if list[i] = quoted[1 : len(quoted)-1]; counts[name] > 1 {
			list[i] += fmt.Sprintf(" (%d)", counts[name])
		}
	}
	switch len(names) {
	case 0:
		return "no requests active"
	case 1:
		return "1 request active: " + list[0]
	}
	return fmt.Sprintf("%d requests active: %s", len(names), strings.Join(list, ", "))
}
