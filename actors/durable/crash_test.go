//go:build unix

package durable_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

// These tests place orders from child processes, and kill the children or their
// database. An order that was not acknowledged is placed again, under its idempotency
// key. In the end, each order must have had its effects exactly once.

// TestMain runs the tests, or places orders if a driver has started this process.
func TestMain(m *testing.M) {
	if database := os.Getenv("SHOP_DATABASE"); database == "" {
		goleak.VerifyTestMain(m)
	} else if err := placeOrders(database, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A driver runs children one after another, and keeps track of their orders.
type driver struct {
	t              *testing.T
	database       string
	nextID         int
	unacknowledged map[int]bool
	acknowledged   []int

	child *exec.Cmd
	in    io.Closer
	out   *bufio.Scanner
}

func newDriver(t *testing.T, database string, firstID int) *driver {
	return &driver{t: t, database: database, nextID: firstID, unacknowledged: map[int]bool{}}
}

// startChild starts a child, which first places the unacknowledged orders again.
func (d *driver) startChild() {
	args := []string{fmt.Sprint(d.nextID)}
	for _, id := range slices.Sorted(maps.Keys(d.unacknowledged)) {
		args = append(args, fmt.Sprint(id))
	}
	d.child = exec.CommandContext(d.t.Context(), os.Args[0], args...)
	d.child.Env, d.child.Stderr = append(d.child.Environ(), "SHOP_DATABASE="+d.database, "GORACE=atexit_sleep_ms=0 halt_on_error=1"), d.t.Output()
	in, err := d.child.StdinPipe()
	check.NoError(d.t, err)
	out, err := d.child.StdoutPipe()
	check.NoError(d.t, errors.Join(err, d.child.Start()))
	d.in, d.out = in, bufio.NewScanner(out)
}

// readLine records the next line of the child's output. It returns false if the output has ended.
func (d *driver) readLine() bool {
	if !d.out.Scan() {
		return false
	}
	word, number, _ := strings.Cut(d.out.Text(), " ")
	id, err := strconv.Atoi(number)
	check.NoError(d.t, err)
	d.nextID = max(d.nextID, id+1)
	if word == "acknowledged" {
		delete(d.unacknowledged, id)
		d.acknowledged = append(d.acknowledged, id)
	} else {
		d.unacknowledged[id] = true
	}
	return true
}

// awaitOrders reads the child's output until n more orders are acknowledged, or the output ends.
func (d *driver) awaitOrders(n int) {
	for target := len(d.acknowledged) + n; len(d.acknowledged) < target && d.readLine(); {
	}
}

// readToEnd reads the rest of the child's output.
func (d *driver) readToEnd() {
	for d.readLine() {
	}
}

// killAtRandom runs a child, and kills the child at a random moment: one time in eight,
// during its start.
func (d *driver) killAtRandom(random *rand.Rand) {
	d.startChild()
	if random.IntN(8) == 0 {
		time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond)
	} else {
		d.awaitOrders(1 + random.IntN(40))
		time.Sleep(time.Duration(random.IntN(2_000)) * time.Microsecond)
	}
	check.NoError(d.t, d.child.Process.Kill())
	d.readToEnd()
	if err := d.child.Wait(); d.child.ProcessState.Exited() {
		d.t.Fatalf("the child ended by itself: %v", err)
	}
}

// finish lets the child close cleanly, and returns the IDs of all the orders.
func (d *driver) finish() []int {
	check.NoError(d.t, d.in.Close())
	d.readToEnd()
	check.NoError(d.t, d.child.Wait())
	want(d.t, "orders that were never acknowledged", len(d.unacknowledged), 0)
	return d.acknowledged
}

// wantEachOrderOnce checks that the tills and the receipts have counted each order and
// each reminder once.
func wantEachOrderOnce(t *testing.T, database string, ids []int) {
	time.Sleep(30 * time.Millisecond) // until the last reminder is due
	s, err := openShop(t.Context(), database)
	check.NoError(t, err)
	defer func() { check.NoError(t, s.Close(t.Context())) }()
	read := func(key *actors.Ref[order]) tally {
		got, err := actors.Ask(t.Context(), key, func(r actors.Reply[tally]) order { return order{Reply: r} })
		check.NoError(t, err)
		return got
	}
	var total tally
	for began := time.Now(); total.Reminded < len(ids) && time.Since(began) < 30*time.Second; time.Sleep(10 * time.Millisecond) {
		total = tally{}
		for till := range tills {
			got := read(s.tills.Ref(till))
			total = tally{total.Placed + got.Placed, total.Reminded + got.Reminded}
		}
	}
	want(t, "the tills' total", total, tally{len(ids), len(ids)})
	for _, id := range ids {
		want(t, fmt.Sprint("receipt ", id), read(s.receipts.Ref(id)), tally{1, 1})
	}
	t.Logf("%d orders", len(ids))
}

// onEachStore runs a test on a new SQLite file, and on a new PostgreSQL server.
func onEachStore(t *testing.T, test func(t *testing.T, database string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "shop.db")) })
	t.Run("postgres", func(t *testing.T) { test(t, testenv.Postgres(t).URL) })
}

func TestKillsLoseNothingAndRepeatNothing(t *testing.T) {
	kills := 20
	if os.Getenv("CI") == "true" {
		kills = 200
	}
	onEachStore(t, func(t *testing.T, database string) {
		d, random := newDriver(t, database, 1), rand.New(rand.NewPCG(1, 2))
		for range kills {
			d.killAtRandom(random)
		}
		d.startChild()
		wantEachOrderOnce(t, database, d.finish())
	})
}

func TestTwoProcessesOnOneStoreLoseNoUpdate(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		steady, killed := newDriver(t, database, 1), newDriver(t, database, 1e9)
		steady.startChild()
		random := rand.New(rand.NewPCG(3, 4))
		for range 5 {
			steady.awaitOrders(40)
			killed.killAtRandom(random)
		}
		killed.startChild()
		killed.awaitOrders(40)
		wantEachOrderOnce(t, database, append(steady.finish(), killed.finish()...))
	})
}

func TestRestartsOfTheDatabaseUnderLoadLoseNothingAndRepeatNothing(t *testing.T) {
	db := testenv.Postgres(t)
	d := newDriver(t, db.URL, 1)
	d.startChild()
	for _, end := range []func(){db.Crash, db.Stop, db.Crash, db.Stop, db.Crash} {
		d.awaitOrders(100)
		end()
		check.NoError(t, db.Start())
	}
	wantEachOrderOnce(t, db.URL, d.finish())
}
