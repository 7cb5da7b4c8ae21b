//go:build unix

package tutorial

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/curtain/curtain/internal/testenv"
)

// waitLimit bounds each wait, so that a failure is reported with the program's log.
const waitLimit = time.Minute

// A step is one of the programs, and the folder in which it keeps its files.
type step struct {
	t           *testing.T
	binary, dir string
	hasAdmin    bool
	args, env   []string
}

// build makes the test parallel, and compiles the step in a folder.
func build(t *testing.T, folder string) *step {
	t.Parallel()
	return &step{t: t, binary: testenv.Build(t, "./"+folder), dir: t.TempDir()}
}

// A service is one process of a step.
type service struct {
	t          *testing.T
	cmd        *exec.Cmd
	api, admin string // URLs

	mu  sync.Mutex
	log strings.Builder
}

// run starts a process of the step, and returns once its runtime has started.
func (st *step) run() *service {
	addrs := testenv.FreeAddrs(st.t, 2)
	args := append([]string{"-addr", addrs[0]}, st.args...)
	if st.hasAdmin {
		args = append(args, "-admin", addrs[1])
	}
	s := &service{t: st.t, api: "http://" + addrs[0], admin: "http://" + addrs[1]}
	s.cmd = exec.CommandContext(st.t.Context(), st.binary, args...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = st.dir, s, s
	s.cmd.Env = append([]string{}, st.env...) // not nil, which would pass on the OTEL_ variables of the test
	if err := s.cmd.Start(); err != nil {
		st.t.Fatal(err)
	}
	st.t.Cleanup(func() { _ = s.cmd.Wait() }) // the test's context has killed the process, if it still ran
	s.awaitLog("INFO started")
	return s
}

func (s *service) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *service) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *service) await(what string, happened func() bool) {
	s.t.Helper()
	for began := time.Now(); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > waitLimit {
			s.t.Fatalf("still waiting for %q; the log is:\n%s", what, s.logged())
		}
	}
}

func (s *service) awaitLog(text string) {
	s.t.Helper()
	s.await(text, func() bool { return strings.Contains(s.logged(), text) })
}

func (s *service) awaitBalance(owner, want string) {
	s.t.Helper()
	s.await(want, func() bool { return call("GET", s.api+"/wallets/"+owner, "") == want })
}

// interrupt presses Ctrl-C, and expects a clean exit.
func (s *service) interrupt() {
	s.t.Helper()
	if err := s.cmd.Process.Signal(os.Interrupt); err != nil {
		s.t.Fatal(err)
	}
	if err := s.cmd.Wait(); err != nil {
		s.t.Fatalf("%v:\n%s", err, s.logged())
	}
}

func (s *service) kill() {
	s.t.Helper()
	if err := s.cmd.Process.Kill(); err != nil {
		s.t.Fatal(err)
	}
	_ = s.cmd.Wait() // the error can only say that the process was killed
}

// call returns the text of the response, or of the error. The idempotency key may be empty.
func call(method, url, idempotencyKey string) string {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Idempotency-Key", idempotencyKey)
	response, err := (&http.Client{Timeout: waitLimit}).Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(body))
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
