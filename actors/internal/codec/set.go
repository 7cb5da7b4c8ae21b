package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/curtain/curtain/actors/internal/proxy"
	"github.com/curtain/curtain/internal/guard"
)

// A Set is the types that may arrive as an M: M itself or, if M is an interface,
// the protobuf messages that satisfy it and the types that are added. It is safe
// for concurrent use once they have been.
type Set[M any] struct {
	of    reflect.Type
	own   concrete // M, unless that is an interface
	added map[string]concrete
}

// NewSet returns the set for M, and says why none of its values could arrive whole, if so.
func NewSet[M any]() (*Set[M], error) {
	s := &Set[M]{of: reflect.TypeFor[M](), added: map[string]concrete{}}
	if s.of.Kind() == reflect.Interface {
		return s, nil
	}
	s.own = concreteOf(s.of)
	return s, s.own.traits.fault
}

// Add adds the types of the samples.
func (s *Set[M]) Add(samples ...M) (err error) {
	for _, sample := range samples {
		err = errors.Join(err, s.add(reflect.TypeOf(sample)))
	}
	return err
}

func (s *Set[M]) add(t reflect.Type) error {
	if t == nil {
		return errors.New("a nil message has no type")
	}
	c := concreteOf(t)
	if other := s.find(c.traits.name).Type; other != nil && other != t {
		return fmt.Errorf("%v and %v have one name", t, other)
	}
	s.added[c.traits.name] = c
	return c.traits.fault
}

// IsEmpty reports whether no type at all could arrive as an M.
func (s *Set[M]) IsEmpty() bool {
	return s.of.Kind() == reflect.Interface && len(s.added) == 0 && !anyProtoImplements(s.of)
}

func (s *Set[M]) find(name string) concrete {
	if s.own.Type != nil && name == s.own.traits.name {
		return s.own
	}
	if c, ok := s.added[name]; ok {
		return c
	}
	return resolve(name, s.of)
}

// Encode encodes a message that the set could decode, without its Reply, on
// which no one may be waiting.
func (s *Set[M]) Encode(msg M) (Value, error) {
	t, pointer, err := s.identify(msg)
	if err != nil {
		return Value{}, err
	}
	reply := t.traits.replyIn(pointer.Elem())
	if !reply.IsValid() || reply.IsZero() {
		return t.traits.encode(pointer)
	}
	if len(proxy.Promises(reply.Addr().Interface())) > 0 {
		return Value{}, fmt.Errorf("encode %T: another's Reply cannot be stored or sent on: Ask, and pass the answer on", msg)
	}
	if t.Kind() == reflect.Pointer { // the sender's own, which must not change
		original := pointer
		pointer = newValue(original.Type())
		pointer.Elem().Set(original.Elem())
	}
	t.traits.replyIn(pointer.Elem()).SetZero()
	return t.traits.encode(pointer)
}

// identify returns a message's type, and what [addressOf] would for the message.
func (s *Set[M]) identify(msg M) (concrete, reflect.Value, error) {
	t := s.own
	if t.Type != nil && t.Kind() != reflect.Pointer {
		return t, reflect.ValueOf(new(msg)), nil
	}
	value := any(msg)
	if guard.IsNil(value) {
		return t, reflect.Value{}, errors.New("the message is nil")
	}
	if actual := reflect.TypeOf(value); t.Type == nil {
		if t = s.find(traitsOf(actual).name); t.Type != actual {
			return t, reflect.Value{}, fmt.Errorf("the group has not been told that it Carries %T", value)
		}
	}
	return t, addressOf(value), nil
}

// Decode undoes Encode. If call is not nil, the message's Reply answers it.
func (s *Set[M]) Decode(v Value, call *proxy.Call) (msg M, err error) {
	t := s.find(v.Type)
	if t.Type == nil {
		return msg, unexpected(v.Type, s.of)
	}
	pointer := newValue(t.Type)
	if err := t.traits.unmarshal(v.Data, pointer.Interface()); err != nil {
		return msg, err
	}
	if reply := t.traits.replyIn(pointer.Elem()); call != nil && reply.IsValid() {
		call.Bind(reply.Addr().Interface())
	}
	if direct, ok := pointer.Interface().(*M); ok {
		return *direct, nil
	}
	return valueAt(pointer, t.Type).Interface().(M), nil
}
