//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/curtain/curtain/internal/testenv"
)

func TestOrders(t *testing.T) {
	p := program(testenv.Build(t, "."))
	for name, test := range map[string]func(*testing.T){
		"loses nothing with no set-up":                p.losesNothing,
		"shows its shutdown in Jaeger":                p.showsItsShutdownInJaeger,
		"shows a stuck component in Jaeger":           p.showsAStuckComponent,
		"fails if the journal does not match":         p.failsIfTheJournalDoesNotMatch,
		"serves until Ctrl-C":                         p.servesUntilCtrlC,
		"keeps every order whenever the signal comes": p.survivesSIGTERM,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// A program is the path of the example's binary.
type program string

// command prepares the program, without the environment variables that would change what it does.
func (p program) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), string(p), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "OTEL_") || strings.HasPrefix(entry, "CURTAIN_")
	})
	return cmd
}

// runDemonstration runs the program, checks that no order was lost, and returns the output.
func (p program) runDemonstration(t *testing.T, endpoint string, args ...string) string {
	cmd := p.command(t, args...)
	cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_SERVICE_NAME=orders")
	out, err := cmd.CombinedOutput()
	counts := regexp.MustCompile(`accepted ([1-9]\d*), journaled (\d+), lost 0\n$`).FindStringSubmatch(string(out))
	if err != nil || counts == nil || counts[1] != counts[2] {
		t.Fatalf("%v:\n%s", err, out)
	}
	return string(out)
}

func (p program) losesNothing(t *testing.T) {
	path := t.TempDir() + "/journal"
	out := p.runDemonstration(t, "", "-journal", path)
	orders, err := readJournal(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"paused", "resumed", "restarted", "signal SIGTERM", "    stop ledger", "█", fmt.Sprintf("journaled %d,", len(orders))} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in:\n%s", want, out)
		}
	}
}

// shutdownTrace runs the demonstration with Jaeger, and returns the trace whose id the program prints.
func (p program) shutdownTrace(t *testing.T, args ...string) testenv.Spans {
	jaeger := testenv.Jaeger(t)
	out := p.runDemonstration(t, jaeger.HTTP, args...)
	id := regexp.MustCompile(`(?m)^trace (\w{32})$`).FindStringSubmatch(out)
	if id == nil {
		t.Fatalf("no trace id in:\n%s", out)
	}
	for _, operation := range []string{"start", "pause", "resume", "restart"} {
		jaeger.Search(t, "orders", operation).Named(t, operation).Expect(t, "curtain.outcome", "ok")
	}
	return jaeger.Trace(t, id[1])
}

func (p program) showsItsShutdownInJaeger(t *testing.T) {
	spans := p.shutdownTrace(t)
	spans.Named(t, "stop ledger").Expect(t, "curtain.held_up_by", "ledger")
	spans.Named(t, "actor ledger").Expect(t, "curtain.actor", "ledger")
	// Which other actors still had work depends on the moment of the signal.
	spans = slices.DeleteFunc(spans, func(s testenv.Span) bool { return strings.HasPrefix(s.Name, "actor ") })
	spans.Expect(t,
		"close",
		"close › phase ingress",
		"close › phase ingress › stop api",
		"close › phase default",
		"close › phase default › stop payments",
		"close › phase default › stop ledger",
		"close › phase 100 followers",
		"close › phase 100 followers › stop mailer",
		"close › phase 100 followers › stop warehouse",
		"close › destroy",
		"close › destroy › destroy journal",
		"close › destroy › destroy journal › flush and sync",
	)
	spans.Named(t, "close").Expect(t, "curtain.trigger", "signal SIGTERM")
	if failed := spans.Failed(); failed != nil {
		t.Errorf("marked as errors: %q", failed)
	}
}

func (p program) showsAStuckComponent(t *testing.T) {
	spans := p.shutdownTrace(t, "-stuck")
	spans.Named(t, "stop stuck").Expect(t, "exception.stacktrace", "main.waitForever")
	if got := spans.Failed(); !slices.Equal(got, []string{"close", "phase 100 followers", "stop stuck"}) {
		t.Errorf("marked as errors: %q", got)
	}
}

func (p program) failsIfTheJournalDoesNotMatch(t *testing.T) {
	s := p.serve(t)
	url := <-s.url
	if _, err := placeOrder(url); err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(s.journal); err != nil {
		t.Fatal(err)
	}
	if err := s.signalAndWait(os.Interrupt); err == nil || !strings.Contains(s.output(), "accepted 1, journaled 0, lost 1\n") {
		t.Errorf("%v:\n%s", err, s.output())
	}
}

func (p program) servesUntilCtrlC(t *testing.T) {
	s := p.serve(t)
	url := <-s.url
	if err := post(url + "/pause"); err != nil {
		t.Fatal(err)
	}
	if _, err := placeOrder(url); err != nil {
		t.Fatal(err)
	}
	if err := post(url + "/orders"); err == nil {
		t.Error("an empty order was accepted")
	}
	if err := s.signalAndWait(os.Interrupt); err != nil || !strings.HasSuffix(s.output(), "accepted 1, journaled 1, lost 0\n") {
		t.Errorf("%v:\n%s", err, s.output())
	}
}
