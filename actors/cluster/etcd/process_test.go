//go:build unix

package etcd_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/curtain/curtain/actors/cluster"
	"github.com/curtain/curtain/actors/cluster/etcd"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/otlp"
)

// runChildNode is the main function of a process that spawnHost starts.
func runChildNode(name string, endpoints []string) error {
	if os.Getenv("OTEL_SERVICE_NAME") == name {
		shutdown, err := otlp.Setup()
		if err != nil {
			return err
		}
		defer shutdown() //nolint:errcheck // a lost span fails the test that looks for it
	}
	node := cluster.New("test", etcd.Provider(clientv3.Config{Endpoints: endpoints}))
	hostCounters(node, name)
	rt := runtime.New(logWarnings(os.Stderr))
	rt.Add("cluster", node)
	rt.Add("announce", runtime.Hooks{OnStart: func(context.Context) error {
		_, err := fmt.Println("joined")
		return err
	}})
	return rt.Run(context.Background())
}

// spawnHost starts a host of counters in a process of its own, and returns when the host has joined.
func spawnHost(t *testing.T, name string, config clientv3.Config, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(os.Args[0], append([]string{"node", name}, config.Endpoints...)...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), t.Output()
	out, err := cmd.StdoutPipe()
	check.NoError(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // the process may have ended
	if !bufio.NewScanner(out).Scan() {
		t.Fatalf("%s did not join", name)
	}
	return cmd
}

// freezeFor stops a process with SIGSTOP, and returns when it has let the process go on.
func freezeFor(t *testing.T, process *os.Process, d time.Duration) {
	freeze(t, process)
	time.Sleep(d)
	thaw(process)
}

// freeze stops a process with SIGSTOP. The process goes on just before the test's nodes close.
func freeze(t *testing.T, process *os.Process) {
	if err := process.Signal(syscall.SIGSTOP); err != nil {
		t.Error(err)
	}
	context.AfterFunc(t.Context(), func() { thaw(process) })
}

// thaw lets a frozen process go on, unless the process has been killed.
func thaw(process *os.Process) { _ = process.Signal(syscall.SIGCONT) }
