package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/curtain/curtain/internal/cond"
)

// A Handler takes a call, and sends its answer to reply, now or later. If wait
// is false it must not block: where it would, it returns false and sends nothing.
// ctx bounds the waiting.
type Handler func(ctx context.Context, call Call, reply Reply, wait bool) bool

// A Reply is the way back to a caller.
type Reply interface {
	// Send answers the call. It never blocks.
	Send(Answer)
	// Await names an ask that is to be failed if the caller stops waiting.
	Await(ask Failer)
}

// A Failer is an ask that has yet to be answered.
type Failer interface{ Fail(err error) bool }

// ErrAbandoned fails an ask whose caller no longer waits, or can no longer be answered.
var ErrAbandoned = errors.New("the caller is no longer waiting")

// What one caller can make a node hold, in bytes, besides its mailboxes.
const (
	maxWaiting  = 16 << 20  // in calls that wait for room; further ones are told Busy
	waitingCost = 8 << 10   // of each, besides its body, for its goroutine
	maxUnread   = 128 << 20 // in answers that it has not read; further ones lose their bodies
)

// A Server takes calls from other nodes.
type Server struct {
	config  *Config
	handler Handler
	grpc    *grpc.Server
	closing context.Context
	close   context.CancelFunc
	streams atomic.Int32
	ended   cond.Signal
	tasks   sync.WaitGroup
}

// Serve takes calls on a listener, until Close.
func Serve(config *Config, listener net.Listener, handler Handler) *Server {
	s := &Server{config: config, handler: handler}
	s.closing, s.close = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(
		grpc.Creds(config.credentials()), grpc.ForceServerCodecV2(batchCodec{}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * pingAfter, Timeout: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2}),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.MaxRecvMsgSize(maxBatch), grpc.MaxConcurrentStreams(1),
		grpc.ConnectionTimeout(config.TTL), grpc.WaitForHandlers(true))
	calls := callsStream
	calls.Handler = func(_ any, stream grpc.ServerStream) error { return s.serve(stream) }
	s.grpc.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{calls}}, nil)
	s.tasks.Go(func() { _ = s.grpc.Serve(listener) }) // it ends when the listener is closed
	return s
}

// Close answers what it can, tells each caller that the rest was not handled,
// and waits until they have hung up or ctx ends.
func (s *Server) Close(ctx context.Context) {
	s.close()
	_ = s.ended.Until(ctx, func() bool { return s.streams.Load() == 0 }) // a caller that is frozen is not waited for
	s.grpc.Stop()
	s.tasks.Wait()
}

func (s *Server) serve(stream grpc.ServerStream) error {
	s.streams.Add(1)
	defer s.ended.Notify()
	defer s.streams.Add(-1)
	if err := s.accept(stream); err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	c := &caller{server: s, out: newOutbox(), waiting: semaphore.NewWeighted(maxWaiting), asks: map[uint64]Failer{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	// These two return when the stream ends, which may be only after this function has.
	s.tasks.Go(func() { cancel(receive(stream, func(r *reader) error { return c.takeCalls(ctx, r) })) })
	s.tasks.Go(func() { cancel(c.out.write(ctx, stream, func() bool { return c.crowded.Load() })) })
	select {
	case <-ctx.Done():
	case <-s.closing.Done():
	}
	c.finish()
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return nil
}

// accept sends the header for which a caller waits before its first call.
func (s *Server) accept(stream grpc.ServerStream) error {
	header := func(name string) []string { return metadata.ValueFromIncomingContext(stream.Context(), name) }
	if s.closing.Err() != nil {
		return status.Error(codes.Unavailable, errGoodbye.Error())
	}
	if !slices.Equal(header(clusterHeader), []string{s.config.Cluster}) {
		return status.Errorf(codes.FailedPrecondition, "this is a node of the cluster %q", s.config.Cluster)
	}
	if back := header(callbackHeader); len(back) == 1 && back[0] != "" {
		if err := s.config.Reach(stream.Context(), back[0], ""); err != nil {
			return status.Errorf(codes.FailedPrecondition, "it could not call back: %v", err)
		}
	}
	return stream.SendHeader(metadata.Pairs(clusterHeader, s.config.Cluster))
}

// A caller is the node's end of one stream.
type caller struct {
	server  *Server
	out     *outbox
	crowded atomic.Bool     // the last batch had several calls
	ctx     context.Context // ends when no more calls are taken
	cancel  context.CancelFunc
	taking  sync.Mutex // held while a batch is being taken
	waiting *semaphore.Weighted
	waiters sync.WaitGroup

	mu   sync.Mutex
	asks map[uint64]Failer
}

func (c *caller) takeCalls(ctx context.Context, r *reader) error {
	// A caller that does not read its answers gets no more calls in.
	if err := c.out.awaitRoom(ctx); err != nil {
		return err
	}
	c.taking.Lock()
	defer c.taking.Unlock()
	for first := true; r.more() && c.ctx.Err() == nil; first = false {
		id, call := r.call()
		c.crowded.Store(!first || r.more())
		switch {
		case r.err != nil:
		case call.Kind == abandon:
			c.abandon(id)
		default:
			c.take(call, &reply{c, id})
		}
	}
	return r.err
}

// take gives a call that has to wait a goroutine, so that a hot key holds up no
// other. The wait is short, as the caller sends the call again if it still wants to.
func (c *caller) take(call Call, reply *reply) {
	if c.server.handler(c.ctx, call, reply, false) {
		return
	}
	cost := int64(len(call.Body)) + waitingCost
	if !c.waiting.TryAcquire(cost) {
		reply.Send(Answer{Status: Busy})
		return
	}
	call.Body = slices.Clone(call.Body) // or it would keep its whole batch
	c.waiters.Go(func() {
		defer c.waiting.Release(cost)
		ctx, cancel := context.WithTimeout(c.ctx, c.server.config.TTL/10)
		defer cancel()
		c.server.handler(ctx, call, reply, true)
	})
}

func (c *caller) abandon(id uint64) {
	c.mu.Lock()
	ask := c.asks[id]
	c.mu.Unlock()
	if ask != nil {
		ask.Fail(ErrAbandoned)
	}
}

// finish says goodbye, once every call that was taken has had its answer.
func (c *caller) finish() {
	c.cancel()
	c.taking.Lock()
	c.taking.Unlock() //nolint:staticcheck // it waits for the batch in hand, and no later one is taken
	c.waiters.Wait()

	c.mu.Lock()
	open := c.asks
	c.asks = nil
	for id := range open {
		c.out.add(func(b []byte) []byte { return (&Answer{Status: Unknown}).append(b, id) })
	}
	c.out.add(func(b []byte) []byte { return (&Answer{Status: goodbye}).append(b, 0) })
	c.mu.Unlock()
	for _, ask := range open {
		ask.Fail(ErrAbandoned)
	}
}

type reply struct {
	*caller
	id uint64
}

func (r *reply) Await(ask Failer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asks[r.id] = ask
}

func (r *reply) Send(answer Answer) {
	if r.out.size.Load() > maxUnread {
		answer.Type, answer.Body = "", nil
		if answer.Status == Done {
			answer.Status = Unknown
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.asks != nil { // else the goodbye has gone
		delete(r.asks, r.id)
		r.out.add(func(b []byte) []byte { return answer.append(b, r.id) })
	}
}
