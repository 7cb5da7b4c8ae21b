package schedule_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/pause/schedule"
	"github.com/curtain/curtain/runtime"
)

func TestCronFollowsTheClocksOfItsZone(t *testing.T) {
	for name, c := range map[string]struct{ spec, zone, from, want string }{
		"weekdays":                       {" 0 9 * * MON-FRI\n", "Asia/Kolkata", "2026-01-02 08:00", "Jan 2 09:00 +0530, Jan 5 09:00 +0530"},
		"a name":                         {"@Daily", "Asia/Tokyo", "2026-01-02 08:00", "Jan 3 00:00 +0900, Jan 4 00:00 +0900"},
		"Sunday as 7":                    {"0 0 * * 7", "UTC", "2026-01-02 08:00", "Jan 4 00:00 +0000"},
		"either day field":               {"0 0 6 * mon", "UTC", "2026-01-02 08:00", "Jan 5 00:00 +0000, Jan 6 00:00 +0000, Jan 12 00:00 +0000"},
		"a leap day":                     {"0 0 29 2 *", "UTC", "2028-02-27 08:00", "Feb 29 00:00 +0000"},
		"a skipped time":                 {"15,30 2 * * *", "Europe/Berlin", "2026-03-28 12:00", "Mar 29 03:00 +0200, Mar 30 02:15 +0200"},
		"a skipped midnight":             {"@daily", "America/Santiago", "2026-09-05 12:00", "Sep 6 01:00 -0300, Sep 7 00:00 -0300"},
		"each hour, past a skipped half": {"15 * * * *", "Australia/Lord_Howe", "2026-10-04 01:00", "Oct 4 01:15 +1030, Oct 4 03:15 +1100"},
		"a skipped half hour":            {"15 2 * * *", "Australia/Lord_Howe", "2026-10-03 12:00", "Oct 4 02:30 +1100, Oct 5 02:15 +1100"},
		"a skipped day":                  {"0 9 * * *", "Pacific/Apia", "2011-12-29 12:00", "Dec 31 00:00 +1400, Dec 31 09:00 +1400"},
		"a repeated time":                {"30 2 * * *", "Europe/Berlin", "2026-10-24 12:00", "Oct 25 02:30 +0200, Oct 26 02:30 +0100"},
		"the same in the west":           {"30 1 * * *", "America/New_York", "2026-10-31 12:00", "Nov 1 01:30 -0400, Nov 2 01:30 -0500"},
		"hourly in autumn":               {"30 * * * *", "Europe/Berlin", "2026-10-25 01:45", "Oct 25 02:30 +0200, Oct 25 02:30 +0100, Oct 25 03:30 +0100"},
		"hourly in spring":               {"30 * * * *", "Europe/Berlin", "2026-03-29 01:00", "Mar 29 01:30 +0100, Mar 29 03:30 +0200"},
		"a far new year":                 {"0 12 * * *", "Europe/Berlin", "2040-12-30 13:00", "Dec 31 12:00 +0100, Jan 1 12:00 +0100"},
	} {
		t.Run(name, func(t *testing.T) {
			zone, zoneErr := time.LoadLocation(c.zone)
			from, fromErr := time.ParseInLocation("2006-01-02 15:04", c.from, zone)
			check.NoError(t, zoneErr, fromErr)
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(from))
				rt := pausetest.CloseAtEnd(t, runtime.New())
				runs := []string{}
				rt.Add("job", runtime.Func(schedule.Cron(c.spec, zone, func(ctx context.Context) error {
					runs = append(runs, time.Now().In(zone).Format("Jan 2 15:04 -0700"))
					if len(runs) > strings.Count(c.want, ",") {
						return rt.Close(ctx)
					}
					return nil
				})))
				check.NoError(t, rt.Start(t.Context()))
				<-rt.Done()
				if got := strings.Join(runs, ", "); got != c.want {
					t.Errorf("got %s, want %s; %v", got, c.want, rt.Err())
				}
			})
		})
	}
}

func TestCronMakesUpForAPauseOrASlowRunWithOneRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the fake clock starts at midnight
		rt := pausetest.CloseAtEnd(t, runtime.New())
		ctx := t.Context()
		runs := []string{}
		rt.Add("job", runtime.Func(schedule.Cron("@hourly", time.UTC, func(context.Context) error {
			runs = append(runs, time.Now().UTC().Format("15:04"))
			if len(runs) == 2 {
				time.Sleep(135 * time.Minute)
			}
			return nil
		})))
		check.NoError(t, rt.Start(ctx))
		synctest.Wait()
		check.NoError(t, rt.Pause(ctx))
		time.Sleep(210 * time.Minute)
		check.NoError(t, rt.Resume(ctx))
		time.Sleep(4 * time.Hour)
		check.NoError(t, rt.Close(ctx))
		if got, want := strings.Join(runs, " "), "03:30 04:00 06:15 07:00"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
