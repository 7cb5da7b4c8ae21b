package clustertest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/clustertest"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/runtimetest"
)

func TestALongTTLStretchesEveryTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, stopped := clustertest.New(t.Context(), clustertest.WithTTL(100*time.Minute)), make(chan time.Time, 2)
		node, rt := c.NewNode("a"), runtimetest.New(t)
		cluster.Singleton(node, "leader", runtime.Hooks{OnStop: func(context.Context) error {
			stopped <- time.Now()
			return nil
		}})
		rt.Add("cluster", node)
		if err := rt.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(24*time.Hour + time.Second)

		c.CutOff("a")
		cut := time.Now()
		if doubt := (<-stopped).Sub(cut); doubt != 65*time.Minute-time.Second {
			t.Errorf("the node fell into doubt after %v", doubt)
		}
	})
}
