package testenv

import (
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// A Span is one span as a collector holds it.
type Span struct {
	TraceID, ID, ParentID string
	Service, Name         string
	Failed                bool
	Attributes            map[string]string // the attributes of the span and of its events
}

// Spans are the spans of one or more traces.
type Spans []Span

// FromSDK converts the spans that a test has recorded in its own process. Service is left empty.
func FromSDK(recorded tracetest.SpanStubs) Spans {
	var spans Spans
	for _, s := range recorded {
		span := Span{
			TraceID: s.SpanContext.TraceID().String(), ID: s.SpanContext.SpanID().String(),
			Name: s.Name, Failed: s.Status.Code == codes.Error, Attributes: map[string]string{},
		}
		if s.Parent.IsValid() {
			span.ParentID = s.Parent.SpanID().String()
		}
		attrs := slices.Clone(s.Attributes)
		for _, e := range s.Events {
			attrs = append(attrs, e.Attributes...)
		}
		for _, kv := range attrs {
			span.Attributes[string(kv.Key)] = kv.Value.String()
		}
		spans = append(spans, span)
	}
	return spans
}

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
			s, found = byID[s.ParentID]
			if !found {
				s.Name = "?"
			}
			paths[i] = s.Name + " › " + paths[i]
		}
	}
	slices.Sort(paths)
	return paths
}

// Expect fails the test unless [Spans.Paths] returns exactly these paths, in any order.
func (spans Spans) Expect(t testing.TB, paths ...string) {
	t.Helper()
	if got, want := spans.Paths(), slices.Sorted(slices.Values(paths)); !slices.Equal(got, want) {
		t.Errorf("the spans are\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// Failed returns the names of the spans that are marked as errors, sorted.
func (spans Spans) Failed() (names []string) {
	for _, s := range spans {
		if s.Failed {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Expect fails the test unless an attribute of the span contains that text.
func (s Span) Expect(t testing.TB, key, text string) {
	t.Helper()
	if got := s.Attributes[key]; !strings.Contains(got, text) {
		t.Errorf("%s of %q is %q, want %q", key, s.Name, got, text)
	}
}
