package testenv

import (
	"slices"
	"testing"
)

// A Span is one span as a collector holds it.
type Span struct {
	TraceID, ID, ParentID string
	Service, Name         string
	Failed                bool
	Attributes            map[string]string // its events' too
}

// Spans are the spans of one or more traces.
type Spans []Span

// Named returns the first span of that name, and fails the test if there is none.
func (spans Spans) Named(t testing.TB, name string) Span {
	t.Helper()
	i := slices.IndexFunc(spans, func(s Span) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("no span is named %q among %q", name, spans.Paths())
	}
	return spans[i]
}

// Paths returns each span's place in its tree, sorted: "close › phase 100 ›
// stop ledger". A parent that is missing shows as "?".
func (spans Spans) Paths() []string {
	byID := make(map[string]Span, len(spans))
	for _, s := range spans {
		byID[s.ID] = s
	}
	paths := make([]string, len(spans))
	for i, s := range spans {
		paths[i] = s.Name
		for s.ParentID != "" {
			var found bool
			if s, found = byID[s.ParentID]; !found {
				s.Name = "?"
			}
			paths[i] = s.Name + " › " + paths[i]
		}
	}
	slices.Sort(paths)
	return paths
}
