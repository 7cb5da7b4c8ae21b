//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/runtime"
)

// A workload is callers that each change one key after another.
type workload struct {
	name          string
	callers, keys int
	size          int  // of a state, in bytes
	tell          bool // each call is a stored tell; by hand, which has no stored tells, each is an ask
	transfer      bool // the key tells another; by hand, the caller asks both, which is not atomic
	idempotent    bool // each call has an idempotency key; by hand, no call has
}

var workloads = []workload{
	{name: "asks of 700 keys", callers: 48, keys: 700},
	{name: "asks of one key", callers: 48, keys: 1},
	{name: "one caller", callers: 1, keys: 700},
	{name: "asks with idempotency keys", callers: 48, keys: 700, idempotent: true},
	{name: "stored tells to 700 keys", callers: 48, keys: 700, tell: true},
	{name: "stored tells to one key", callers: 48, keys: 1, tell: true},
	{name: "transfers among 700 keys", callers: 48, keys: 700, transfer: true},
	{name: "states of 100 B", callers: 48, keys: 700, size: 100},
	{name: "states of 10 kB", callers: 48, keys: 700, size: 10_000},
	{name: "states of 100 kB", callers: 48, keys: 100, size: 100_000},
}

type account struct {
	Balance int
	Notes   string
}

type change struct {
	Amount int
	Payee  *int
	Reply  actors.Reply[int]
}

// A system is one way to run a workload.
type system struct {
	call         func(ctx context.Context, key int) error
	awaitEffects func(ctx context.Context) error // waits for the effects that calls did not wait for
}

func ask(ctx context.Context, to *actors.Ref[change], c change) error {
	_, err := actors.Ask(ctx, to, func(r actors.Reply[int]) change { c.Reply = r; return c })
	return err
}

func (w workload) payee(key int) int { return (key + w.keys/2) % w.keys }

// notes returns text that does not compress to nothing.
func (w workload) notes() string {
	text := make([]byte, w.size)
	for i := range text {
		text[i] = byte('a' + rand.IntN(26))
	}
	return string(text)
}

// durably adds a durable group to the runtime, and returns the way to call the group.
func (w workload) durably(rt *runtime.Runtime, db *database) system {
	var accounts *durable.Group[int, account, change]
	notes := w.notes()
	accounts = durable.NewGroup(db.store, w.name, func(ctx context.Context, _ int, a *account, c change) error {
		a.Balance, a.Notes = a.Balance+c.Amount, notes
		c.Reply.Send(a.Balance)
		if c.Payee == nil {
			return nil
		}
		return accounts.Ref(*c.Payee).Tell(ctx, change{Amount: -c.Amount})
	})
	rt.Add("durably", accounts)
	return system{
		call: func(ctx context.Context, key int) error {
			switch {
			case w.tell:
				return accounts.Ref(key).Tell(ctx, change{Amount: 1})
			case w.transfer:
				return ask(ctx, accounts.Ref(key), change{Amount: -1, Payee: new(w.payee(key))})
			case w.idempotent:
				ctx = durable.WithIdempotencyKey(ctx, fmt.Sprint(rand.Uint64()))
			}
			return ask(ctx, accounts.Ref(key), change{Amount: 1})
		},
		awaitEffects: func(ctx context.Context) error {
			for ; ; time.Sleep(time.Millisecond) {
				if stored, err := db.store.Earliest(ctx, w.name); err != nil || len(stored) == 0 {
					return err
				}
			}
		},
	}
}

// A handWritten is an account that saves itself in each Receive.
type handWritten struct {
	db      *database
	key     string
	version int
	state   account
}

func (h *handWritten) OnStart(ctx context.Context) error { return h.db.create(ctx, h.key) }

func (h *handWritten) Receive(ctx context.Context, c change) error {
	next := h.state
	next.Balance += c.Amount
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := h.db.update(ctx, encoded, h.key, h.version); err != nil {
		return err
	}
	h.state, h.version = next, h.version+1
	c.Reply.Send(next.Balance)
	return nil
}

// byHand adds an ordinary group of handWritten accounts to the runtime, and returns the
// way to call the group.
func (w workload) byHand(rt *runtime.Runtime, db *database) system {
	notes := w.notes()
	accounts := actors.NewGroup(func(key int) actors.Actor[change] {
		return &handWritten{db: db, key: fmt.Sprint(w.name, key), state: account{Notes: notes}}
	})
	rt.Add("by hand", accounts)
	return system{
		call: func(ctx context.Context, key int) error {
			err := ask(ctx, accounts.Ref(key), change{Amount: 1})
			if err != nil || !w.transfer {
				return err
			}
			return ask(ctx, accounts.Ref(w.payee(key)), change{Amount: -1})
		},
		awaitEffects: func(context.Context) error { return nil },
	}
}
