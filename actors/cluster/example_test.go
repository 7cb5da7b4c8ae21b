package cluster_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	protocluster "github.com/asynkron/protoactor-go/cluster"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/runtime"
)

// Deposit is a plain struct, so it travels as JSON.
type Deposit struct {
	Cents int
	Reply actors.Reply[int]
}

type account struct {
	owner   string
	balance int
}

func (a *account) Receive(_ context.Context, d Deposit) error {
	a.balance += d.Cents
	d.Reply.Send(a.balance)
	return nil
}

func (a *account) OnStop(context.Context) error {
	fmt.Println("saved", a.owner, a.balance)
	return nil
}

// solo is a provider for a cluster of one. A real one has etcd.Provider in its place.
type solo struct{ protocluster.ClusterProvider }

func (solo) StartMember(c *protocluster.Cluster) error {
	host, port, err := c.ActorSystem.GetHostPort()
	c.MemberList.UpdateClusterTopology(protocluster.Members{{Id: "solo", Host: host, Port: int32(port)}})
	return err
}

func (solo) Shutdown(bool) error { return nil }

func Example() {
	ctx := context.Background()
	node := cluster.New("bank", func(context.Context) (protocluster.ClusterProvider, error) {
		return solo{}, nil
	})
	accounts := cluster.NewGroup(node, "account", func(owner string) actors.Actor[Deposit] {
		return &account{owner: owner}
	})
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	rt.Add("cluster", node)
	if err := rt.Start(ctx); err != nil {
		log.Fatal(err)
	}

	ada := accounts.Ref("ada")
	if err := ada.Tell(ctx, Deposit{Cents: 100}); err != nil {
		log.Fatal(err)
	}
	balance, err := cluster.Ask(ctx, ada, func(reply actors.Reply[int]) Deposit {
		return Deposit{Cents: 20, Reply: reply}
	})
	fmt.Println(balance, err)

	fmt.Println(rt.Close(ctx))
	// Output:
	// 120 <nil>
	// saved ada 120
	// <nil>
}
