package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/curtain/curtain/runtime"
)

// A handler is given each item of the feed.
type handler interface {
	handle(it item) error
}

// A registry finds the handlers among the components.
type registry struct {
	runtime.Hooks
	components []runtime.Component
	handlers   []handler
}

// AfterInit comes when every Init is done, even of components that were added later.
func (r *registry) AfterInit(context.Context) error {
	for _, c := range r.components {
		if h, ok := c.(handler); ok {
			r.handlers = append(r.handlers, h)
		}
	}
	return nil
}

func (r *registry) dispatch(it item) (err error) {
	for _, h := range r.handlers {
		err = errors.Join(err, h.handle(it))
	}
	return err
}

// A badge counts the items.
type badge struct {
	runtime.Hooks
	atomic.Int64
}

func (b *badge) handle(item) error {
	b.Add(1)
	return nil
}

// A journal has one line for each item. Its file stays open through a pause.
type journal struct {
	path   string
	file   *os.File
	buffer *bufio.Writer
}

func (j *journal) Init(context.Context) (err error) {
	j.file, err = os.Create(j.path)
	j.buffer = bufio.NewWriter(j.file)
	return err
}

func (*journal) Start(context.Context) error { return nil }

// Stop is called for a pause too: in the background, the OS may kill an app without a word.
func (j *journal) Stop(context.Context) error { return errors.Join(j.buffer.Flush(), j.file.Sync()) }

func (j *journal) Destroy(context.Context) error { return j.file.Close() }

func (j *journal) handle(it item) error {
	_, err := fmt.Fprintln(j.buffer, it.Number)
	return err
}

// verify reads the journal back. The journal must have every item once, in order.
func (j *journal) verify(out io.Writer, published int64) error {
	text, err := os.ReadFile(j.path)
	if err != nil {
		return err
	}
	lines, found := strings.Fields(string(text)), int64(0)
	for _, line := range lines {
		if line == strconv.FormatInt(found+1, 10) {
			found++
		}
	}
	fmt.Fprintf(out, "published %d, journaled %d, lost %d\n", published, len(lines), published-found)
	if found != published || int64(len(lines)) != published {
		return errors.New("the journal does not match the feed")
	}
	return nil
}
