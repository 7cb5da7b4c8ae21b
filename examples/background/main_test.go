package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOnlyTheHeartbeatRunsInTheBackgroundAndNoItemIsLost(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), &out)
	const some, all = ` +[1-9]\d*`, `  \[badge feed heartbeat journal poller registry\]\n`
	want := regexp.MustCompile(`\nstarted +1 +50` + some + some + all +
		`background +0 +0 +0` + some + `  \[heartbeat\]\n` +
		`foreground +1 +100` + some + some + all +
		`published 150, journaled 150, lost 0\n$`)
	if err != nil || !want.MatchString(out.String()) {
		t.Errorf("%v:\n%s", err, &out)
	}
}

func TestJournalWithAGapOrARepeatIsAnError(t *testing.T) {
	for _, text := range []string{"1\n3\n", "1\n2\n2\n3\n", "1\n3\n2\n"} {
		j := journal{path: filepath.Join(t.TempDir(), "journal")}
		if err := os.WriteFile(j.path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if j.verify(io.Discard, 3) == nil {
			t.Errorf("%q passes", text)
		}
	}
}
