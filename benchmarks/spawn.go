package main

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/curtain/curtain/actors"
)

// spawnTime returns the nanoseconds that each of n actors takes to spawn and stop.
func spawnTime(n int, spawn, stop func()) float64 {
	return timeEach(n, time.Nanosecond, func() { spawn(); stop() })
}

// idleBytes returns the memory that each of n idle actors holds.
func idleBytes(n int, spawn, stop func()) float64 {
	defer stop()
	before := liveBytes()
	spawn()
	return (liveBytes() - before) / float64(n)
}

// spawnTrials gives measure each contestant's way to spawn n actors, and to stop them all.
func spawnTrials(n int, measure func(n int, spawn, stop func()) float64) map[string]trial {
	return map[string]trial{
		curtain: func() float64 {
			a := startApp()
			refs := make([]*actors.Ref[question], n)
			defer func() {
				expect("the last actor refuses messages", refs[n-1].Tell(cancellable, question{}), actors.ErrStopped)
			}()
			return measure(n, func() {
				for i := range refs {
					var err error
					refs[i], err = actors.Spawn(a.owner, strconv.Itoa(i), doubler)
					must(err)
				}
			}, a.stop)
		},
		proto: func() float64 {
			var left atomic.Int64
			var stopped sync.WaitGroup
			left.Store(int64(n))
			stopped.Add(1)
			props, pids := actor.PropsFromFunc(func(c actor.Context) {
				if _, ok := c.Message().(*actor.Stopped); ok && left.Add(-1) == 0 {
					stopped.Done()
				}
			}), make([]*actor.PID, n)
			return measure(n, func() {
				for i := range pids {
					pids[i] = protoRoot().Spawn(props)
				}
			}, func() {
				for _, pid := range pids {
					protoRoot().Stop(pid)
				}
				stopped.Wait()
			})
		},
	}
}
