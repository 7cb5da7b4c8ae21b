package codec

import (
	"encoding/json/v2"
	"reflect"
	"sync"

	"github.com/curtain/curtain/actors/internal/proxy"
)

// traits are what is worked out once for each type.
type traits struct {
	name    string
	proto   bool
	integer bool
	options json.Options
	fault   error // why its values would not arrive whole
	isReply bool  // the value is itself an actors.Reply
	reply   int   // the index of its field that is one, or -1
}

var known sync.Map // of reflect.Type to *traits

// traitsOf returns the traits of a type, or of what it points to.
func traitsOf(t reflect.Type) *traits {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if found, ok := known.Load(t); ok {
		return found.(*traits)
	}
	found := &traits{name: nameOf(t), proto: isProto(t), integer: isInteger(t), isReply: proxy.IsReply(t), reply: replyField(t)}
	if !found.proto {
		c := checker{top: t, seen: map[reflect.Type]bool{}, layouts: map[reflect.Type][]field{}}
		found.fault = c.checkTop()
		found.options = c.options()
	}
	known.Store(t, found)
	return found
}

// Check says why the values of a type could not arrive whole, or returns nil.
func Check(t reflect.Type) error { return traitsOf(t).fault }

// named is a type that chooses the name under which it is stored and sent.
type named interface{ MessageName() string }

// nameOf is how a type is known in a store or on the wire. The name has neither
// package nor pointer in it, so that those can change between releases.
func nameOf(t reflect.Type) string {
	if isProto(t) {
		return protoName(t)
	}
	if own, ok := reflect.New(t).Interface().(named); ok && own.MessageName() != "" {
		return own.MessageName()
	}
	switch {
	case t.Name() != "":
		return t.Name()
	case t.Kind() == reflect.Pointer:
		return nameOf(t.Elem())
	case t.Kind() == reflect.Slice:
		return "[]" + nameOf(t.Elem())
	case t.Kind() == reflect.Map:
		return "map[" + nameOf(t.Key()) + "]" + nameOf(t.Elem())
	}
	return t.String()
}

func replyField(t reflect.Type) int {
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.IsExported() && proxy.IsReply(f.Type) {
				return f.Index[0]
			}
		}
	}
	return -1
}

// replyIn returns the Reply that a message is or has, or the zero Value.
func (t *traits) replyIn(message reflect.Value) reflect.Value {
	switch {
	case t.isReply:
		return message
	case t.reply >= 0:
		return message.Field(t.reply)
	}
	return reflect.Value{}
}
