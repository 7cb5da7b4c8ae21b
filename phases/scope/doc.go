// Package scope is Curtain's context tree.
//
// Each run of a component, and each instance of an actor, has a scope: the
// context that its Start or Receive is given. A stop cancels it in two steps.
// Its tasks, started by [Go], are cancelled when its turn comes. The scope
// itself, which a task reaches through [Grace], lasts until that stop is over
// or out of time.
package scope
