//go:build !js

package etcd_test

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
)

func ExampleProvider() {
	config := clientv3.Config{Endpoints: []string{"etcd.internal:2379"}}
	node := cluster.New("shop", etcd.Provider(config, etcd.TTL(10*time.Second)))

	// Nothing is dialled until a runtime starts the node.
	fmt.Println(node.Check(context.Background()))
	// Output: the node is not running
}
