package main

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/curtain/curtain/actors"
)

const (
	batchSize = 500
	batchWait = 200 * time.Millisecond
)

type store interface {
	io.StringWriter
	Sync() error
}

type writerMessage interface{ forWriter() }

type (
	result struct {
		record
		line string
	}
	timeUp struct{}
)

func (result) forWriter() {}
func (timeUp) forWriter() {}

// A writer writes results in batches, and commits the offset after each batch.
type writer struct {
	queue queue
	out   store
	batch []result

	offset  int64           // every record before this offset has been written
	written map[int64]int64 // the start and end of each later record that is written, as workers finish in any order
}

func (w *writer) OnStart(context.Context) (err error) {
	w.written = map[int64]int64{}
	w.offset, err = w.queue.committed()
	return err
}

func (w *writer) Receive(ctx context.Context, msg writerMessage) error {
	if r, ok := msg.(result); ok {
		w.batch = append(w.batch, r)
		if len(w.batch) == 1 {
			return actors.After[writerMessage](ctx, "flush", batchWait, timeUp{})
		} else if len(w.batch) < batchSize {
			return nil
		}
	}
	if err := w.flush(); err != nil {
		panic(err) // an error would fail only this message, and a panic fails the writer
	}
	return nil
}

// OnStop runs when the workers have finished.
func (w *writer) OnStop(ctx context.Context) error {
	if actors.Failure(ctx) != nil {
		return nil
	}
	return w.flush()
}

func (w *writer) flush() error {
	if len(w.batch) == 0 {
		return nil
	}
	var text strings.Builder
	for _, r := range w.batch {
		text.WriteString(r.line)
		w.written[r.offset] = r.next
	}
	w.batch = w.batch[:0]
	if _, err := w.out.WriteString(text.String()); err != nil {
		return err
	}
	if err := w.out.Sync(); err != nil {
		return err
	}
	for next, ok := w.written[w.offset]; ok; next, ok = w.written[w.offset] {
		delete(w.written, w.offset)
		w.offset = next
	}
	return w.queue.commit(w.offset)
}
