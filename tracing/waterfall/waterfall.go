package waterfall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/phases"
)

// To returns an option that makes a tracer provider print each operation to w
// as it ends; or only those of the given kinds. The program's other traces are
// left out. There is colour if w is a terminal and NO_COLOR is not set.
// Failures to print go to [otel.Handle].
func To(w io.Writer, only ...phases.Kind) sdktrace.TracerProviderOption {
	return sdktrace.WithSpanProcessor(&printer{
		w: w, only: only, colour: wantsColour(w),
		open: map[trace.TraceID]tree{},
	})
}

func wantsColour(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// A tree holds the ended spans of one trace, by parent.
type tree map[trace.SpanID][]sdktrace.ReadOnlySpan

// A printer is a span processor that collects each operation's spans, and prints them when the
// operation ends.
type printer struct {
	only   []phases.Kind
	colour bool

	mu   sync.Mutex
	open map[trace.TraceID]tree // the operations under way

	writing sync.Mutex // guards w; separate from mu, so that a slow writer holds up no other span
	w       io.Writer
}

// OnStart begins a tree if s is the root span of an operation that is to be printed. Only
// such a root has a trigger.
func (p *printer) OnStart(_ context.Context, s sdktrace.ReadWriteSpan) {
	if s.Parent().IsValid() || attributeText(s, "curtain.trigger") == "" {
		return
	}
	kind, _, _ := strings.Cut(s.Name(), " ")
	if len(p.only) == 0 || slices.Contains(p.only, phases.Kind(kind)) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open[s.SpanContext().TraceID()] = tree{}
	}
}

// OnEnd keeps s, and prints the waterfall if s is the root span of an operation.
func (p *printer) OnEnd(s sdktrace.ReadOnlySpan) {
	if whole := p.collect(s); whole != nil {
		if err := p.write(draw(whole, s, p.colour)); err != nil {
			otel.Handle(fmt.Errorf("print the waterfall: %w", err))
		}
	}
}

// collect adds s to its operation's tree. If s is the root, collect removes the tree and returns it.
func (p *printer) collect(s sdktrace.ReadOnlySpan) tree {
	p.mu.Lock()
	defer p.mu.Unlock()
	id, parent := s.SpanContext().TraceID(), s.Parent().SpanID()
	t := p.open[id]
	if !parent.IsValid() {
		delete(p.open, id)
		return t
	}
	if t != nil {
		t[parent] = append(t[parent], s)
	}
	return nil
}

func (p *printer) write(picture string) error {
	if p.w == nil {
		return errors.New("the writer is nil")
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	_, err := io.WriteString(p.w, picture)
	return err
}

func (*printer) ForceFlush(context.Context) error { return nil }
func (*printer) Shutdown(context.Context) error   { return nil }

// attributeText returns the value of a span's attribute, or "" if the span has no such attribute.
func attributeText(s sdktrace.ReadOnlySpan, key attribute.Key) string {
	for _, kv := range s.Attributes() {
		if kv.Key == key {
			return kv.Value.String()
		}
	}
	return ""
}
