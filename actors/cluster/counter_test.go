package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
)

type message interface{ isMessage() }

type (
	// Add counts, and then tells Next to, if there is one.
	Add struct {
		Next  []string
		Reply actors.Reply[Count]
	}
	// Stall holds its actor up until the file exists, whatever becomes of its context.
	Stall struct {
		Until string
		Busy  bool // it does not sleep, so after a freeze it runs ahead of any timer
		Reply actors.Reply[Count]
	}
	// Count is the answer to both.
	Count struct {
		N    int
		Node string
	}
)

func (Add) isMessage()   {}
func (Stall) isMessage() {}

// A store is a folder that every node shares. It has each key's count, and a
// journal of what was done with it, in the order in which that happened.
type store string

func (s store) path(name string) string { return filepath.Join(string(s), name) }

func (s store) count(key string) int {
	text, _ := os.ReadFile(s.path(key)) // none is zero
	n, _ := strconv.Atoi(string(text))
	return n
}

type entry struct{ event, node string }

func (s store) journal(key string) (entries []entry) {
	text, _ := os.ReadFile(s.path(key + ".journal")) // none is empty
	for line := range strings.Lines(string(text)) {
		event, node, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries = append(entries, entry{event, node})
	}
	return entries
}

type counter struct {
	store     store
	group     *cluster.Group[string, message]
	node, key string
	n         int
}

func counters(node *cluster.Node, name string, s store, opts ...actors.Option) (group *cluster.Group[string, message]) {
	group = cluster.NewGroup(node, "counter", func(key string) actors.Actor[message] {
		return &counter{store: s, group: group, node: name, key: key}
	}, opts...)
	return group.Carries(Add{}, Stall{})
}

func (c *counter) note(event string) error {
	f, err := os.OpenFile(c.store.path(c.key+".journal"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, event, c.node)
	return errors.Join(err, f.Close())
}

func (c *counter) OnStart(context.Context) error {
	defer func() { c.n = c.store.count(c.key) }()
	return c.note("load")
}

// OnStop is slow, and heeds no context, so that a successor that did not wait would show.
func (c *counter) OnStop(context.Context) error {
	time.Sleep(10 * time.Millisecond)
	return errors.Join(os.WriteFile(c.store.path(c.key), []byte(strconv.Itoa(c.n)), 0o600), c.note("save"))
}

func (c *counter) Receive(ctx context.Context, msg message) error {
	// From here on messages go past the instance, as they must not go past the fence.
	return errors.Join(actors.Become(ctx, actors.Func[message](c.handle)), c.handle(ctx, msg))
}

func (c *counter) handle(ctx context.Context, msg message) (err error) {
	switch msg := msg.(type) {
	case Add:
		c.n++
		if err = c.note("add"); len(msg.Next) > 0 {
			err = errors.Join(err, c.group.Ref(msg.Next[0]).Tell(ctx, Add{Next: msg.Next[1:]}))
		}
		if err == nil {
			msg.Reply.Send(Count{c.n, c.node})
		}
	case Stall:
		for err = c.note("stall"); !exists(c.store.path(msg.Until)); {
			if !msg.Busy {
				time.Sleep(5 * time.Millisecond)
			}
		}
		msg.Reply.Send(Count{c.n, c.node})
	}
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
