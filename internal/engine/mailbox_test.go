package engine

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestRacingSendersKeepTheBoundTheirOrderAndEveryMessage(t *testing.T) {
	const senders, each, limit = 4, 3000, 3
	for name, overflow := range map[string]Overflow{"block": Block, "refuse": Refuse, "drop oldest": DropOldest} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, owner := newHost()
				var handled, refused atomic.Int32
				var last [senders]int
				b := newMailbox(h, limit, overflow, func(msg int) {
					if msg <= last[msg%senders] {
						t.Errorf("%d came after %d", msg, last[msg%senders])
					}
					last[msg%senders] = msg
					handled.Add(1)
					runtime.Gosched()
				})
				var sending sync.WaitGroup
				for sender := range senders {
					sending.Go(func() {
						for i := range each {
							if errors.Is(post(t, b, (i+1)*senders+sender), ErrFull) {
								refused.Add(1)
								runtime.Gosched()
							}
							if n := b.Waiting(); n > limit {
								t.Errorf("%d messages wait, and the bound is %d", n, limit)
								return
							}
						}
					})
				}
				sending.Wait()
				synctest.Wait()
				unhandled := map[Overflow]int32{Refuse: refused.Load(), DropOldest: owner.letters.Load()}[overflow]
				if handled.Load()+unhandled != senders*each {
					t.Errorf("of %d: %d handled, %d refused, %d dropped", senders*each, handled.Load(), refused.Load(), owner.letters.Load())
				}
			})
		})
	}
}

func TestUnstashedMessagesCountTowardsTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := newHost()
		var b *Mailbox[int]
		var err error
		b = newMailbox(h, 2, Refuse, func(msg int) {
			if msg == 1 {
				err = errors.Join(b.Stash(new(Envelope[int])), b.Stash(new(Envelope[int])))
				b.Unstash()
				err = errors.Join(err, post(t, b, 0))
			}
		})
		mustPost(t, b, 1)
		synctest.Wait()
		if !errors.Is(err, ErrFull) {
			t.Errorf("got %v, want %v", err, ErrFull)
		}
	})
}
