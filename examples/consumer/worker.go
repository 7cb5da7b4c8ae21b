package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/curtain/curtain/actors"
)

type worker struct{ results *actors.Ref[writerMessage] }

// Receive gives even a bad record a result, or no later offset could be committed.
func (w worker) Receive(ctx context.Context, r record) error {
	line := fmt.Sprintf("%q: rejected\n", r.text)
	if n, err := strconv.ParseUint(r.text, 10, 48); err == nil {
		line = fmt.Sprintf("%d: %v\n", n, factor(n))
	}
	return w.results.Tell(ctx, result{r, line})
}

func factor(n uint64) (primes []uint64) {
	for p := uint64(2); p*p <= n; p++ {
		for ; n%p == 0; n /= p {
			primes = append(primes, p)
		}
	}
	if n > 1 {
		primes = append(primes, n)
	}
	return primes
}
