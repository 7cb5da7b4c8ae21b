package engine

import (
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/internal/guard"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A deadLetterCounter is an Owner that only counts dead letters.
type deadLetterCounter struct {
	Owner
	letters atomic.Int32
}

func (o *deadLetterCounter) DeadLetter(string, any, error, trace.SpanContext) { o.letters.Add(1) }

func newHost() (*Host, *deadLetterCounter) {
	h, owner := new(Host), new(deadLetterCounter)
	h.Init(New(), "host", owner)
	return h, owner
}

// A handlerFunc handles a mailbox's messages.
type handlerFunc func(msg int)

func (f handlerFunc) Handle(e *Envelope[int])                { f(e.Msg) }
func (handlerFunc) Crashed(_ *Envelope[int], p *guard.Panic) { panic(p) }
func (handlerFunc) Wake()                                    {}

func newMailbox(h *Host, limit int32, overflow Overflow, handle handlerFunc) *Mailbox[int] {
	b := new(Mailbox[int])
	b.Init("box", limit, overflow, handle, nil)
	b.Bind(h)
	return b
}

func post(t *testing.T, b *Mailbox[int], msg int) error {
	return b.Post(t.Context(), &Envelope[int]{Msg: msg}, Normal)
}

func mustPost(t *testing.T, b *Mailbox[int], msgs ...int) {
	t.Helper()
	for _, msg := range msgs {
		if err := post(t, b, msg); err != nil {
			t.Fatal(err)
		}
	}
}
