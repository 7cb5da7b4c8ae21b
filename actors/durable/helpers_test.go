package durable_test

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/curtain/curtain/internal/check"
)

// onFakeTime runs a test in a synctest bubble, with the path for a new database.
func onFakeTime(t *testing.T, test func(t *testing.T, path string)) {
	synctest.Test(t, func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "test.db")) })
}

// query runs plain SQL on a database, and returns the first column of the first row, if there is one.
func query(t *testing.T, path, statement string) (value string) {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)")
	check.NoError(t, err)
	defer db.Close()
	if err := db.QueryRow(statement).Scan(&value); !errors.Is(err, sql.ErrNoRows) {
		check.NoError(t, err)
	}
	return value
}

// storedState waits until every goroutine is blocked, and reads a key's state with SQL, so
// that the key is not woken. It returns "" for a key that was never written, and "none"
// for a deleted key.
func storedState(t *testing.T, path, key string) string {
	t.Helper()
	synctest.Wait()
	return query(t, path, "SELECT coalesce(state, 'none') FROM curtain_keys WHERE key = '"+key+"'")
}

// want checks that two values are deeply equal.
func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// wantError checks that err is an error, that it matches target unless target is nil, and
// that its text has each of the words.
func wantError(t *testing.T, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Errorf("got the error %v, want %v", err, target)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("got the error %q, want %q in it", err, word)
		}
	}
}

// numbers returns n texts: "0", "1" and so on.
func numbers(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}
