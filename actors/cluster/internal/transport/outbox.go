package transport

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/internal/cond"
)

// A stream is either end of a gRPC stream.
type stream interface {
	SendMsg(m any) error
	RecvMsg(m any) error
}

// receive calls take with a reader of each batch, until the stream fails.
func receive(s stream, take func(*reader) error) error {
	r := new(reader)
	for {
		if err := s.RecvMsg(&r.rest); err != nil {
			return err
		}
		if err := take(r); err != nil {
			return err
		}
	}
}

// An outbox is the frames that wait to be written to a stream. Adding one never
// blocks, so those who can wait do that first, with awaitRoom.
type outbox struct {
	ready chan struct{}
	size  atomic.Int64
	room  cond.Signal

	mu      sync.Mutex
	full    [][]byte
	filling []byte
}

func newOutbox() *outbox { return &outbox{ready: make(chan struct{}, 1)} }

// add queues the frame that write appends.
func (o *outbox) add(write func([]byte) []byte) {
	o.mu.Lock()
	before := len(o.filling)
	o.filling = write(o.filling)
	o.size.Add(int64(len(o.filling) - before))
	if len(o.filling) >= batchSize {
		o.full, o.filling = append(o.full, o.filling), nil
	}
	o.mu.Unlock()
	if before == 0 {
		select {
		case o.ready <- struct{}{}:
		default:
		}
	}
}

func (o *outbox) hasRoom() bool { return o.size.Load() < window }

func (o *outbox) awaitRoom(ctx context.Context) error {
	if o.hasRoom() {
		return nil
	}
	return o.room.Until(ctx, o.hasRoom)
}

// write sends what is added, until ctx ends or the stream fails. crowded
// reports whether more frames are likely to come at once.
func (o *outbox) write(ctx context.Context, s stream, crowded func() bool) error {
	var batch, spare []byte
	for {
		select {
		case <-o.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if crowded() {
			runtime.Gosched() // those who are about to add a frame get into this batch
		}
		o.mu.Lock()
		full, last := o.full, o.filling
		o.full, o.filling = nil, spare
		o.mu.Unlock()
		for _, batch = range append(full, last) {
			if len(batch) == 0 {
				continue
			}
			if err := s.SendMsg(&batch); err != nil { // it copies the bytes
				return err
			}
			o.size.Add(-int64(len(batch)))
			o.room.Notify()
		}
		spare = last[:0]
	}
}
