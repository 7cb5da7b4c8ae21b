package testenv

import (
	_ "embed"
	"net"
	"testing"

	"github.com/curtain/curtain/internal/ports"
)

// FreeAddrs returns n different loopback addresses at which nothing listens.
func FreeAddrs(t testing.TB, n int) []string {
	t.Helper()
	addrs, err := ports.Free(n)
	if err != nil {
		t.Fatal(err)
	}
	return addrs
}

// allListening reports whether every address accepts a connection.
func allListening(addrs []string) bool {
	for _, addr := range addrs {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return false
		}
		_ = conn.Close()
	}
	return true
}
