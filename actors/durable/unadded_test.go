package durable_test

import (
	"bytes"
	"context"
	"errors"
	"log"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/sqlite"
)

type greeting struct{ Reply actors.Reply[string] }

func TestGroupThatIsInNoRuntimeIsLoggedByTheUsersMessageType(t *testing.T) {
	var lines bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&lines)
	synctest.Test(t, func(t *testing.T) {
		store := sqlite.New(filepath.Join(t.TempDir(), "unused.db"))
		forgotten := durable.NewGroup(store, "forgotten", func(context.Context, string, *int, greeting) error { return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := actors.Ask(ctx, forgotten.Ref("ann"), func(r actors.Reply[string]) greeting { return greeting{r} })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the ask returned %v, want its deadline", err)
		}
	})
	if line := lines.String(); !strings.Contains(line, "never added to a runtime") || !strings.Contains(line, "greeting") {
		t.Errorf("the log does not name the group's message type: %q", line)
	}
}
