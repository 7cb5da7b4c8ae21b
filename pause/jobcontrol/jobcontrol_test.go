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
		fmt.Println("exit:", runChild())
		return
	}
	pausetest.Main(m)
}

// A pausePrinter is an exporter that prints a line for the trace of each pause.
type pausePrinter struct{}

func (pausePrinter) Shutdown(context.Context) error { return nil }

func (pausePrinter) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, s := range spans {
		if s.Name() == "pause" {
			fmt.Println("exported pause")
		}
	}
	return nil
}

// prints returns a hook that prints a line.
func prints(line string) func(context.Context) error {
	return func(context.Context) error {
		_, err := fmt.Println(line)
		return err
	}
}

// runChild is the program under test. The Stop of its db lasts until a line comes on standard input,
// and that line says what else the Stop does.
func runChild() error {
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(pausePrinter{}, sdktrace.WithBatchTimeout(time.Hour)))
	rt := runtime.New(runtime.WithTracerProvider(provider), runtime.WithLogger(slog.New(slog.DiscardHandler)))
	ledger := actors.New(func() actors.Actor[int] {
		return actors.Func[int](func(ctx context.Context, _ int) error { return prints("handled")(ctx) })
	})
	input := bufio.NewScanner(os.Stdin)
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	rt.Add("ctrl-z", jobcontrol.New(rt))
	rt.Add("maintenance", jobcontrol.Bind(rt, "maintenance", syscall.SIGUSR1, syscall.SIGUSR2))
	rt.Add("db", runtime.Hooks{OnStop: func(ctx context.Context) error {
		fmt.Println("db stopping")
		switch input.Scan(); input.Text() {
		case "tell the ledger":
			return ledger.Tell(ctx, 1)
		case "after SIGCONT":
			<-continued
			signal.Stop(continued) // returns when the signal has been handed to every listener
		}
		return nil
	}})
	rt.Add("ledger", ledger)
	rt.Add("feed", runtime.Hooks{OnStart: prints("feed up"), OnStop: prints("feed down")})
	return rt.Run(context.Background())
}

// A job is the child process, as a shell sees it.
type job struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

// startJob starts the child in a process group of its own, as a shell does, and waits until the child
// runs.
func startJob(t *testing.T) *job {
	j := launch(t, &syscall.SysProcAttr{Setpgid: true})
	j.expectLines("feed up")
	return j
}

// launch starts the child. A wrapper is a command that gets the child's path as its last argument.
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

// answer sends the line for which the Stop of the child's db waits.
func (j *job) answer(line string) { fmt.Fprintln(j.input, line) }

// expectLines ends the test unless the child prints these lines next.
func (j *job) expectLines(lines ...string) {
	j.t.Helper()
	for _, want := range lines {
		j.output.Scan()
		if j.output.Text() != want {
			j.t.Fatalf("the child printed %q, want %q", j.output.Text(), want)
		}
	}
}

// awaitSuspension waits until the kernel reports that the job has stopped.
func (j *job) awaitSuspension() {
	j.t.Helper()
	var status syscall.WaitStatus
	_, err := syscall.Wait4(j.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	if err != nil || status.Exited() || status.Signaled() {
		j.t.Fatalf("the child has not stopped: status %#x, %v", status, err)
	}
}

// signalAndStopDB sends a signal, expects the feed and then the db to stop, and answers the db's Stop.
func (j *job) signalAndStopDB(s syscall.Signal, answer string) {
	j.t.Helper()
	j.send(s)
	j.expectLines("feed down", "db stopping")
	j.answer(answer)
}

func (j *job) expectCleanExit() {
	j.t.Helper()
	j.expectLines("exit: <nil>")
	check.NoError(j.t, j.cmd.Wait())
}

func TestCtrlZPausesInOrderFlushesTheTraceAndReallySuspends(t *testing.T) {
	j := startJob(t)
	for range 5 {
		j.signalAndStopDB(syscall.SIGTSTP, "tell the ledger")
		j.awaitSuspension()
		j.expectLines("exported pause")
		j.send(syscall.SIGCONT)
		for want := map[string]bool{"feed up": true, "handled": true}; len(want) > 0; delete(want, j.output.Text()) {
			j.output.Scan()
			if !want[j.output.Text()] {
				t.Fatalf("the child printed %q, want %v", j.output.Text(), want)
			}
		}
	}
	j.signalAndStopDB(syscall.SIGTERM, "")
	j.expectCleanExit()
}

func TestSIGTERMInAPauseDrainsTheMessagesThatWereWaiting(t *testing.T) {
	j := startJob(t)
	j.signalAndStopDB(syscall.SIGUSR1, "tell the ledger")
	j.send(syscall.SIGTERM)
	j.expectLines("handled", "db stopping")
	j.answer("")
	j.expectLines("exported pause")
	j.expectCleanExit()
}

func TestKillingASuspendedJobDrainsItsMessages(t *testing.T) {
	j := startJob(t)
	j.signalAndStopDB(syscall.SIGTSTP, "tell the ledger")
	j.awaitSuspension()
	j.answer("\n")
	j.send(syscall.SIGTERM) // as a shell's kill does
	j.send(syscall.SIGCONT)
	var said []string
	for j.output.Scan() {
		said = append(said, j.output.Text())
	}
	if got := strings.Join(said, "; "); !strings.Contains(got, "handled") || !strings.HasSuffix(got, "exit: <nil>") {
		t.Errorf("the child printed: %s", got)
	}
}

func TestBoundSignalsHoldAndReleaseWithoutSuspending(t *testing.T) {
	j := startJob(t)
	j.signalAndStopDB(syscall.SIGUSR1, "")
	j.send(syscall.SIGUSR2)
	j.expectLines("feed up")
}

func TestCtrlZDuringACloseIsIgnored(t *testing.T) {
	j := startJob(t)
	j.send(syscall.SIGTERM)
	j.expectLines("feed down", "db stopping")
	j.send(syscall.SIGTSTP)
	j.answer("")
	j.expectCleanExit()
}

func TestFgDuringThePauseCallsOffTheSuspension(t *testing.T) {
	j := startJob(t)
	j.send(syscall.SIGTSTP)
	j.expectLines("feed down", "db stopping")
	j.send(syscall.SIGCONT)
	j.answer("after SIGCONT")
	j.expectLines("exported pause", "feed up")
}

func TestRemovedBindingLeavesNoHold(t *testing.T) {
	rt := pausetest.CloseAtEnd(t, runtime.New())
	ctx := t.Context()
	stopped := make(chan struct{}, 2)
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
