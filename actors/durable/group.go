package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/actors/durable/storage"
	"github.com/curtain/curtain/actors/internal/codec"
	"github.com/curtain/curtain/actors/internal/options"
	"github.com/curtain/curtain/actors/internal/placement"
	"github.com/curtain/curtain/actors/internal/proxy"
)

// A Store keeps what groups commit. Packages sqlite and postgres each have one.
type Store = storage.Store

// A Key is an integer, or a string of up to 1,024 bytes of UTF-8 with no NUL.
type Key = codec.Key

// Retired is the type for a field of a state or a message that is no longer
// used. What is stored for it is read and dropped.
type Retired = codec.Retired

type placed = placement.Handle

// A Group has a durable actor for each key. It is a component. Its methods that
// return the group change its settings, and are for use before it is started.
type Group[K Key, S, M any] struct {
	placed
	core     *core
	handle   func(ctx context.Context, key K, state *S, msg M) error
	messages *codec.Set[M]
}

// NewGroup returns a group whose keys are kept in store under name. handle is
// called for one message of a key at a time, and a new key's state is the zero
// S. If handle returns an error or panics, none of its transaction happens.
//
// The options apply to each key's actor. A mistake in any argument fails the
// group's start, and every call to it.
func NewGroup[K Key, S, M any](store Store, name string, handle func(ctx context.Context, key K, state *S, msg M) error, opts ...actors.Option) *Group[K, S, M] {
	settings := options.Apply(options.Values{}, opts)
	c := newCore(store, name)
	c.askTimeout = settings.AskTimeout
	g := &Group[K, S, M]{core: c, handle: handle}
	g.placed = placement.NewHandle(hosted[K, S, M]{c, g})
	restrict := func(v *options.Values) { v.Restricted, v.DeepStack = errRestricted, true }
	c.members = actors.NewGroup(g.newMember, append(slices.Clip(opts), restrict)...)

	var err error
	g.messages, err = codec.NewSet[M]()
	c.note(err, codec.Check(reflect.TypeFor[*S]()), settings.Err, checkName("the name", name))
	if v := reflect.ValueOf(store); store == nil || v.Kind() != reflect.Pointer || v.IsNil() {
		c.note(errors.New("the store must be a pointer that is not nil"))
	}
	if handle == nil {
		c.note(errors.New("the handler is nil"))
	}
	if actors.Overflow(settings.Overflow) == actors.DropOldest {
		c.note(errors.New("a durable group loses no message, so it cannot take DropOldest"))
	}
	return g
}

// Carries names the concrete types of the messages, if M is an interface.
// Protobuf messages need not be named.
//
// A type is stored under its bare name, or under the result of its method
// MessageName() string if it has one, which lets it be renamed.
func (g *Group[K, S, M]) Carries(samples ...M) *Group[K, S, M] {
	g.core.note(g.messages.Add(samples...))
	return g
}

// Errors names those that errors.Is must still find in an answer that was
// remembered under an idempotency key, or that came from another node.
func (g *Group[K, S, M]) Errors(sentinels ...error) *Group[K, S, M] {
	if slices.Contains(sentinels, nil) {
		g.core.note(errors.New("one of the Errors is nil"))
	} else {
		g.core.sentinels = append(g.core.sentinels, sentinels...)
	}
	return g
}

// Remember sets how long an idempotency key is remembered after its call was
// handled. The default is 24 hours.
func (g *Group[K, S, M]) Remember(d time.Duration) *Group[K, S, M] {
	g.core.remember = d
	g.core.note(checkPositive("Remember", d))
	return g
}

// PollEvery sets how often a running group looks for messages that another
// process has stored, or that an outage has left. The default is one second.
// This process's own tells and reminders wait for no poll.
func (g *Group[K, S, M]) PollEvery(d time.Duration) *Group[K, S, M] {
	g.core.courier.interval = d
	g.core.note(checkPositive("PollEvery", d))
	return g
}

// Ref returns the address of a key.
//
// Its Tell and TryTell return once the message is stored, which they can do
// while the group is paused or stopped. From a handler of the same store they
// join that handler's transaction. An ask is not stored, and is answered after its
// commit. Stop drops the key from memory, until its next message.
func (g *Group[K, S, M]) Ref(key K) *actors.Ref[M] {
	if g == nil || g.core == nil {
		return nil
	}
	return proxy.Point(new(actors.Ref[M]), proxy.Target[M](target[K, S, M]{g, key}))
}

// Start begins to handle messages, those that are stored included. A runtime calls it.
func (g *Group[K, S, M]) Start(ctx context.Context) error {
	if g.messages.IsEmpty() {
		return fmt.Errorf("durable group %q: its messages are the interface %v, so name their types with Carries", g.core.name, reflect.TypeFor[M]())
	}
	return g.core.start(ctx)
}

// Stop finishes the messages in hand and commits them. The rest stay stored. A runtime calls it.
func (g *Group[K, S, M]) Stop(ctx context.Context) error { return g.core.stop(ctx) }

// Pause finishes the messages in hand and commits them. Asks then wait, and the
// store is not polled. A runtime calls it.
func (g *Group[K, S, M]) Pause(ctx context.Context) error { return g.core.pause(ctx) }

// Resume undoes Pause. A runtime calls it.
func (g *Group[K, S, M]) Resume(ctx context.Context) error { return g.core.resume(ctx) }

const maxName = 256

// checkName checks the name of a group or a reminder, or an idempotency key.
func checkName(what, name string) error {
	if name == "" || len(name) > maxName {
		return fmt.Errorf("%s has %d bytes, and must have 1 to %d", what, len(name), maxName)
	}
	return checkText(what, name)
}

// checkText refuses what a database's text column cannot hold.
func checkText(what, text string) error {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s %.40q must be valid UTF-8, with no NUL", what, text)
	}
	return nil
}

func checkPositive(what string, d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("%s needs a positive duration, not %v", what, d)
	}
	return nil
}

func encodeKey[K Key](key K) (string, error) {
	text, err := codec.EncodeKey(key)
	return text, invalid(cmp.Or(err, checkText("the key", text)))
}
