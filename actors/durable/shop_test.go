//go:build unix

package durable_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/runtime"
)

const tills = 4

type (
	// A tally counts the orders and the reminders that a till or a receipt has handled.
	tally struct{ Placed, Reminded int }
	order struct {
		ID       int
		Reminder bool
		Reply    actors.Reply[tally] // an order with no ID only reads
	}
)

// A shop has a few busy keys, the tills, and a key for each order, its receipt. A till
// counts an order, and sets a reminder for the order. The till tells the receipt of both
// the order and the reminder.
type shop struct {
	*runtime.Runtime
	tills, receipts *durable.Group[int, tally, order]
}

// openShop starts a shop on a PostgreSQL URL, or on the path of an SQLite file.
func openShop(ctx context.Context, database string) (*shop, error) {
	s := &shop{Runtime: runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))}
	var store interface {
		durable.Store
		runtime.Component
	} = sqlite.New(database)
	if strings.HasPrefix(database, "postgres:") {
		pool, err := pgxpool.New(ctx, database)
		if err != nil {
			return nil, err
		}
		s.Add("pool", runtime.Resource(nil, func(context.Context) error { pool.Close(); return nil }))
		store = postgres.New(pool)
	}
	s.receipts = durable.NewGroup(store, "receipt", countOrder)
	s.tills = durable.NewGroup(store, "till", func(ctx context.Context, key int, t *tally, o order) error {
		if err := countOrder(ctx, key, t, o); err != nil || o.ID == 0 {
			return err
		}
		err := s.receipts.Ref(o.ID).Tell(ctx, order{ID: o.ID, Reminder: o.Reminder})
		if o.Reminder {
			return err
		}
		soon := time.Now().Add(time.Duration(o.ID%30) * time.Millisecond)
		return errors.Join(err, durable.Remind(ctx, fmt.Sprint(o.ID), soon, order{ID: o.ID, Reminder: true}))
	})
	s.Add("store", store)
	s.Add("receipts", s.receipts)
	s.Add("tills", s.tills)
	return s, s.Start(ctx)
}

// countOrder adds an order or its reminder to a tally, and answers with the tally.
func countOrder(_ context.Context, _ int, t *tally, o order) error {
	if o.Reminder {
		t.Reminded++
	} else if o.ID != 0 {
		t.Placed++
	}
	o.Reply.Send(*t)
	return nil
}

// place sends an order, by a tell or an ask, until the order is acknowledged.
func (s *shop) place(id int) error {
	ctx, till := durable.WithIdempotencyKey(context.Background(), fmt.Sprint(id)), s.tills.Ref(id%tills)
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		var err error
		if id%3 == 0 {
			err = till.Tell(ctx, order{ID: id})
		} else {
			_, err = actors.Ask(ctx, till, func(r actors.Reply[tally]) order { return order{ID: id, Reply: r} })
		}
		if !errors.Is(err, durable.ErrUnavailable) && !errors.Is(err, durable.ErrUnknown) || time.Since(began) > time.Minute {
			return err
		}
	}
}

// placeOrders is the main function of a child. The arguments are the first new ID, and
// then the orders to place again. The child places new orders until its input ends, and
// prints each order's ID when the order begins and when it is acknowledged.
func placeOrders(database string, args []string) error {
	s, err := openShop(context.Background(), database)
	if err != nil {
		return err
	}
	var ended atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
		ended.Store(true)
	}()
	ids := make(chan int)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for id := range ids {
				fmt.Println("begun", id)
				if err := s.place(id); err != nil {
					panic(err)
				}
				fmt.Println("acknowledged", id)
			}
		})
	}
	for _, arg := range args[1:] {
		id, _ := strconv.Atoi(arg)
		ids <- id
	}
	for id, _ := strconv.Atoi(args[0]); !ended.Load(); id++ {
		ids <- id
	}
	close(ids)
	callers.Wait()
	return s.Close(context.Background())
}
