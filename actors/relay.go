package actors

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/curtain/curtain/actors/internal/relay"
	"github.com/curtain/curtain/internal/engine"
)

type (
	builder   = func(bind func(reply any)) (any, error)
	relayable interface {
		relay(ctx context.Context, build builder) (await func() (any, error), err error)
	}
	bindable interface{ bind(ask *relayed) }
)

func init() {
	relay.Ask = func(ctx context.Context, ref any, build builder) (func() (any, error), error) {
		return ref.(relayable).relay(ctx, build)
	}
}

// relayed is an ask from another node. Its wait is used again, as a slot's is.
type relayed struct {
	wait   *engine.Wait
	ticket uint64
	users  atomic.Int32
	pool   *sync.Pool
	meta   engine.Meta
	from   anySlot // the message's Reply, if that is what answers
	value  any
}

// anySlot is a slot, whatever its type.
type anySlot interface{ answer() any }

func (s *slot[R]) answer() any { return s.value }

func (r *relayed) Wait() *engine.Wait { return r.wait }

func (r *relayed) Release() {
	if r.users.Add(-1) == 0 {
		r.wait.Renew()
		r.pool.Put(r.wait)
	}
}

func (r *relayed) respond(value any) {
	if r.wait.Claim(r.ticket) {
		r.from, r.value = nil, value
		r.wait.Finish(nil)
	}
}

func (r *Reply[R]) bind(ask *relayed) {
	r.slot, r.ticket = &slot[R]{wait: ask.wait}, ask.ticket
	ask.from = r.slot
}

func (r *Ref[M]) relay(ctx context.Context, build builder) (func() (any, error), error) {
	ask := &relayed{pool: engine.PoolOf[engine.Wait](&r.node.box.Cell)}
	if ask.wait, _ = ask.pool.Get().(*engine.Wait); ask.wait == nil {
		ask.wait = engine.NewWait()
	}
	ask.ticket, ask.meta = ask.wait.Ticket(), engine.Meta{Span: spanOf(ctx), Asker: ask}
	ask.users.Store(2)
	msg, err := build(func(reply any) { reply.(bindable).bind(ask) })
	if err == nil {
		err = r.send(ctx, &engine.Envelope[M]{Msg: msg.(M), Meta: &ask.meta}, engine.Normal, ask.wait)
	}
	if err != nil {
		return nil, err
	}
	return func() (any, error) {
		defer ask.Release()
		if err := ask.wait.Await(ctx); err != nil {
			return nil, err
		}
		if ask.from != nil {
			return ask.from.answer(), nil
		}
		return ask.value, nil
	}, nil
}

// behave sets who takes the messages, behind the instance's guard if it has one.
func (n *node[M]) behave(next Actor[M]) {
	n.behaviour = next
	if guard := relay.GuardOf(n.instance); guard != nil {
		n.behaviour = Func[M](func(ctx context.Context, msg M) error {
			if err := guard(); err != nil {
				return err
			}
			return next.Receive(ctx, msg)
		})
	}
}
