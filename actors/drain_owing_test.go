package actors_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/curtain/curtain/actors"
)

func TestTicksThatPipeDoNotKeepADrainAlive(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.started(hooks{start: every("poll", 100*time.Millisecond, pipe(sleep(250*time.Millisecond), nothing))}.produce)
		w.meanwhile(askFor(a, neverAnswer)) // an outsider's long poll
		w.do(sleep(time.Second))
		w.closesWithin(3 * time.Second)
	})
}

func TestTicksThatAskDoNotKeepADrainAlive(t *testing.T) {
	inWorld(t, func(w *world) {
		db := w.add("db", bare)
		poller := hooks{start: every("poll", 100*time.Millisecond, ask(db, sleep(70*time.Millisecond)))}
		a, b, c := w.add("a", poller.produce), w.add("b", poller.produce), w.add("c", poller.produce)
		w.do(w.rt.Start)
		for _, r := range []ref{a, b, c} {
			w.meanwhile(askFor(r, neverAnswer))
		}
		w.do(sleep(time.Second))
		w.closesWithin(3 * time.Second)
	})
}

func TestACloseInAPauseLetsTheTimerOfAnActorThatOwesFire(t *testing.T) {
	inWorld(t, func(w *world) {
		batcher, client := w.add("batcher", bare), w.add("client", bare)
		flushSoon := askFor(batcher, func(answer job) job { return after("flush", 50*time.Millisecond, answer) })
		w.do(w.rt.Start, tell(client, pipe(flushSoon, w.note("result"))), w.rt.Pause)
		w.closesWithin(time.Second)
		w.saw("result")
	})
}

func TestAPeerIsNotLeftWaitingForATaskThatTheDrainCancels(t *testing.T) {
	inWorld(t, func(w *world) {
		server, client := w.add("server", bare), w.add("client", bare)
		viaTask := askFor(server, func(answer job) job { return task(steps(wait(time.Second), answer)) })
		w.do(w.rt.Start, tell(client, w.expecting(viaTask, actors.ErrStopped)), tell(client, w.note("next")))
		w.closesWithin(2 * time.Second)
		w.saw("next")
	})
}

func TestATimerThatEndsTheStashOfAForwardedAskFiresInADrain(t *testing.T) {
	type msg struct {
		open  bool
		reply actors.Reply[int]
	}
	inWorld(t, func(w *world) {
		log := w.add("log", bare)
		open := false
		gate := actors.New(func() actors.Actor[msg] {
			return actors.Func[msg](func(ctx context.Context, m msg) error {
				switch {
				case m.open:
					open = true
					return errors.Join(log.Tell(ctx, nothing), actors.Unstash(ctx))
				case !open:
					_ = actors.After(ctx, "open", 10*time.Millisecond, msg{open: true})
					return actors.ErrStash
				}
				open = false
				m.reply.Send(1)
				return nil
			})
		})
		front := actors.New(func() actors.Actor[msg] { return actors.Func[msg](gate.Tell) })
		w.rt.Add("gate", gate)
		w.rt.Add("front", front)
		client := w.add("client", bare)
		call := func(ctx context.Context) error {
			_, err := actors.Ask(ctx, front, func(r actors.Reply[int]) msg { return msg{reply: r} })
			return err
		}
		w.do(w.rt.Start, times(5, tell(client, call)))
		w.closesWithin(time.Second)
	})
}

func TestAWorkerMaySendToItsPoolInADrain(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := actors.NewPool(2, actors.ByLoad[job](), bare)
		w.rt.Add("pool", pool)
		var done atomic.Int32
		leaf := func(context.Context) error { time.Sleep(time.Millisecond); done.Add(1); return nil }
		w.do(w.rt.Start, tell(pool, steps(sleep(time.Second), times(10, tell(pool, leaf)))))
		w.closesWithin(2 * time.Second)
		equal(t, done.Load(), 10)
	})
}

func TestAnAskThatIsStashedForAnOutsiderDoesNotCostItsAskersBacklog(t *testing.T) {
	inWorld(t, func(w *world) {
		gate, client := w.add("gate", bare), w.add("client", bare)
		stashed := w.expecting(ask(gate, func(context.Context) error { return actors.ErrStash }), actors.ErrStopped)
		w.do(w.rt.Start, times(20, tell(client, stashed)), tell(client, w.note("next")))
		w.is(w.rt.ExpectFailure(), nil, "20 message(s)")
		w.saw("next")
		w.lost(20, "gate", actors.ErrStopped, "stashed")
	})
}

func TestAStashThatASlowPeerEndsOutlastsAQuarterOfTheTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		gate, client, opener := w.add("gate", bare), w.add("client", bare), w.add("opener", bare)
		open := false
		gated := func(context.Context) error {
			if !open {
				return actors.ErrStash
			}
			return nil
		}
		key := func(ctx context.Context) error { open = true; return actors.Unstash(ctx) }
		w.do(w.rt.Start, tell(client, steps(ask(gate, gated), w.note("answered"))), tell(opener, steps(sleep(8*time.Second), tell(gate, key))))
		w.closesWithin(9 * time.Second)
		w.saw("answered")
	})
}
