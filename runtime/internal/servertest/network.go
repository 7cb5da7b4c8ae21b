package servertest

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/curtain/curtain/internal/check"
)

// Loopback is the address at which a server gets any free port on loopback.
const Loopback = "127.0.0.1:0"

// Listen returns a "tcp" or "unix" listener that is closed when the test ends.
func Listen(t testing.TB, network string) net.Listener {
	address := Loopback
	if network == "unix" {
		address = SocketPath(t)
	}
	l, err := net.Listen(network, address)
	check.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// SocketPath returns an unused path for a Unix socket. A path in t.TempDir can be too long for that.
func SocketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "unix")
	check.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// Dial returns a connection that is closed when the test ends.
func Dial(t testing.TB, addr net.Addr) net.Conn {
	c, err := net.Dial(addr.Network(), addr.String())
	check.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// NewClient returns an HTTP client that shares its connections with no other client.
func NewClient(t testing.TB) *http.Client {
	client := &http.Client{Transport: new(http.Transport)}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// Get returns a response's status and body. If the request fails, Get returns 0 and the error's text.
func Get(client *http.Client, url string) (int, string) {
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}
