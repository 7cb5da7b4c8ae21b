package schedule

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// The parser reads crontab's syntax. It looks nine years ahead, since two leap days can be eight apart.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.DSTSkip).WithMaxSearchYears(9)

// Cron returns the body of a runtime.Func that calls run when the clocks in zone
// match spec. That is a crontab's five fields, such as "30 2 * * mon-fri", or a
// name such as "@daily". If both day fields are restricted, either may match.
//
// When the clocks change, a run whose time is skipped comes at the change, and a
// run whose time occurs twice comes at the first. A schedule for every hour of
// the day simply follows the time that passes.
func Cron(spec string, zone *time.Location, run func(ctx context.Context) error) func(ctx context.Context) error {
	c, err := parse(spec, zone)
	if err != nil {
		return failing(fmt.Errorf("cron expression %.100q: %w", spec, err))
	}
	return repeat(strings.ToLower(strings.Join(strings.Fields(spec), " ")), c.next, run)
}

// A calendar is a cron expression in a time zone.
type calendar struct {
	spec *cron.SpecSchedule // matches a time in whatever zone that time is given
	zone *time.Location
}

func parse(text string, zone *time.Location) (calendar, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch {
	case zone == nil:
		return calendar{}, errors.New("the time zone is nil")
	case strings.Contains(text, "tz="):
		return calendar{}, errors.New("give the time zone as an argument, not in the expression")
	}
	parsed, err := parser.Parse(text)
	if err != nil {
		return calendar{}, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	switch {
	case !ok:
		return calendar{}, errors.New("it names no times: for an interval, use Every")
	case spec.Next(time.Now().UTC()).IsZero():
		return calendar{}, errors.New("no date matches it")
	}
	return calendar{spec, zone}, nil
}

func (c calendar) next(now time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if c.spec.Hour&everyHour == everyHour {
		return c.spec.Next(now.In(c.zone))
	}
	for reading := clockReading(now.In(c.zone)); ; {
		reading = c.spec.Next(reading)
		if due := c.firstReaches(reading); due.After(now) { // else the clocks have gone back since
			return due
		}
	}
}

// clockReading returns what the clocks show at t, as a time in UTC, where they never change.
func clockReading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstReaches returns the first moment at which the zone's clocks show reading, or later.
// [time.Date] would not do: it makes no promise about a time that is skipped or repeated.
func (c calendar) firstReaches(reading time.Time) time.Time {
	t := reading.Add(-24 * time.Hour).In(c.zone) // no zone is a day ahead of UTC
	for clockReading(t).Before(reading) {
		t = t.Add(time.Minute)
	}
	return t
}
