package engine

import (
	"cmp"
	"slices"
	"time"
)

// How many actors an [Account] names, however many there are.
const (
	mostSlow   = 5
	mostFailed = 10
)

// An Account says what the actors of one component did in a drain or a pause.
type Account struct {
	Actors, Waiting int // when it began
	Handled, Lost   int
	Failed, Slowest []ActorRecord // the first that failed, and of the rest those that worked longest
}

// A ActorRecord is one actor's part in a drain or a pause.
type ActorRecord struct {
	Cell         *Cell
	Began, Ended time.Time     // of its first work and its last
	Worked       time.Duration // between those
	Handled      int
	HookBegan    time.Time // zero if it had no hook
	HookTook     time.Duration
	Err          error

	cohort    *cohort
	busySince time.Time // zero while it is at rest
	inHook    bool
}

// record returns c's record in its cohort, or nil if that keeps none. It needs the lock.
func (c *Cell) record() *ActorRecord {
	g := c.cohort.Load()
	if g == nil || !g.keepsAccounts || c.IsHost() || c.HasEnded() {
		return nil
	}
	r := c.more()
	if r.record == nil || r.record.cohort != g {
		r.record = &ActorRecord{Cell: c, cohort: g}
	}
	return r.record
}

// setBusy records that the actor has begun to work, or has come to rest. s may be nil.
func (s *ActorRecord) setBusy(busy bool) {
	if s == nil || busy != s.busySince.IsZero() {
		return
	}
	at := time.Now()
	if !busy {
		s.Worked, s.Ended, s.busySince = s.Worked+at.Sub(s.busySince), at, time.Time{}
		return
	}
	if s.busySince = at; s.Began.IsZero() {
		s.Began = at
	}
}

// timeHook calls a hook of c's, and records it.
func (c *Cell) timeHook(hook func() error) error {
	c.mu.Lock()
	s := c.record()
	if s != nil {
		s.HookBegan, s.inHook = time.Now(), true
	}
	c.mu.Unlock()
	err := hook()
	if s != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		s.HookTook, s.inHook, s.Err = time.Since(s.HookBegan), false, cmp.Or(s.Err, err)
	}
	return err
}

// noteFailure records the first thing that went wrong with c in its cohort.
func (c *Cell) noteFailure(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.record(); s != nil && s.Err == nil {
		s.Err = err
	}
}

// closeRecord adds c's record, if it has one, to its component's account. It needs the lock.
func (c *Cell) closeRecord() {
	r := c.rare.Load()
	if r == nil || r.record == nil {
		return
	}
	s := *r.record
	r.record = nil
	if s.setBusy(false); s.inHook {
		s.HookTook = time.Since(s.HookBegan)
	}
	if s.Began.IsZero() {
		s.Began, s.Ended = time.Now(), time.Now()
	}
	s.cohort.account(c.Host(), func(a *Account) { a.add(s) })
}

func (a *Account) add(s ActorRecord) {
	a.Handled += s.Handled
	switch {
	case s.Err != nil && len(a.Failed) < mostFailed:
		a.Failed = append(a.Failed, s)
	case s.Worked > 0 || s.Handled > 0 || !s.HookBegan.IsZero():
		i, _ := slices.BinarySearchFunc(a.Slowest, s.Worked, func(other ActorRecord, worked time.Duration) int {
			return cmp.Or(cmp.Compare(worked, other.Worked), -1)
		})
		if i < mostSlow {
			a.Slowest = slices.Insert(a.Slowest[:min(len(a.Slowest), mostSlow-1)], i, s)
		}
	}
}

// account changes the account of a component.
func (g *cohort) account(h *Host, change func(*Account)) {
	if !g.keepsAccounts {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.accounts[h] == nil {
		put(&g.accounts, h, new(Account))
	}
	change(g.accounts[h])
}

// Account closes and returns the account of the component whose tree is at root.
func (g *cohort) Account(root *Cell) (account Account) {
	root.Walk(func(c *Cell) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.closeRecord()
		return true
	})
	g.account(root.Host(), func(a *Account) { account, *a = *a, Account{} })
	return account
}
