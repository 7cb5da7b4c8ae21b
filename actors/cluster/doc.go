// Package cluster spreads a group of actors over several processes, on
// Proto.Actor's remoting and cluster providers.
//
// A [Node] is a component. A [Group] has an actor for each key, on one node at
// a time. When nodes come and go, an actor's OnStop ends on its old node
// before its OnStart begins on the new one, so those are where it saves and loads.
//
// A message is handled at most once. A call is repeated only when it is known
// not to have been handled: see [ErrUnavailable] and [ErrUnknown].
package cluster
