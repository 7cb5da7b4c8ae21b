package engine

import (
	"context"
	"reflect"
	"sync/atomic"
)

// untraced remembers one context that has neither a span nor baggage. To find that
// out takes two walks along the context's chain, which a loop that sends a stream
// of messages would repeat for each. A context's values never change.
type untraced struct {
	context atomic.Pointer[context.Context]
}

// is reports whether ctx is the context that is remembered.
func (u *untraced) is(ctx context.Context) bool {
	known := u.context.Load()
	return known != nil && *known == ctx
}

// remember keeps a context that has no trace, unless another is remembered. It keeps
// only the standard library's, since web frameworks reuse theirs for other requests.
func (u *untraced) remember(ctx context.Context) {
	if u.context.Load() != nil {
		return
	}
	if t := reflect.TypeOf(ctx); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "context" {
		u.context.Store(new(ctx))
	}
}

// forget lets go of the context, so that an idle actor keeps nothing of its senders'.
func (u *untraced) forget() { u.context.Store(nil) }
