package codec

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/curtain/curtain/internal/guard"
)

// MaxSize is the most that an encoded value may take.
const MaxSize = 1 << 20

// ErrTooLarge is the error of a value that is over [MaxSize].
var ErrTooLarge = errors.New("over the limit of 1 MiB")

// A Value is an encoded value, with the name of its type. The zero Value stands for nil.
type Value struct {
	Type string
	Data []byte
}

// Retired is the type of a field that is no longer used. What an older program
// wrote there is read and dropped.
type Retired struct{}

// UnmarshalJSON drops the value.
func (*Retired) UnmarshalJSON([]byte) error { return nil }

// Encode encodes a value of any type, such as an answer.
func Encode(value any) (Value, error) {
	if guard.IsNil(value) {
		return Value{}, nil
	}
	pointer := addressOf(value)
	return traitsOf(pointer.Type()).encode(pointer)
}

func (t *traits) encode(pointer reflect.Value) (Value, error) {
	data, err := t.marshal(pointer.Interface())
	if err != nil {
		return Value{}, err
	}
	return Value{t.name, data}, nil
}

// Decode undoes [Encode], and stores the result through a pointer. If that
// points to an interface, the value must be a protobuf message.
func Decode(v Value, into any) error {
	target := reflect.ValueOf(into).Elem()
	if v.Type == "" {
		target.SetZero()
		return nil
	}
	t := resolve(v.Type, target.Type())
	if t.Type == nil {
		return unexpected(v.Type, target.Type())
	}
	pointer := reflect.ValueOf(into)
	if target.SetZero(); t.Kind() == reflect.Pointer { // as a protobuf message is
		pointer = newValue(t.Type)
		target.Set(pointer)
	}
	err := t.traits.unmarshal(v.Data, pointer.Interface())
	if err != nil {
		target.SetZero()
	}
	return err
}

// Marshal encodes what a pointer points to, without the name of its type. Equal
// values give equal bytes, which are never nil.
func Marshal(pointer any) ([]byte, error) { return traitsOf(reflect.TypeOf(pointer)).marshal(pointer) }

func (t *traits) marshal(pointer any) (data []byte, err error) {
	err = guard.Catch(func() (err error) {
		switch {
		case t.fault != nil:
			err = t.fault
		case t.proto:
			data, err = marshalProto(pointer.(proto.Message))
		case t.isReply:
			data = []byte("{}")
		case t.integer:
			data = formatInteger(reflect.ValueOf(pointer).Elem())
		default:
			data, err = json.Marshal(pointer, t.options)
		}
		return err
	})
	if err == nil && len(data) > MaxSize {
		err = fmt.Errorf("%d bytes: %w", len(data), ErrTooLarge)
	}
	if err != nil {
		return nil, fmt.Errorf("encode %v: %w", reflect.TypeOf(pointer).Elem(), err)
	}
	return data, nil
}

// Unmarshal undoes [Marshal]. The pointer points to a zero value.
func Unmarshal(data []byte, pointer any) error {
	return traitsOf(reflect.TypeOf(pointer)).unmarshal(data, pointer)
}

func (t *traits) unmarshal(data []byte, pointer any) error {
	err := guard.Catch(func() error {
		switch {
		case t.fault != nil:
			return t.fault
		case t.proto:
			return unmarshalProto(data, pointer.(proto.Message))
		case t.isReply:
			return json.Unmarshal(data, &struct{}{}, strict)
		case t.integer && parseInteger(data, reflect.ValueOf(pointer).Elem()):
			return nil
		}
		return json.Unmarshal(data, pointer, t.options)
	})
	if err != nil {
		return fmt.Errorf("decode %v: %w", reflect.TypeOf(pointer).Elem(), err)
	}
	return nil
}

// addressOf returns a value that is a pointer, or else a pointer to a copy. A
// value and a pointer to it are encoded alike.
func addressOf(value any) reflect.Value {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer {
		return v
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer
}

// pointerTo is the type that [addressOf] gives for a t.
func pointerTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t
	}
	return reflect.PointerTo(t)
}

// newValue returns a pointer through which to decode a t.
func newValue(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Pointer {
		return reflect.New(t.Elem())
	}
	return reflect.New(t)
}

// valueAt returns the t that was decoded through a pointer from [newValue].
func valueAt(pointer reflect.Value, t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Pointer {
		return pointer.Convert(t) // t may have a name
	}
	return pointer.Elem()
}

// A concrete is the type of a value, with its traits. The zero value is no type.
type concrete struct {
	reflect.Type
	traits *traits
}

func concreteOf(t reflect.Type) concrete { return concrete{t, traitsOf(t)} }

// resolve returns the type of that name which a variable of type t can hold, if there is one.
func resolve(name string, t reflect.Type) concrete {
	if t.Kind() == reflect.Interface {
		t = findProto(name, t)
	}
	if t != nil {
		if c := concreteOf(t); c.traits.name == name {
			return c
		}
	}
	return concrete{}
}

func unexpected(name string, t reflect.Type) error {
	return fmt.Errorf("a %.200q came where a %v was expected", name, t)
}
