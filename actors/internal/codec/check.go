package codec

import (
	"cmp"
	"encoding"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/curtain/curtain/actors/internal/proxy"
)

// A checker walks a type to find what JSON would lose in silence, and what
// needs more than the usual options.
type checker struct {
	top      reflect.Type
	seen     map[reflect.Type]bool
	hasProto bool
	hasTime  bool
	layouts  map[reflect.Type][]field // of the structs in which a field has an IsZero method
}

// A field is one member of a struct's JSON object.
type field struct {
	name   string
	index  []int
	typ    reflect.Type
	quoted bool // it has the tag option "string"
}

var (
	encoders = []reflect.Type{
		reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[json.Marshaler](),
		reflect.TypeFor[encoding.TextAppender](), reflect.TypeFor[encoding.TextMarshaler](),
	}
	decoders = []reflect.Type{
		reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[encoding.TextUnmarshaler](),
	}
	timeType = reflect.TypeFor[time.Time]()
	zeroer   = reflect.TypeFor[interface{ IsZero() bool }]()

	errReply = errors.New("a message may have one Reply, as an exported field of its own")
)

func implements(t reflect.Type, interfaces ...reflect.Type) bool {
	return slices.ContainsFunc(interfaces, pointerTo(t).Implements)
}

func (c *checker) checkTop() error {
	if proxy.IsReply(c.top) {
		return nil
	}
	return c.check(c.top)
}

func (c *checker) check(t reflect.Type) error {
	if c.seen[t] && replyField(t) >= 0 { // a message that holds others of its own type
		return errReply
	}
	if c.seen[t] {
		return nil
	}
	c.seen[t] = true
	c.hasTime = c.hasTime || t == timeType
	switch {
	case proxy.IsReply(t):
		return errReply
	case isProto(t):
		c.hasProto = true
		return nil
	case t.Kind() == reflect.Pointer:
		return c.check(t.Elem())
	case t.Kind() == reflect.Struct:
		if err := checkPromotion(t); err != nil {
			return err
		}
	}
	if implements(t, encoders...) {
		if !implements(t, decoders...) {
			return fmt.Errorf("%v encodes itself, and has no method to decode itself", t)
		}
		return nil
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("a %v cannot be encoded", t)
	case reflect.Slice, reflect.Array:
		return c.check(t.Elem())
	case reflect.Map:
		return cmp.Or(c.checkMapKey(t.Key()), c.check(t.Elem()))
	case reflect.Struct:
		return c.checkStruct(t)
	}
	return nil
}

// checkPromotion refuses a struct that would be encoded as one embedded field,
// whose methods have become its own, without the others.
func checkPromotion(t reflect.Type) error {
	var embedded string
	fields := 0
	for f := range t.Fields() {
		if f.Anonymous && (implements(f.Type, encoders...) || implements(f.Type, decoders...) || implements(f.Type, protoMessage)) {
			embedded = f.Name
		}
		if !isLeftOut(f) && !proxy.IsReply(f.Type) {
			fields++
		}
	}
	if embedded != "" && fields > 1 {
		return fmt.Errorf("field %s of %v: it is embedded and has an encoding of its own, which would hide the other fields; give it a name", embedded, t)
	}
	return nil
}

func (c *checker) checkMapKey(t reflect.Type) error {
	zero := reflect.Zero(t)
	isText := t.Kind() != reflect.Pointer && implements(t, encoders...)
	if !isText && t.Kind() != reflect.String && !zero.CanInt() && !zero.CanUint() && !zero.CanFloat() {
		return fmt.Errorf("a %v cannot be encoded as a map's key", t)
	}
	return c.check(t)
}

func (c *checker) checkStruct(t reflect.Type) error {
	fields, err := c.flatten(t, nil)
	if err != nil {
		return err
	}
	names := map[string]bool{}
	for _, f := range fields {
		if names[f.name] {
			return fmt.Errorf("%v has two fields named %s, one of which would be lost", t, f.name)
		}
		names[f.name] = true
		if f.typ != timeType && implements(f.typ, zeroer) {
			c.layouts[t] = fields
		}
	}
	if implements(t, decoders...) {
		return nil
	}
	return json.Unmarshal([]byte("{}"), reflect.New(t).Interface()) // which finds malformed tags
}

// flatten checks a struct's fields, and returns them with those of its embedded structs.
func (c *checker) flatten(t reflect.Type, prefix []int) (fields []field, err error) {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		has := func(option string) bool { return slices.Contains(strings.Split(options, ","), option) }
		index := slices.Concat(prefix, f.Index)
		switch embedded := f.Anonymous && name == ""; {
		case proxy.IsReply(f.Type):
			if t != c.top || f.Index[0] != replyField(t) {
				err = errReply
			}
		case isLeftOut(f):
		case embedded && f.Type.Kind() == reflect.Struct && !isProto(f.Type):
			var inner []field
			inner, err = c.flatten(f.Type, index)
			fields = append(fields, inner...)
		case !f.IsExported():
			err = errors.New("it is not exported; tag it `json:\"-\"` to leave it behind")
		case embedded, has("embed"):
			err = errors.New("only a plain struct can be embedded; give it a name")
		default:
			err = c.check(f.Type)
			fields = append(fields, field{cmp.Or(name, f.Name), index, f.Type, has("string")})
		}
		if err != nil {
			return nil, fmt.Errorf("field %s of %v: %w", f.Name, t, err)
		}
	}
	return fields, nil
}

func isLeftOut(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("json") == "-" }
