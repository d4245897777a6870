package sim

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/semel/semel/internal/bubble"
	"github.com/semel/semel/internal/e2e/check"
)

var (
	from     = flag.Uint64("from", 0, "the first seed")
	seeds    = flag.Uint64("seeds", 2000, "how many seeds to run")
	only     = flag.String("workload", "", "run only the seeds of this workload")
	failures = flag.Int("failures", 1, "stop after so many failed seeds")
	traced   = flag.Bool("trace", false, "print the trace of seeds that pass, too")
)

func TestSeeds(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // the live heap is tiny
	t.Setenv("GODEBUG", "tracebacklabels=1")
	counts, ran, failed := make(map[string]int), 0, 0
	for seed := *from; seed < *from+*seeds && failed < *failures; seed++ {
		if *only != "" && workloadOf(seed).name != *only {
			continue
		}
		ran++
		tr := &trace{counts: counts}
		if problems := play(t, seed, tr); len(problems) > 0 {
			failed++
			fmt.Printf("trace of seed %d:\n%s", seed, tr)
			assert.Failf(t, "the promise is broken", "seed %d (%s): %s\nagain: go test ./sim -from %d -seeds 1 -count 20",
				seed, workloadOf(seed).name, strings.Join(problems[:min(len(problems), 8)], "\n"), seed)
		} else if *traced {
			fmt.Printf("trace of seed %d:\n%s", seed, tr)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[what], what)
	}
	if ran >= 2000 && *only == "" {
		for _, what := range mustReach() {
			assert.Positive(t, counts[what], "no seed came to %q", what)
		}
	}
	t.Logf("%d seeds from %d: %d failed", ran, *from, failed)
}

// mustReach is what a run must have seen for its passing to mean anything.
func mustReach() []string {
	all := []string{"classic group", "KIP-848 group", "closed during a commit", "prepared transaction recovered", "prepared transaction reported lost"}
	for _, outcome := range []check.Outcome{check.Done, check.NotDone, check.Unknown} {
		all = append(all, "record "+string(outcome), "transaction "+string(outcome))
	}
	for _, f := range faults {
		all = append(all, "fault: "+f.name)
	}
	return all
}

// play runs a seed in a bubble. The seed labels its goroutines, so that a panic names it.
func play(t *testing.T, seed uint64, tr *trace) (problems []string) {
	watchdog := time.AfterFunc(2*time.Minute, func() {
		fmt.Printf("trace of seed %d:\n%s", seed, tr)
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d keeps the fake clock from moving: something spins, or waits for a lock", seed))
	})
	defer watchdog.Stop()
	defer func() {
		if stuck := recover(); stuck != nil {
			_ = pprof.Lookup("goroutine").WriteTo(os.Stdout, 1)
			problems = append(problems, check.Problem{Kind: leak, Detail: fmt.Sprint(stuck)}.String())
		}
	}()
	pprof.Do(t.Context(), pprof.Labels("seed", strconv.FormatUint(seed, 10)), func(context.Context) {
		bubble.Test(t, func(t *testing.T) {
			for _, p := range run(t, seed, tr) {
				problems = append(problems, p.String())
			}
		})
	})
	return problems
}
