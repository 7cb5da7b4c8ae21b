package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"

	"github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	protoetcd "github.com/asynkron/protoactor-go/cluster/clusterproviders/etcd"
	"github.com/asynkron/protoactor-go/cluster/identitylookup/disthash"
	"github.com/asynkron/protoactor-go/remote"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/runtime"
)

// Every actor answers a number with the next.
type (
	number    = *wrapperspb.Int64Value
	increment struct {
		Value int64
		Reply actors.Reply[int64]
	}
)

type curtainNode struct {
	*runtime.Runtime
	protobuf *cluster.Group[string, number]
	structs  *cluster.Group[string, increment]
}

// startCurtain starts a node that calls both groups, and that also hosts them if hosts is true.
func startCurtain(ctx context.Context, endpoint string, hosts bool) (*curtainNode, error) {
	node := cluster.New("curtain", etcd.Provider(clientv3.Config{Endpoints: []string{endpoint}}))
	if hosts {
		cluster.NewGroup(node, "protobuf", func(string) actors.Actor[number] {
			return actors.Func[number](func(ctx context.Context, n number) error {
				return actors.Respond(ctx, wrapperspb.Int64(n.Value+1))
			})
		})
		cluster.NewGroup(node, "structs", func(string) actors.Actor[increment] {
			return actors.Func[increment](func(_ context.Context, n increment) error {
				n.Reply.Send(n.Value + 1)
				return nil
			})
		})
	}
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	n := &curtainNode{
		runtime.New(runtime.WithLogger(warnings)),
		cluster.Remote[string, number](node, "protobuf"), cluster.Remote[string, increment](node, "structs"),
	}
	n.Add("cluster", node)
	return n, n.Start(ctx)
}

// newProtoCluster returns a node of Proto.Cluster with its default settings, except that
// it logs nothing.
func newProtoCluster(endpoint string, opts ...protocluster.ConfigOption) (*protocluster.Cluster, error) {
	provider, err := protoetcd.NewWithConfig("/plain", clientv3.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return nil, err
	}
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	return protocluster.New(system, protocluster.Configure("plain", provider, disthash.New(), remote.Configure("127.0.0.1", 0), opts...)), nil
}

// serve is the main function of a child.
func serve(role, endpoint string) error {
	if role == "plain" {
		c, err := newProtoCluster(endpoint, protocluster.WithKinds(protocluster.NewKind("protobuf", actor.PropsFromFunc(func(ctx actor.Context) {
			if n, ok := ctx.Message().(number); ok {
				ctx.Respond(wrapperspb.Int64(n.Value + 1))
			}
		}))))
		if err != nil {
			return err
		}
		c.StartMember()
		return answerParent(nil)
	}
	node, err := startCurtain(context.Background(), endpoint, true)
	if err == nil {
		err = answerParent(node)
	}
	if err != nil {
		return err
	}
	return node.Close(context.Background())
}

// answerParent reads a number from each line of input, asks that many keys, and prints the
// process's usage.
func answerParent(node *curtainNode) error {
	fmt.Println("joined")
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		keys, err := strconv.Atoi(lines.Text())
		for key := 0; err == nil && key < keys; key++ {
			_, err = actors.Ask(context.Background(), node.structs.Ref(strconv.Itoa(key)), func(r actors.Reply[int64]) increment { return increment{0, r} })
		}
		if err := errors.Join(err, printUsage()); err != nil {
			return err
		}
	}
	return lines.Err()
}
