package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

var errDisk = errors.New("the disk is full")

// A disk takes 10 ms for each batch, and fails the batch whose number is failAt.
type disk struct {
	lines           []string
	batches, failAt int
}

func (d *disk) WriteString(text string) (int, error) {
	time.Sleep(10 * time.Millisecond)
	d.batches++
	if d.batches == d.failAt {
		return 0, errDisk
	}
	d.lines = slices.AppendSeq(d.lines, strings.Lines(text))
	return len(text), nil
}

func (*disk) Sync() error { return nil }

const recordSize = len("0000012\n")

// newQueue writes a queue with that many records. The last record is not a number.
func newQueue(t *testing.T, records int) queue {
	var text strings.Builder
	for n := range records - 1 {
		fmt.Fprintf(&text, "%07d\n", n)
	}
	path := filepath.Join(t.TempDir(), "queue")
	if err := os.WriteFile(path, []byte(text.String()+"rubbish\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return queue(path)
}

// consume runs the consumer for d, closes it, and returns how many records are committed.
func consume(t *testing.T, q queue, out *disk, d time.Duration) (committed int) {
	rt := runtimetest.New(t)
	assemble(rt.Runtime, q, out)
	if err := rt.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	time.Sleep(d)
	err := rt.Close(t.Context())
	offset, readErr := q.committed()
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return int(offset) / recordSize
}

func countDistinct(lines []string) int {
	return len(slices.Compact(slices.Sorted(slices.Values(lines))))
}

func TestStopsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 20_001
		q, out, runs := newQueue(t, records), new(disk), 0
		for ; len(out.lines) < records; runs++ {
			if committed := consume(t, q, out, 15*time.Millisecond); committed != len(out.lines) {
				t.Fatalf("%d records are committed, and %d written", committed, len(out.lines))
			}
		}
		if runs < 3 || len(out.lines) != records || countDistinct(out.lines) != records {
			t.Errorf("%d runs wrote %d lines, %d distinct", runs, len(out.lines), countDistinct(out.lines))
		}
		if !slices.Contains(out.lines, "12: [2 2 3]\n") || !slices.Contains(out.lines, "\"rubbish\": rejected\n") {
			t.Error("the results are wrong")
		}
	})
}

func TestASmallBatchIsCommittedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, rt := newQueue(t, 3), runtimetest.New(t)
		assemble(rt.Runtime, q, new(disk))
		if err := rt.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * batchWait)
		if offset, err := q.committed(); int(offset) != 3*recordSize {
			t.Errorf("the offset is %d, %v", offset, err)
		}
	})
}

func TestNothingIsCommittedBeyondAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 3000
		q, out := newQueue(t, records), &disk{failAt: 2}
		rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
		assemble(rt, q, out)
		if err := rt.Start(context.Background()); err != nil {
			t.Fatal(err)
		}
		<-rt.Done()
		if !errors.Is(rt.Err(), errDisk) {
			t.Fatalf("the runtime closed with %v", rt.Err())
		}
		if committed := consume(t, q, out, time.Minute); committed != records || countDistinct(out.lines) != records {
			t.Errorf("the next run left %d committed and %d written", committed, countDistinct(out.lines))
		}
	})
}
