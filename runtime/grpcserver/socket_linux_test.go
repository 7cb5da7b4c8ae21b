package grpcserver_test

import (
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/curtain/curtain/internal/check"
)

func TestTheKeepaliveTimeoutReachesTheSocket(t *testing.T) {
	creds := newSpyCredentials()
	completeHandshake(t, serveOurs(t, listen(t), grpc.Creds(creds), grpc.KeepaliveParams(keepalive.ServerParameters{Timeout: 7 * time.Second})))
	socket, err := (<-creds.conns).(syscall.Conn).SyscallConn()
	check.NoError(t, err)
	check.NoError(t, socket.Control(func(fd uintptr) {
		milliseconds, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)
		check.Equal(t, "TCP_USER_TIMEOUT", milliseconds, 7000)
	}))
}
