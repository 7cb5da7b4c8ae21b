package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

// Change adds an amount to a durable account.
type Change struct {
	Amount int
	Payee  string        // this key is told the same amount
	Again  time.Duration // after this long, a reminder adds the amount again
	Work   time.Duration // the handler first sleeps this long
	Reply  actors.Reply[Balance]
}

// Balance is an account's answer: its amount, and the node that handled the message.
type Balance struct {
	Amount int
	Node   string
}

var errOverdrawn = errors.New("overdrawn")

// A bank is a test cluster whose nodes host durable accounts in one SQLite file.
type bank struct {
	*testCluster
	file string

	mu      sync.Mutex
	handled map[string][]string // the nodes that have handled each key's messages
}

// withBank runs a test on fake time, with a bank that has no nodes yet.
func withBank(t *testing.T, test func(c *bank)) {
	file := filepath.Join(t.TempDir(), "bank.db")
	withCluster(t, func(c *testCluster) { test(&bank{testCluster: c, file: file, handled: map[string][]string{}}) })
}

// A bankNode is a node's runtime, and the node's references to the accounts.
type bankNode struct {
	*runtime.Runtime
	ref func(key string) *actors.Ref[Change]
}

// startAccountHost starts a node that opens the store and hosts accounts.
func (c *bank) startAccountHost(name string) bankNode {
	c.Helper()
	node, store, rt := c.NewNode(name), sqlite.New(c.file), c.newRuntime()
	var accounts *durable.Group[string, int, Change]
	accounts = durable.NewGroup(store, "account", func(ctx context.Context, key string, balance *int, change Change) (err error) {
		c.mu.Lock()
		c.handled[key] = append(c.handled[key], name)
		c.mu.Unlock()
		time.Sleep(change.Work)
		if *balance += change.Amount; *balance < 0 {
			return errOverdrawn
		}
		change.Reply.Send(Balance{*balance, name})
		if change.Payee != "" {
			err = accounts.Ref(change.Payee).Tell(ctx, Change{Amount: change.Amount})
		} else if change.Again > 0 {
			err = durable.Remind(ctx, "again", time.Now().Add(change.Again), Change{Amount: change.Amount})
		}
		return err
	})
	cluster.Host(node, accounts)
	accounts.Errors(errOverdrawn)
	rt.Add("store", store)
	rt.Add("cluster", node)
	check.NoError(c.T, rt.Start(c.Context()))
	return bankNode{rt, accounts.Ref}
}

// startAccountCaller starts a node that calls accounts, and has no store.
func (c *bank) startAccountCaller() bankNode {
	node := c.NewNode("caller")
	accounts := cluster.Remote[string, Change](node, "account")
	return bankNode{c.startNode(node), accounts.Ref}
}

// ask sends a change from the node to an account, and waits for the answer.
func (n bankNode) ask(ctx context.Context, key string, change Change) (Balance, error) {
	return actors.Ask(ctx, n.ref(key), func(r actors.Reply[Balance]) Change {
		change.Reply = r
		return change
	})
}

// askInBackground begins an ask, and returns when every goroutine is blocked.
// The channel gets the ask's error.
func (n bankNode) askInBackground(ctx context.Context, key string, change Change) <-chan error {
	return inBackground(func() error {
		_, err := n.ask(ctx, key, change)
		return err
	})
}

// balance returns an account's balance. An error ends the test.
func (c *bank) balance(from bankNode, key string) Balance {
	c.Helper()
	balance, err := from.ask(c.Context(), key, Change{})
	check.NoError(c.T, err)
	return balance
}

// accountOn finds a key that the named node owns, and clears the key's record of handlers.
func (c *bank) accountOn(from bankNode, node string) string {
	c.Helper()
	for i := range 1000 {
		if key := fmt.Sprint(node, "-", i); c.balance(from, key).Node == node {
			c.takeHandlers(key)
			return key
		}
	}
	c.Fatalf("%s owns no key", node)
	return ""
}

// takeHandlers waits until every goroutine is blocked. It returns the nodes that have
// handled a key's messages, such as "[a b]", and clears that record.
func (c *bank) takeHandlers(key string) string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.handled, key)
	return fmt.Sprint(c.handled[key])
}
