package durable_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/curtain/curtain/actors/durable"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/internal/check"
)

// An overlappingStore is a spyStore that says that its commits can overlap.
type overlappingStore struct{ *spyStore }

func (overlappingStore) CommitsOverlap() {}

var _ storage.Overlapping = overlappingStore{}

// startOverlapping starts a process whose journals are a second group, on an overlappingStore.
func startOverlapping(t *testing.T, path string) *process {
	p := newProcess(t, path, nil)
	p.journals = newJournals(&overlappingStore{p.store}, "overlapping", nil)
	p.Add("overlapping", p.journals)
	check.NoError(t, p.Runtime.Start(t.Context()))
	return p
}

// crowd is how many waiting keys get a commit of their own.
const crowd = 16

// beginCrowd asks a crowd of keys in the background.
func (p *process) beginCrowd() (asks []*pendingAsk) {
	for _, key := range numbers(crowd) {
		asks = append(asks, p.beginAdd(key, "a"))
	}
	return asks
}

func TestACrowdIsCommittedBesideACommitInFlightIfTheStoreAllows(t *testing.T) {
	for _, overlaps := range []bool{true, false} {
		onFakeTime(t, func(t *testing.T, path string) {
			var p *process
			if overlaps {
				p = startOverlapping(t, path)
			} else {
				p = startProcess(t, path, nil)
			}
			release := p.store.blockNextCommit()
			slow := p.beginAdd("ann", "a")
			for _, a := range p.beginCrowd() {
				want(t, "an ask of the crowd is done", a.isDone(), overlaps)
			}
			release <- nil
			check.NoError(t, slow.wait().err)
		})
	}
}

func TestAKeysNextWriteWaitsForItsCommitInFlightThoughACrowdPasses(t *testing.T) {
	for _, outcome := range []error{nil, durable.ErrRefused} {
		onFakeTime(t, func(t *testing.T, path string) {
			p := startOverlapping(t, path)
			release := p.store.blockNextCommit()
			first, second := p.beginAdd("ann", "first"), p.beginAdd("ann", "second")
			for _, a := range p.beginCrowd() {
				check.NoError(t, a.wait().err)
			}
			want(t, "the second ask is done", second.isDone(), false)

			release <- outcome
			if outcome == nil {
				check.NoError(t, first.wait().err, second.wait().err)
				p.wantJournal("ann", "first second")
				return
			}
			wantError(t, first.wait().err, outcome)
			wantError(t, second.wait().err, outcome)
			p.wantJournal("ann", "")
		})
	}
}

func TestAPauseWaitsForACommitThatLaterOnesHavePassed(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startOverlapping(t, path)
		release := p.store.blockNextCommit()
		slow := p.beginAdd("ann", "a")
		paused := make(chan error, 1)
		go func() { paused <- p.Pause(t.Context()) }()
		synctest.Wait()
		for _, key := range numbers(crowd) { // a paused group still stores tells
			go func() { check.NoError(t, p.Ref(key).Tell(t.Context(), entry{Text: "a"})) }()
		}
		synctest.Wait()
		want(t, "stored tells", query(t, path, "SELECT count(*) FROM curtain_messages"), strconv.Itoa(crowd))
		want(t, "pauses that are over", len(paused), 0)

		release <- nil
		check.NoError(t, <-paused, slow.wait().err)
	})
}

func TestAFewJobsWaitForTheCommitInFlightWhicheverThatIs(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startOverlapping(t, path)
		releaseFirst := p.store.blockNextCommit()
		first := p.beginAdd("ann", "a")
		releaseSecond := p.store.blockNextCommit()
		second := p.beginCrowd()
		few := p.beginAdd("bob", "a")

		releaseFirst <- nil
		check.NoError(t, first.wait().err)
		want(t, "the few are done", few.isDone(), false)

		releaseSecond <- nil
		for _, a := range append(second, few) {
			check.NoError(t, a.wait().err)
		}
	})
}

func TestACrowdThatWasHeldBackGetsTheSecondCommit(t *testing.T) {
	onFakeTime(t, func(t *testing.T, path string) {
		p := startOverlapping(t, path)
		releaseSlow := p.store.blockNextCommit()
		slow := p.beginAdd("ann", "a")
		releaseCrowd := p.store.blockNextCommit()
		p.beginCrowd()
		heldBack := p.beginCrowd()

		releaseCrowd <- nil
		synctest.Wait()
		for _, a := range heldBack {
			want(t, "an ask that was held back is done", a.isDone(), true)
		}
		releaseSlow <- nil
		check.NoError(t, slow.wait().err)
	})
}

// Ann's handler tells Bob and Cat, and the store is slow to confirm that commit. A caller
// who has seen that Cat was told must find that Bob was too.
func TestAnAskComesAfterATellThatIsSeenBeforeItsCommitReturns(t *testing.T) {
	for _, sendersGroup := range []string{"payees", "payers"} {
		onFakeTime(t, func(t *testing.T, path string) {
			p := newProcess(t, path, nil)
			store := &overlappingStore{p.store}
			pay := func(ctx context.Context, key string, _ *journal, _ entry) error {
				if key != "ann" {
					return nil
				}
				return errors.Join(p.Ref("bob").Tell(ctx, entry{Text: "paid"}), p.Ref("cat").Tell(ctx, entry{Text: "paid"}))
			}
			groups := map[string]*journals{"payees": newJournals(store, "payees", pay), "payers": newJournals(store, "payers", pay)}
			p.journals = groups["payees"]
			p.Add("payees", groups["payees"])
			p.Add("payers", groups["payers"])
			check.NoError(t, p.Runtime.Start(t.Context()))
			p.add("bob", "") // which loads the key
			synctest.Wait()  // for the first sweep, which would wake Bob and Cat

			confirm := make(chan struct{})
			p.store.onCommit(func(_ *storage.Batch, commit func() error) error {
				p.store.onCommit(nil)
				err := commit()
				<-confirm
				return err
			})
			ann := beginAsk(t.Context(), groups[sendersGroup].Ref("ann"), "pay")
			cat := p.beginAdd("cat", "")
			p.beginCrowd()
			want(t, "Cat's ask is done", cat.isDone(), true)
			bob := p.beginAdd("bob", "asked")

			close(confirm)
			check.NoError(t, ann.wait().err, bob.wait().err)
			want(t, "Cat's journal", cat.wait().journal, "paid")
			p.wantJournal("bob", "paid asked")
		})
	}
}
