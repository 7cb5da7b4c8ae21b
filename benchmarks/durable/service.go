//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime/httpserver"
)

// A service takes deposits over HTTP, and answers each deposit with the balance once the
// balance is on disk. The version by hand is net/http and one SQL statement, with no
// actors.
type service struct{ clients, keys int }

func depositHandler(deposit func(ctx context.Context, key int) (int, error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /accounts/{key}", func(w http.ResponseWriter, r *http.Request) {
		key, err := strconv.Atoi(r.PathValue("key"))
		if err != nil {
			http.Error(w, "the key is not a number", http.StatusBadRequest)
			return
		}
		balance, err := deposit(r.Context(), key)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, strconv.Itoa(balance)) // the client checks what it gets
	})
	return mux
}

// compare returns the medians of interleaved rounds. A first round warms up, and is not counted.
func (s service) compare(ctx context.Context, db *database) (_ string, err error) {
	byHand := httptest.NewServer(depositHandler(db.deposit))
	defer byHand.Close()

	rt, accounts := newAccounts(db, fmt.Sprint("service ", s.clients, " ", s.keys))
	server := httpserver.New(&http.Server{
		Addr:              "127.0.0.1:0",
		ReadHeaderTimeout: time.Minute,
		Handler: depositHandler(func(ctx context.Context, key int) (int, error) {
			return actors.Ask(ctx, accounts.Ref(key), func(r actors.Reply[int]) change { return change{Amount: 1, Reply: r} })
		}),
	})
	rt.Add("api", server)
	defer func() { err = errors.Join(err, rt.Close(ctx)) }()
	if err := rt.Start(ctx); err != nil {
		return "", err
	}

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: s.clients}}
	defer client.CloseIdleConnections()
	var rates, tails [2][]float64
	for round := range *rounds + 1 {
		for i, url := range []string{byHand.URL, "http://" + server.Addr().String()} {
			rate, p99, err := s.load(ctx, client, url)
			if err != nil {
				return "", err
			}
			if round > 0 {
				rates[i], tails[i] = append(rates[i], rate), append(tails[i], p99.Seconds()*1000)
			}
		}
	}
	return fmt.Sprintf("by hand %.0f/s, p99 %.2f ms; durable %.0f/s, p99 %.2f ms",
		median(rates[0]), median(tails[0]), median(rates[1]), median(tails[1])), nil
}

// load returns the requests answered in a second, and the 99th percentile of their latency.
func (s service) load(ctx context.Context, client *http.Client, url string) (rate float64, p99 time.Duration, err error) {
	var calls atomic.Int64
	var clients errgroup.Group
	latencies := make([][]time.Duration, s.clients)
	began := time.Now()
	for i := range s.clients {
		clients.Go(func() error {
			for sent := time.Now(); sent.Sub(began) < *length; sent = time.Now() {
				if err := post(ctx, client, fmt.Sprint(url, "/accounts/", int(calls.Add(1))%s.keys)); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(sent))
			}
			return nil
		})
	}
	if err := clients.Wait(); err != nil {
		return 0, 0, err
	}
	took, all := time.Since(began), slices.Concat(latencies...)
	slices.Sort(all)
	return float64(len(all)) / took.Seconds(), all[len(all)*99/100], nil
}

func post(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	if balance, err := strconv.Atoi(string(body)); err != nil || balance < 1 {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return nil
}
