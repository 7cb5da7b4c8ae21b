//go:build !race

package actors_test

import (
	"context"
	goruntime "runtime"
	"strconv"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// The race detector allocates, and makes pools forget, so these tests run without it.

// A numberQuestion is a message that is answered with its own number.
type numberQuestion struct {
	n     int
	reply actors.Reply[int]
}

// newEchoer produces an actor that answers each numberQuestion.
func newEchoer() actors.Actor[numberQuestion] {
	return actors.Func[numberQuestion](func(_ context.Context, m numberQuestion) error {
		m.reply.Send(m.n)
		return nil
	})
}

// startOnRealTime starts the components in a runtime that closes with the test, and returns a context to spawn from.
func startOnRealTime(t *testing.T, components ...runtime.Component) (owner context.Context) {
	t.Helper()
	rt := newSilentRuntime()
	rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error { owner = ctx; return nil }})
	for i, c := range components {
		rt.Add(strconv.Itoa(i), c)
	}
	check.NoError(t, rt.Start(t.Context()))
	t.Cleanup(func() { check.NoError(t, rt.Close(t.Context())) })
	return owner
}

func TestTellAndAskAllocateNothing(t *testing.T) {
	single, pool := actors.New(newEchoer), actors.NewPool(4, actors.RoundRobin[numberQuestion](), newEchoer)
	full := actors.New(newEchoer, actors.Capacity(1))
	group := actors.NewGroup(func(int) actors.Actor[numberQuestion] { return newEchoer() })
	timed := actors.New(newEchoer, actors.AskTimeout(time.Minute))
	startOnRealTime(t, single, pool, full, group, timed)
	ctx := t.Context()
	// A key's Ref is looked up for each send, as that must not allocate either.
	for name, find := range map[string]func() *actors.Ref[numberQuestion]{
		"an actor":                    func() *actors.Ref[numberQuestion] { return single },
		"a pool":                      func() *actors.Ref[numberQuestion] { return pool },
		"a full mailbox":              func() *actors.Ref[numberQuestion] { return full },
		"an actor with an AskTimeout": func() *actors.Ref[numberQuestion] { return timed },
		"a live key":                  func() *actors.Ref[numberQuestion] { return group.Ref(123456) },
	} {
		n := 0
		allocs := testing.AllocsPerRun(10_000, func() {
			n++
			err := find().Tell(ctx, numberQuestion{n: n})
			got, askErr := actors.Ask(ctx, find(), func(r actors.Reply[int]) numberQuestion { return numberQuestion{n, r} })
			if err != nil || askErr != nil || got != n {
				t.Fatalf("%s: got %d, %v, %v; want %d", name, got, err, askErr, n)
			}
		})
		if allocs != 0 {
			t.Errorf("a tell and an ask to %s allocate %v times", name, allocs)
		}
	}
}

func TestAnAskBetweenActorsAllocatesNothing(t *testing.T) {
	back := actors.New(newEchoer)
	front := actors.New(handler(func(ctx context.Context, m numberQuestion) error {
		n, err := actors.Ask(ctx, back, func(r actors.Reply[int]) numberQuestion { return numberQuestion{m.n, r} })
		m.reply.Send(n)
		return err
	}))
	startOnRealTime(t, back, front)
	equal(t, testing.AllocsPerRun(10_000, func() {
		_, err := actors.Ask(t.Context(), front, func(r actors.Reply[int]) numberQuestion { return numberQuestion{1, r} })
		equal(t, err, nil)
	}), 0)
}

func TestAnAskWithAContextDerivedFromAnActorsAllocatesNothing(t *testing.T) {
	back, front := actors.New(newEchoer), actors.New(jobRunner)
	startOnRealTime(t, back, front)
	check.NoError(t, ask(t.Context(), front, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		equal(t, testing.AllocsPerRun(10_000, func() {
			_, err := actors.Ask(ctx, back, func(r actors.Reply[int]) numberQuestion { return numberQuestion{1, r} })
			equal(t, err, nil)
		}), 0)
		return nil
	}))
}

// heapInUse returns the bytes on the heap after a collection.
func heapInUse() int {
	var m goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestAnIdleActorIsSmallEvenAfterABurst(t *testing.T) {
	const n, burst, limit = 2000, 1000, 600
	owner, refs := startOnRealTime(t), make([]*actors.Ref[numberQuestion], n)
	before := heapInUse()
	for i := range refs {
		var err error
		refs[i], err = actors.Spawn(owner, strconv.Itoa(i), newEchoer)
		check.NoError(t, err)
	}
	if each := (heapInUse() - before) / n; each > limit {
		t.Errorf("an idle actor takes %d bytes, want at most %d", each, limit)
	}
	for _, ref := range refs {
		for range burst {
			_ = ref.Tell(owner, numberQuestion{}) // If a tell failed, the ask below would fail too.
		}
		if _, err := actors.Ask(owner, ref, func(r actors.Reply[int]) numberQuestion { return numberQuestion{reply: r} }); err != nil {
			t.Fatal(err)
		}
	}
	if each := (heapInUse() - before) / n; each > 2*limit {
		t.Errorf("after a burst of %d an actor keeps %d bytes, want at most %d", burst, each, 2*limit)
	}
	goruntime.KeepAlive(refs)
}
