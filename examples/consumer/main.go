// Consumer reads a queue through a pool of workers into a batching writer, and
// commits an offset only when every record before it has been written.
//
//	seq 1000000 > numbers.txt
//	go run ./examples/consumer -in numbers.txt -out factors.txt
//
// The queue is a file with a number on each line, and the work is to factor
// them. Stop it with Ctrl-C at any moment and run it again: no record is
// missed, and none is written twice. After a crash some are written twice.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
)

func main() {
	in := flag.String("in", "numbers.txt", "the queue")
	out := flag.String("out", "factors.txt", "the results")
	flag.Parse()
	results, err := os.OpenFile(*out, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	rt := runtime.New()
	rt.Add("results", runtime.Closer(results))
	assemble(rt, queue(*in), results)
	if err := rt.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// assemble adds the pipeline from its end to its beginning. So a stop ends the
// polling, drains the pool into the writer, and only then flushes and commits.
func assemble(rt *runtime.Runtime, q queue, out store) {
	fatal := actors.Supervise(phases.Policy{Action: phases.ActionEscalate}) // the next run takes up what was not committed
	results := actors.New(func() actors.Actor[writerMessage] { return &writer{queue: q, out: out} }, fatal)
	workers := actors.NewPool(8, actors.ByLoad[record](), func() actors.Actor[record] { return worker{results} }, actors.Capacity(16), fatal)

	rt.Add("writer", results)
	rt.Add("workers", workers)
	// A pause would make the poller read again what is still in the mailboxes.
	rt.Add("poller", runtime.Func(func(ctx context.Context) error { return q.follow(ctx, workers.Tell) }), runtime.NotPauseable())
}
