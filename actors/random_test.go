package actors_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/curtain/curtain/phases"
)

// The random tests build a system of actors from a seed. This file has what they share.

var (
	seeds     = flag.Uint64("seeds", 100, "how many random systems to try")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first random system")
)

// forEachSeed runs a subtest on fake time for each seed that the flags choose.
func forEachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, seed) })
		})
	}
}

// newRand returns a source of random numbers that depends only on the seed.
func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// oneOf returns a random choice. A choice that is listed twice is twice as likely.
func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// sleepUnder sleeps for a random number of units that is less than n.
func sleepUnder(r *rand.Rand, n int, unit time.Duration) { time.Sleep(time.Duration(r.IntN(n)) * unit) }

// stackOf returns the stack that a runtime's error carries, or "".
func stackOf(err error) string {
	if e, ok := errors.AsType[*phases.Error](err); ok {
		return e.Stack
	}
	return ""
}
