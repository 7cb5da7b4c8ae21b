package cluster_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
)

// selfSigned returns a configuration with a certificate for loopback, which is its own authority.
func selfSigned(t *testing.T) *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
}

func TestMistakesFailInitSoThatNothingListens(t *testing.T) {
	good := selfSigned(t)
	with := func(opts ...cluster.Option) *cluster.Node {
		return cluster.New("test", provider("never dialled"), opts...)
	}
	declaring := func(declare func(*cluster.Node)) *cluster.Node {
		node := with()
		declare(node)
		return node
	}
	produce := func(int) actors.Actor[int] { return nil }
	for want, node := range map[string]*cluster.Node{
		`":7000", beyond loopback`:          with(cluster.Listen(":7000")),
		`"0.0.0.0:7000", beyond loopback`:   with(cluster.Listen("0.0.0.0:7000")),
		`"192.0.2.1:7000", beyond loopback`: with(cluster.Listen("192.0.2.1:7000")),
		"needs Advertise":                   with(cluster.Listen(":7000"), cluster.MutualTLS(good)),
		"a port of its own":                 with(cluster.Advertise("127.0.0.1:7000")),
		"a host and a port":                 with(cluster.Advertise("127.0.0.1")),
		"missing port":                      with(cluster.Listen("127.0.0.1")),
		"needs a certificate":               with(cluster.MutualTLS(nil)),
		"needs RootCAs":                     with(cluster.MutualTLS(&tls.Config{Certificates: good.Certificates})),
		"InsecureSkipVerify":                with(cluster.MutualTLS(&tls.Config{Certificates: good.Certificates, RootCAs: good.RootCAs, InsecureSkipVerify: true})),
		"option is nil":                     with(nil),
		"Errors is nil":                     with(cluster.Errors(nil)),
		"GRPCLogger is nil":                 with(cluster.GRPCLogger(nil)),
		"provider is nil":                   cluster.New("test", nil),
		"cluster's name":                    cluster.New("a/b", provider("never dialled")),
		"group's name":                      declaring(func(n *cluster.Node) { cluster.NewGroup(n, "", produce) }),
		"produces the actors":               declaring(func(n *cluster.Node) { cluster.NewGroup[int, int](n, "g", nil) }),
		"field secret":                      declaring(func(n *cluster.Node) { cluster.Remote[int, struct{ secret int }](n, "g") }),
		"another of that name": declaring(func(n *cluster.Node) {
			cluster.NewGroup(n, "g", produce)
			cluster.NewGroup(n, "g", produce)
		}),
	} {
		rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
		rt.Add("init alone", runtime.Resource(node.Init, node.Destroy))
		if err := errors.Join(rt.Start(t.Context()), rt.Close(t.Context())); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func dial(t *testing.T, address string, security credentials.TransportCredentials) remote.RemotingClient {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return remote.NewRemotingClient(conn)
}

// greet opens a stream as a node would.
func greet(ctx context.Context, client remote.RemotingClient) (remote.Remoting_ReceiveClient, error) {
	stream, err := client.Receive(ctx)
	if err == nil {
		err = stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_ConnectRequest{ConnectRequest: &remote.ConnectRequest{
			ConnectionType: &remote.ConnectRequest_ServerConnection{ServerConnection: &remote.ServerConnection{Address: "the test"}},
		}}})
	}
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func TestOnlyAClientWithATrustedCertificateIsLetIn(t *testing.T) {
	b := newBench(t)
	trusted, address := selfSigned(t), testenv.FreeAddrs(t, 1)[0]
	b.host("node", cluster.MutualTLS(trusted), cluster.Listen(address))
	b.keysOn(b.client(cluster.MutualTLS(trusted)), "node", 1)
	_, err := greet(t.Context(), dial(t, address, credentials.NewTLS(trusted)))
	must(t, err)
	for name, security := range map[string]credentials.TransportCredentials{
		"no TLS":          insecure.NewCredentials(),
		"no certificate":  credentials.NewTLS(&tls.Config{RootCAs: trusted.RootCAs}),
		"another's trust": credentials.NewTLS(&tls.Config{RootCAs: trusted.RootCAs, Certificates: selfSigned(t).Certificates}),
	} {
		if _, err := greet(t.Context(), dial(t, address, security)); err == nil {
			t.Errorf("a client with %s was let in", name)
		}
	}
}

func TestNoCallOrMalformedMessageHarmsANode(t *testing.T) {
	b := newBench(t)
	address := testenv.FreeAddrs(t, 1)[0]
	b.host("node", cluster.Listen(address))
	peer := dial(t, address, insecure.NewCredentials())
	_, listing := peer.ListProcesses(t.Context(), &remote.ListProcessesRequest{})
	_, diagnosing := peer.GetProcessDiagnostics(t.Context(), &remote.GetProcessDiagnosticsRequest{})
	if status.Code(listing) != codes.Unimplemented || status.Code(diagnosing) != codes.Unimplemented {
		t.Errorf("got %v and %v", listing, diagnosing)
	}

	batch := func(target string, m proto.Message, e *remote.MessageEnvelope) *remote.RemoteMessage {
		var err error
		e.MessageData, err = proto.Marshal(m)
		must(t, err)
		return &remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: &remote.MessageBatch{
			TypeNames: []string{string(proto.MessageName(m))}, Targets: []string{target}, Envelopes: []*remote.MessageEnvelope{e},
		}}}
	}
	noise := wrapperspb.Bytes([]byte{4, 2, 1, 0xff, 0xff, 99})
	for name, message := range map[string]*remote.RemoteMessage{
		"nothing":               {},
		"a target out of range": batch("curtain", noise, &remote.MessageEnvelope{Target: 9}),
		"a sender out of range": batch("curtain", noise, &remote.MessageEnvelope{Sender: -3}),
		"a type out of range":   batch("curtain", noise, &remote.MessageEnvelope{TypeId: 9}),
		"another serializer":    batch("curtain", noise, &remote.MessageEnvelope{SerializerId: 1}),
		"a spawn":               batch("activator", &remote.ActorPidRequest{Kind: "unknown"}, &remote.MessageEnvelope{}),
		"a stop":                batch("EndpointSupervisor", &actor.Stop{}, &remote.MessageEnvelope{}),
		"a death of nobody":     batch("curtain", &actor.Terminated{}, &remote.MessageEnvelope{}),
	} {
		stream, err := greet(t.Context(), peer)
		must(t, err)
		must(t, stream.Send(batch("curtain", noise, &remote.MessageEnvelope{}))) // a bad frame in a good batch is dropped
		must(t, stream.Send(message))
		if _, err := stream.Recv(); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: got %v", name, err)
		}
	}
	b.keysOn(b.client(), "node", 1)
}

type grpcLog struct {
	grpclog.LoggerV2
	heard atomic.Bool
}

func (l *grpcLog) Warning(...any) { l.heard.Store(true) }

func TestGRPCsLoggerIsNotLeftSilenced(t *testing.T) {
	logger := &grpcLog{LoggerV2: grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)}
	newBench(t).host("node", cluster.GRPCLogger(logger))
	if grpclog.Warning("hello"); !logger.heard.Load() {
		t.Error("the logger was not put back")
	}
}
