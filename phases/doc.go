// Package phases orders and carries out the lifecycle of components.
//
// Programs use its vocabulary: [Phase], [Error], the supervision [Policy], the
// [Event] types and the protocol's messages. The rest is the machinery behind
// package runtime. A [Tree] holds the members. For each operation a pure
// function plans the order, as waves of steps. Each wave goes to its phase's
// supervisor, which sends the members their requests and collects the replies.
package phases
