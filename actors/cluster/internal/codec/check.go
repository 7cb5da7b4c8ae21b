package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// traits are what is worked out once for each type.
type traits struct {
	name  string
	proto bool
	fault error // why its values would not survive encoding
}

var known sync.Map

func traitsOf(t reflect.Type) *traits {
	if found, ok := known.Load(t); ok {
		return found.(*traits)
	}
	found := &traits{name: nameOf(t), proto: isProto(t)}
	if !found.proto {
		found.fault = check(t, map[reflect.Type]bool{}, true)
	}
	known.Store(t, found)
	return found
}

func check(t reflect.Type, seen map[reflect.Type]bool, top bool) error {
	switch {
	case isReply(t) && !top:
		return errors.New("a Reply cannot travel inside another value")
	case isReply(t), seen[t], encodesItself(t):
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("a %v cannot travel", t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return check(t.Elem(), seen, top && t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct)
	case reflect.Struct:
		return checkFields(t, seen, top)
	}
	return nil
}

func checkFields(t reflect.Type, seen map[reflect.Type]bool, top bool) error {
	for f := range t.Fields() {
		var err error
		switch {
		case isReply(f.Type) && top && f.IsExported():
			top = false // there is one answer
		case isReply(f.Type):
			err = errors.New("a message may have one Reply, as an exported field of its own")
		case f.Tag.Get("json") == "-":
		case !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
			err = errors.New("it is not exported; tag it `json:\"-\"` to leave it behind")
		default:
			err = check(f.Type, seen, false)
		}
		if err != nil {
			return fmt.Errorf("field %s of %v: %w", f.Name, t, err)
		}
	}
	return nil
}

func encodesItself(t reflect.Type) bool {
	back := reflect.PointerTo(t)
	return t.Kind() != reflect.Interface &&
		(back.Implements(reflect.TypeFor[json.Marshaler]()) && back.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
			back.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && back.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()))
}
