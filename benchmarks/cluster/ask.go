package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/benchmarks/internal/park"
)

const rounds = 41

// An asker sends a number to a key, and returns the answer.
type asker func(ctx context.Context, key string, n int64) (int64, error)

// compareAsks starts a host of each kind, and prints the time of an ask from this process.
func compareAsks(ctx context.Context, endpoint string) error {
	park.Goroutines()
	for _, role := range []string{"plain", "curtain"} {
		host, err := spawn(ctx, role, endpoint, "-parked")
		if err != nil {
			return err
		}
		defer host.kill()
	}
	proto, err := newProtoCluster(endpoint)
	if err != nil {
		return err
	}
	proto.StartClient()
	curtain, err := startCurtain(ctx, endpoint, false)
	if err != nil {
		return err
	}
	defer curtain.Close(ctx)

	// Both libraries put their default timeout on every ask: RequestTimeoutTime, and AskTimeout.
	askers := []asker{
		func(_ context.Context, key string, n int64) (int64, error) {
			answer, err := proto.Request(key, "protobuf", wrapperspb.Int64(n))
			got, _ := answer.(number)
			return got.GetValue(), err
		},
		func(ctx context.Context, key string, n int64) (int64, error) {
			got, err := actors.Ask(ctx, curtain.protobuf.Ref(key), func(actors.Reply[number]) number { return wrapperspb.Int64(n) })
			return got.GetValue(), err
		},
		func(ctx context.Context, key string, n int64) (int64, error) {
			return actors.Ask(ctx, curtain.structs.Ref(key), func(r actors.Reply[int64]) increment { return increment{n, r} })
		},
	}

	fmt.Println("| callers | Proto.Cluster, protobuf | Curtain, protobuf | Curtain, struct |\n| --- | --- | --- | --- |")
	for _, load := range []struct{ callers, each int }{{1, 500}, {16, 200}, {256, 20}} {
		micros := make([][]float64, len(askers))
		for range 1 + rounds {
			for i, ask := range askers {
				took, err := timeAsks(ctx, ask, load.callers, load.each)
				if err != nil {
					return err
				}
				micros[i] = append(micros[i], float64(took.Microseconds())/float64(load.callers*load.each))
			}
		}
		medians := make([]float64, len(askers))
		for i := range askers {
			medians[i] = slices.Sorted(slices.Values(micros[i][1:]))[rounds/2] // the first round warms up
		}
		fmt.Printf("| %d | %.1f µs | %.1f µs (%.2fx) | %.1f µs (%.2fx) |\n",
			load.callers, medians[0], medians[1], medians[0]/medians[1], medians[2], medians[0]/medians[2])
	}
	return nil
}

// timeAsks has each caller ask a key of its own, and checks every answer.
func timeAsks(ctx context.Context, ask asker, callers, each int) (time.Duration, error) {
	var all errgroup.Group
	began := time.Now()
	for caller := range callers {
		all.Go(func() error {
			key := fmt.Sprint("key-", caller)
			for n := range int64(each) {
				if got, err := ask(ctx, key, n); err != nil {
					return err
				} else if got != n+1 {
					return fmt.Errorf("%d was answered with %d", n, got)
				}
			}
			return nil
		})
	}
	err := all.Wait()
	return time.Since(began), err
}
