package inspect

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/curtain/curtain/phases"
)

// A recorder keeps the running or last operation.
type recorder struct {
	mu        sync.Mutex
	operation *phases.Operation
	waves     []*phases.Wave
	calls     map[*phases.Wave][]*phases.Call
	ended     map[any]phases.Outcome // by operation, wave or call
}

func (r *recorder) observe(e phases.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if began, ok := e.(phases.OperationBegan); ok {
		r.operation, r.waves = began.Operation, nil
		r.calls, r.ended = map[*phases.Wave][]*phases.Call{}, map[any]phases.Outcome{}
	}
	if r.operation == nil { // it was under way before the handler was made
		return
	}
	switch e := e.(type) {
	case phases.PhaseBegan:
		r.waves = append(r.waves, e.Wave)
	case phases.CallBegan:
		r.calls[e.Wave] = append(r.calls[e.Wave], e.Call)
	case phases.CallEnded:
		r.ended[e.Call] = e.Outcome
	case phases.PhaseEnded:
		r.ended[e.Wave] = e.Outcome
	case phases.OperationEnded:
		r.ended[e.Operation] = e.Outcome
	}
}

type waterfall struct {
	bar
	Trigger string       `json:"trigger"`
	Budget  milliseconds `json:"budgetMs,omitempty"`
	Phases  []wave       `json:"phases"`
}

type wave struct {
	bar
	Calls   []bar `json:"calls"`
	Omitted int   `json:"omitted,omitempty"`
}

type bar struct {
	Name    string       `json:"name"`
	Start   milliseconds `json:"startMs"`
	Took    milliseconds `json:"tookMs"`
	Timeout milliseconds `json:"timeoutMs,omitempty"`
	Outcome string       `json:"outcome"` // running, ok, error, timeout or canceled
	Error   string       `json:"error,omitempty"`
	Left    float64      `json:"-"` // in percent of the operation
	Width   float64      `json:"-"`
}

func (r *recorder) waterfall() *waterfall {
	r.mu.Lock()
	defer r.mu.Unlock()
	op, now := r.operation, time.Now()
	if op == nil {
		return nil
	}
	var whole time.Duration
	measure := func(key any, name string, began time.Time) bar {
		outcome, ended := r.ended[key]
		b := bar{Name: name, Start: milliseconds(began.Sub(op.Began)), Took: milliseconds(outcome.Took), Outcome: outcome.Result()}
		if !ended {
			b.Took, b.Outcome = milliseconds(now.Sub(began)), running
		}
		whole = cmp.Or(whole, time.Duration(b.Took), 1)
		b.Left, b.Width = 100*float64(b.Start)/float64(whole), 100*float64(b.Took)/float64(whole)
		return b
	}
	w := &waterfall{bar: measure(op, strings.TrimSpace(string(op.Kind)+" "+op.Component), op.Began), Trigger: clip(op.Trigger), Budget: milliseconds(op.Budget)}
	for _, began := range r.waves {
		var calls []bar
		for _, call := range r.calls[began] {
			b := measure(call, string(call.Verb)+" "+call.Component, call.Began)
			b.Timeout = milliseconds(call.Timeout)
			if failure, ok := errors.AsType[*phases.Error](r.ended[call].Err); ok {
				b.Error = clip(failure.Err.Error())
			}
			calls = append(calls, b)
		}
		shown := keep(calls, func(b bar) int64 {
			if b.Outcome != "ok" {
				return math.MaxInt64
			}
			return int64(b.Took)
		})
		w.Phases = append(w.Phases, wave{measure(began, began.Label, began.Began), shown, len(calls) - len(shown)})
	}
	return w
}

const running = "running"
