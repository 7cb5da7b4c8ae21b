package grpcserver_test

import (
	"fmt"
	"testing"

	"github.com/curtain/curtain/runtime/internal/servertest"
)

// BenchmarkOverhead compares unary calls that do nothing with those of a bare server.
func BenchmarkOverhead(b *testing.B) {
	for _, callers := range []int{1, 16} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			bare := connect(b, serveBare(b, listen(b)))
			ours := connect(b, serveOurs(b, listen(b)))
			servertest.CompareTime(b, callers, func() { _ = callUnary(bare) }, func() { _ = callUnary(ours) })
		})
	}
}
