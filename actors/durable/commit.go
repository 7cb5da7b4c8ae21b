package durable

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/cond"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

// crowd is how many waiting jobs are worth a commit of their own beside the one in flight.
const crowd = 16

// A committer commits a group's work in batches. A batch is all that came while the
// one before it was in flight, so no one waits for it to fill.
//
// If the store's commits can overlap, a crowd gets a second commit beside the one in
// flight. Each commit has a worker: a goroutine that is started when no other is free,
// and that stays for as long as the group runs.
type committer struct {
	group    *core
	overlaps bool
	more     chan struct{} // there may be a job to take, or the group's mode has changed
	changed  cond.Signal   // a batch has finished
	failing  atomic.Bool   // the last commit failed

	mu      sync.Mutex
	queue   queue
	workers int
}

func (c *committer) init(group *core) {
	_, c.overlaps = group.store.(storage.Overlapping)
	c.group, c.more = group, make(chan struct{}, 1)
}

// enqueue is called with the lock held.
func (c *committer) enqueue(j *job) {
	switch c.queue.add(j); {
	case !c.mayBegin(): // the worker of a batch in flight will come back for it
	case c.workers > len(c.queue.inFlight):
		c.nudge()
	default:
		c.workers++
		go c.work()
	}
}

// mayBegin reports whether a commit may begin now. It is called with the lock held.
func (c *committer) mayBegin() bool {
	inFlight := len(c.queue.inFlight)
	return inFlight == 0 || inFlight == 1 && c.overlaps && c.queue.ready >= crowd
}

func (c *committer) nudge() {
	select {
	case c.more <- struct{}{}:
	default:
	}
}

// submit adds a transaction to its key's chain, and has done told the outcome.
// It reports whether the key has so much uncommitted that it should wait.
func (c *committer) submit(ch *chain, tx *transaction, done func(error)) (full bool) {
	c.mu.Lock()
	if err := ch.err(); err != nil {
		c.mu.Unlock()
		done(err)
		return false
	}
	defer c.mu.Unlock()
	if ch.open == nil {
		ch.open = &job{chain: ch, write: storage.Write{Address: tx.write.Address}}
		ch.last = ch.open
		c.enqueue(ch.open)
	}
	j := ch.open
	j.size -= len(j.write.State)
	merge(&j.write, &tx.write)
	j.messages++
	j.size += len(j.write.State) + tx.size + rowSize
	j.recipients = append(j.recipients, tx.recipients...)
	j.waiters = append(j.waiters, done)
	for _, answer := range tx.write.Answers {
		if ch.answers == nil {
			ch.answers = map[string]storage.Answer{}
		}
		ch.answers[answer.IdempotencyKey] = answer
	}
	return j.size >= maxBatch
}

// after calls done once nothing of a chain is in flight.
func (c *committer) after(ch *chain, done func(error)) {
	c.mu.Lock()
	last := ch.last
	if last != nil {
		last.waiters = append(last.waiters, done)
	}
	c.mu.Unlock()
	if last == nil {
		done(nil)
	}
}

// settle waits until nothing of a chain is in flight.
func (c *committer) settle(ctx context.Context, ch *chain) error {
	c.mu.Lock()
	quiet := ch.last == nil
	c.mu.Unlock()
	if quiet {
		return nil
	}
	settled := make(chan struct{})
	c.after(ch, func(error) { close(settled) })
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// uncommitted returns an answer that a chain has yet to commit, or nil.
func (c *committer) uncommitted(ch *chain, idempotencyKey string) *storage.Answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answer, ok := ch.answers[idempotencyKey]; ok {
		return &answer
	}
	return nil
}

// do commits a caller's job. If ctx ends while the job is still in the queue, it is withdrawn.
func (c *committer) do(ctx context.Context, j *job) error {
	outcome := make(chan error, 1)
	j.size, j.messages = j.size+rowSize, 1
	j.waiters = append(j.waiters, c.group.traceCommit(ctx, func(err error) { outcome <- err }))
	c.mu.Lock()
	c.enqueue(j)
	c.mu.Unlock()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if j.taken {
		return fmt.Errorf("%w: %w", ErrUnknown, ctx.Err())
	}
	j.err, j.add, j.size = ctx.Err(), nil, 0
	return j.err
}

// flush waits for all that has been submitted so far.
func (c *committer) flush(ctx context.Context) error {
	c.mu.Lock()
	submitted := c.queue.added
	c.mu.Unlock()
	err := c.changed.Until(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.queue.hasFinished(submitted)
	})
	if err != nil {
		return fmt.Errorf("a commit has not finished: %w", err)
	}
	return nil
}

func (c *committer) work() {
	for {
		switch jobs, stay := c.take(); {
		case len(jobs) > 0:
			c.run(jobs)
			c.yield()
		case stay:
			<-c.more
		default:
			c.nudge() // so that the other worker ends too
			return
		}
	}
}

// yield lets those who were just answered run, and so share the next commit. It
// goes on only while asks keep arriving, so it never waits for one.
func (c *committer) yield() {
	const most = 8
	for range most {
		before := c.group.arrivals.Load()
		if runtime.Gosched(); c.group.arrivals.Load() == before {
			return
		}
	}
}

// take returns the worker's next batch. If there is none, it says whether the worker is to wait for one.
func (c *committer) take() (jobs []*job, stay bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mayBegin() {
		jobs = c.queue.take()
	}
	if stay = len(jobs) > 0 || c.group.is(running); !stay {
		c.workers--
	}
	return jobs, stay
}

// run commits a batch, less the jobs that are void or withdrawn, and acts on the outcomes.
func (c *committer) run(jobs []*job) {
	countIncoming(jobs, 1)
	c.commit(slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.err != nil }))
	c.finish(jobs)
}

// commit gives each job its outcome. A batch that the store refuses is halved
// until the job at fault is alone, so that it fails no other.
func (c *committer) commit(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	began := time.Now()
	batch := &storage.Batch{Group: c.group.name, Origin: c.group.origin.Load(), Now: began.UnixMicro()}
	var writers []*job
	messages := 0
	for _, j := range jobs {
		messages += j.messages
		if j.chain == nil {
			j.add(batch)
		} else {
			batch.Writes, writers = append(batch.Writes, &j.write), append(writers, j)
		}
	}
	conflicts, err := c.callStore(batch)
	c.group.measure(messages, phases.Outcome{Took: time.Since(began), Err: err})
	if errors.Is(err, ErrRefused) && len(jobs) > 1 {
		c.commit(jobs[:len(jobs)/2])
		c.commit(jobs[len(jobs)/2:])
		return
	}
	if wasFailing := c.failing.Swap(err != nil); err != nil && !wasFailing {
		c.group.report(fmt.Errorf("commit: %w", err))
	}
	for _, j := range jobs {
		j.err = j.outcome(err)
	}
	for _, i := range conflicts {
		writers[i].err = errAgain
	}
}

func (c *committer) callStore(batch *storage.Batch) (conflicts []int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	err = guard.Catch(func() (err error) {
		conflicts, err = c.group.store.Commit(ctx, batch)
		return err
	})
	if err != nil {
		return nil, err
	}
	return conflicts, nil
}

// finish acts on the outcomes. Every recipient is woken before any caller hears,
// so that a caller's next ask comes after the tells that it caused.
func (c *committer) finish(jobs []*job) {
	c.mu.Lock()
	for _, j := range jobs {
		if j.chain != nil {
			j.chain.advance(j)
		}
	}
	c.mu.Unlock()
	for _, j := range jobs {
		c.announce(j)
	}
	countIncoming(jobs, -1)
	for _, j := range jobs {
		for _, done := range j.waiters {
			done(j.err)
		}
	}
	c.mu.Lock()
	c.queue.done(jobs)
	c.mu.Unlock()
	c.changed.Notify()
}

// announce tells the couriers of the messages that a job has stored, or has left stored.
func (c *committer) announce(j *job) {
	unknown := errors.Is(j.err, ErrUnknown)
	if j.err != nil && !unknown {
		if errors.Is(j.err, errAgain) {
			c.group.courier.wake(j.write.Key)
		}
		return
	}
	for _, to := range j.recipients {
		if unknown { // the tell may yet be stored, with no one to say so
			to.group.changeOrigin()
		}
		to.group.courier.announce(to.key)
	}
	for _, reminder := range j.write.Reminders {
		if reminder != nil {
			c.group.courier.sweepBy(reminder.Due)
		}
	}
}
