//go:build unix

// Command durable times durable actors beside what a careful user writes by hand:
// an ordinary group with one synced, conditional write in each Receive, on the
// same driver and settings. PostgreSQL's programs must be on the PATH, unless it
// is run with -store sqlite.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/benchmarks/internal/park"
	"github.com/curtain/curtain/runtime"
)

var (
	only    = flag.String("run", "", "a regular expression for the workloads to run")
	stores  = flag.String("store", "", "sqlite or postgres, in place of both")
	rounds  = flag.Int("rounds", 7, "interleaved rounds of each workload")
	length  = flag.Duration("time", 300*time.Millisecond, "the length of a round")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	park.Goroutines()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err := errors.Join(err, pprof.StartCPUProfile(file)); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	for _, kind := range []struct {
		name string
		open func(context.Context) (*database, error)
	}{{"sqlite", openSQLite}, {"postgres", openPostgres}} {
		if *stores != "" && *stores != kind.name {
			continue
		}
		db, err := kind.open(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("\n%-34s %12s %12s  %s\n", kind.name, "by hand", "durable", "times as fast (least to most)")
		if err := errors.Join(runOn(ctx, db, chosen), db.close()); err != nil {
			return err
		}
	}
	return nil
}

func runOn(ctx context.Context, db *database, chosen *regexp.Regexp) error {
	for _, w := range workloads {
		if chosen.MatchString(w.name) {
			if err := compare(ctx, db, w); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	for _, s := range scenarios {
		if chosen.MatchString(s.name) {
			result, err := s.measure(ctx, db)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			fmt.Printf("%s: %s\n", s.name, result)
		}
	}
	return nil
}

func newRuntime() *runtime.Runtime {
	return runtime.New(runtime.WithLogger(slog.New(slog.DiscardHandler)))
}

// compare prints the medians of interleaved rounds. A first round warms up, and is not counted.
func compare(ctx context.Context, db *database, w workload) (err error) {
	rt := newRuntime()
	defer func() { err = errors.Join(err, rt.Close(ctx)) }()
	byHand, durably := w.byHand(rt, db), w.durably(rt, db)
	if err := rt.Start(ctx); err != nil {
		return err
	}
	var handTimes, durableTimes, ratios []float64
	for round := range *rounds + 1 {
		a, errA := w.time(ctx, byHand)
		b, errB := w.time(ctx, durably)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		if round > 0 {
			handTimes, durableTimes, ratios = append(handTimes, a), append(durableTimes, b), append(ratios, a/b)
		}
	}
	fmt.Printf("%-34s %9.1f µs %9.1f µs  %.2f (%.2f to %.2f)\n", w.name, median(handTimes), median(durableTimes), median(ratios), slices.Min(ratios), slices.Max(ratios))
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// time runs one round, and returns the microseconds for each call. The round lasts until
// every call has had its effect.
func (w workload) time(ctx context.Context, s system) (float64, error) {
	var calls atomic.Int64
	var callers errgroup.Group
	began := time.Now()
	for range w.callers {
		callers.Go(func() (err error) {
			for err == nil && time.Since(began) < *length {
				err = s.call(ctx, int(calls.Add(1))%w.keys)
			}
			return err
		})
	}
	err := errors.Join(callers.Wait(), s.awaitEffects(ctx))
	return float64(time.Since(began).Microseconds()) / float64(calls.Load()), err
}
