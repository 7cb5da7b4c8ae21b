package soak

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"net/http"
	goruntime "runtime"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

var soak = flag.Duration("soak", 0, "go on for at least this long")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type job struct {
	crash bool
	reply actors.Reply[int]
}

// A worker has a timer, a task and a watched child, so that a restart has one of each to release.
type worker struct{}

func newWorker() actors.Actor[job] { return worker{} }

func (worker) OnStart(ctx context.Context) error {
	child, err := actors.Spawn(ctx, "child", func() actors.Actor[job] { return actors.Func[job](worker{}.Receive) })
	if err != nil {
		return err
	}
	child.PID() // registers the child with Proto.Actor, so that a leak there shows too
	return errors.Join(
		actors.Watch(ctx, child, func(error) job { return job{} }),
		actors.Every(ctx, "tick", time.Second, job{}),
		scope.Go(ctx, "wait", untilCancelled))
}

func (worker) Receive(_ context.Context, j job) error {
	if j.crash {
		panic("the job asked for a crash")
	}
	j.reply.Send(1)
	return nil
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func ask(ctx context.Context, to *actors.Ref[job]) error {
	_, err := actors.Ask(ctx, to, func(r actors.Reply[int]) job { return job{reply: r} })
	return err
}

type usage struct{ heap, goroutines, descriptors int }

func measure() usage {
	return usage{testenv.LiveHeap(), goruntime.NumGoroutine(), testenv.OpenDescriptors()}
}

func TestNothingGrows(t *testing.T) {
	ctx := t.Context()
	var owner context.Context
	ledger := actors.New(newWorker)
	pool := actors.NewPool(4, actors.ByLoad[job](), newWorker)
	group := actors.NewGroup(func(int) actors.Actor[job] { return worker{} }, actors.IdleTimeout(time.Millisecond))
	server := httpserver.New(&http.Server{Addr: "127.0.0.1:0", ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := ask(r.Context(), pool); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}, httpserver.Pauseable())

	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	rt.Observe(func(phases.Event) {})
	rt.Add("ledger", ledger)
	rt.Add("pool", pool)
	rt.Add("group", group)
	rt.Add("poller", runtime.Func(untilCancelled), runtime.Phase(1))
	rt.Add("owner", runtime.Hooks{OnStart: func(ctx context.Context) error { owner = ctx; return nil }})
	rt.Add("api", server)
	if err := rt.Start(ctx); err != nil {
		t.Fatal(err)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	get := func() error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server.Addr().String(), nil)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if len(body) > 0 {
			err = errors.New(string(body))
		}
		return errors.Join(err, response.Body.Close())
	}
	round := func(i int) {
		name := strconv.Itoa(i)
		child, err := actors.Spawn(owner, name, newWorker)
		err = errors.Join(err, ask(ctx, child), child.Stop(ctx), ask(ctx, group.Ref(i)),
			ledger.Tell(ctx, job{crash: true}), ask(ctx, ledger),
			rt.Attach(ctx, name, actors.New(newWorker), runtime.Phase(phases.Phase(i))), rt.Remove(ctx, name),
			rt.Hold(ctx, name), rt.Release(ctx, name), rt.Restart(ctx), get())
		if i%10 == 0 {
			err = errors.Join(err, rt.Stop(ctx), rt.StartAll(ctx))
		}
		if err != nil {
			t.Fatalf("round %d: %v", i, err)
		}
	}
	// Each measure follows a round that has stopped and started everything.
	i := 0
	for ; i <= 200; i++ {
		round(i)
	}
	before, began := measure(), time.Now()
	for ; i <= 1200 || time.Since(began) < *soak || i%10 != 1; i++ {
		round(i)
	}
	after := measure()
	t.Logf("%d rounds in %v: from %+v to %+v", i, time.Since(began).Round(time.Second), before, after)
	if after.heap > before.heap+256<<10 || after.goroutines > before.goroutines+8 || after.descriptors > before.descriptors+2 {
		t.Errorf("grew from %+v to %+v", before, after)
	}
	if err := rt.Close(ctx); err != nil {
		t.Error(err)
	}
}
