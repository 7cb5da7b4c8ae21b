package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
)

// A queue is a file of lines that grows, with its committed offset in a file beside it.
type queue string

// A record is one line, and the offsets of its beginning and its end.
type record struct {
	offset, next int64
	text         string
}

// follow delivers each record from the committed offset on, until ctx ends.
func (q queue) follow(ctx context.Context, deliver func(context.Context, record) error) error {
	offset, err := q.committed()
	if err != nil {
		return err
	}
	file, err := os.Open(string(q))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	for reader, line := bufio.NewReader(file), ""; ; {
		more, err := reader.ReadString('\n')
		line += more
		switch {
		case err == nil:
			r := record{offset, offset + int64(len(line)), strings.TrimSpace(line)}
			if err := deliver(ctx, r); err != nil {
				return err
			}
			offset, line = r.next, ""
		case errors.Is(err, io.EOF):
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(100 * time.Millisecond):
			}
		default:
			return err
		}
	}
}

func (q queue) committed() (int64, error) {
	text, err := os.ReadFile(string(q) + ".offset")
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(text), 10, 64)
}

func (q queue) commit(offset int64) error {
	if err := os.WriteFile(string(q)+".next", strconv.AppendInt(nil, offset, 10), 0o644); err != nil {
		return err
	}
	return os.Rename(string(q)+".next", string(q)+".offset")
}
