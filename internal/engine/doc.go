// Package engine runs actors. Package actors gives them instances, hooks and
// policies; the lifecycle stops and pauses them by component.
//
// A [Cell] is a node of the supervision tree, and a [Mailbox] is a cell with
// typed messages. A cell that has something to do takes a turn on the run
// queue, and only one goroutine takes a cell's turn at a time.
//
//   - state.go has a cell's states, and the one function that changes them.
//   - turn.go has the turn, through which every message reaches its handler.
//   - busy.go says when a cell works or owes, for all who need to know.
//   - post.go, senders.go and stash.go let messages in, or hold senders back.
//   - wait.go and cycle.go record who waits for whom, and find deadlocks.
//   - drain.go and pause.go stop or pause several trees as one.
//   - end.go ends a cell, and sees to the stop hook of one that was abandoned.
//
// A cell's lock guards all of the cell that is not atomic. Locks nest in one
// order: host or cycle search, parent cell, child cell, and last a pause's or
// the watchdog's. No handler or hook runs under any of them.
package engine
