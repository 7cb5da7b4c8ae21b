package pause_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/phases/scope"
	"github.com/curtain/curtain/runtime"
)

// A client cannot be reopened: its socket, and the task that reads it, last for one run.
type client struct {
	conn net.PacketConn
	runs []context.Context // the context of each Start, recorded only if the slice is not nil
}

func (c *client) Start(ctx context.Context) (err error) {
	if c.runs != nil {
		c.runs = append(c.runs, ctx)
	}
	if c.conn, err = new(net.ListenConfig).ListenPacket(ctx, "udp", "127.0.0.1:0"); err != nil {
		return err
	}
	return scope.Go(ctx, "reader", func(context.Context) error {
		if _, _, err := c.conn.ReadFrom(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	})
}

func (c *client) Stop(context.Context) error { return c.conn.Close() }

func TestEachRunGetsANewClientAndALiveContext(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	c := &client{runs: []context.Context{}}
	rt.Add("client", c)
	check.NoError(t, rt.Start(ctx))
	for i := range 100 {
		old := c.conn
		check.NoError(t, rt.Pause(ctx), rt.Resume(ctx), c.runs[i+1].Err(), c.conn.SetDeadline(time.Time{}))
		if cause := context.Cause(c.runs[i]); !errors.Is(cause, scope.ErrPaused) || old.Close() == nil {
			t.Fatalf("run %d is not over: its context's cause is %v", i, cause)
		}
	}
}

func TestTenThousandCyclesLeaveGoroutinesDescriptorsAndHeapFlat(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	var handled atomic.Int64
	ledger := newCountingActor(&handled)
	rt.Add("client", new(client), runtime.Phase(1))
	rt.Add("ledger", ledger)
	rt.Add("parent", runtime.Hooks{OnStart: func(ctx context.Context) error {
		_, err := actors.Spawn(ctx, "child", func() actors.Actor[int] { return actors.Func[int](ledger.Tell) })
		return err
	}})
	rt.Add("poller", runtime.Func(schedule.Every(time.Hour, pausetest.Sleeps(0))))
	check.NoError(t, rt.Start(ctx))

	cycle := func(n int) (descriptors, heap int) {
		for range n / 2 {
			check.NoError(t, rt.Pause(ctx), ledger.Tell(ctx, 1), rt.Resume(ctx))
			check.NoError(t, rt.Hold(ctx, "background"), ledger.Tell(ctx, 1), rt.Release(ctx, "background"))
		}
		check.NoError(t, rt.Pause(ctx))
		goleak.VerifyNone(t) // a paused runtime has no goroutine at all
		return testenv.OpenDescriptors(), testenv.LiveHeap()
	}
	descriptors, heap := cycle(100)
	descriptorsAfter, heapAfter := cycle(10_000)
	t.Logf("descriptors %d to %d, heap %d to %d bytes", descriptors, descriptorsAfter, heap, heapAfter)
	if descriptorsAfter > descriptors || heapAfter-heap > 64<<10 { // the limit is less than 8 bytes a cycle
		t.Error("the descriptors or the heap grew")
	}
	if err := rt.Close(ctx); err != nil || handled.Load() != 10_100 {
		t.Errorf("Close: %v; %d of 10,100 messages handled", err, handled.Load())
	}
}
