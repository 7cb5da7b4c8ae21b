package runtime_test

import (
	"log/slog"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quietRuntime(opts ...runtime.Option) *runtime.Runtime {
	return runtime.New(append([]runtime.Option{runtime.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)
}

// A journal records what happened, in order.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// take returns the entries since the last take.
func (j *journal) take() (entries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}
