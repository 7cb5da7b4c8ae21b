//go:build unix

package runtime_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/curtain/curtain/runtime"
)

const childVariable = "CURTAIN_TEST_CHILD"

// A spanPrinter prints the name of each root span that is exported.
type spanPrinter struct{}

func (spanPrinter) Shutdown(context.Context) error { return nil }

func (spanPrinter) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, span := range spans {
		if span.Name() == "close" {
			fmt.Println("trace flushed")
		}
	}
	return nil
}

// child is the program that is sent signals. It prints what happens, and
// blocks in the call that stall names.
func child(stall string) {
	say := func(line string) hook {
		return func(ctx context.Context) error {
			if fmt.Println(line); line == stall {
				return untilCancelled(ctx)
			}
			return nil
		}
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spanPrinter{}, sdktrace.WithBatchTimeout(time.Hour)))
	rt := quietRuntime(runtime.WithTracerProvider(provider), runtime.WithStopTimeout(time.Hour))
	for _, name := range []string{"a", "b", "c"} {
		rt.Add(name, runtime.Hooks{OnStart: say("start " + name), OnStop: say("stop " + name)})
	}
	go func() {
		if rt.AwaitRunning(context.Background()) == nil {
			fmt.Println("running")
		}
	}()
	err := rt.Run(context.Background())
	fmt.Printf("failed %v, aborted %v\n", err != nil, errors.Is(err, runtime.ErrAborted))
	time.Sleep(time.Minute) // for a signal that Run no longer catches
}

func TestRunAnswersSignals(t *testing.T) {
	if stall, ok := os.LookupEnv(childVariable); ok {
		child(stall)
		return
	}
	const whole = "start a, start b, start c, running, stop c, stop b, stop a, trace flushed, failed false, aborted false"
	for _, c := range []struct {
		name, stall string
		signals     map[string]os.Signal // by the line that prompts each
		want        string
	}{
		{"SIGTERM", "", map[string]os.Signal{"running": syscall.SIGTERM}, whole},
		{"SIGINT", "", map[string]os.Signal{"running": syscall.SIGINT}, whole},
		{"during the start", "start b", map[string]os.Signal{"start b": syscall.SIGTERM},
			"start a, start b, stop a, trace flushed, failed false, aborted false"},
		{"a second signal", "stop a", map[string]os.Signal{"running": syscall.SIGTERM, "stop a": syscall.SIGINT},
			"start a, start b, start c, running, stop c, stop b, stop a, trace flushed, failed true, aborted true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestRunAnswersSignals$", "-test.timeout=30s")
			cmd.Env = append(os.Environ(), childVariable+"="+c.stall)
			out, err := cmd.StdoutPipe()
			succeeds(t, errors.Join(err, cmd.Start()))
			var lines []string
			for scanner := bufio.NewScanner(out); scanner.Scan(); {
				line := scanner.Text()
				if lines = append(lines, line); c.signals[line] != nil {
					succeeds(t, cmd.Process.Signal(c.signals[line]))
				} else if strings.HasPrefix(line, "failed") {
					succeeds(t, cmd.Process.Signal(syscall.SIGTERM))
				}
			}
			says(t, cmd.Wait(), "signal: terminated")
			equal(t, "the output", strings.Join(lines, ", "), c.want)
		})
	}
}
