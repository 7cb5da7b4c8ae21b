//go:build unix

package runtime_test

import (
	"bufio"
	"context"
	"errors"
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

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/runtime"
)

const (
	stallVariable   = "CURTAIN_TEST_STALL"
	signalsVariable = "CURTAIN_TEST_SIGNALS"
)

// A triggerPrinter prints the trigger of the close, when its span is exported.
type triggerPrinter struct{}

func (triggerPrinter) Shutdown(context.Context) error { return nil }

func (triggerPrinter) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, span := range spans {
		if attributes := attribute.NewSet(span.Attributes()...); span.Name() == "close" {
			trigger, _ := attributes.Value("curtain.trigger")
			fmt.Println("traced", trigger.AsString())
		}
	}
	return nil
}

// TestSignalledProgram is the program that the other tests here run. It prints
// what happens. The hook that stallVariable names blocks until its context ends
// or a line comes on standard input. After Run, the program echoes its input.
func TestSignalledProgram(t *testing.T) {
	stall, ok := os.LookupEnv(stallVariable)
	if !ok {
		t.Skip("other tests run this as a process of its own")
	}
	input := make(chan string)
	go func() {
		defer close(input)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			input <- lines.Text()
		}
	}()
	printsAndMayStall := func(line string) func(context.Context) error {
		return func(ctx context.Context) error {
			fmt.Println(line)
			if line != stall {
				return nil
			}
			select {
			case <-input:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(triggerPrinter{}, sdktrace.WithBatchTimeout(time.Hour)))
	options := []runtime.Option{runtime.WithLogger(slog.New(slog.DiscardHandler)), runtime.WithTracerProvider(provider), runtime.WithStopTimeout(time.Hour)}
	switch os.Getenv(signalsVariable) {
	case "none":
		options = append(options, runtime.WithSignals())
	case "reload":
		options = append(options, runtime.WithSignals(syscall.SIGQUIT))
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		go func() { <-reload; fmt.Println("reloaded") }()
	}
	rt := runtime.New(options...)
	for _, name := range []string{"a", "b"} {
		rt.Add(name, runtime.Hooks{OnStart: printsAndMayStall("start " + name), OnStop: printsAndMayStall("stop " + name)})
	}
	go func() {
		if rt.AwaitRunning(context.Background()) == nil {
			fmt.Println("running")
		}
	}()
	switch err := rt.Run(context.Background()); {
	case errors.Is(err, runtime.ErrAborted):
		fmt.Println("aborted")
	case err != nil:
		t.Fatal(err)
	default:
		fmt.Println("closed")
	}
	for line := range input {
		fmt.Println(line)
	}
	os.Exit(0)
}

// A childProcess is a process that runs TestSignalledProgram.
type childProcess struct {
	*exec.Cmd
	t      *testing.T
	input  io.WriteCloser
	output io.ReadCloser
	lines  *bufio.Scanner
}

// startChildProcess makes the test parallel, and starts TestSignalledProgram. stall names the hook
// that blocks, such as "stop b". signals is "none", "reload", or "" for the defaults. A wrapper is a
// command that gets the program's command line as its last arguments.
func startChildProcess(t *testing.T, stall, signals string, wrapper ...string) *childProcess {
	t.Helper()
	t.Parallel()
	args := append(wrapper, os.Args[0], "-test.run=^TestSignalledProgram$", "-test.timeout=30s")
	p := &childProcess{Cmd: exec.CommandContext(t.Context(), args[0], args[1:]...), t: t}
	p.Env = append(os.Environ(), stallVariable+"="+stall, signalsVariable+"="+signals, "GORACE=atexit_sleep_ms=0")
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that a wrapper can signal its group
	var inErr, outErr error
	p.input, inErr = p.StdinPipe()
	p.output, outErr = p.StdoutPipe()
	check.NoError(t, inErr, outErr, p.Start())
	t.Cleanup(func() { _ = p.Wait() }) // the test's context has killed the process
	p.lines = bufio.NewScanner(p.output)
	return p
}

// expectLines ends the test unless the program prints these lines next.
func (p *childProcess) expectLines(lines ...string) {
	p.t.Helper()
	for _, want := range lines {
		p.lines.Scan()
		if p.lines.Text() != want {
			p.t.Fatalf("the program printed %q, want %q", p.lines.Text(), want)
		}
	}
}

func (p *childProcess) send(s os.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// keepSending sends s every 100 ms for the rest of the test.
func (p *childProcess) keepSending(s os.Signal) {
	go func() {
		for p.t.Context().Err() == nil && p.Process.Signal(s) == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}()
}

// expectExit waits for the program to exit, and checks how the program ended.
func (p *childProcess) expectExit(want string) {
	p.t.Helper()
	_ = p.Wait()
	if p.ProcessState.String() != want {
		p.t.Errorf("the program ended with %q, want %q", p.ProcessState, want)
	}
}

// catchHangups undoes any nohup that the tests run under, which a child would inherit.
func catchHangups(t *testing.T) {
	_, stop := signal.NotifyContext(t.Context(), syscall.SIGHUP)
	t.Cleanup(stop)
}

func TestRunClosesInOrderAtASignal(t *testing.T) {
	catchHangups(t)
	for name, s := range map[string]os.Signal{"SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			p := startChildProcess(t, "", "")
			p.expectLines("start a", "start b", "running")
			p.send(s)
			p.expectLines("stop b", "stop a", "traced signal "+name, "closed")
		})
	}
}

func TestASignalDuringTheStartIsACleanStop(t *testing.T) {
	p := startChildProcess(t, "start b", "")
	p.expectLines("start a", "start b")
	p.send(syscall.SIGTERM)
	p.expectLines("stop a", "traced signal SIGTERM", "closed")
}

func TestASignalThatArrivesTwiceIsOneSignal(t *testing.T) {
	// A wrapper script may pass Ctrl-C on as SIGTERM.
	for _, first := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(first.String(), func(t *testing.T) {
			p := startChildProcess(t, "stop b", "")
			p.expectLines("start a", "start b", "running")
			sent := time.Now()
			p.send(first)
			p.expectLines("stop b")
			p.send(syscall.SIGTERM)
			time.Sleep(20 * time.Millisecond) // for the abort that must not come
			skipIfNoLongerARepeat(t, sent)
			fmt.Fprintln(p.input)
			p.expectLines("stop a")
			p.lines.Scan() // skips the line about the trace
			p.expectLines("closed")
		})
	}
}

func TestOneSignalToTheGroupOfAWrapperThatPassesItOnIsOneSignal(t *testing.T) {
	// The wrapper signals its group as systemd would, which its own trap repeats to the program.
	p := startChildProcess(t, "", "", "sh", "-c", `"$0" "$@" </dev/null & trap "kill $!" TERM; read go; kill 0; wait; wait`)
	p.expectLines("start a", "start b", "running")
	fmt.Fprintln(p.input)
	p.expectLines("stop b", "stop a", "traced signal SIGTERM", "closed")
}

func TestARepeatAfterAQuickShutdownKillsNothingButALaterSignalDoes(t *testing.T) {
	p := startChildProcess(t, "", "")
	p.expectLines("start a", "start b", "running")
	sent := time.Now()
	p.send(syscall.SIGTERM)
	p.expectLines("stop b", "stop a", "traced signal SIGTERM", "closed")
	p.send(syscall.SIGTERM)
	time.Sleep(20 * time.Millisecond) // for the death that must not come
	skipIfNoLongerARepeat(t, sent)
	fmt.Fprintln(p.input, "main goes on")
	p.expectLines("main goes on")
	p.keepSending(syscall.SIGTERM)
	p.expectExit("signal: terminated")
}

// skipIfNoLongerARepeat skips the test if the second signal may have come too late to count as a
// repeat of the first.
func skipIfNoLongerARepeat(t *testing.T, first time.Time) {
	if time.Since(first) > 250*time.Millisecond {
		t.Skip("the machine is too busy to deliver two signals close together")
	}
}

func TestALaterSignalAbortsAndTheTraceIsStillFlushed(t *testing.T) {
	p := startChildProcess(t, "stop a", "")
	p.expectLines("start a", "start b", "running")
	p.send(syscall.SIGTERM)
	p.expectLines("stop b", "stop a")
	time.Sleep(600 * time.Millisecond) // a signal counts as a repeat for half a second
	p.send(syscall.SIGINT)
	p.expectLines("traced signal SIGTERM", "aborted")
}

func TestAHangupNeverAborts(t *testing.T) {
	catchHangups(t)
	p := startChildProcess(t, "stop b", "")
	p.expectLines("start a", "start b", "running")
	p.send(syscall.SIGINT)
	p.expectLines("stop b")
	time.Sleep(600 * time.Millisecond) // a signal counts as a repeat for half a second
	p.send(syscall.SIGHUP)
	time.Sleep(50 * time.Millisecond) // for the abort that must not come
	fmt.Fprintln(p.input)
	p.expectLines("stop a", "traced signal SIGINT", "closed")
}

func TestUnderNohupAHangupIsIgnored(t *testing.T) {
	p := startChildProcess(t, "", "", "sh", "-c", `trap "" HUP; exec "$0" "$@"`)
	p.expectLines("start a", "start b", "running")
	p.send(syscall.SIGHUP)
	p.send(syscall.SIGTERM)
	p.expectLines("stop b", "stop a", "traced signal SIGTERM", "closed")
}

func TestAShutdownOutlivesTheReaderOfItsOutput(t *testing.T) {
	p := startChildProcess(t, "", "")
	p.expectLines("start a", "start b", "running")
	p.output.Close() // as tee does at Ctrl-C
	p.input.Close()
	p.send(syscall.SIGINT)
	p.expectExit("exit status 0")
}

func TestWithSignalsLeavesTheOthersToTheProgram(t *testing.T) {
	p := startChildProcess(t, "", "reload")
	p.expectLines("start a", "start b", "running")
	p.send(syscall.SIGHUP)
	p.expectLines("reloaded")
	p.send(syscall.SIGQUIT)
	p.expectLines("stop b", "stop a", "traced signal SIGQUIT", "closed")
}

func TestWithNoSignalsRunCatchesNone(t *testing.T) {
	p := startChildProcess(t, "", "none")
	p.expectLines("start a", "start b", "running")
	p.send(syscall.SIGTERM)
	p.expectExit("signal: terminated")
}

func TestANilSignalFailsTheStart(t *testing.T) {
	if err := runtime.New(runtime.WithSignals(nil)).Start(t.Context()); err == nil || !strings.Contains(err.Error(), "a signal is nil") {
		t.Errorf("got %v", err)
	}
}
