package durable

import (
	"sync"
	"sync/atomic"
)

// incoming counts, for each key, the handlers' tells to it that are in a commit in flight.
//
// Such a commit may have landed before its committer hears so. Another recipient can then
// load its own tell and answer, which shows a caller that this key's tell is stored too.
// So an ask of a key that has a count loads first.
type incoming struct {
	total atomic.Int64 // spares most asks the lock

	mu    sync.Mutex
	byKey map[string]int
}

// add changes a key's count.
func (in *incoming) add(key string, n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.byKey == nil {
		in.byKey = map[string]int{}
	}
	if in.byKey[key] += n; in.byKey[key] == 0 {
		delete(in.byKey, key)
	}
	if in.total.Add(int64(n)) == 0 {
		in.byKey = nil // a map never shrinks
	}
}

func (in *incoming) has(key string) bool {
	if in.total.Load() == 0 {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.byKey[key] > 0
}

// countIncoming adds n for each tell of the jobs' handlers. A caller's own
// tell needs no count, since it has not returned before it is announced.
func countIncoming(jobs []*job, n int) {
	for _, j := range jobs {
		if j.chain == nil {
			continue
		}
		for _, to := range j.recipients {
			to.group.incoming.add(to.key, n)
		}
	}
}
