// Package mesh decides which node serves a key, carries calls to it, and hands
// keys over so that no two nodes hold one at once.
//
// A key belongs to the hosting member with the highest hash of member and key.
// Between two nodes that order never changes, so they need agree on nothing
// but each other's stage:
//
//	joining ── hosting ── leaving ── gone
//
// A node serves nothing until every member has acknowledged that it is hosting.
// From then on no member starts a key for which it is outranked, and each stops
// those that it has. A key's new holder takes mail at once, so that actors that
// are moving can still write to each other, but loads nothing until each peer
// that may have held the key has released it. Only a peer that was there at the
// join, or is leaving, may have; at other times a key starts without a word.
// A release waits only for a holding that is older than the one that asks, so
// such waits cannot form a circle.
//
// A member that vanishes is not asked. It must have stopped by its own clock,
// which is its owner's duty: see [Config.Valid].
package mesh
