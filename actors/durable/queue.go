package durable

import "slices"

// maxBatch is the size, in bytes, at which a batch takes no more jobs and a job no more transactions.
const maxBatch = 4 << 20

// A queue has a committer's jobs until they have finished, and forms them into batches.
//
// A key has at most one job in flight, so its writes commit in order. Its next job
// stays in the queue meanwhile, where later jobs of other keys may pass it.
type queue struct {
	waiting []*job // oldest first
	ready   int    // how many of those are not held back
	added   uint64 // counts jobs, and so numbers them

	inFlight []uint64        // the number of the oldest job of each batch that has been taken
	busyKeys map[string]bool // those that have a job in flight
}

func (q *queue) add(j *job) {
	q.added++
	j.number = q.added
	if q.waiting = append(q.waiting, j); !q.isHeldBack(j) {
		q.ready++
	}
}

func (q *queue) isHeldBack(j *job) bool { return j.chain != nil && q.busyKeys[j.write.Key] }

// take returns the next batch, which may be empty. Any other must be given to done.
func (q *queue) take() (batch []*job) {
	size, left := 0, q.waiting[:0]
	batch, q.ready = make([]*job, 0, q.ready), 0
	for _, j := range q.waiting {
		switch {
		case q.isHeldBack(j):
			left = append(left, j)
		case size >= maxBatch:
			left = append(left, j)
			q.ready++
		default:
			q.launch(j)
			batch, size = append(batch, j), size+j.size
		}
	}
	clear(q.waiting[len(left):])
	if q.waiting = left; len(batch) > 0 {
		q.inFlight = append(q.inFlight, batch[0].number)
	}
	return batch
}

// launch closes a job to further transactions, and makes it conditional on its key's latest version.
func (q *queue) launch(j *job) {
	if j.taken = true; j.chain == nil {
		return
	}
	j.chain.open, j.write.Version, j.err = nil, j.chain.version, j.chain.err()
	if q.busyKeys == nil {
		q.busyKeys = map[string]bool{}
	}
	q.busyKeys[j.write.Key] = true
}

// done says that a batch has finished.
func (q *queue) done(batch []*job) {
	for _, j := range batch {
		if j.chain != nil {
			delete(q.busyKeys, j.write.Key)
		}
	}
	q.ready = 0
	for _, j := range q.waiting {
		if !q.isHeldBack(j) {
			q.ready++
		}
	}
	q.inFlight = slices.DeleteFunc(q.inFlight, func(oldest uint64) bool { return oldest == batch[0].number })
	if cap(q.waiting) > keptJobs && len(q.inFlight)+len(q.waiting) == 0 {
		q.waiting, q.busyKeys = nil, nil
	}
}

// keptJobs is the most jobs for which an idle queue keeps room.
const keptJobs = 1024

// hasFinished reports whether every job up to a number has.
func (q *queue) hasFinished(number uint64) bool {
	return (len(q.waiting) == 0 || q.waiting[0].number > number) &&
		!slices.ContainsFunc(q.inFlight, func(oldest uint64) bool { return oldest <= number })
}
