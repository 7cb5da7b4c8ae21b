//go:build unix

package jobcontrol_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/pause/jobcontrol"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) {
	if os.Getenv("JOBCONTROL_CHILD") != "" {
		fmt.Println("exit:", child())
		return
	}
	pausetest.Main(m)
}

// pauses is an exporter that prints a line for the trace of each pause.
type pauses struct{}

func (pauses) Shutdown(context.Context) error { return nil }

func (pauses) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, s := range spans {
		if s.Name() == "pause" {
			fmt.Println("exported pause")
		}
	}
	return nil
}

func say(line string) func(context.Context) error {
	return func(context.Context) error {
		_, err := fmt.Println(line)
		return err
	}
}

// child is the program under test. Its db's stop lasts until a line comes on
// standard input, which says what else that stop does.
func child() error {
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(pauses{}, sdktrace.WithBatchTimeout(time.Hour)))
	rt := runtime.New(runtime.WithTracerProvider(provider), runtime.WithLogger(slog.New(slog.DiscardHandler)))
	ledger := actors.New(func() actors.Actor[int] {
		return actors.Func[int](func(ctx context.Context, _ int) error { return say("handled")(ctx) })
	})
	input, continued := bufio.NewScanner(os.Stdin), make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	rt.Add("ctrl-z", jobcontrol.New(rt))
	rt.Add("maintenance", jobcontrol.Bind(rt, "maintenance", syscall.SIGUSR1, syscall.SIGUSR2))
	rt.Add("db", runtime.Hooks{OnStop: func(ctx context.Context) error {
		fmt.Println("db stopping")
		switch input.Scan(); input.Text() {
		case "mail":
			return ledger.Tell(ctx, 1)
		case "after SIGCONT":
			<-continued
			signal.Stop(continued) // returns when the signal has been handed to every listener
		}
		return nil
	}})
	rt.Add("ledger", ledger)
	rt.Add("feed", runtime.Hooks{OnStart: say("feed up"), OnStop: say("feed down")})
	return rt.Run(context.Background())
}

// A job is the child, as a shell sees it.
type job struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

// startJob gives the child a process group of its own, as a shell does.
func startJob(t *testing.T) *job {
	j := launch(t, &syscall.SysProcAttr{Setpgid: true})
	j.says("feed up")
	return j
}

func launch(t *testing.T, attr *syscall.SysProcAttr, wrapper ...string) *job {
	args := append(wrapper, os.Args[0])
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // ends a wait for what never comes
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(cmd.Environ(), "JOBCONTROL_CHILD=1", "GORACE=atexit_sleep_ms=0")
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, attr
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	check.NoError(t, inErr, outErr, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	return &job{t, cmd, input, bufio.NewScanner(output)}
}

func (j *job) send(s syscall.Signal) { check.NoError(j.t, j.cmd.Process.Signal(s)) }
func (j *job) answer(line string)    { fmt.Fprintln(j.input, line) }

func (j *job) says(lines ...string) {
	j.t.Helper()
	for _, want := range lines {
		if j.output.Scan(); j.output.Text() != want {
			j.t.Fatalf("it says %q, want %q", j.output.Text(), want)
		}
	}
}

// isSuspended waits until the kernel reports that the job has stopped.
func (j *job) isSuspended() {
	j.t.Helper()
	var status syscall.WaitStatus
	_, err := syscall.Wait4(j.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	if err != nil || status.Exited() || status.Signaled() {
		j.t.Fatalf("it has not stopped: status %#x, %v", status, err)
	}
}

func (j *job) pausesOn(s syscall.Signal, answer string) {
	j.t.Helper()
	j.send(s)
	j.says("feed down", "db stopping")
	j.answer(answer)
}

func (j *job) exitsCleanly() {
	j.t.Helper()
	j.says("exit: <nil>")
	check.NoError(j.t, j.cmd.Wait())
}

func TestCtrlZPausesInOrderFlushesTheTraceAndReallySuspends(t *testing.T) {
	j := startJob(t)
	for range 5 {
		j.pausesOn(syscall.SIGTSTP, "mail")
		j.isSuspended()
		j.says("exported pause")
		j.send(syscall.SIGCONT)
		for want := map[string]bool{"feed up": true, "handled": true}; len(want) > 0; delete(want, j.output.Text()) {
			if j.output.Scan(); !want[j.output.Text()] {
				t.Fatalf("it says %q, want %v", j.output.Text(), want)
			}
		}
	}
	j.pausesOn(syscall.SIGTERM, "")
	j.exitsCleanly()
}

func TestSIGTERMInAPauseDrainsTheMailThatWasWaiting(t *testing.T) {
	j := startJob(t)
	j.pausesOn(syscall.SIGUSR1, "mail")
	j.send(syscall.SIGTERM)
	j.says("handled", "db stopping")
	j.answer("")
	j.says("exported pause")
	j.exitsCleanly()
}

func TestKillingASuspendedJobDrainsItsMail(t *testing.T) {
	j := startJob(t)
	j.pausesOn(syscall.SIGTSTP, "mail")
	j.isSuspended()
	j.answer("\n")
	j.send(syscall.SIGTERM) // as a shell's kill does
	j.send(syscall.SIGCONT)
	var said []string
	for j.output.Scan() {
		said = append(said, j.output.Text())
	}
	if got := strings.Join(said, "; "); !strings.Contains(got, "handled") || !strings.HasSuffix(got, "exit: <nil>") {
		t.Errorf("it says: %s", got)
	}
}

func TestBoundSignalsHoldAndReleaseWithoutSuspending(t *testing.T) {
	j := startJob(t)
	j.pausesOn(syscall.SIGUSR1, "")
	j.send(syscall.SIGUSR2)
	j.says("feed up")
}

func TestCtrlZDuringACloseIsIgnored(t *testing.T) {
	j := startJob(t)
	j.send(syscall.SIGTERM)
	j.says("feed down", "db stopping")
	j.send(syscall.SIGTSTP)
	j.answer("")
	j.exitsCleanly()
}

func TestFgDuringThePauseCallsOffTheSuspension(t *testing.T) {
	j := startJob(t)
	j.send(syscall.SIGTSTP)
	j.says("feed down", "db stopping")
	j.send(syscall.SIGCONT)
	j.answer("after SIGCONT")
	j.says("exported pause", "feed up")
}

func TestRemovedBindingLeavesNoHold(t *testing.T) {
	rt, ctx, stopped := pausetest.CloseAtEnd(t, runtime.New()), t.Context(), make(chan struct{}, 2)
	rt.Add("worker", runtime.Hooks{OnStop: func(context.Context) error { stopped <- struct{}{}; return nil }})
	rt.Add("signals", jobcontrol.Bind(rt, "maintenance", syscall.SIGUSR1, syscall.SIGUSR2))
	check.NoError(t, rt.Start(ctx), syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	<-stopped
	check.NoError(t, rt.Remove(ctx, "signals"), rt.AwaitRunning(ctx))
	pausetest.ExpectRunning(t, rt, "worker")
}

func TestMistakesFailTheStart(t *testing.T) {
	other := pausetest.CloseAtEnd(t, runtime.New())
	for _, c := range []struct {
		binding *jobcontrol.Binding
		want    string
	}{
		{jobcontrol.New(nil), "runtime is nil"},
		{jobcontrol.Bind(other, "", syscall.SIGUSR1, syscall.SIGUSR2), "needs a reason"},
		{jobcontrol.Bind(other, "r", nil, syscall.SIGUSR2), "two different signals"},
		{jobcontrol.Bind(other, "r", syscall.SIGUSR2, syscall.SIGUSR2), "two different signals"},
	} {
		rt := pausetest.CloseAtEnd(t, runtime.New())
		rt.Add("signals", c.binding)
		if err := rt.Start(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
