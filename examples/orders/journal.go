package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// A journal is a file with one order on each line. Only the ledger appends to
// it, and what is still in its buffer is lost unless it is closed.
type journal struct {
	path     string
	file     *os.File
	buffer   *bufio.Writer
	closedIn trace.TraceID // the shutdown's trace
}

func (j *journal) open(context.Context) (err error) {
	j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	j.buffer = bufio.NewWriter(j.file)
	return err
}

func (j *journal) append(_ context.Context, o order) error {
	return json.NewEncoder(j.buffer).Encode(o)
}

func (j *journal) close(ctx context.Context) error {
	_, span := otel.Tracer("orders").Start(ctx, "flush and sync")
	defer span.End()
	j.closedIn = span.SpanContext().TraceID()
	return errors.Join(j.buffer.Flush(), j.file.Sync(), j.file.Close())
}

func readJournal(path string) (orders []order, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); lines.More(); {
		var o order
		if err := lines.Decode(&o); err != nil {
			return orders, fmt.Errorf("read %s: %w", path, err)
		}
		orders = append(orders, o)
	}
	return orders, nil
}
