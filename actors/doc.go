// Package actors is typed actors that lose no message.
//
// An [Actor] takes its messages one at a time. [New] makes one a component of a
// runtime, and [Spawn] makes one a child of a component or of another actor. A
// message that [Ref.Tell] accepts is handled exactly once, in its sender's
// order, or is reported as a dead letter with its reason.
//
// The functions that take an actor's context, such as [Self], [Become] and
// [After], act on that actor. Work that outlives a message belongs in a task of
// package scope, and not in a bare goroutine: its context tells the actor's
// waits from the task's.
package actors
