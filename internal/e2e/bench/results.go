package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
)

type (
	results    map[string]rowResults // by workload
	rowResults map[string]*series    // by cell
)

// series is the verified rounds of one cell.
type series struct {
	Machine string
	Scale   float64
	Error   string `json:",omitempty"`
	Rounds  []job.Result
}

func (s *series) fail(err error) { s.Error, s.Rounds = err.Error(), nil }

func (s *series) add(result job.Result) {
	result.Counts, result.Sum = nil, 0
	s.Rounds = append(s.Rounds, result)
}

func (r results) row(name string) rowResults {
	if r[name] == nil {
		r[name] = rowResults{}
	}
	return r[name]
}

func loadResults(t kafka.T, file string) results {
	saved := results{}
	if err := readJSON(file, &saved); !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err, "reading %s", file)
	}
	return saved
}

func readJSON[V any](file string, into *V) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func writeJSON[V any](t kafka.T, file string, value V) {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
	require.NoError(t, os.WriteFile(file, append(bytes.ReplaceAll(text, []byte("]},"), []byte("]},\n")), '\n'), 0o644))
}

func describeMachine(t kafka.T) string {
	info, err := os.ReadFile("/proc/cpuinfo")
	require.NoError(t, err)
	model := cmp.Or(string(regexp.MustCompile(`(?s).*?model name\s*: ([^\n]*).*|.*`).ReplaceAll(info, []byte("$1"))), runtime.GOARCH)
	peers := command(t, "go", "list", "-m", "-f", "{{.Path}} {{.Version}}",
		"github.com/twmb/franz-go", "github.com/confluentinc/confluent-kafka-go/v2", "github.com/IBM/sarama")
	return fmt.Sprintf("%d cores of %s, shared by brokers and client; %s; Kafka and its Java clients %s; %s",
		runtime.NumCPU(), model, runtime.Version(), kafka.V4_4, strings.NewReplacer("\n", ", ", "github.com/", "").Replace(peers))
}

// metric is a figure that a round yields.
type metric struct {
	name, unit   string
	moreIsBetter bool
	of           func(job.Result) float64
}

var (
	rate    = &metric{"rate", "records/s", true, func(r job.Result) float64 { return float64(r.Timed) / r.Wall.Seconds() }}
	cpu     = &metric{"CPU per record", "ns", false, func(r job.Result) float64 { return float64(r.CPU) / float64(r.Timed) }}
	allocs  = &metric{"allocations per record", "", false, func(r job.Result) float64 { return float64(r.Allocs) / float64(r.Timed) }}
	memory  = &metric{"peak memory", "MiB", false, func(r job.Result) float64 { return float64(r.Peak) / (1 << 20) }}
	p50     = &metric{"p50", "ms", false, func(r job.Result) float64 { return r.P50.Seconds() * 1000 }}
	p99     = &metric{"p99", "ms", false, func(r job.Result) float64 { return r.P99.Seconds() * 1000 }}
	core    = &metric{"client CPU", "% of a core", false, func(r job.Result) float64 { return 100 * float64(r.CPU) / float64(r.Wall) }}
	brokers = &metric{"broker CPU", "% of a core", false, brokerShare}
)

func brokerShare(r job.Result) float64 {
	if r.Wall < 50*ms { // the kernel counts in steps of 10 ms
		return math.NaN()
	}
	return 100 * float64(r.BrokerCPU) / float64(r.Wall)
}

// summary returns the median of a series, or NaN if there is none, and half its range as a share of that.
func (m *metric) summary(s *series) (median, spread float64) {
	if s == nil || len(s.Rounds) == 0 {
		return math.NaN(), 0
	}
	var values []float64
	for _, round := range s.Rounds {
		values = append(values, m.of(round))
	}
	slices.Sort(values)
	n := len(values)
	median = (values[(n-1)/2] + values[n/2]) / 2
	return median, (values[n-1] - values[0]) / 2 / median
}

func (m *metric) median(s *series) float64 {
	median, _ := m.summary(s)
	return median
}

// advantage says how many times better a is than b.
func (m *metric) advantage(a, b float64) float64 {
	if m.moreIsBetter {
		return a / b
	}
	return b / a
}

// The groups that a target may name in place of one cell.
const peers, goPeers = "the best peer", "the best Go peer"

var groups = map[string][]string{peers: {franzGo, binding, sarama, java, streams}, goPeers: {franzGo, binding, sarama}}

// best returns the best of a group, or the one cell named. It is partial if some of the group have no figure.
func (m *metric) best(w workload, row rowResults, against string) (name string, partial bool) {
	if groups[against] == nil {
		return against, false
	}
	for _, c := range w.cells {
		value := m.median(row[c.name()])
		switch {
		case !slices.Contains(groups[against], c.name()):
		case math.IsNaN(value):
			partial = true
		case name == "" || m.advantage(value, m.median(row[name])) > 1:
			name = c.name()
		}
	}
	return name, partial
}

// target asks that a cell, by default semel, be factor times better than another; without another,
// that its figure be factor or better.
type target struct {
	of, against string
	metric      *metric
	factor      float64
	or          *target // meeting this one does as well
}

type verdict struct {
	goal, found string
	ratio       float64 // NaN if a figure is missing
	met         bool
}

func (t target) judge(w workload, row rowResults) verdict {
	m, of := t.metric, cmp.Or(t.of, semel)
	own := m.median(row[of])
	v := verdict{found: quantity(own, m.unit)}
	if t.against == "" {
		v.goal, v.ratio = fmt.Sprintf("%s: %s of %s or better", of, m.name, quantity(t.factor, m.unit)), m.advantage(own, t.factor)
		v.met = v.ratio >= 1
	} else {
		rival, partial := m.best(w, row, t.against)
		theirs := m.median(row[rival])
		v.goal, v.ratio = fmt.Sprintf("%s: %s %g× as good as %s", of, m.name, t.factor, t.against), m.advantage(own, theirs)
		v.found, v.met = fmt.Sprintf("**%s**: %s; %s %s", times(v.ratio), v.found, rival, figure(theirs)), v.ratio >= t.factor
		if partial {
			v.found += " (not every peer ran)"
		}
	}
	if t.or != nil {
		other := t.or.judge(w, row)
		v.goal, v.found, v.met = v.goal+", or "+other.goal, v.found+". "+other.found, v.met || other.met
	}
	return v
}
