//go:build unix

package postgres_test

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/curtain/curtain/actors/durable/postgres"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
)

// The files in testdata are dumps of what released versions wrote. Never change
// a dump: add another dump when the format gets a new version.
var newFixture = flag.String("fixture", "", "dump a new fixture of the present format to this path")

// These are the contents of a fixture. They put something in every table and column.
var (
	ann      = storage.Address{Group: "g", Key: "ann", Shard: 7}
	reminder = storage.Message{To: ann, ID: 1, Reminder: "fee", Due: 50, Every: 60, Trace: "baggage=a", Type: "Fee", Data: []byte("{}")}
	tell     = storage.Message{To: ann, ID: 2, Origin: 9, IdempotencyKey: "twice", Type: "Deposit", Data: []byte{0, 0xff}}
	answer   = storage.Answer{IdempotencyKey: "once", Digest: -3, Expires: 70, Type: "int", Data: []byte("4")}
	failure  = storage.Failure{To: ann, ID: 1, Type: "Bad", Data: []byte("{}"), Digest: -8, At: 40, Error: "no"}
	state    = []byte(`{"Balance":4}`)
)

// emptyPublicSchema drops everything in the schema public, which a dump names, and returns a pool.
func emptyPublicSchema(t *testing.T, db *testenv.Database) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), db.URL)
	check.NoError(t, err)
	t.Cleanup(pool.Close)
	execSQL(t, pool, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
	return pool
}

// writeFixture commits a fixture's contents.
func writeFixture(t *testing.T, store *postgres.Store) {
	for _, batch := range []storage.Batch{
		{Group: "g", Writes: []*storage.Write{{
			Address: ann, State: state, Reminders: map[string]*storage.Message{"fee": &reminder},
			Answers: []storage.Answer{answer}, Failures: []storage.Failure{failure},
		}}},
		{Group: "g", Tells: []storage.Message{tell}},
	} {
		_, err := store.Commit(t.Context(), &batch)
		check.NoError(t, err)
	}
}

// wantFixtureContents checks everything that writeFixture stored, and that the store takes
// a further tell.
func wantFixtureContents(t *testing.T, store *postgres.Store) {
	ctx := t.Context()
	_, committing := store.Commit(ctx, &storage.Batch{Group: "g", Tells: []storage.Message{tell}})
	loaded, loading := store.Load(ctx, ann, 100)
	remembered, recalling := store.Answer(ctx, ann, "once")
	failures, listing := store.SetAside(ctx, "g", 0, 10)
	check.NoError(t, errors.Join(committing, loading, recalling, listing))

	later := tell
	later.ID++
	got := []any{loaded, remembered, failures}
	want := []any{
		storage.Loaded{Version: 1, State: state, Tells: []storage.Message{tell, later}, LastTell: later.ID, Reminders: []storage.Message{reminder}, FirstDue: reminder.Due},
		&answer, []storage.Failure{failure},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestWhatEachReleaseStoredCanStillBeRead(t *testing.T) {
	db := testenv.Postgres(t)
	present := postgres.New(emptyPublicSchema(t, db))
	writeFixture(t, present)
	if *newFixture != "" {
		dump, err := exec.Command("pg_dump", "--inserts", "--no-owner", db.URL).Output()
		notStatements := regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|.*'search_path'.*|)\n`)
		check.NoError(t, errors.Join(err, os.WriteFile(*newFixture, notStatements.ReplaceAll(dump, nil), 0o600)))
	}
	wantFixtureContents(t, present)

	fixtures, err := filepath.Glob("testdata/*.sql")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, fixture := range fixtures {
		dump, err := os.ReadFile(fixture)
		check.NoError(t, err)
		pool := emptyPublicSchema(t, db)
		execSQL(t, pool, string(dump))
		wantFixtureContents(t, postgres.New(pool))
	}
}
