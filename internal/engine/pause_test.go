package engine

import (
	"context"
	"errors"
	"testing"
)

// failingHooks is an Actor whose every hook fails.
type failingHooks struct{ Actor }

var errHook = errors.New("the hook failed")

func (failingHooks) Hook(context.Context, Hook) error { return errHook }

func TestACellWhoseResumeHookFailsStaysPaused(t *testing.T) {
	var b Mailbox[int]
	b.Init("box", 1, Block, nil, failingHooks{})
	b.SetHooks(HookResume)
	b.paused.Store(true)
	if err := b.Resume(t.Context()); !errors.Is(err, errHook) || !b.Paused() {
		t.Errorf("got the error %v, and paused is %v", err, b.Paused())
	}
}
