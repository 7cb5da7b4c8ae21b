// Orders is a small service that loses no order when it is paused, restarted
// or told to stop under load. It shows that, and prints the shutdown's trace.
//
// With OTEL_EXPORTER_OTLP_ENDPOINT set, the traces also go to that collector.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/tracing/otlp"
	"github.com/curtain/curtain/tracing/waterfall"
)

var (
	serve       = flag.Bool("serve", false, "keep serving until Ctrl-C, in place of the demonstration")
	stuck       = flag.Bool("stuck", false, "add a component that never stops")
	addr        = flag.String("addr", "127.0.0.1:0", "where to listen")
	journalPath = flag.String("journal", "", "the file to append orders to (default: a temporary one)")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	exporting := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != ""
	printClose := waterfall.To(os.Stdout, phases.KindClose)
	if exporting {
		shutdown, err := otlp.Setup(printClose)
		if err != nil {
			return err
		}
		defer shutdown() //nolint:errcheck // Close has logged a collector that does not answer
	} else {
		otel.SetTracerProvider(sdktrace.NewTracerProvider(printClose))
	}

	if *journalPath == "" {
		dir, err := os.MkdirTemp("", "orders")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		*journalPath = filepath.Join(dir, "journal.jsonl")
	}
	earlier, err := readJournal(*journalPath)
	if err != nil {
		return err
	}

	s := newService(*addr, *journalPath, *stuck)
	accepted, err := operate(ctx, s)
	if *stuck && errors.Is(err, context.DeadlineExceeded) {
		err = nil // -stuck asks for this timeout, and the log has explained it
	}
	if exporting && s.journal.closedIn.IsValid() {
		fmt.Println("trace", s.journal.closedIn)
	}

	all, readErr := readJournal(*journalPath)
	return errors.Join(err, readErr, compare(accepted, len(all)-len(earlier)))
}

// operate runs the service until it has closed, and returns how many orders it accepted.
func operate(ctx context.Context, s *service) (accepted int, err error) {
	var (
		customers customers
		g         errgroup.Group
	)
	g.Go(func() error { return s.rt.Run(ctx) })
	if s.rt.AwaitRunning(ctx) == nil { // otherwise the runtime has closed, and Run says why
		fmt.Printf("taking orders at %s/orders\n", s.url())
		if !*serve {
			g.Go(func() error { return demonstrate(ctx, s, &customers) })
		}
	}
	err = g.Wait()
	if *serve {
		return int(s.accepted.Load()), err
	}
	return int(customers.acknowledged.Load()), err
}

func compare(accepted, journaled int) error {
	fmt.Printf("accepted %d, journaled %d, lost %d\n", accepted, journaled, max(accepted-journaled, 0))
	if accepted != journaled {
		return errors.New("the journal does not match the orders that were accepted")
	}
	return nil
}
