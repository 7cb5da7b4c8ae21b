package mesh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A world is a network, a provider and a store, each of which takes a random
// time over everything. It runs in a synctest bubble.
type world struct {
	t    *testing.T
	work sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	nodes   map[string]*node // the listed ones
	lines   map[string]chan struct{}
	holders map[string]*node
	saved   map[string]int
	joined  int
	sent    atomic.Int64 // frames
}

func newWorld(t *testing.T, seed uint64) *world {
	return &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)),
		nodes: map[string]*node{}, lines: map[string]chan struct{}{}, holders: map[string]*node{}, saved: map[string]int{},
	}
}

func (w *world) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *world) dawdle(ms int) { time.Sleep(time.Duration(w.intN(ms*1000)) * time.Microsecond) }

// inOrder runs a step after a delay, and after the line's earlier steps. It needs the lock.
func (w *world) inOrder(line string, step func()) {
	earlier, done := w.lines[line], make(chan struct{})
	w.lines[line] = done
	w.work.Go(func() {
		defer close(done)
		if w.dawdle(5); earlier != nil {
			<-earlier
		}
		step()
	})
}

func (w *world) relist(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	list := map[string]string{}
	for name := range w.nodes {
		list[name] = name
	}
	for name, n := range w.nodes {
		w.inOrder("provider to "+name, func() { n.Members(list) })
	}
}

type node struct {
	*Mesh
	world *world
	name  string
	dead  atomic.Bool

	keys   sync.Mutex
	actors map[string]*counter
}

func (w *world) join() *node {
	n := &node{world: w, actors: map[string]*counter{}}
	n.Mesh = New(w.t.Context(), Config{
		Hosts: map[string]Host{"counter": n}, Valid: func() bool { return !n.dead.Load() }, Evicted: func() {},
	})
	w.relist(func() {
		w.joined++
		n.name = fmt.Sprint("node", w.joined, "-", w.random.Uint32())
		w.nodes[n.name] = n
	})
	w.bounded(func(ctx context.Context) error { return n.Join(ctx, n) })
	return n
}

func (w *world) bounded(step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	defer cancel()
	if err := step(ctx); err != nil {
		w.t.Error(err)
	}
}

func (n *node) leave() {
	n.world.bounded(n.Settle)
	n.world.bounded(n.HandOver)
	n.world.bounded(n.Finish)
	n.world.bounded(n.Depart)
	n.vanish(0)
}

// vanish ends a node as a kill does. Its peers notice the break before the provider does.
func (n *node) vanish(unnoticed time.Duration) {
	n.dead.Store(true)
	n.Close()
	w := n.world
	w.mu.Lock()
	for name, peer := range w.nodes {
		w.inOrder(n.name+" to "+name, func() { peer.Broken(n.name, errors.New("connection reset")) })
	}
	w.mu.Unlock()
	time.Sleep(unnoticed)
	w.relist(func() { delete(w.nodes, n.name) })
}

func (n *node) Address() string { return n.name }

func (n *node) Send(address string, frame []byte) {
	w := n.world
	w.sent.Add(1)
	frame = slices.Clone(frame)
	w.mu.Lock()
	defer w.mu.Unlock()
	to := w.nodes[address]
	w.inOrder(n.name+" to "+address, func() {
		if to == nil || to.dead.Load() {
			n.Broken(address, errors.New("connection refused"))
		} else {
			to.Receive(frame)
		}
	})
}

// add has a key count, and tell another to, and so on for some hops.
func (n *node) add(key string, hops int, ask bool) (count int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for !n.dead.Load() && ctx.Err() == nil {
		answer, err := n.Call(ctx, Message{Kind: "counter", Key: key, Body: []byte{byte(hops)}}, ask)
		if !errors.Is(err, ErrNotHandled) {
			count, _ = strconv.Atoi(string(answer.Body))
			return count, err
		}
		time.Sleep(3 * time.Millisecond)
	}
	return 0, ErrNotHandled
}

type counter struct {
	mail chan func(count int)
	done chan struct{}
}

const keys = 12

func (n *node) Post(_ context.Context, m Message, ask bool) (func() (Message, error), error) {
	n.keys.Lock()
	defer n.keys.Unlock()
	c := n.actors[m.Key]
	if c == nil {
		c = &counter{mail: make(chan func(int), 1000), done: make(chan struct{})}
		n.actors[m.Key] = c
		n.world.work.Go(func() { n.run(m.Key, c) })
	}
	counted := make(chan int, 1)
	c.mail <- func(count int) {
		if counted <- count; m.Body[0] > 0 {
			if _, err := n.add(strconv.Itoa(n.world.intN(keys)), int(m.Body[0])-1, false); err != nil && !n.dead.Load() && !errors.Is(err, ErrUnknown) {
				n.world.t.Errorf("%s on %s could not tell: %v", m.Key, n.name, err)
			}
		}
	}
	return func() (Message, error) {
		if !ask {
			return Message{}, nil
		}
		select {
		case count := <-counted:
			return Message{Body: []byte(strconv.Itoa(count))}, nil
		case <-n.ctx.Done():
			return Message{}, ErrUnknown
		}
	}, nil
}

func (n *node) run(key string, c *counter) {
	defer close(c.done)
	w := n.world
	if n.Acquire(n.ctx, "counter", key) != nil || n.dead.Load() {
		return
	}
	w.mu.Lock()
	if other := w.holders[key]; other != nil && !other.dead.Load() {
		w.t.Errorf("%s loaded %s before %s had saved it", n.name, key, other.name)
	}
	w.holders[key] = n
	count := w.saved[key]
	w.mu.Unlock()
	for open := true; open; {
		var handle func(int)
		select {
		case handle, open = <-c.mail:
		case <-n.ctx.Done():
			return
		}
		if open {
			count++
			handle(count)
		}
	}
	w.dawdle(40)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !n.dead.Load() {
		w.saved[key], w.holders[key] = count, nil
	}
}

func (n *node) Keys() []string {
	n.keys.Lock()
	defer n.keys.Unlock()
	return slices.Collect(maps.Keys(n.actors))
}

func (n *node) Evict(_ context.Context, key string) {
	n.keys.Lock()
	c := n.actors[key]
	n.keys.Unlock()
	if c != nil {
		close(c.mail)
		<-c.done
		n.keys.Lock()
		defer n.keys.Unlock()
		delete(n.actors, key)
	}
}
