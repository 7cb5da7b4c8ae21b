package phases_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/curtain/curtain/phases"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnOutcomeHasOneWord(t *testing.T) {
	boom := errors.New("boom")
	for _, c := range []struct {
		err  error
		want string
	}{
		{nil, "ok"},
		{boom, "error"},
		{&phases.Error{Err: context.DeadlineExceeded}, "timeout"},
		{&phases.Error{Err: context.Canceled}, "canceled"},
		{errors.Join(context.Canceled, boom), "error"},
	} {
		if got := (phases.Outcome{Err: c.err}).Result(); got != c.want {
			t.Errorf("the result of %v is %q, want %q", c.err, got, c.want)
		}
	}
}

func TestAPolicyThatMakesNoSenseIsRefused(t *testing.T) {
	for _, c := range []struct {
		policy phases.Policy
		want   string
	}{
		{phases.Policy{}, "<nil>"},
		{phases.Policy{MinBackoff: time.Hour}, "<nil>"},
		{phases.Policy{Action: "retry"}, `unknown action "retry"`},
		{phases.Policy{Strategy: -1}, "unknown strategy"},
		{phases.Policy{Strategy: 3}, "unknown strategy"},
		{phases.Policy{MaxRestarts: -1}, "negative"},
		{phases.Policy{ResetAfter: -1}, "negative"},
		{phases.Policy{MinBackoff: 2, MaxBackoff: 1}, "below its MinBackoff"},
	} {
		if got := fmt.Sprint(c.policy.Validate()); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.policy, got, c.want)
		}
	}
}

func TestTheBackoffDoublesToItsLimitWithJitterAndThenEscalates(t *testing.T) {
	var failures phases.Failures
	jittered := false
	for i := range 10 {
		most := min(100*time.Millisecond<<i, 10*time.Second)
		action, wait := failures.Decide(phases.Policy{})
		if action != phases.ActionRestart || wait > most || wait < most*3/4 {
			t.Errorf("failure %d: %s after %v, want a restart after up to %v", i+1, action, wait, most)
		}
		jittered = jittered || wait < most
	}
	if action, _ := failures.Decide(phases.Policy{}); action != phases.ActionEscalate || !jittered {
		t.Errorf("the eleventh failure: %s; there was jitter: %v", action, jittered)
	}
}

func TestTheBackoffNeverOverflows(t *testing.T) {
	var failures phases.Failures
	for range 100 {
		if _, wait := failures.Decide(phases.Policy{MaxRestarts: 100, MaxBackoff: math.MaxInt64}); wait <= 0 {
			t.Fatalf("the back-off is %v", wait)
		}
	}
}

func TestARunThatLastsEndsARowOfFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures phases.Failures
		policy := phases.Policy{MaxRestarts: 1}
		for _, lasts := range []time.Duration{time.Minute, time.Minute, 59 * time.Second} {
			action, wait := failures.Decide(policy)
			if action != phases.ActionRestart {
				t.Fatalf("got %s, want a restart", action)
			}
			time.Sleep(wait + lasts)
		}
		if action, _ := failures.Decide(policy); action != phases.ActionEscalate {
			t.Errorf("after a short run: %s, want an escalation", action)
		}
	})
}
