//go:build unix

package storm

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/runtime"
)

var (
	duration = flag.Duration("storm", 0, "for how long faults go on, at least; each fault comes at least once")
	seed     = flag.Uint64("seed", 1, "chooses the faults")
)

// ttl is short, so that more leases run out in the time.
const ttl = 3 * time.Second

// TestMain runs the test, or runs one node if storm.join has started this process.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "node" {
		if err := runChildNode(os.Args[2], os.Args[3], os.Args[4], os.Args[5], strings.Split(os.Args[6], ",")); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

// Count reads a counter if ID is empty. Otherwise the counter adds one, and enters the ID in a ledger.
type Count struct {
	ID, Ledger string
	Later      bool // the ID is entered by way of a reminder
	Due        bool // this message is that reminder
	Reply      actors.Reply[int]
}

// Enter enters an ID in a ledger, or reads the ledger if the ID is empty.
type Enter struct {
	ID    string
	Reply actors.Reply[map[string]int]
}

// runChildNode is the main function of a node's process.
func runChildNode(name, database, listen, advertise string, endpoints []string) error {
	pool, err := pgxpool.New(context.Background(), database)
	if err != nil {
		return err
	}
	defer pool.Close()
	store := postgres.New(pool)
	node := cluster.New("storm", etcd.Provider(clientv3.Config{Endpoints: endpoints}, etcd.TTL(ttl)), cluster.Listen(listen), cluster.Advertise(advertise))

	ledgers := durable.NewGroup(store, "ledger", func(_ context.Context, _ string, entries *map[string]int, e Enter) error {
		if *entries == nil {
			*entries = map[string]int{}
		}
		if e.ID != "" {
			(*entries)[e.ID]++
		}
		e.Reply.Send(*entries)
		return nil
	})
	counters := durable.NewGroup(store, "counter", func(ctx context.Context, _ string, n *int, c Count) error {
		if c.ID != "" && !c.Due {
			*n++
		}
		c.Reply.Send(*n)
		switch {
		case c.ID == "":
			return nil
		case c.Later:
			return durable.Remind(ctx, c.ID, time.Now().Add(time.Second), Count{ID: c.ID, Ledger: c.Ledger, Due: true})
		}
		return ledgers.Ref(c.Ledger).Tell(ctx, Enter{ID: c.ID})
	})
	cluster.Host(node, ledgers)
	cluster.Host(node, counters)
	cluster.Singleton(node, "writer", runtime.Func(func(ctx context.Context) error { return writeWithToken(ctx, pool, name) }))

	rt := runtime.New(runtime.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))))
	rt.Add("store", store)
	rt.Add("cluster", node)
	rt.Add("announce", runtime.Hooks{OnStart: func(context.Context) error {
		_, err := fmt.Println("joined")
		return err
	}})
	return rt.Run(context.Background())
}

// fenceSchema has the highest token that has written, and the record of every attempt.
const fenceSchema = `
	create table fence (token bigint not null);
	insert into fence values (0);
	create table writes (id bigserial, node text, token bigint, term_began timestamptz, accepted boolean)`

// writeWithToken is the singleton. Every 50 ms it tries a write that its fencing token
// guards, and records whether the database accepted the write.
func writeWithToken(ctx context.Context, pool *pgxpool.Pool, node string) error {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		_, err := pool.Exec(ctx, `
			with passed as (update fence set token = $2 where token <= $2 returning 1)
			insert into writes (node, token, term_began, accepted) select $1, $2, $3, count(*) = 1 from passed`,
			node, cluster.Token(ctx), began)
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
