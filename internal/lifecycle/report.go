package lifecycle

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/curtain/curtain/phases"
)

// actorReport says what the member's actors did in a stop or a pause. It is nil if there were none.
func (c *call) actorReport() *phases.ActorReport {
	group := c.actorGroup()
	if group == nil || starts(c.Verb) || c.target() == nil {
		return nil
	}
	account := group.Account(&c.target().cell)
	if account.Actors == 0 {
		return nil
	}
	report := &phases.ActorReport{Actors: account.Actors, Waiting: account.Waiting, Handled: account.Handled, Lost: account.Lost}
	var longest time.Duration
	for _, s := range slices.Concat(account.Failed, account.Slowest) {
		work := phases.ActorWork{
			Path: s.Cell.Path(), Began: s.Began, Took: s.Ended.Sub(s.Began), Err: s.Err,
			Worked: s.Worked, Handled: s.Handled, HookBegan: s.HookBegan, HookTook: s.HookTook,
		}
		report.Notable = append(report.Notable, work)
		if errors.Is(s.Err, errOutOfTime) { // it outranks any that only waited for it
			s.Worked += math.MaxInt64 / 2
		}
		if s.Worked > longest {
			report.HeldUpBy, longest = work.Path, s.Worked
		}
	}
	return report
}

// Throughput returns what the actors have handled since its first call.
func (l *Lifecycle) Throughput() (all []phases.Throughput) {
	l.measured.Store(true)
	for _, r := range l.engine.Readings() {
		all = append(all, phases.Throughput{Component: r.Component, Group: r.Group, Messages: r.Messages, Took: r.Took})
	}
	slices.SortFunc(all, func(a, b phases.Throughput) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Group, b.Group))
	})
	return all
}
