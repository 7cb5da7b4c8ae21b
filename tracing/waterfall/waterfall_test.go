package waterfall_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/waterfall"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// waterfallOfClose starts and closes a runtime on fake time, and returns the waterfall of the close.
func waterfallOfClose(t *testing.T, add func(*runtime.Runtime, trace.Tracer)) string {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		provider := sdktrace.NewTracerProvider(waterfall.To(&out, phases.KindClose))
		rt := runtime.New(runtime.WithTracerProvider(provider), runtime.WithStopTimeout(time.Second),
			runtime.WithLogger(slog.New(slog.DiscardHandler)))
		add(rt, provider.Tracer("test"))
		check.NoError(t, rt.Start(t.Context()))
		_ = rt.Close(t.Context())
		time.Sleep(time.Hour) // for stragglers
	})
	return out.String()
}

// stopsIn returns a component whose Stop sleeps for d, and returns err.
func stopsIn(d time.Duration, err error) runtime.Component {
	return runtime.Hooks{OnStop: func(context.Context) error {
		time.Sleep(d)
		return err
	}}
}

func TestBarsAreAlignedAndSayWhoHeldUpEachPhase(t *testing.T) {
	got := waterfallOfClose(t, func(rt *runtime.Runtime, tracer trace.Tracer) {
		rt.Add("cache", stopsIn(time.Minute, nil), runtime.Phase(1))
		rt.Add("台帳", stopsIn(100*time.Millisecond, errors.New("disk full")), runtime.Phase(100))
		rt.Add("mailer", runtime.Hooks{OnStop: func(ctx context.Context) error {
			time.Sleep(250 * time.Millisecond)
			_, span := tracer.Start(ctx, "send")
			defer span.End()
			time.Sleep(250 * time.Millisecond)
			return nil
		}}, runtime.Phase(100))
		_, unrelated := tracer.Start(context.Background(), "close")
		unrelated.End()
	})
	want := `close            ██████████████████████████████     1.5s  Close
  phase 100      ██████████····················    500ms  held up by mailer
    stop 台帳    ██····························    100ms  ERROR
    stop mailer  ██████████····················    500ms
      send       ·····█████····················    250ms
  phase 1        ··········████████████████████       1s  held up by cache
    stop cache   ··········████████████████████       1s  TIMEOUT
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestALargePhaseShowsItsSlowestComponentsAndItsFailures(t *testing.T) {
	got := waterfallOfClose(t, func(rt *runtime.Runtime, _ trace.Tracer) {
		rt.Add("broken", stopsIn(0, errors.New("no")), runtime.Phase(1))
		for i := range 900 {
			rt.Add(fmt.Sprint("c", i), stopsIn(time.Duration(i+1)*time.Millisecond, nil), runtime.Phase(1))
		}
	})
	for _, want := range []string{"held up by c899\n", "stop c880 ", "stop broken ", "and 880 quicker\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, got)
		}
	}
}

func TestNamesStayTextAndAreCutToFit(t *testing.T) {
	got := waterfallOfClose(t, func(rt *runtime.Runtime, tracer trace.Tracer) {
		rt.Add("c", runtime.Hooks{OnStop: func(ctx context.Context) error {
			_, span := tracer.Start(ctx, "a\n\x1b[2J\u202e"+strings.Repeat("長", 100))
			span.End()
			return nil
		}})
	})
	want := "\n      a��[2J�" + strings.Repeat("長", 13) + "…  █"
	if !strings.Contains(got, want) {
		t.Errorf("%q is not in %q", want, got)
	}
}

// printThreeOperations starts, pauses and closes an empty runtime that prints its waterfalls to w.
func printThreeOperations(t *testing.T, w io.Writer) {
	rt := runtime.New(runtime.WithTracerProvider(sdktrace.NewTracerProvider(waterfall.To(w))), runtime.WithLogger(slog.New(slog.DiscardHandler)))
	check.NoError(t, rt.Start(t.Context()), rt.Pause(t.Context()), rt.Close(t.Context()))
}

func TestFileGetsEveryOperationAndNoColour(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check.NoError(t, err)
	defer file.Close()
	printThreeOperations(t, file)
	got, _ := os.ReadFile(file.Name())
	if strings.Count(string(got), "\n") != 3 || strings.Contains(string(got), "\x1b") {
		t.Errorf("want three plain lines, got %q", got)
	}
}

func TestNilWriterIsReportedAndFailsNoOperation(t *testing.T) {
	var reported error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { reported = err }))
	printThreeOperations(t, nil)
	if reported == nil || !strings.Contains(reported.Error(), "writer is nil") {
		t.Errorf("reported %v", reported)
	}
}

// A cart takes a tenth of a second for a message, and as long to save.
type cart struct{}

func (cart) Receive(context.Context, int) error { time.Sleep(100 * time.Millisecond); return nil }
func (cart) OnStop(context.Context) error       { time.Sleep(100 * time.Millisecond); return nil }

func TestAnActorComponentShowsItsFiguresAndItsSlowestActors(t *testing.T) {
	got := waterfallOfClose(t, func(rt *runtime.Runtime, _ trace.Tracer) {
		carts := actors.NewGroup(func(string) actors.Actor[int] { return cart{} })
		rt.Add("carts", carts)
		rt.Add("shoppers", runtime.Hooks{OnStop: func(ctx context.Context) error {
			defer synctest.Wait()
			return errors.Join(carts.Ref("ann").Tell(ctx, 1), carts.Ref("ann").Tell(ctx, 2), carts.Ref("bob").Tell(ctx, 3))
		}})
	})
	for _, row := range []string{
		`stop carts +█+ +300ms  3 actors, 1 waiting, 3 handled, held up by carts/ann`,
		`actor carts/ann +█+ +300ms  2 handled\n +OnStop +·{20}█{10} +100ms`,
	} {
		if !regexp.MustCompile(row).MatchString(got) {
			t.Errorf("no row matches %s in\n%s", row, got)
		}
	}
}
