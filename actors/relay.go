package actors

import (
	"context"

	"github.com/curtain/curtain/actors/internal/relay"
	"github.com/curtain/curtain/internal/engine"
)

type (
	builder   = func(bind func(reply any)) (any, error)
	relayable interface {
		relay(ctx context.Context, build builder) (await func() (any, error), err error)
	}
	bindable interface {
		bind(w *engine.Wait) (value func() any)
	}
)

func init() {
	relay.Ask = func(ctx context.Context, ref any, build builder) (func() (any, error), error) {
		return ref.(relayable).relay(ctx, build)
	}
}

// relayed is an ask from another node.
type relayed struct {
	wait  *engine.Wait
	meta  engine.Meta
	value func() any
}

func (r *relayed) Wait() *engine.Wait { return r.wait }
func (*relayed) Release()             {}

func (r *relayed) respond(value any) {
	if r.wait.Claim(0) {
		r.value = func() any { return value }
		r.wait.Finish(nil)
	}
}

func (r *Reply[R]) bind(w *engine.Wait) func() any {
	s := &slot[R]{wait: w}
	r.slot = s
	return func() any { return s.value }
}

func (r *Ref[M]) relay(ctx context.Context, build builder) (func() (any, error), error) {
	ask := &relayed{wait: engine.NewWait()}
	ask.meta = engine.Meta{Span: spanOf(ctx), Asker: ask}
	msg, err := build(func(reply any) { ask.value = reply.(bindable).bind(ask.wait) })
	if err == nil {
		err = r.send(ctx, &engine.Envelope[M]{Msg: msg.(M), Meta: &ask.meta}, engine.Normal, ask.wait)
	}
	if err != nil {
		return nil, err
	}
	return func() (any, error) {
		if err := ask.wait.Await(ctx); err != nil {
			return nil, err
		}
		return ask.value(), nil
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
