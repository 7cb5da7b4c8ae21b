package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// demonstrate puts the service through a pause, a restart and a SIGTERM, all under load.
func demonstrate(ctx context.Context, s *service, c *customers) error {
	var crowd sync.WaitGroup
	defer crowd.Wait()
	for range 8 {
		crowd.Go(func() { c.shop(s.url(), s.rt.Done()) })
	}
	for _, step := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"pause", s.rt.Pause},
		{"resume", s.rt.Resume},
		{"restart", s.rt.Restart},
		{"SIGTERM", terminate},
	} {
		select {
		case <-time.After(400 * time.Millisecond):
		case <-s.rt.Done():
			return nil
		}
		fmt.Printf("%s, with %d orders accepted and %v running\n", step.name, c.acknowledged.Load(), s.rt.Running())
		if err := step.do(ctx); err != nil {
			fmt.Printf("%s: %v; closing\n", step.name, err)
			return s.rt.Close(ctx)
		}
	}
	return nil
}

func terminate(context.Context) error {
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	return self.Signal(syscall.SIGTERM)
}

// customers count the orders that they were told had been accepted.
type customers struct{ acknowledged atomic.Int64 }

func (c *customers) shop(url string, closed <-chan struct{}) {
	for {
		_, err := placeOrder(url)
		if err == nil {
			c.acknowledged.Add(1)
			continue
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return // the service has stopped listening
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-closed:
			return
		}
	}
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}

func placeOrder(url string) (o order, err error) {
	resp, err := client.Post(url+"/orders", "application/json", strings.NewReader(`{"item": "tea"}`))
	if err != nil {
		return o, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusAccepted {
		return o, errors.New(resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&o)
	return o, err
}
