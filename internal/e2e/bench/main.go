// Command bench measures semel and its peers on real Apache Kafka. It needs Linux, a JDK and a C compiler.
//
//	go run ./internal/e2e/bench                         # the main table
//	go run ./internal/e2e/bench -run ^wide/ -rounds 3   # the wide matrix
//	go run ./internal/e2e/bench -render docs/performance.md
//
// To tune, keep warm brokers and their input topics between invocations:
//
//	go run ./internal/e2e/bench -serve warm.json -run '^produce$' &
//	go run ./internal/e2e/bench -brokers warm.json -run '^produce$' -clients semel,franz-go -cpuprofile . -out ''
//
// Each client is a program of its own, under clients. They take turns, and every run's records are
// checked by count and checksum.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
)

// options are the flags that shape a measurement.
type options struct {
	rounds   int
	scale    float64
	clients  []string // none: all
	profiles string
}

func main() {
	log.SetFlags(log.Ltime)
	kafka.Run(func(t kafka.T) {
		var o options
		docs := filepath.Join(repository(t), "docs")
		flag.IntVar(&o.rounds, "rounds", 5, "how often each client runs each workload")
		flag.Float64Var(&o.scale, "scale", 1, "multiplies every count, time limit and warm-up")
		flag.StringVar(&o.profiles, "cpuprofile", "", "a `directory` for the CPU profile of each Go client's last round")
		run := flag.String("run", "^[^/]*$", "a `regexp` that picks workloads")
		only := flag.String("clients", "", "the clients to run, separated by commas (default all)")
		out := flag.String("out", filepath.Join(docs, "performance.json"), "the `file` that results are merged into; empty for none")
		serve := flag.String("serve", "", "start and warm the brokers that -run needs, describe them in `file`, and wait for a signal")
		attach := flag.String("brokers", "", "use the brokers that -serve described in `file`")
		render := flag.String("render", "", "write the results into the Markdown `file`, and the chart beside it")
		list := flag.Bool("list", false, "print the workloads that -run picks, and the clients' settings")
		flag.Parse()
		o.clients = strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })
		picked, err := o.pick(*run)
		if err != nil {
			log.Fatal(err)
		}
		switch {
		case flag.NArg() > 0:
			log.Fatalf("unexpected argument %q: pick workloads with -run", flag.Arg(0))
		case *list:
			for _, w := range picked {
				fmt.Printf("%-32s %s\n", w.name, w.title)
			}
			fmt.Print("\n", settingsTable())
		case *render != "":
			require.NoError(t, renderPage(loadResults(t, *out), *render))
		case *serve != "":
			newBench(t, o).serve(picked, *serve)
		default:
			b := newBench(t, o)
			if *attach != "" {
				b.attach(*attach)
			}
			b.measureAll(picked, *out)
		}
	})
}

// pick checks the flags, and returns the workloads that they select with only the selected clients.
func (o options) pick(pattern string) (picked []workload, err error) {
	if o.rounds < 1 || !(o.scale > 0) {
		return nil, errors.New("-rounds and -scale must be positive")
	}
	for _, name := range o.clients {
		if programNamed(name) == nil {
			return nil, fmt.Errorf("-clients: there is no %q; -list shows the names", name)
		}
	}
	match, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	for _, w := range workloads() {
		w.cells = slices.DeleteFunc(w.cells, func(c cell) bool { return len(o.clients) > 0 && !slices.Contains(o.clients, c.program) })
		if match.MatchString(w.name) && len(w.cells) > 0 {
			picked = append(picked, w)
		}
	}
	if picked == nil {
		return nil, fmt.Errorf("-run %q and -clients leave nothing to run; -list -run . shows the workloads", pattern)
	}
	slices.SortStableFunc(picked, func(a, b workload) int { return a.brokers - b.brokers })
	return picked, nil
}

func repository(t kafka.T) string {
	return command(t, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/semel/semel")
}

// command runs a tool and returns what it prints.
func command(t kafka.T, name string, args ...string) string {
	cmd := exec.Command(name, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err, "running %s", cmd)
	return strings.TrimSpace(string(out))
}
