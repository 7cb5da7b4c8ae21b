//go:build !wasm

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/runtime"
)

// An Account is the state of one key.
type Account struct {
	Balance        int
	Sent, Received int // transfers
}

// A Change adds to an account, or takes from it for a payee. The zero Change only reads.
type Change struct {
	Amount   int
	Payee    string
	Incoming bool // the change is the second half of a transfer
	Reply    actors.Reply[Account]
}

var errOverdrawn = errors.New("overdrawn")

type bank struct {
	*runtime.Runtime
	accounts *durable.Group[string, Account, Change]
}

func openBank(ctx context.Context, path string) (*bank, error) {
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	b := &bank{Runtime: runtime.New(runtime.WithLogger(warnings))}
	store := sqlite.New(path)
	b.accounts = durable.NewGroup(store, "account", b.handle)
	b.Add("store", store)
	b.Add("accounts", b.accounts)
	return b, b.Start(ctx)
}

// handle is one transaction: the payer's new balance and the tell to the payee commit together.
func (b *bank) handle(ctx context.Context, _ string, a *Account, c Change) error {
	a.Balance += c.Amount
	if a.Balance < 0 {
		return errOverdrawn // an error discards the change to the balance
	}
	if c.Incoming {
		a.Received++
	}
	if c.Payee == "" {
		c.Reply.Send(*a)
		return nil
	}
	a.Sent++
	c.Reply.Send(*a)
	return b.accounts.Ref(c.Payee).Tell(ctx, Change{Amount: -c.Amount, Incoming: true})
}

func (b *bank) ask(ctx context.Context, account string, c Change) (Account, error) {
	return actors.Ask(ctx, b.accounts.Ref(account), func(r actors.Reply[Account]) Change {
		c.Reply = r
		return c
	})
}

// serve is the child. It makes the transfer on each line of its input, and prints the outcome.
func serve(ctx context.Context, path string) error {
	b, err := openBank(ctx, path)
	if err != nil {
		return err
	}
	var transfers errgroup.Group
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := lines.Text()
		transfers.Go(func() error {
			var id, payer, payee string
			var amount int
			if _, err := fmt.Sscan(line, &id, &payer, &payee, &amount); err != nil {
				return err
			}
			_, err := b.ask(durable.WithIdempotencyKey(ctx, id), payer, Change{Amount: -amount, Payee: payee})
			if err == nil || errors.Is(err, errOverdrawn) {
				_, err = fmt.Println(id, err == nil)
			}
			return err
		})
	}
	return errors.Join(transfers.Wait(), b.Close(ctx))
}
