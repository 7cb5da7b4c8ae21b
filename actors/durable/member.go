package durable

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/guard"
	"github.com/curtain/curtain/phases"
)

// deletion is the type of the message that [Group.Delete] sends. No Go or protobuf type has that name.
const deletion = "(delete)"

// A member is the actor of one key. It runs ahead of the store: its state is the
// result of every transaction that it has submitted, committed or not. No one
// learns of a state before it is committed, and if a commit fails the member
// loads again.
type member[K Key, S, M any] struct {
	proxy.Alias
	*core
	typed *Group[K, S, M]
	key   K
	at    storage.Address
	bad   error           // why the key's text is no K
	ctx   context.Context // the instance's, which has nothing of any one message

	chain   *chain
	state   *S     // nil until it is loaded
	encoded []byte // state, as the last transaction left it

	unread atomic.Bool // the store may have a message that the last load did not see
	backlog
}

func (g *Group[K, S, M]) newMember(text string) actors.Actor[*request] {
	key, err := codec.DecodeKey[K](text)
	m := &member[K, S, M]{core: g.core, typed: g, key: key, at: g.core.address(text), bad: err, chain: new(chain)}
	m.Ref = g.Ref(key)
	return m
}

// OnStart loads nothing, so that a store's failure is the error of a call and not of an actor.
func (m *member[K, S, M]) OnStart(ctx context.Context) error {
	m.ctx = ctx
	m.courier.register(m.at, &m.unread)
	return nil
}

// OnStop has nothing to save. It waits so that a successor loads what this member wrote.
func (m *member[K, S, M]) OnStop(ctx context.Context) error {
	m.courier.unregister(m.at, &m.unread)
	return m.committer.settle(ctx, m.chain)
}

// Receive takes an ask or a wake-up. Its outcome goes through the request.
func (m *member[K, S, M]) Receive(ctx context.Context, r *request) error {
	growStack(0)
	m.inHand.Add(1)
	defer func() {
		if m.inHand.Add(-1) == 0 && !m.is(running) {
			m.changed.Notify()
		}
	}()
	if r.arrival == 0 {
		m.wakeUp(r)
	} else if err := m.ask(ctx, r); err != nil {
		r.refuse(err)
	}
	return nil
}

// growStack grows a new goroutine's stack while it is still shallow. Encoding
// would grow it anyway, from so deep that the copying cost a fifth of an ask.
//
//go:noinline
func growStack(i int) byte {
	var frame [5 << 10]byte
	return frame[i]
}

// ask handles a request and submits its transaction, or says why it did not.
func (m *member[K, S, M]) ask(ctx context.Context, r *request) error {
	switch {
	case r.stage.Load() == withdrawn:
		return nil
	case !m.serves(m.at.Shard):
		return placement.ErrNotServed
	case m.is(paused) && !r.nested:
		return errHalted
	}
	if m.mustLoadFor(r) {
		// A key that cannot be decoded can still be deleted.
		if err := m.catchUp(r); err != nil && (r.Message.Type != deletion || !errors.Is(err, ErrUndecodable)) {
			return err
		}
	}
	remembered, err := m.recall(r.IdempotencyKey)
	if err != nil {
		return err
	}
	var msg M
	if r.Message.Type != deletion && remembered == nil {
		if msg, err = m.typed.messages.Decode(r.Message, r.newReply()); err != nil {
			return invalid(fmt.Errorf("the message was not handled: %w", err))
		}
	}
	if !r.stage.CompareAndSwap(waiting, taken) {
		return nil
	}

	tx := m.begin()
	switch {
	case remembered != nil:
		m.answer(ctx, r, tx, m.replay(remembered, r.Message))
	case r.Message.Type == deletion:
		tx.write.Delete = true
		r.posted.Send(nil)
		m.afterAsk(ctx, r, tx, nil)
	default:
		guard.Call(func() error { return m.handle(ctx, tx, msg) }, func(err error) { m.afterAsk(ctx, r, tx, err) })
	}
	return nil
}

// afterAsk follows the handler of an ask. If that has failed, an empty transaction
// takes the place of its own, to check that it judged by the key's true state.
func (m *member[K, S, M]) afterAsk(ctx context.Context, r *request, tx *transaction, err error) {
	var res result
	if guard.Failure(err, false) == nil {
		res, err = r.takeReply()
	}
	if err = m.conclude(ctx, tx, err); err != nil {
		tx, res = m.begin(), result{err: err}
	} else {
		m.keep(tx, r.Call, res)
	}
	m.answer(ctx, r, tx, res)
}

// answer submits an ask's transaction, and has its asker given res once that is committed.
func (m *member[K, S, M]) answer(ctx context.Context, r *request, tx *transaction, res result) {
	if r.posted.Open() {
		r.posted.Send(result{}) // so that the actor owes nothing, whatever the handler did
	}
	tx.write.Ordered = r.arrival > m.caughtUpTo && r.Message.Type != deletion
	m.submit(ctx, tx, func(err error) { r.finish(res.after(err)) })
}

func (m *member[K, S, M]) begin() *transaction {
	return &transaction{group: m.core, encoder: m.typed, write: storage.Write{Address: m.at}}
}

func (m *member[K, S, M]) handle(ctx context.Context, tx *transaction, msg M) error {
	defer tx.close()
	return m.typed.handle(context.WithValue(ctx, transactionKey{}, tx), m.key, m.state, msg)
}

// conclude takes a handler's error, and completes its transaction. If it returns
// an error, the transaction is to be dropped, and the state is as it was before.
func (m *member[K, S, M]) conclude(ctx context.Context, tx *transaction, err error) error {
	if _, panicked := err.(*guard.Panic); panicked { //nolint:errorlint // an error that wraps one is another actor's panic
		proxy.Report(ctx, phases.Failed{Err: err, Action: phases.ActionRestart})
	}
	if errors.Is(err, actors.ErrStash) {
		err = errRestricted
	}
	if err = cmp.Or(guard.Failure(err, false), ctx.Err()); err == nil {
		err = m.record(tx)
	}
	if err != nil {
		return errors.Join(err, m.reset(m.encoded))
	}
	return nil
}

// record puts the state into a transaction, if the handler changed it.
func (m *member[K, S, M]) record(tx *transaction) error {
	if tx.write.Delete {
		return m.reset(nil)
	}
	encoded, err := codec.Marshal(m.state)
	if err != nil {
		return fmt.Errorf("the state: %w", err)
	}
	if !bytes.Equal(encoded, m.encoded) {
		tx.write.State, m.encoded = encoded, encoded
	}
	return nil
}

// reset sets the state from its encoding, or to zero from nil. It encodes the
// result again, so that a read writes nothing even if the state was migrated.
func (m *member[K, S, M]) reset(stored []byte) (err error) {
	m.state = nil
	state := new(S)
	if stored != nil {
		err = codec.Unmarshal(stored, state)
	}
	if err == nil {
		m.encoded, err = codec.Marshal(state)
	}
	if err != nil {
		return fmt.Errorf("%w: the state: %w", ErrUndecodable, err)
	}
	m.state = state
	return nil
}

// submit hands a transaction to the committer, and goes on unless the key is too far ahead.
func (m *member[K, S, M]) submit(ctx context.Context, tx *transaction, done func(error)) {
	m.noteReminders(&tx.write)
	if m.committer.submit(m.chain, tx, m.traceCommit(ctx, done)) {
		_ = m.committer.settle(m.ctx, m.chain) // it fails only when the member has been abandoned
	}
}
