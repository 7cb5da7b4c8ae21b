package cond

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func never() bool { return false }

func TestOneNotifyWakesEveryWaiterWhoseConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		changed := make(chan struct{}, 1)
		results := make(chan error, 3)
		ready := func() bool { return len(changed) > 0 }
		for _, holds := range []func() bool{ready, never, ready} {
			go func() { results <- s.Until(ctx, holds) }()
		}
		synctest.Wait()
		changed <- struct{}{}
		s.Notify()
		synctest.Wait()
		if len(results) != 2 || errors.Join(<-results, <-results) != nil {
			t.Fatal("want two waiters back, with no error")
		}
		cancel()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("the third waiter got %v, want its context's error", err)
		}
	})
}

// The second waiter matters, because that waiter puts a fresh channel in place of the channel that
// Notify closed.
func TestAChangeJustAfterAnyCheckIsSeenThoughAnotherWaiterHasCome(t *testing.T) {
	for changeAfter := 1; changeAfter <= 3; changeAfter++ {
		synctest.Test(t, func(t *testing.T) {
			var s Signal
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			checks := 0
			err := s.Until(ctx, func() bool {
				checks++
				if checks == changeAfter {
					s.Notify()
					go func() { _ = s.Until(ctx, never) }()
					synctest.Wait()
				}
				return checks > changeAfter
			})
			if err != nil {
				t.Errorf("a change just after check %d was missed: %v", changeAfter, err)
			}
		})
	}
}
