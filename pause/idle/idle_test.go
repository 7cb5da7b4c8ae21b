package idle_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/pause"
	"github.com/curtain/curtain/pause/idle"
	"github.com/curtain/curtain/pause/internal/pausetest"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

func TestMain(m *testing.M) { pausetest.Main(m) }

// A service is a runtime with an idle watch and a handler. The handler answers 500 unless the db stays
// up throughout the request.
type service struct {
	*runtime.Runtime
	t       *testing.T
	db      pausetest.Worker
	watch   *idle.Watch
	work    time.Duration // how long the handler takes
	handler http.Handler
}

func newService(t *testing.T, quiet time.Duration) *service {
	s := &service{Runtime: pausetest.CloseAtEnd(t, runtime.New()), t: t}
	s.watch = idle.New(s.Runtime, quiet)
	s.handler = s.watch.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		up, starts := s.db.Up.Load(), s.db.Starts.Load()
		time.Sleep(s.work)
		if !up || !s.db.Up.Load() || s.db.Starts.Load() != starts {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	s.Add("db", &s.db)
	s.Add("cache", runtime.Hooks{})
	s.Add("idle", s.watch)
	return s
}

// withService runs a test on fake time, with a running service whose quiet time is a minute.
func withService(t *testing.T, db pausetest.Hooks, test func(ctx context.Context, s *service)) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, time.Minute)
		s.db.Hooks = db
		check.NoError(t, s.Start(t.Context()))
		test(t.Context(), s)
	})
}

// expectResponse sends a request, and checks the response's status, its Retry-After header and how
// long it took.
func (s *service) expectResponse(ctx context.Context, status int, takes time.Duration) {
	s.t.Helper()
	w, began := httptest.NewRecorder(), time.Now()
	s.handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	if took := time.Since(began); w.Code != status || took != takes {
		s.t.Errorf("got %d after %v, want %d after %v", w.Code, took, status, takes)
	}
	if (w.Header().Get("Retry-After") != "") != (status == http.StatusServiceUnavailable) {
		s.t.Errorf("%d with the headers %v", w.Code, w.Header())
	}
}

// expectAwakeAfter sleeps for d, and fails the test unless the db is then up.
func (s *service) expectAwakeAfter(d time.Duration) {
	s.t.Helper()
	if !s.dbIsUpAfter(d) {
		s.t.Errorf("the db is down; the runtime says %q", s.Why())
	}
}

// expectAsleepAfter sleeps for d, and fails the test unless the db is then down.
func (s *service) expectAsleepAfter(d time.Duration) {
	s.t.Helper()
	if s.dbIsUpAfter(d) {
		s.t.Errorf("the db is up; the runtime says %q", s.Why())
	}
}

func (s *service) dbIsUpAfter(d time.Duration) bool {
	synctest.Sleep(d)
	return s.db.Up.Load()
}

func TestTheRuntimeSleepsWhenTheQuietTimeHasPassedSinceTheLastRequestEnded(t *testing.T) {
	withService(t, pausetest.Hooks{}, func(ctx context.Context, s *service) {
		s.expectAwakeAfter(time.Minute - 1)
		s.work = 150 * time.Second
		s.expectResponse(ctx, http.StatusOK, s.work)
		s.expectAwakeAfter(time.Minute - 1)
		s.expectAsleepAfter(1)
		if holds := s.Holds(); len(holds) != 1 || holds[0].Reason != idle.Reason {
			s.t.Errorf("holds: %v", holds)
		}
	})
}

func TestRequestsThatArriveAsTheRuntimeFallsAsleepShareOneWake(t *testing.T) {
	db := pausetest.Hooks{OnStart: pausetest.Sleeps(time.Second), OnStop: pausetest.Sleeps(3 * time.Second)}
	withService(t, db, func(ctx context.Context, s *service) {
		s.expectAsleepAfter(time.Minute + time.Second)
		var requests sync.WaitGroup
		for range 10 {
			requests.Go(func() { s.expectResponse(ctx, http.StatusOK, 3*time.Second) })
		}
		requests.Wait()
		if n := s.db.Starts.Load(); n != 2 {
			s.t.Errorf("%d starts", n)
		}
		s.expectAsleepAfter(time.Minute)
	})
}

func TestClientThatGivesUpDoesNotAbandonTheWake(t *testing.T) {
	db := pausetest.Hooks{OnStart: pausetest.Sleeps(5 * time.Second)}
	withService(t, db, func(ctx context.Context, s *service) {
		s.expectAsleepAfter(time.Hour)
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		s.expectResponse(ctx, http.StatusServiceUnavailable, time.Second)
		s.expectAwakeAfter(4 * time.Second)
	})
}

func TestAnotherHoldOrAPauseAnswers503(t *testing.T) {
	for _, asleep := range []bool{false, true} {
		withService(t, pausetest.Hooks{}, func(ctx context.Context, s *service) {
			if asleep {
				s.expectAsleepAfter(time.Hour)
			}
			check.NoError(s.t, s.Hold(ctx, "maintenance"))
			s.expectResponse(ctx, http.StatusServiceUnavailable, 0)
			check.NoError(s.t, s.Release(ctx, "maintenance"), s.Pause(ctx))
			s.expectResponse(ctx, http.StatusServiceUnavailable, 0)
			check.NoError(s.t, s.Resume(ctx), s.Hold(ctx, "memory", pause.Only("cache")))
			s.expectResponse(ctx, http.StatusOK, 0)
		})
	}
}

func TestRequestWaitsOutARestart(t *testing.T) {
	db := pausetest.Hooks{OnStart: pausetest.Sleeps(time.Second)}
	withService(t, db, func(ctx context.Context, s *service) {
		go func() { _ = s.Restart(ctx) }()
		s.expectAsleepAfter(0)
		s.expectResponse(ctx, http.StatusOK, time.Second)
	})
}

func TestWakeThatFailsIsTriedAgainByTheNextRequest(t *testing.T) {
	db := pausetest.Hooks{OnStart: pausetest.FailsAtCall(2, errors.New("no route"))}
	withService(t, db, func(ctx context.Context, s *service) {
		s.expectAsleepAfter(time.Hour)
		s.expectResponse(ctx, http.StatusServiceUnavailable, 0)
		s.expectResponse(ctx, http.StatusOK, 0)
	})
}

func TestRequestsDuringADrainAreServedUnlessTheRuntimeWasAsleep(t *testing.T) {
	for quiet, status := range map[time.Duration]int{0: http.StatusOK, time.Hour: http.StatusServiceUnavailable} {
		withService(t, pausetest.Hooks{}, func(ctx context.Context, s *service) {
			check.NoError(s.t, s.Attach(ctx, "api", runtime.Hooks{OnStop: func(context.Context) error {
				s.expectResponse(ctx, status, 0)
				s.expectResponse(ctx, status, 0)
				return nil
			}}, runtime.NotPauseable()))
			time.Sleep(quiet)
			check.NoError(s.t, s.Close(ctx))
		})
	}
}

func TestWatchThatStopsLeavesNoHold(t *testing.T) {
	withService(t, pausetest.Hooks{}, func(ctx context.Context, s *service) {
		s.expectAsleepAfter(time.Hour)
		check.NoError(s.t, s.Stop(ctx))
		s.expectAsleepAfter(0)
		check.NoError(s.t, s.Start(ctx))
		s.expectAwakeAfter(0)
		s.expectAsleepAfter(time.Hour)
		check.NoError(s.t, s.Remove(ctx, "idle"))
		s.expectAwakeAfter(time.Hour)
	})
}

func TestEndMayBeCalledTwice(t *testing.T) {
	withService(t, pausetest.Hooks{}, func(ctx context.Context, s *service) {
		first, err1 := s.watch.Begin(ctx)
		second, err2 := s.watch.Begin(ctx)
		check.NoError(s.t, err1, err2)
		first()
		first()
		s.expectAwakeAfter(time.Hour)
		second()
		s.expectAsleepAfter(time.Minute)
	})
}

func TestMistakesFailTheStart(t *testing.T) {
	for want, w := range map[string]*idle.Watch{"runtime is nil": new(idle.Watch), "must be positive": idle.New(pausetest.CloseAtEnd(t, runtime.New()), 0)} {
		rt := pausetest.CloseAtEnd(t, runtime.New())
		rt.Add("idle", w)
		_, beginErr := w.Begin(t.Context())
		if err := rt.Start(t.Context()); strings.Count(fmt.Sprint(err, beginErr), want) != 2 {
			t.Errorf("Start: %v; Begin: %v", err, beginErr)
		}
	}
}

func TestNoRequestIsLostBetweenFallingAsleepAndWaking(t *testing.T) {
	s := newService(t, 50*time.Microsecond)
	api := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: s.handler})
	s.Add("api", api)
	check.NoError(t, s.Start(t.Context()))
	defer http.DefaultClient.CloseIdleConnections()
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() {
			for i := 0; i < 20_000 && s.db.Starts.Load() < 500; i++ {
				time.Sleep(rand.N(2 * time.Millisecond))
				resp, err := http.Get(fmt.Sprint("http://", api.Addr()))
				if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
					t.Errorf("%v, %v", resp, err)
					return
				}
			}
		})
	}
	clients.Wait()
	if n := s.db.Starts.Load(); n < 500 {
		t.Errorf("the runtime woke only %d times", n)
	}
}
