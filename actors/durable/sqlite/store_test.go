package sqlite_test

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/durable/storage/storetest"
	"github.com/curtain/curtain/internal/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newStore returns a store that closes when the test ends.
func newStore(t *testing.T, path string) *sqlite.Store {
	store := sqlite.New(path)
	t.Cleanup(func() { check.NoError(t, store.Destroy(t.Context())) })
	return store
}

// writeKey commits the first state of a key, with the given size in bytes.
func writeKey(t *testing.T, store durable.Store, key string, size int) error {
	w := &storage.Write{Group: "g", Key: key, State: make([]byte, size)}
	_, err := store.Commit(t.Context(), &storage.Batch{Group: "g", Writes: []*storage.Write{w}})
	return err
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) durable.Store { return newStore(t, filepath.Join(t.TempDir(), "test.db")) })
}

func TestAFileThatCannotBeUsedIsRefusedUntouched(t *testing.T) {
	newer, text := filepath.Join(t.TempDir(), "newer.db"), filepath.Join(t.TempDir(), "text.db")
	db, err := sql.Open("sqlite", newer)
	check.NoError(t, err)
	_, err = db.Exec("CREATE TABLE curtain_format AS SELECT 2 AS version")
	check.NoError(t, errors.Join(err, db.Close(), os.WriteFile(text, bytes.Repeat([]byte("some notes "), 100), 0o600)))

	for path, words := range map[string]string{newer: durable.ErrNewerFormat.Error(), text: "not a database"} {
		before, err := os.ReadFile(path)
		check.NoError(t, err)
		store := newStore(t, path)
		for _, err := range []error{store.Init(t.Context()), writeKey(t, store, "ann", 1)} {
			if err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), filepath.Base(path)) {
				t.Errorf("got %v, want %q and the path in it", err, words)
			}
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", path)
		}
	}
}

func TestAPathIsTakenAsItIsWritten(t *testing.T) {
	t.Chdir(t.TempDir())
	const odd = "my bank #1 100%25 é.db"
	check.NoError(t, writeKey(t, newStore(t, odd), "ann", 1))
	_, err := os.Stat(odd)
	check.NoError(t, err)
	for path, cause := range map[string]string{
		"": "path of a file", ":memory:": "path of a file", "file:bank.db?mode=memory": "path of a file", "absent/bank.db": "its folder", ".": "is a folder",
	} {
		if err := newStore(t, path).Init(t.Context()); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v", path, err)
		}
	}
}

func TestSeveralProcessesCreateOneFileAtOnce(t *testing.T) {
	for range 5 {
		path := filepath.Join(t.TempDir(), "test.db")
		var processes errgroup.Group
		for range 4 {
			store := newStore(t, path)
			processes.Go(func() error { return store.Init(t.Context()) })
		}
		check.NoError(t, processes.Wait())
	}
}

func TestEveryCommitIsSynced(t *testing.T) {
	store := newStore(t, filepath.Join(t.TempDir(), "test.db"))
	if got := store.Pragma(t, "journal_mode") + " " + store.Pragma(t, "synchronous"); got != "wal 2" {
		t.Errorf("the journal mode and the level of syncing are %s", got)
	}
}

func TestAFullDiskRefusesAWriteAndLosesNothing(t *testing.T) {
	store := newStore(t, filepath.Join(t.TempDir(), "test.db"))
	check.NoError(t, writeKey(t, store, "ann", 100))
	store.Pragma(t, "max_page_count = 1") // SQLite then fails as it does on a full disk
	if err := writeKey(t, store, "bob", 100_000); !errors.Is(err, durable.ErrRefused) || !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("got %v", err)
	}
	store.Pragma(t, "max_page_count = 1000")
	check.NoError(t, writeKey(t, store, "cat", 100_000))
	if keys, err := store.Keys(t.Context(), "g", "", 10); err != nil || strings.Join(keys, " ") != "ann cat" {
		t.Errorf("got %v, %v", keys, err)
	}
}
