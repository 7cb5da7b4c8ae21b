package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

const (
	followers phases.Phase = 100 // the phase of the actors that act on what the ledger has recorded

	stopTimeout = 2 * time.Second
	budget      = 6 * time.Second
)

type order struct {
	ID   string `json:"id"`
	Item string `json:"item"`
}

// A service acknowledges an order once it is in the first mailbox, so only a
// shutdown that drains them all in order gets every one into the journal:
//
//	api → payments → ledger → journal, mailer, warehouse
type service struct {
	rt       *runtime.Runtime
	journal  *journal
	payments *actors.Ref[order]
	api      *httpserver.Server
	accepted atomic.Int64
}

func newService(addr, journalPath string, stuck bool) *service {
	s := &service{journal: &journal{path: journalPath}}
	mailer := stage(3 * time.Millisecond)
	warehouse := stage(2 * time.Millisecond)
	ledger := stage(0, s.journal.append, mailer.Tell, warehouse.Tell)
	s.payments = stage(time.Millisecond, ledger.Tell)
	s.api = httpserver.New(&http.Server{Addr: addr, Handler: s.routes(), ReadHeaderTimeout: time.Second})

	rt := runtime.New(
		runtime.WithStopTimeout(stopTimeout),
		runtime.WithShutdownBudget(budget),
		runtime.WithPhaseName(followers, "followers"),
	)
	rt.Add("journal", runtime.Resource(s.journal.open, s.journal.close))
	rt.Add("mailer", mailer, runtime.Phase(followers))
	rt.Add("warehouse", warehouse, runtime.Phase(followers))
	rt.Add("ledger", ledger)
	rt.Add("payments", s.payments)
	rt.Add("api", s.api)
	if stuck {
		rt.Add("stuck", runtime.Hooks{OnStop: waitForever}, runtime.Phase(followers), runtime.NotPauseable())
	}
	s.rt = rt
	return s
}

// stage returns an actor that passes each order on. Its delay stands in for a
// call to another system.
func stage(delay time.Duration, next ...func(context.Context, order) error) *actors.Ref[order] {
	handle := func(ctx context.Context, o order) error {
		time.Sleep(delay)
		for _, pass := range next {
			if err := pass(ctx, o); err != nil {
				return err
			}
		}
		return nil
	}
	return actors.New(func() actors.Actor[order] { return actors.Func[order](handle) }, actors.Capacity(32))
}

func waitForever(context.Context) error { select {} }

func (s *service) url() string { return fmt.Sprint("http://", s.api.Addr()) }

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", s.takeOrder)
	mux.HandleFunc("POST /pause", func(w http.ResponseWriter, r *http.Request) {
		report(w, s.rt.Hold(r.Context(), "maintenance"))
	})
	mux.HandleFunc("POST /resume", func(w http.ResponseWriter, r *http.Request) {
		report(w, s.rt.Release(r.Context(), "maintenance"))
	})
	return mux
}

func (s *service) takeOrder(w http.ResponseWriter, r *http.Request) {
	var o order
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&o); err != nil || o.Item == "" {
		http.Error(w, `an order looks like {"item": "tea"}`, http.StatusBadRequest)
		return
	}
	o.ID = rand.Text()
	if err := s.payments.TryTell(r.Context(), o); err != nil {
		report(w, err)
		return
	}
	s.accepted.Add(1)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusAccepted)
	_ = json.NewEncoder(w).Encode(o) // the order stands, even if the customer has gone
}

func report(w http.ResponseWriter, err error) {
	if err != nil {
		w.Header().Set("Retry-After", "1")
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
