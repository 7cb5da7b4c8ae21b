package events

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/curtain/curtain/phases"
)

// Patience is the longest that an operation waits at a time for the user's code to catch up.
const Patience = 250 * time.Millisecond

// A Stream is the events of one runtime. It is safe for concurrent use.
type Stream struct {
	log    *logger
	tracer *tracer

	mu        sync.Mutex // held to replace the list
	observers atomic.Pointer[[]*feed[phases.Event]]
}

// NewStream returns a stream with no observers. A nil logger or provider stands
// for the global one of the moment.
func NewStream(log *slog.Logger, provider trace.TracerProvider) *Stream {
	s := &Stream{log: newLogger(log)}
	s.tracer = newTracer(provider, func(err error) { s.log.crashed("the tracer failed", err) })
	s.observers.Store(new([]*feed[phases.Event]))
	return s
}

// Emit queues an event. It never blocks, and runs none of the user's code.
func (s *Stream) Emit(e phases.Event) {
	s.tracer.observe(e)
	s.log.observe(e)
	for _, observer := range *s.observers.Load() {
		observer.push(e)
	}
}

// Observe calls f with each event from now on, until stop is called.
func (s *Stream) Observe(f func(phases.Event)) (stop func()) {
	var stopped atomic.Bool
	observer := newFeed(func(e phases.Event) {
		if !stopped.Load() {
			f(e)
		}
	}, func(err error) { s.log.crashed("an observer failed", err) })

	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers.Store(new(append(slices.Clip(*s.observers.Load()), observer)))
	return func() {
		stopped.Store(true)
		s.mu.Lock()
		defer s.mu.Unlock()
		others := slices.DeleteFunc(slices.Clone(*s.observers.Load()), func(o *feed[phases.Event]) bool { return o == observer })
		s.observers.Store(&others)
	}
}

// CatchUp gives the observers, the tracer and the log so long, in all, to handle what has been
// emitted. It waits no longer once ctx has ended.
func (s *Stream) CatchUp(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, observer := range *s.observers.Load() {
		if observer.catchUp(ctx) {
			s.log.write(slog.LevelWarn, "an observer is behind, and will miss events if it falls further", "events", observer.pending())
		}
	}
	s.tracer.catchUp(ctx)
	s.log.lines.catchUp(ctx)
}

// AwaitSpans waits briefly for the spans of the calls that have begun.
func (s *Stream) AwaitSpans(ctx context.Context, patience time.Duration) {
	s.tracer.awaitSpans(ctx, patience)
}

// Span returns the span for a component's own spans to nest under. It is nil if
// nothing is traced, or if the tracer is lagging.
func (s *Stream) Span(c *phases.Call) trace.Span { return s.tracer.spanOf(c) }

// MessageTracer returns the tracer for handling a message that was sent in a
// span. It is nil within the trace of an operation, where a million stop hooks
// that each send a message would make a million spans.
func (s *Stream) MessageTracer(sender trace.SpanContext) trace.Tracer {
	op := s.tracer.latest.Load()
	if op == nil || op.root.SpanContext().TraceID() == sender.TraceID() {
		return nil
	}
	return op.tracer
}

// FlushTrace exports the spans that have ended. It waits for as long as the
// collector keeps taking them, and gives up on one that stalls.
func (s *Stream) FlushTrace(ctx context.Context) error { return s.tracer.flush(ctx) }

// Log queues a line that no event gives.
func (s *Stream) Log(level slog.Level, message string, attrs ...any) {
	s.log.write(level, message, attrs...)
}

// FlushLog waits for the queued lines, for as long as the logger keeps taking them.
func (s *Stream) FlushLog(ctx context.Context) {
	_ = s.log.lines.drain(ctx) // there is nowhere left to report it
}

// Logger returns the logger that the lines go to.
func (s *Stream) Logger() *slog.Logger { return s.log.get() }
