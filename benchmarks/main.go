// Benchmarks times Curtain beside its peers, and prints the tables of docs/performance.md.
//
// The contestants of a row run in turn, round after round, so that they meet
// the same noise. Each trial checks its own result, and a wrong result ends the run.
package main

import (
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/curtain/curtain/benchmarks/internal/park"
)

// A table is rows that compare Curtain with the same peers.
type table struct {
	title string
	peers []string
	rows  []row
}

// A row is one workload. Lower is better.
type row struct {
	name   string
	trials map[string]trial // by contestant
}

// A trial does the work once, and returns the row's figure.
type trial func() float64

const curtain = "curtain"

func main() {
	only := flag.String("run", "", "run only the rows that match this regular expression")
	rounds := flag.Int("rounds", 7, "how often each contestant runs")
	profile := flag.String("cpuprofile", "", "run Curtain alone, and write its CPU profile to this file")
	cold := flag.String("cold", "", "start and stop one contestant, and exit (used by the cold start row)")
	flag.Parse()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	log.SetOutput(os.Stderr)
	if *cold != "" {
		lifecycles(10)[*cold]()
		return
	}
	match, err := regexp.Compile(*only)
	must(err)
	if *profile != "" {
		f, err := os.Create(*profile)
		must(err)
		must(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}
	park.Goroutines()
	fmt.Printf("%s %s/%s, GOMAXPROCS=%d, median of %d rounds, ± half their range\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), *rounds)
	for _, t := range []table{messageTable(), serviceTable(), featureTable(), latencyTable(), lifecycleTable(), operationTable(), serverTable()} {
		t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return !match.MatchString(r.name) })
		if *profile != "" {
			t.peers = nil
		}
		t.print(*rounds)
	}
}

func (t table) print(rounds int) {
	if len(t.rows) == 0 {
		return
	}
	contestants := append([]string{curtain}, t.peers...)
	fmt.Printf("\n| %s | %s |\n|%s\n", t.title, strings.Join(contestants, " | "), strings.Repeat(" --- |", len(contestants)+1))
	for _, r := range t.rows {
		samples := map[string][]float64{}
		for round := range rounds {
			for i := range contestants {
				name := contestants[(i+round)%len(contestants)] // no contestant always goes first
				if run := r.trials[name]; run != nil {
					runtime.GC()
					samples[name] = append(samples[name], run())
				}
			}
		}
		fmt.Printf("| %s |", r.name)
		for _, name := range contestants {
			fmt.Printf(" %s |", formatCell(samples[name], samples[curtain], name != curtain))
		}
		fmt.Println()
	}
}

// formatCell shows a median and its spread. For a peer, it adds the ratio to Curtain's median.
func formatCell(samples, curtainSamples []float64, peer bool) string {
	if len(samples) == 0 {
		return ""
	}
	mid, decimals := quantile(samples, 0.5), 0
	if mid < 0.005 {
		return "0"
	}
	for limit := 100.0; mid < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	s := fmt.Sprintf("%.*f ±%.0f%%", decimals, mid, 50*(slices.Max(samples)-slices.Min(samples))/mid)
	if base := quantile(curtainSamples, 0.5); peer && base >= 0.005 {
		s += fmt.Sprintf(" (**%.2fx**)", mid/base)
	}
	return s
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// expect ends the run if a contestant has a wrong result.
func expect[T comparable](what string, got, want T) {
	if got != want {
		log.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
