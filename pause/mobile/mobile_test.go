package mobile_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/pause/mobile"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func TestMain(m *testing.M) { pausetest.Main(m) }

// results is a Completion, as a host would implement it.
type results chan error

func (r results) Done(err error) { r <- err }

// A host stands for the Kotlin or Swift side of an app that has one component.
type host struct {
	*mobile.App
	t      *testing.T
	rt     *runtime.Runtime
	worker pausetest.Worker
	done   results
}

// withStartedApp runs a test on fake time with an app that has started, and then checks that no report
// is left over.
func withStartedApp(t *testing.T, test func(*host)) {
	synctest.Test(t, func(t *testing.T) {
		h := &host{t: t, rt: pausetest.CloseAtEnd(t, runtime.New(runtime.WithStopTimeout(time.Minute))), done: make(results, 1000)}
		h.rt.Add("worker", &h.worker)
		h.App = mobile.New(h.rt)
		h.Start(h.done)
		h.expectReport(nil, 0)
		test(h)
		time.Sleep(time.Hour)
		if len(h.done) > 0 {
			t.Errorf("one report too many: %v", <-h.done)
		}
	})
}

// expectReport waits for the next completion, and checks its error and how long the wait took.
func (h *host) expectReport(want error, after time.Duration) {
	h.t.Helper()
	began := time.Now()
	if err := <-h.done; !errors.Is(err, want) || time.Since(began) != after {
		h.t.Errorf("reported %v after %v, want %v after %v", err, time.Since(began), want, after)
	}
}

func TestCallsReturnAtOnceAndReportInOrder(t *testing.T) {
	withStartedApp(t, func(h *host) {
		h.worker.Hooks = pausetest.Hooks{OnStart: pausetest.Sleeps(time.Second), OnStop: pausetest.Sleeps(2 * time.Second)}
		h.Background(5, h.done)
		h.Foreground(h.done)
		h.expectReport(nil, 2*time.Second)
		h.expectReport(nil, time.Second)
		pausetest.ExpectRunning(h.t, h.rt, "worker")
		h.Terminate(0, h.done)
		h.expectReport(nil, 2*time.Second)
		h.Foreground(h.done)
		h.expectReport(runtime.ErrClosed, 0)
	})
}

func TestFlickingBetweenAppsCostsOneCycle(t *testing.T) {
	withStartedApp(t, func(h *host) {
		h.worker.OnStop = pausetest.Sleeps(time.Second)
		for range 100 {
			h.Background(5, nil)
			h.Foreground(nil)
		}
		h.Foreground(h.done)
		h.expectReport(nil, time.Second)
		if n := h.worker.Starts.Load(); n != 2 || !h.rt.IsRunning() {
			h.t.Errorf("%d starts; %q", n, h.rt.Why())
		}
	})
}

func TestGoingDownCutsShortASlowResume(t *testing.T) {
	for _, down := range []func(*mobile.App, float64, mobile.Completion){(*mobile.App).Background, (*mobile.App).Terminate} {
		withStartedApp(t, func(h *host) {
			h.worker.OnStart = pausetest.Sleeps(time.Hour)
			h.Background(5, nil)
			h.Foreground(h.done)
			synctest.Wait()
			down(h.App, 5, h.done)
			h.expectReport(nil, 0)
			h.expectReport(nil, 0)
			pausetest.ExpectRunning(h.t, h.rt)
		})
	}
}

func TestTimeThatTheOSAllowsIsTheBudget(t *testing.T) {
	for _, down := range []func(*mobile.App, float64, mobile.Completion){(*mobile.App).Background, (*mobile.App).Terminate} {
		withStartedApp(t, func(h *host) {
			h.worker.OnStop = func(context.Context) error { return pausetest.Sleeps(time.Minute)(h.t.Context()) }
			began := time.Now()
			down(h.App, 5, h.done)
			err := <-h.done
			if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "worker") || took >= 5*time.Second {
				h.t.Errorf("reported %v after %v", err, took)
			}
		})
	}
}

func TestBackgroundBehindASlowStartReportsInTimeAndStillPauses(t *testing.T) {
	withStartedApp(t, func(h *host) {
		check.NoError(h.t, h.rt.Stop(h.t.Context()))
		h.worker.OnStart = pausetest.Sleeps(10 * time.Second)
		h.Start(nil)
		h.Background(5, h.done)
		h.expectReport(context.DeadlineExceeded, 4500*time.Millisecond)
		time.Sleep(time.Minute)
		if holds := h.rt.Holds(); len(holds) != 1 || holds[0].Reason != mobile.Reason || h.worker.Up.Load() {
			h.t.Errorf("holds %v; running %v", holds, h.rt.Running())
		}
	})
}

func TestForegroundThatFailsCanBeCalledAgain(t *testing.T) {
	withStartedApp(t, func(h *host) {
		offline := errors.New("offline")
		h.worker.OnStart = pausetest.FailsAtCall(1, offline)
		h.Background(0, nil)
		h.Foreground(h.done)
		h.Foreground(h.done)
		h.expectReport(offline, 0)
		h.expectReport(nil, 0)
		pausetest.ExpectRunning(h.t, h.rt, "worker")
	})
}

func TestOddTimesStillPause(t *testing.T) {
	for seconds, mistake := range map[float64]bool{math.MaxFloat64: false, math.Inf(1): false, -1: true, math.NaN(): true} {
		withStartedApp(t, func(h *host) {
			h.Background(seconds, h.done)
			if err := <-h.done; (err != nil) != mistake {
				h.t.Errorf("%v seconds: %v", seconds, err)
			}
			pausetest.ExpectRunning(h.t, h.rt)
		})
	}
}

func TestOnIOSTerminateReturnsOnceClosedAndWithinFiveSeconds(t *testing.T) {
	for stop, want := range map[time.Duration]error{2 * time.Second: nil, time.Minute: context.DeadlineExceeded} {
		withStartedApp(t, func(h *host) {
			h.ActAsOnIOS()
			h.worker.OnStop = pausetest.Sleeps(stop)
			uiThread, began := make(results), time.Now() // nothing receives from uiThread until Terminate has returned
			h.Terminate(0, uiThread)
			if took := time.Since(began); h.rt.State() != phases.StateClosed || took >= 5*time.Second {
				h.t.Errorf("%s after %v", h.rt.State(), took)
			}
			if err := <-uiThread; !errors.Is(err, want) {
				h.t.Errorf("reported %v, want %v", err, want)
			}
		})
	}
}

func TestAppWithNoRuntimeSaysSo(t *testing.T) {
	done := make(results)
	for _, app := range []*mobile.App{nil, new(mobile.App), mobile.New(nil)} {
		app.Background(1, done)
		if err := <-done; err == nil || !strings.Contains(err.Error(), "no runtime") {
			t.Errorf("reported %v", err)
		}
	}
}
