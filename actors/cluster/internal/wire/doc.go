// Package wire carries bytes between nodes on Proto.Actor's remoting, and
// hears of members from its cluster providers. The rough edges of both are
// handled here.
//
// Proto.Cluster's gossip, placement and pub-sub are not started. Its gossip
// can drop a member that still holds its lease, and its placement starts an
// actor's successor without waiting for it to stop.
package wire
