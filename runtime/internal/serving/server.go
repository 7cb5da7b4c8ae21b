package serving

import (
	"context"
	"errors"
	"net"
	goruntime "runtime"
	"sync"
	"sync/atomic"
)

// listenersSurviveSuspension is false on iOS, which breaks the sockets of an app
// that it suspends. There a server must close its listener in every pause.
const listenersSurviveSuspension = goruntime.GOOS != "ios"

// A Run is a server from one start to its stop.
type Run interface {
	// Drain ends it, by force once ctx is done.
	Drain(ctx context.Context) error
	// Explain names the requests under way.
	Explain() string
}

// A Server is the part of a server component that is the same for any protocol.
type Server struct {
	Port      Port
	Pauseable bool
	Mistake   error // in how it was made; Start reports it

	mu      sync.Mutex          // orders Start and Stop
	current atomic.Pointer[Run] // written under mu; Explain reads it during a Stop
}

// Apply sets the defaults, and applies a constructor's options to target.
func (s *Server) Apply[T any, O ~func(T)](target T, opts []O) {
	s.Pauseable = !listenersSurviveSuspension
	for _, opt := range opts {
		if opt == nil {
			s.Mistake = errors.New("an option is nil")
		} else {
			opt(target)
		}
	}
}

// ListenWith makes each start call open for its listener.
func (s *Server) ListenWith(open func(context.Context) (net.Listener, error)) {
	if s.Port.Open = open; open == nil {
		s.Mistake = errors.New("the function given to Listen is nil")
	}
}

// Start opens the port and hands it to begin.
func (s *Server) Start(ctx context.Context, begin func(context.Context, net.Listener) (Run, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Mistake != nil {
		return s.Mistake
	}
	if s.current.Load() != nil {
		return errors.New("the server is already running")
	}
	l, err := s.Port.Listen(ctx)
	if err != nil {
		return err
	}
	var run Run
	defer func() { // begin runs the user's code, which may panic
		if s.current.Load() == nil {
			_ = l.Close()
		}
	}()
	if run, err = begin(ctx, l); err == nil {
		s.current.Store(&run)
		if adopted := s.Port.adopted; adopted != nil {
			adopted.watch.Do(func() { adopted.closeWithComponent(ctx) })
		}
	}
	return err
}

// Stop drains the run, if there is one.
func (s *Server) Stop(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	run := s.current.Load()
	if run == nil {
		return nil
	}
	defer s.current.Store(nil)
	if adopted := s.Port.adopted; adopted != nil {
		adopted.endLoan(ctx)
	}
	return (*run).Drain(ctx)
}

// Explain names the run's requests, if there is one.
func (s *Server) Explain() string {
	if run := s.current.Load(); run != nil {
		return (*run).Explain()
	}
	return ""
}
