// Package ports finds free ports on loopback, for another process to listen on.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports are below those that a system gives out by itself, so that no
// outgoing connection takes one before the process does, or while it restarts.
const lowest, count = 20_000, 12_000

// A process goes through the ports in an order of its own. So tests that run in
// parallel never get the same port, and two processes seldom do.
var (
	order = rand.Perm(count)
	tried atomic.Uint32
)

// Free returns n addresses on which nothing listens.
func Free(n int) (addresses []string, err error) {
	const tries = 1000
	for try := 0; len(addresses) < n; try++ {
		address := fmt.Sprint("127.0.0.1:", lowest+order[tried.Add(1)%count])
		if l, err := net.Listen("tcp", address); err == nil {
			_ = l.Close() // it has had no connection
			addresses = append(addresses, address)
		} else if try >= tries {
			return nil, err
		}
	}
	return addresses, nil
}
