//go:build unix

package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"
)

var (
	sigterms = flag.Int("sigterms", 40, "how many processes get SIGTERM")
	seed     = flag.Uint64("seed", 1, "chooses the moments of the signals")
)

// A moment brings a process to where it gets the signal. wait sleeps for a random part of its argument.
type moment func(s *server, wait func(time.Duration))

var moments = []struct {
	name  string
	reach moment
}{
	{"from exec", func(_ *server, wait func(time.Duration)) { wait(50 * time.Millisecond) }},
	{"from the first Init", func(s *server, wait func(time.Duration)) {
		for _, err := os.Stat(s.journal); err != nil && s.alive(); _, err = os.Stat(s.journal) {
			time.Sleep(20 * time.Microsecond)
		}
		wait(300 * time.Microsecond)
	}},
	{"under load", func(s *server, wait func(time.Duration)) {
		s.startLoad()
		wait(150 * time.Millisecond)
	}},
	{"paused", func(s *server, wait func(time.Duration)) {
		url := s.startLoad()
		wait(50 * time.Millisecond)
		if err := post(url + "/pause"); err != nil {
			s.t.Error(err)
		}
		wait(50 * time.Millisecond)
	}},
	{"pausing and resuming", func(s *server, wait func(time.Duration)) {
		url := s.startLoad()
		s.clients.Go(func() {
			for post(url+"/pause") == nil && post(url+"/resume") == nil {
				time.Sleep(time.Millisecond)
			}
		})
		wait(100 * time.Millisecond)
	}},
}

func (p program) survivesSIGTERM(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	var orders, tooEarly int
	var slowest time.Duration
	for i := range *sigterms {
		m := moments[i%len(moments)]
		t.Run(fmt.Sprint(i, " ", m.name), func(t *testing.T) {
			s := p.serve(t)
			m.reach(s, func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) })
			signalled := time.Now()
			err := s.signalAndWait(syscall.SIGTERM)
			slowest, orders = max(slowest, time.Since(signalled)), orders+len(s.acknowledged)

			_, noJournal := os.Stat(s.journal)
			if s.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM && noJournal != nil {
				tooEarly++ // the signal came before Run, when nothing had been opened
			} else if err != nil {
				t.Errorf("%v:\n%s", err, s.output())
			}
			s.checkJournal()
		})
	}
	t.Logf("%d processes, %d of them signalled before Run; %d orders; the slowest exit took %v", *sigterms, tooEarly, orders, slowest)
	if orders == 0 {
		t.Error("no order was placed")
	}
}

// A server is the program, running with -serve.
type server struct {
	t       *testing.T
	cmd     *exec.Cmd
	journal string
	url     chan string // gets the address, and is closed at the exit
	exited  chan struct{}
	err     error
	printed bytes.Buffer
	clients sync.WaitGroup

	mu           sync.Mutex
	acknowledged []order
}

func (p program) serve(t *testing.T) *server {
	s := &server{t: t, journal: filepath.Join(t.TempDir(), "journal"), url: make(chan string, 1), exited: make(chan struct{})}
	s.cmd = p.command(t, "-serve", "-journal", s.journal)
	s.cmd.Stdout, s.cmd.Stderr = s, s
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		s.err = s.cmd.Wait()
		close(s.url)
		close(s.exited)
	}()
	t.Cleanup(func() { <-s.exited })
	return s
}

var announcement = regexp.MustCompile(`taking orders at (\S+)/orders`)

// Write takes the program's output. A pipe does not split the write of a short line.
func (s *server) Write(p []byte) (int, error) {
	if found := announcement.FindSubmatch(p); found != nil {
		s.url <- string(found[1])
	}
	return s.printed.Write(p)
}

// output returns what the program printed. Call it only after the exit.
func (s *server) output() string { return s.printed.String() }

func (s *server) alive() bool {
	select {
	case <-s.exited:
		return false
	default:
		return true
	}
}

// startLoad waits until the server is up, and starts clients that place orders until the server exits.
func (s *server) startLoad() (url string) {
	url = <-s.url
	for range 4 {
		s.clients.Go(func() {
			for ; s.alive(); time.Sleep(time.Millisecond) {
				if o, err := placeOrder(url); err == nil {
					s.mu.Lock()
					s.acknowledged = append(s.acknowledged, o)
					s.mu.Unlock()
				} else if errors.Is(err, syscall.ECONNREFUSED) {
					return // another process may get the port next
				}
			}
		})
	}
	return url
}

// signalAndWait sends the signal and waits for the exit. As an init system would, it kills a process
// that outlasts the budget.
func (s *server) signalAndWait(signal os.Signal) error {
	if err := s.cmd.Process.Signal(signal); err != nil {
		s.t.Error(err)
	}
	defer time.AfterFunc(budget, func() { _ = s.cmd.Process.Kill() }).Stop()
	<-s.exited
	s.clients.Wait()
	return s.err
}

// checkJournal checks that the journal has each acknowledged order exactly once.
func (s *server) checkJournal() {
	orders, err := readJournal(s.journal)
	if err != nil {
		s.t.Fatal(err)
	}
	times := map[order]int{}
	for _, o := range orders {
		times[o]++
	}
	for _, o := range s.acknowledged {
		if times[o] != 1 {
			s.t.Fatalf("order %s is in the journal %d times:\n%s", o.ID, times[o], s.output())
		}
	}
}

func post(url string) error {
	resp, err := client.Post(url, "", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}
