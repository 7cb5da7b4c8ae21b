package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { pausetest.Main(m) }

func TestWhenRunsHappen(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		run     time.Duration   // how long each run takes
		periods []time.Duration // how long the runtime runs, is paused, runs again and so on, until the Close
		want    string
	}{
		"at the interval":                 {s, []time.Duration{35 * s}, "[10s-11s 20s-21s 30s-31s]"},
		"slow runs do not overlap":        {12 * s, []time.Duration{40 * s}, "[10s-22s 22s-34s 34s-46s]"},
		"a stop waits for the run":        {5 * s, []time.Duration{11 * s}, "[10s-15s]"},
		"a pause waits for the run":       {5 * s, []time.Duration{11 * s, s, s}, "[10s-15s]"},
		"a long pause brings one run":     {s, []time.Duration{5 * s, 34 * s, 15 * s}, "[39s-40s 49s-50s]"},
		"short pauses keep the schedule":  {s, []time.Duration{3 * s, s, 3 * s, s, 4 * s}, "[10s-11s]"},
		"a close in a pause runs nothing": {s, []time.Duration{5 * s, time.Hour}, "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := pausetest.CloseAtEnd(t, runtime.New())
				ctx := t.Context()
				zero := time.Now()
				var runs []string
				rt.Add("job", runtime.Func(schedule.Every(10*s, func(ctx context.Context) error {
					began := time.Since(zero)
					err := pausetest.Sleeps(c.run)(ctx)
					runs = append(runs, fmt.Sprintf("%v-%v", began, time.Since(zero)))
					return err
				})))
				check.NoError(t, rt.Start(ctx))
				for i, d := range c.periods {
					if i%2 == 0 {
						check.NoError(t, rt.Resume(ctx))
					} else {
						check.NoError(t, rt.Pause(ctx))
					}
					time.Sleep(d)
				}
				check.NoError(t, rt.Close(ctx))
				if got := fmt.Sprint(runs); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestErrorsAndMistakesFailTheComponent(t *testing.T) {
	shared := schedule.Every(time.Second, pausetest.Sleeps(0))
	for want, bodies := range map[string][]func(context.Context) error{
		"disk full":        {schedule.Every(time.Second, pausetest.FailsAtCall(3, errors.New("disk full")))},
		"must be positive": {schedule.Every(0, pausetest.Sleeps(0))},
		"is nil":           {schedule.Every(time.Second, nil)},
		"zone is nil":      {schedule.Cron("@daily", nil, pausetest.Sleeps(0))},
		`"0 25 * * *"`:     {schedule.Cron("0 25 * * *", time.UTC, pausetest.Sleeps(0))},
		"5 fields":         {schedule.Cron("0 0 2 * * *", time.UTC, pausetest.Sleeps(0))},
		"empty":            {schedule.Cron(" ", time.UTC, pausetest.Sleeps(0))},
		"no date matches":  {schedule.Cron("0 0 30 2 *", time.UTC, pausetest.Sleeps(0))},
		"use Every":        {schedule.Cron("@every 1h", time.UTC, pausetest.Sleeps(0))},
		"as an argument":   {schedule.Cron("CRON_TZ=UTC @daily", time.UTC, pausetest.Sleeps(0))},
		"already running":  {shared, shared},
	} {
		synctest.Test(t, func(t *testing.T) {
			rt := pausetest.CloseAtEnd(t, runtime.New())
			for i, body := range bodies {
				rt.Add(fmt.Sprint("job", i), runtime.Func(body))
			}
			_ = rt.Start(t.Context())
			<-rt.Done()
			if err := rt.Err(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}
