package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/curtain/curtain/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startServer starts a server in memory, and returns a configuration that dials that server.
func startServer(t *testing.T, security *tls.Config, handler Handler) (*Config, *Server) {
	listener := bufconn.Listen(64 << 10)
	config := &Config{Cluster: "test", TLS: security, TTL: 10 * time.Second, Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		return listener.DialContext(ctx)
	}}
	server := Serve(config, listener, handler)
	t.Cleanup(func() { server.Close(t.Context()) })
	return config, server
}

// address is only a name for TLS to check: the configuration's Dial ignores it.
const address = "127.0.0.1:7000"

// startLink returns a link to the server, which runs until the test ends.
func startLink(t *testing.T, config *Config) *Link {
	l := NewLink(t.Context(), address)
	var running sync.WaitGroup
	running.Go(func() { l.Run(config) })
	t.Cleanup(running.Wait)
	return l
}

// echo is a Handler that answers each call with the call's own message.
func echo(_ context.Context, call Call, reply Reply, _ bool) bool {
	reply.Send(Answer{Status: Done, Type: call.Type, Body: call.Body})
	return true
}

// openStream opens a stream to the server, on which a test writes its own batches.
func openStream(t *testing.T, config *Config) stream {
	s, conn, err := config.open(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return s
}

func TestOnlyAClientOfTheClusterWithATrustedCertificateIsLetIn(t *testing.T) {
	trusted := testenv.SelfSigned(t)
	trusted.ClientAuth, trusted.ClientCAs = tls.RequireAndVerifyClientCert, trusted.RootCAs
	config, _ := startServer(t, trusted, echo)
	for _, back := range []string{"", address} {
		if err := config.Reach(t.Context(), address, back); err != nil {
			t.Fatal(err)
		}
	}
	for name, change := range map[string]func(*Config){
		"no TLS":          func(c *Config) { c.TLS = nil },
		"no certificate":  func(c *Config) { c.TLS = &tls.Config{RootCAs: trusted.RootCAs} },
		"another cluster": func(c *Config) { c.Cluster = "other" },
		"an untrusted certificate": func(c *Config) {
			c.TLS = &tls.Config{RootCAs: trusted.RootCAs, Certificates: testenv.SelfSigned(t).Certificates}
		},
	} {
		client := *config
		if change(&client); client.Reach(t.Context(), address, "") == nil {
			t.Errorf("a client with %s was let in", name)
		}
	}
}

func TestAMalformedBatchEndsItsOwnStreamAndNoOther(t *testing.T) {
	config, _ := startServer(t, nil, echo)
	healthy := startLink(t, config)
	good := (&Call{Kind: Ask, Group: "group", Key: "key", Body: []byte("body")}).append(nil, 1)
	for name, batch := range map[string][]byte{
		"a frame cut short":    good[:len(good)-1],
		"an unknown kind":      {1, 99, 0, 0, 0, 0, 0, 0},
		"no kind":              {1, 0, 0, 0, 0, 0, 0, 0},
		"the largest length":   {1, 1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01},
		"a million headers":    {1, 1, 0, 0, 0, 0xc0, 0x84, 0x3d},
		"a batch of over 2MiB": (&Call{Kind: Ask, Body: make([]byte, maxBatch)}).append(nil, 1),
	} {
		s := openStream(t, config)
		_ = s.SendMsg(&batch) // the reason comes with the answer
		err := receive(s, func(*reader) error { return nil })
		if code := status.Code(err); code != codes.InvalidArgument && code != codes.ResourceExhausted {
			t.Errorf("%s: got %v", name, err)
		}
		if answer := healthy.Call(t.Context(), &Call{Kind: Ask}); answer.Status != Done {
			t.Errorf("after %s, another stream got %v", name, answer)
		}
	}
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	f.Add((&Call{Kind: Ask, Group: "g", Key: "k", Token: 1 << 60, Headers: map[string]string{"a": "b"}, Type: "t", Body: []byte{1}}).append(nil, 7))
	f.Add((&Answer{Status: Failed, Type: "error", Body: []byte("{}")}).append(nil, 7))
	f.Fuzz(func(t *testing.T, batch []byte) {
		r := &reader{rest: batch}
		if id, call := r.call(); r.err == nil {
			if idAgain, again := (&reader{rest: call.append(nil, id)}).call(); idAgain != id || !reflect.DeepEqual(again, call) {
				t.Errorf("%+v came back as %+v", call, again)
			}
		}
		r = &reader{rest: batch}
		if id, answer := r.answer(); r.err == nil {
			if idAgain, again := (&reader{rest: answer.append(nil, id)}).answer(); idAgain != id || !reflect.DeepEqual(again, answer) {
				t.Errorf("%+v came back as %+v", answer, again)
			}
		}
	})
}

func TestACallerThatReadsNoAnswersIsHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answered atomic.Int64
		config, _ := startServer(t, nil, func(ctx context.Context, call Call, reply Reply, wait bool) bool {
			answered.Add(int64(len(call.Body)))
			return echo(ctx, call, reply, wait)
		})
		s := openStream(t, config)
		batch := (&Call{Kind: Ask, Body: make([]byte, 1<<20)}).append(nil, 1)
		go func() {
			for i := 0; i < 100 && s.SendMsg(&batch) == nil; i++ {
			}
		}()
		if synctest.Wait(); answered.Load() == 0 || answered.Load() > 3*window {
			t.Errorf("the node has made %d bytes of answers", answered.Load())
		}
	})
}

func TestCallsToANodeThatReadsNothingWaitUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, _ := startServer(t, nil, func(context.Context, Call, Reply, bool) bool { <-t.Context().Done(); return true })
		l, body := startLink(t, config), make([]byte, 1<<20)
		sent := 0
		for range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			if l.Call(ctx, &Call{Kind: Tell, Body: body}).Status == Unknown {
				sent += len(body)
			}
			cancel()
		}
		if sent == 0 || sent > 3*window {
			t.Errorf("%d bytes have been queued", sent)
		}
	})
}

// A pendingAsk is an ask that is never answered. The channel gets the error that the ask fails with.
type pendingAsk chan error

func (f pendingAsk) Fail(err error) bool { f <- err; return true }

func TestAClosingNodeSaysWhichCallsItHasNotTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ask := make(pendingAsk, 1)
		config, server := startServer(t, nil, func(ctx context.Context, call Call, reply Reply, _ bool) bool {
			if call.Kind == Ask {
				reply.Await(ask)
				return true
			}
			<-ctx.Done() // the calls behind this one are not read
			return echo(ctx, call, reply, false)
		})
		l := startLink(t, config)
		var calls sync.WaitGroup
		for _, test := range []struct {
			kind Kind
			want Status
		}{{Ask, Unknown}, {Tell, Done}, {Tell, Later}} {
			calls.Go(func() {
				if answer := l.Call(t.Context(), &Call{Kind: test.kind}); answer.Status != test.want {
					t.Errorf("got %v, want %v", answer, test.want)
				}
			})
			synctest.Wait()
		}
		server.Close(t.Context())
		calls.Wait()
		if err := <-ask; !errors.Is(err, ErrAbandoned) {
			t.Errorf("the ask failed with %v", err)
		}
	})
}
