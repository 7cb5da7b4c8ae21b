package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/curtain/curtain/internal/guard"
)

type check struct {
	name string
	run  func(context.Context) error
}

// Readiness adds a component's own check to /readyz. Checks run in turn, with
// the probe's context, and only while the runtime is running. The answer names
// one that fails; its error goes to the log alone.
func Readiness(name string, f func(ctx context.Context) error) Option {
	return func(p *Probes) error { return check{name, f}.addTo(&p.readiness) }
}

// Liveness adds a check to /livez, as [Readiness] does to /readyz, and to
// systemd's watchdog. A failure gets the process killed, so check only what a
// restart would cure.
func Liveness(name string, f func(ctx context.Context) error) Option {
	return func(p *Probes) error { return check{name, f}.addTo(&p.liveness) }
}

func (c check) addTo(list *[]check) error {
	if c.name == "" || c.run == nil {
		return fmt.Errorf("check %q needs both a name and a function", c.name)
	}
	*list = append(*list, c)
	return nil
}

func (s *subject) run(ctx context.Context, checks []check) error {
	for _, c := range checks {
		if err := guard.Catch(func() error { return c.run(ctx) }); err != nil {
			s.rt.Logger().Warn("a health check failed", "check", c.name, "error", err)
			return fmt.Errorf("check %q failed", c.name)
		}
	}
	return nil
}

var errNotStarted = errors.New("not started")

func (p *Probes) probe(answer func(context.Context, *subject) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := p.subject.Load()
		if s != nil {
			s.Probed.Store(true)
		}
		w.Header().Set("Cache-Control", "no-store")
		if err := answer(r.Context(), s); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (*Probes) started(_ context.Context, s *subject) error {
	if s == nil || !s.Started() {
		return errNotStarted
	}
	return nil
}

func (*Probes) alive(ctx context.Context, s *subject) error {
	if s == nil {
		return nil
	}
	return s.Alive(ctx)
}

func (p *Probes) ready(ctx context.Context, s *subject) error {
	if s == nil {
		return errNotStarted
	}
	if s.Running() {
		if err := s.run(ctx, p.readiness); err != nil && s.Running() {
			return err
		}
	}
	if ready, state := s.Ready(); !ready { // last, since a shutdown may have begun meanwhile
		return errors.New(string(state))
	}
	return nil
}
