//go:build unix

package storm

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curtain/curtain/actors/cluster/etcd/etcdtest"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

func TestDurableKeysAndASingletonStayRightThroughAStorm(t *testing.T) {
	testenv.Program(t, "etcd")
	database := testenv.Postgres(t).URL
	pool, err := pgxpool.New(t.Context(), database)
	check.NoError(t, err)
	defer pool.Close()
	_, err = pool.Exec(t.Context(), fenceSchema)
	check.NoError(t, err)
	// The TTL is 30% of its default, and so are etcd's times for an election.
	servers, err := etcdtest.StartCluster(t.Context(), 3, "--heartbeat-interval", "30", "--election-timeout", "300")
	check.NoError(t, err)
	t.Cleanup(servers.Close)

	s := &storm{T: t, Rand: rand.New(rand.NewPCG(*seed, 0)), etcd: servers, database: database, injected: map[string]int{}}
	for range 3 {
		s.join()
	}
	w := newWorkload(t, servers)
	stop := w.start()
	defer stop()
	s.injectFaults(*duration)
	lastFault := time.Now()
	stop()

	w.expectEachMessageAppliedOnce()
	w.expectLinearizable()
	expectFencedWrites(t, pool, lastFault)
	for _, n := range s.nodes {
		s.leave(n)
	}
	t.Logf("faults: %v", s.injected)
}

// expectFencedWrites checks that the singleton's writes are accepted again after the last
// fault, and that each term of the singleton had a token above those of the terms before
// it.
func expectFencedWrites(t *testing.T, pool *pgxpool.Pool, lastFault time.Time) {
	for deadline, running := time.Now().Add(time.Minute), false; !running; time.Sleep(50 * time.Millisecond) {
		var last int64
		check.NoError(t, pool.QueryRow(t.Context(), "select coalesce(max(id), 0) from writes").Scan(&last))
		time.Sleep(200 * time.Millisecond)
		check.NoError(t, pool.QueryRow(t.Context(), "select coalesce(bool_and(accepted), false) from writes where id > $1", last).Scan(&running))
		if time.Now().After(deadline) {
			t.Fatalf("the singleton is not writing, %v after the last fault", time.Since(lastFault))
		}
	}

	type write struct {
		Node     string
		Token    int64
		Accepted bool
	}
	expectRising := func(what, query string) int {
		rows, err := pool.Query(t.Context(), query)
		check.NoError(t, err)
		writes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[write])
		check.NoError(t, err)
		for i := 1; i < len(writes); i++ {
			if last, next := writes[i-1], writes[i]; next.Token < last.Token || next.Token == last.Token && next.Node != last.Node {
				t.Errorf("among the singleton's %s, %v came after %v", what, next, last)
			}
		}
		return len(writes)
	}
	terms := expectRising("terms", "select node, token, bool_or(accepted) from writes group by node, token, term_began order by term_began")
	accepted := expectRising("accepted writes", "select node, token, accepted from writes where accepted order by id")
	var refused int
	check.NoError(t, pool.QueryRow(t.Context(), "select count(*) from writes where not accepted").Scan(&refused))
	t.Logf("singleton: %d terms, %d writes accepted, %d refused", terms, accepted, refused)
}
