//go:build !wasm

package wallet_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/clustertest"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/examples/tutorial/wallet"
	"github.com/curtain/curtain/runtime/runtimetest"
)

const day = 24 * time.Hour

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, path string) (*runtimetest.Runtime, *wallet.Wallets) {
	store := sqlite.New(path)
	wallets := wallet.New(store)
	wallets.PollEvery(time.Hour) // each poll is a real query, even on fake time
	rt := runtimetest.New(t)
	rt.Add("store", store)
	rt.Add("wallets", wallets)
	must(t, rt.Start(t.Context()))
	return rt, wallets
}

func expectBalance(t *testing.T, wallets *wallet.Wallets, owner string, want int) {
	t.Helper()
	if got, err := wallets.Balance(t.Context(), owner); got != want || err != nil {
		t.Errorf("%s has %d, %v; want %d", owner, got, err, want)
	}
}

func TestABonusExpiresAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "wallets.db")
		rt, wallets := start(t, path)
		must(t, wallets.Ref("ann").Tell(t.Context(), wallet.Grant{Amount: 50, For: 30 * day}))
		expectBalance(t, wallets, "ann", 50)
		must(t, rt.Close(t.Context()))

		_, wallets = start(t, path)
		time.Sleep(29 * day)
		expectBalance(t, wallets, "ann", 50)
		time.Sleep(2 * day)
		expectBalance(t, wallets, "ann", 0)
	})
}

func TestATransferSpendsTheBonusFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, wallets := start(t, filepath.Join(t.TempDir(), "wallets.db"))
		must(t, wallets.Ref("ann").Tell(t.Context(), wallet.Deposit{Amount: 100}))
		must(t, wallets.Ref("ann").Tell(t.Context(), wallet.Grant{Amount: 50, For: day}))

		if _, err := wallets.Pay(t.Context(), "ann", "bob", 151); !errors.Is(err, wallet.ErrOverdrawn) {
			t.Errorf("paying more than the balance returned %v", err)
		}
		_, err := wallets.Pay(t.Context(), "ann", "bob", 30)
		must(t, err)

		time.Sleep(2 * day)
		expectBalance(t, wallets, "ann", 100)
		expectBalance(t, wallets, "bob", 30)
	})
}

func TestNightsInAPauseAreMadeUpByOneRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, wallets := start(t, filepath.Join(t.TempDir(), "wallets.db"))
		var statements strings.Builder
		must(t, rt.Attach(t.Context(), "statements", wallets.Statements(&statements)))
		must(t, wallets.Ref("ann").Tell(t.Context(), wallet.Deposit{Amount: 100}))
		time.Sleep(day)

		must(t, rt.Hold(t.Context(), "maintenance"))
		must(t, wallets.Ref("ann").Tell(t.Context(), wallet.Deposit{Amount: 5}))
		time.Sleep(3 * day)
		must(t, rt.Release(t.Context(), "maintenance"))
		time.Sleep(time.Minute)

		must(t, rt.Close(t.Context()))
		if got := statements.String(); got != "\"ann\" has 100\n\"ann\" has 105\n" {
			t.Errorf("the statements are:\n%s", got)
		}
	})
}

func TestThreeNodesWriteTheStatementsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(3*time.Hour - time.Minute) // fake time begins at midnight
		path := filepath.Join(t.TempDir(), "wallets.db")
		nodes := clustertest.New(t.Context())
		var statements [3]strings.Builder
		var runtimes [3]*runtimetest.Runtime
		for i, name := range []string{"a", "b", "c"} {
			node, store := nodes.NewNode(name), sqlite.New(path)
			wallets := wallet.New(store)
			cluster.Host(node, wallets)
			cluster.Singleton(node, "statements", wallets.Statements(&statements[i]))
			runtimes[i] = runtimetest.New(t)
			runtimes[i].Add("store", store)
			runtimes[i].Add("cluster", node)
			must(t, runtimes[i].Start(t.Context()))
			must(t, wallets.Ref("ann").Tell(t.Context(), wallet.Deposit{Amount: 100}))
		}

		time.Sleep(2 * time.Minute)

		var written string
		for i, rt := range runtimes {
			must(t, rt.Close(t.Context()))
			written += statements[i].String()
		}
		if written != "\"ann\" has 300\n" {
			t.Errorf("the statements are:\n%s", written)
		}
	})
}
