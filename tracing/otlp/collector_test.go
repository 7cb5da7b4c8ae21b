package otlp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/runtime"
)

// This test runs on real time. The tests of how long the Close takes run on fake time, in
// exporter_test.go and in package tracing.
func TestDeadOrSilentCollectorCostsCloseOneLogLine(t *testing.T) {
	for name, endpoint := range map[string]func(*testing.T) string{
		"dead":   func(t *testing.T) string { return "http://" + testenv.FreeAddrs(t, 1)[0] },
		"silent": func(t *testing.T) string { return newSilentCollector(t).URL },
	} {
		for _, protocol := range []string{"http/protobuf", "grpc"} {
			t.Run(name+" "+protocol, func(t *testing.T) {
				var lines bytes.Buffer
				log := slog.New(slog.NewTextHandler(&lines, &slog.HandlerOptions{Level: slog.LevelWarn}))
				otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Error("SDK", "error", err) }))
				shutdown := setup(t, endpoint(t), "OTEL_EXPORTER_OTLP_PROTOCOL", protocol)

				rt := runtime.New(runtime.WithLogger(log))
				ctx := t.Context()
				rt.Add("ledger", runtime.Hooks{})
				if err := errors.Join(rt.Start(ctx), rt.Restart(ctx), rt.Close(ctx)); err != nil {
					t.Error(err)
				}
				if err := shutdown(); err == nil {
					t.Error("shutdown does not say that spans were lost")
				}
				if got := lines.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "trace") {
					t.Errorf("want one line about the trace, got:\n%s", got)
				}
			})
		}
	}
}

func TestJaegerGetsEverySpanOfTenThousandComponents(t *testing.T) {
	jaeger := testenv.Jaeger(t)
	shutdown := setup(t, jaeger.HTTP, "OTEL_SERVICE_NAME", "big")
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	for i := range 10_000 {
		rt.Add(fmt.Sprint("c", i), runtime.Hooks{}, runtime.Phase(1))
	}
	check.NoError(t, rt.Start(t.Context()), rt.Close(t.Context()), shutdown())
	for _, operation := range []string{"start", "close"} {
		if n := len(jaeger.Search(t, "big", operation)); n != 10_002 {
			t.Errorf("the trace of the %s has %d spans, want 10,002", operation, n)
		}
	}
}

func TestTextThatIsNotUTF8SpoilsNoTrace(t *testing.T) {
	jaeger := testenv.Jaeger(t)
	shutdown := setup(t, jaeger.HTTP, "OTEL_SERVICE_NAME", "odd")
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	ctx := t.Context()
	rt.Add("c", runtime.Hooks{OnStop: func(context.Context) error { panic("\xff") }}, runtime.NotPauseable())
	check.NoError(t, rt.Start(ctx))
	_ = rt.Attach(ctx, "name \xff", runtime.Hooks{})
	_ = rt.Hold(ctx, "reason \xff")
	_ = rt.Close(ctx)
	if err := shutdown(); err != nil {
		t.Error(err)
	}
	jaeger.Search(t, "odd", "close").Named(t, "stop c").Expect(t, "curtain.outcome", "error")
}

func TestErrorsReachJaegerAsTheSemanticConventionsSay(t *testing.T) {
	jaeger := testenv.Jaeger(t)
	shutdown := setup(t, jaeger.HTTP, "OTEL_SERVICE_NAME", "failing")
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	rt.Add("panics", runtime.Hooks{OnStop: func(context.Context) error { panic("boom") }})
	rt.Add("fails", runtime.Hooks{OnStop: func(context.Context) error { return &fs.PathError{Err: fs.ErrPermission} }})
	check.NoError(t, rt.Start(t.Context()))
	_ = rt.Close(t.Context())
	check.NoError(t, shutdown())
	spans := jaeger.Search(t, "failing", "close")
	spans.Named(t, "stop fails").Expect(t, "error.type", "*fs.PathError")
	spans.Named(t, "stop panics").Expect(t, "error.type", "panic")
	spans.Named(t, "stop panics").Expect(t, "exception.type", "panic")
	spans.Named(t, "close").Expect(t, "error.type", "panic")
}

// A saver fails each message, and has a stop hook.
type saver struct{}

func (saver) Receive(context.Context, int) error { return errors.New("bad message") }
func (saver) OnStop(context.Context) error       { return nil }

func TestJaegerGetsTheSpansOfActorsAndOfTheirMessages(t *testing.T) {
	jaeger := testenv.Jaeger(t)
	shutdown := setup(t, jaeger.HTTP, "OTEL_SERVICE_NAME", "carts")
	rt := runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
	carts := actors.NewGroup(func(string) actors.Actor[int] { return saver{} })
	rt.Add("carts", carts)
	check.NoError(t, rt.Start(t.Context()))
	ctx, request := otel.Tracer("test").Start(t.Context(), "request")
	_, _ = actors.Ask(ctx, carts.Ref("ann"), func(actors.Reply[int]) int { return 1 })
	request.End()
	check.NoError(t, rt.Close(t.Context()), shutdown())
	closing := jaeger.Search(t, "carts", "close")
	closing.Expect(t, "close", "close › phase default", "close › phase default › stop carts",
		"close › phase default › stop carts › actor carts/ann", "close › phase default › stop carts › actor carts/ann › OnStop")
	closing.Named(t, "stop carts").Expect(t, "curtain.held_up_by", "carts/ann")
	handling := jaeger.Search(t, "carts", "request")
	handling.Expect(t, "request", "request › handle int")
	if span := handling.Named(t, "handle int"); !span.Failed || span.Attributes["curtain.mailbox.wait"] == "" {
		t.Errorf("the message's span is %+v", span)
	}
}
