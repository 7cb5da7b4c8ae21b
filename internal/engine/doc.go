// Package engine runs both kinds of actor: the components under a phase
// supervisor, and the typed actors beneath them.
//
// A [Cell] is an actor's place in the tree, and a [Mailbox] is a cell with
// typed mail. A cell that has something to do takes a turn on the run queue.
// A [Team] stops or pauses cells together. A [Wait] is one party blocked on
// another; together they form the graph in which deadlocks are found. An
// [Address] makes a cell a Proto.Actor actor.
//
// Locks nest in one order: host, parent cell, child cell, wait graph. No user code
// runs under any of them.
package engine
