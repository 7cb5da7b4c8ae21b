// Package runtime brings a service up in order, pauses it, and brings it down
// without losing work.
//
// Make a runtime with [New], give it components with [Runtime.Add], and call
// [Runtime.Run]. [Func], [Hooks], [Resource] and [Closer] make a [Component] of
// code that you have; an actor and a server are components already.
//
// Components in one phase stop together, highest phase first. Components with
// no phase stop before those, like defer, last added first.
//
// Operations run one at a time, and may be called from any goroutine. One that
// would have to wait for its own caller, known by the context, is begun and
// returns [ErrPending].
package runtime
