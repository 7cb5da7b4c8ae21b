package engine

import (
	"reflect"
	"sync"

	"github.com/curtain/curtain/internal/guard"
)

// Promises returns the open promises of the replies in a message.
//
// It reads the message's fields, arrays, slices and interfaces. It follows a
// pointer only if that is the message itself, or points to a struct with a
// reply of its own, and beneath a pointer it reads only what has a reply in its
// type. The rest is often shared state, under a lock that it cannot know of.
func Promises(msg any) []Promise {
	s := replySearch{left: maxValues}
	// If the program changes a message after sending it, the search may trip. That must not end the process.
	_ = guard.Catch(func() error { s.visit(reflect.ValueOf(msg), atTop); return nil })
	return s.found
}

// OwnPromises is [Promises] for only the replies that are fields of the message
// itself. Its cost does not depend on what else the message holds.
func OwnPromises[M any](msg *M) []Promise {
	v := reflect.ValueOf(msg).Elem()
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return nil
	}
	return shapeOf(v.Type()).appendOpen(nil, v)
}

// MayHoldPromise reports whether [OwnPromises] could find any in an M.
func MayHoldPromise[M any]() bool {
	t := reflect.TypeFor[M]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Interface || len(shapeOf(t).promises) > 0
}

func failPromises(msg any, reason error) {
	for _, p := range Promises(msg) {
		p.Fail(reason)
	}
}

// maxValues bounds a search, since slices, pointers and interfaces can form a cycle.
const maxValues = 1 << 18

// A position is where in a message the search is.
type position uint8

const (
	atTop position = iota
	inMessage
	beneathPointer
)

type replySearch struct {
	found []Promise
	left  int
}

var promiseType = reflect.TypeFor[Promise]()

func (s *replySearch) visit(v reflect.Value, at position) {
	if s.left--; s.left < 0 || !v.IsValid() {
		return
	}
	switch shape := shapeOf(v.Type()); v.Kind() {
	case reflect.Interface:
		if at != beneathPointer {
			s.visit(v.Elem(), at)
		}
	case reflect.Pointer:
		if at == atTop || shape.reach == byType {
			s.visit(v.Elem(), beneathPointer)
		}
	case reflect.Array, reflect.Slice:
		for i := 0; at.reads(shape.reach) && i < v.Len() && s.left > 0; i++ {
			s.visit(v.Index(i), max(at, inMessage))
		}
	case reflect.Struct:
		s.found = shape.appendOpen(s.found, v)
		for _, field := range shape.others {
			if at.reads(field.reach) {
				s.visit(v.FieldByIndex(field.path), max(at, inMessage))
			}
		}
	}
}

// A reach says how a type can lead to a promise.
type reach uint8

const (
	never       reach = iota
	byInterface       // only if an interface in it holds one
	byType
)

func (at position) reads(r reach) bool {
	return r == byType || r == byInterface && at != beneathPointer
}

// A shape says where in a type a promise may be, so that the search passes over
// a payload without reading it.
type shape struct {
	reach    reach
	promises [][]int // in a struct, the index paths of the promises
	others   []field // and its other fields that may lead to one
}

type field struct {
	path  []int
	reach reach
}

func (s *shape) appendOpen(to []Promise, v reflect.Value) []Promise {
	for _, path := range s.promises {
		p := v.FieldByIndex(path) // read part by part, since it lies in an unexported field
		if p := (Promise{(*Request)(p.Field(0).UnsafePointer()), p.Field(1).Uint()}); p.Open() {
			to = append(to, p)
		}
	}
	return to
}

var shapes sync.Map // of reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{reach: reachOf(t, map[reflect.Type]bool{})}
	if t.Kind() == reflect.Struct {
		eachField(t, nil, func(path []int, ft reflect.Type) {
			if ft == promiseType {
				s.promises = append(s.promises, path)
			} else if r := reachOf(ft, map[reflect.Type]bool{}); r != never {
				s.others = append(s.others, field{path, r})
			}
		})
	}
	shapes.Store(t, s)
	return s
}

// eachField visits a struct's fields, and in place of a struct among them, its fields.
func eachField(t reflect.Type, path []int, visit func(path []int, field reflect.Type)) {
	if t.Kind() != reflect.Struct || t == promiseType {
		visit(path, t)
		return
	}
	for i := range t.NumField() {
		eachField(t.Field(i).Type, append(path[:len(path):len(path)], i), visit)
	}
}

// isRequest reports whether t is a struct with a reply of its own.
func isRequest(t reflect.Type) (is bool) {
	eachField(t, nil, func(_ []int, field reflect.Type) { is = is || field == promiseType })
	return is
}

func reachOf(t reflect.Type, seen map[reflect.Type]bool) (r reach) {
	switch {
	case t == promiseType, t.Kind() == reflect.Pointer && isRequest(t.Elem()):
		return byType
	case t.Kind() == reflect.Interface:
		return byInterface
	case seen[t]:
	case t.Kind() == reflect.Array, t.Kind() == reflect.Slice:
		seen[t] = true
		return reachOf(t.Elem(), seen)
	case t.Kind() == reflect.Struct:
		seen[t] = true
		eachField(t, nil, func(_ []int, field reflect.Type) { r = max(r, reachOf(field, seen)) })
	}
	return r
}
