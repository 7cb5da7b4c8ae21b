package health_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/testenv"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/pause/idle"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

// probe sends a GET request straight to the handler of the probes.
func probe(p *health.Probes, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	p.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

// probeCodes returns the statuses of the startup, liveness and readiness probes, such as "200 200
// 503".
func probeCodes(p *health.Probes) string {
	return fmt.Sprint(probe(p, "/startupz").Code, probe(p, "/livez").Code, probe(p, "/readyz").Code)
}

func TestProbesOnTheirOwnPortAnswerFromInitUntilTheVeryEnd(t *testing.T) {
	p := health.New(health.Port(servertest.Loopback), health.DrainDelay(0))
	rt := servertest.NewRuntime(t)
	client := servertest.NewClient(t)
	var seen []string
	recordCodes := func(when string) func(context.Context) error {
		return func(context.Context) error {
			line := when
			for _, path := range []string{"/startupz", "/livez", "/readyz"} {
				code, _ := servertest.Get(client, "http://"+p.Addr().String()+path)
				line += fmt.Sprint(" ", code)
			}
			seen = append(seen, line)
			return nil
		}
	}
	rt.Add("health", p)
	rt.Add("db", runtime.Resource(recordCodes("init"), recordCodes("destroy")))
	rt.Add("lowest", runtime.Hooks{OnStart: recordCodes("start"), OnStop: recordCodes("stop")}, runtime.Phase(-1<<63+1))
	check.NoError(t, rt.Start(t.Context()))
	check.NoError(t, recordCodes("running")(t.Context()))
	check.NoError(t, rt.Close(t.Context()))
	check.NoError(t, recordCodes("closed")(t.Context()))
	check.Equal(t, "the answers", strings.Join(seen, "\n"), `init 503 200 503
start 503 200 503
running 200 200 200
stop 200 200 503
destroy 200 200 503
closed 0 0 0`)
}

func TestTheDrainDelay(t *testing.T) {
	for name, c := range map[string]struct {
		probes   []health.Option
		runtime  []runtime.Option
		unprobed bool
		cluster  string // the address that Kubernetes gives every container
		want     time.Duration
	}{
		"is 3 s by default":            {want: 3 * time.Second},
		"can be set":                   {probes: []health.Option{health.DrainDelay(7 * time.Second)}, want: 7 * time.Second},
		"may outlast the stop timeout": {probes: []health.Option{health.DrainDelay(time.Minute)}, want: time.Minute},
		"is skipped if nothing probed": {unprobed: true},
		"is kept if it was set":        {probes: []health.Option{health.DrainDelay(time.Second)}, unprobed: true, want: time.Second},
		"is kept in Kubernetes":        {cluster: "kubernetes", unprobed: true, want: 3 * time.Second},
		"can be none there too":        {cluster: "kubernetes", probes: []health.Option{health.DrainDelay(0)}},
		"leaves half of the budget":    {runtime: []runtime.Option{runtime.WithShutdownBudget(4 * time.Second)}, want: 2 * time.Second},
		"ends within its timeout":      {runtime: []runtime.Option{runtime.WithStopTimeout(time.Second)}, want: 900 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("KUBERNETES_SERVICE_HOST", c.cluster)
			synctest.Test(t, func(t *testing.T) {
				p, began := health.New(c.probes...), time.Now()
				rt := servertest.StartAsAPI(t, p, c.runtime...)
				var waited time.Duration
				server := runtime.Hooks{OnStop: func(context.Context) error { waited = time.Since(began); return nil }}
				check.NoError(t, rt.Attach(t.Context(), "server", server, runtime.Phase(phases.Ingress)))
				if !c.unprobed {
					probe(p, "/readyz")
				}
				closed := servertest.BeginClose(rt)
				synctest.Wait()
				check.Equal(t, "once it is closing", probeCodes(p), "200 200 503")
				check.NoError(t, closed())
				check.Equal(t, "the servers stopped after", waited, c.want)
			})
		})
	}
}

func TestOnlyADrainDelayThatIsCutShortLogsAWarning(t *testing.T) {
	for delay, want := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			var warnings strings.Builder
			logger := slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
			check.NoError(t, servertest.StartAsAPI(t, health.New(health.DrainDelay(delay)), runtime.WithLogger(logger), runtime.WithShutdownBudget(time.Hour)).Close(t.Context()))
			synctest.Wait()
			check.Equal(t, "lines in "+warnings.String(), strings.Count(warnings.String(), "\n"), want)
		})
	}
}

func TestTheDrainDelayIsInTheTrace(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	p := health.New(health.DrainDelay(time.Millisecond))
	rt := servertest.StartAsAPI(t, p, runtime.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	probe(p, "/readyz")
	check.NoError(t, rt.Close(t.Context()))
	all := testenv.FromSDK(tracetest.SpanStubsFromReadOnlySpans(spans.Ended()))
	if !slices.Contains(all.Paths(), "close › phase readiness › stop api › drain delay") {
		t.Errorf("no drain delay among %q", all.Paths())
	}
}

func TestAbortCutsTheDrainDelayShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := health.New(), time.Now()
		rt := servertest.StartAsAPI(t, p)
		probe(p, "/readyz")
		closed := servertest.BeginClose(rt)
		time.Sleep(time.Second)
		rt.Abort()
		check.ErrorIs(t, closed(), runtime.ErrAborted)
		check.Equal(t, "the time", time.Since(began), time.Second)
	})
}

func TestPausedIsAliveButNotReady(t *testing.T) {
	p := health.New()
	rt := servertest.NewRuntime(t)
	ctx := t.Context()
	rt.Add("health", p)
	rt.Add("worker", runtime.Hooks{})
	check.NoError(t, rt.Hold(ctx, "standby"))
	check.Equal(t, "new", probeCodes(p), "503 200 503")
	check.NoError(t, rt.Start(ctx))
	check.Equal(t, "started under a hold", probeCodes(p), "200 200 503")
	check.NoError(t, rt.Release(ctx, "standby"))
	check.NoError(t, rt.Hold(ctx, "backup", pause.Only("worker")))
	check.Equal(t, "held in part", probeCodes(p), "200 200 200")
	check.NoError(t, rt.Pause(ctx))
	check.Equal(t, "paused", probeCodes(p), "200 200 503")
}

func TestAnIdleRuntimeStaysReadyWhileARequestWouldWakeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := health.New()
		rt := servertest.NewRuntime(t)
		ctx := t.Context()
		watch := idle.New(rt, time.Minute)
		slowly := func(context.Context) error { time.Sleep(time.Second); return nil }
		rt.Add("health", p)
		rt.Add("worker", runtime.Hooks{OnStart: slowly, OnStop: slowly})
		rt.Add("idle", watch)
		check.NoError(t, rt.Start(ctx))
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			check.Equal(t, "state and readiness", fmt.Sprint(rt.State(), " ", probe(p, "/readyz").Code), want)
		}
		expect(time.Minute+time.Second/2, "pausing 200")
		expect(time.Second, "paused 200")
		check.NoError(t, rt.Hold(ctx, "maintenance"))
		expect(0, "paused 503")
		check.NoError(t, rt.Release(ctx, "maintenance"))
		expect(0, "paused 200")

		var request sync.WaitGroup
		request.Go(func() {
			if end, err := watch.Begin(ctx); err == nil {
				end()
			}
		})
		expect(time.Second/2, "starting 200")
		request.Wait()
		expect(2*time.Minute, "paused 200")
		check.NoError(t, rt.Pause(ctx))
		expect(0, "paused 503")
		check.NoError(t, rt.Close(ctx))
	})
}

func TestChecksCountOnlyWhileRunningAndHideTheirErrors(t *testing.T) {
	p := health.New(
		health.Readiness("db", func(context.Context) error { return errors.New("password refused") }),
		health.Liveness("loop", func(context.Context) error { panic("wedged") }),
	)
	rt := servertest.StartAsAPI(t, p)
	check.Equal(t, "running", probeCodes(p), "200 503 503")
	check.Equal(t, "the answers", probe(p, "/readyz").Body.String()+probe(p, "/livez").Body.String(), "check \"db\" failed\ncheck \"loop\" failed\n")
	check.NoError(t, rt.Pause(t.Context()))
	check.Equal(t, "paused", probeCodes(p), "200 200 503")
}

func TestMistakesFailTheStart(t *testing.T) {
	rt, twice := servertest.NewRuntime(t), health.New()
	rt.Add("health", health.New(nil, health.Port(""), health.DrainDelay(-1), health.Liveness("loop", nil)))
	check.ErrorContains(t, rt.Start(t.Context()), "option is nil", "Port is empty", "negative", `check "loop"`)

	check.ErrorContains(t, servertest.StartAsAPI(t, twice).Attach(t.Context(), "again", twice), "added twice")
	check.ErrorContains(t, health.New().Init(t.Context()), "not been added")
}
