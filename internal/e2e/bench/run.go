package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// bench is one invocation's state.
type bench struct {
	options
	t       kafka.T
	dir     string
	built   map[string][]string // command lines, by program
	served  map[int]*cluster    // by number of brokers
	cluster *cluster
	input   []string // the topics last shared
}

func newBench(t kafka.T, o options) *bench {
	dir, err := os.MkdirTemp("", "semel-bench-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if o.profiles != "" {
		require.NoError(t, os.MkdirAll(o.profiles, 0o755))
	}
	return &bench{options: o, t: t, dir: dir, built: map[string][]string{}}
}

// measureAll saves after every row, so that an interrupted invocation loses little.
func (b *bench) measureAll(workloads []workload, file string) {
	saved, fresh := loadResults(b.t, file), results{}
	machine := describeMachine(b.t)
	for _, w := range workloads {
		b.use(w.brokers)
		began := time.Now()
		fresh[w.name] = b.measure(w)
		for name, s := range fresh[w.name] {
			s.Machine, s.Scale = machine, b.scale
			if s.Error != "" {
				b.t.Errorf("%s, %s: %s", w.name, name, s.Error)
			}
		}
		fmt.Print(detail(w, fresh[w.name]))
		log.Printf("%s took %.1f s", w.name, time.Since(began).Seconds())
		if file != "" {
			maps.Insert(saved.row(w.name), maps.All(fresh[w.name]))
			writeJSON(b.t, file, saved)
		}
	}
	fmt.Print(targetTable(workloads, fresh))
}

// measure runs a workload's clients in turn, starting each round with another.
func (b *bench) measure(w workload) rowResults {
	r, measured := b.begin(w), rowResults{}
	defer r.end()
	for i, c := range w.cells {
		measured[c.name()] = &series{}
		if err := r.warm(c, i); err != nil {
			measured[c.name()].fail(err)
		}
	}
	for round, spare := 0, int(5*min(b.scale, 1)); round < b.rounds; {
		began, compiled := time.Now(), job.CompilingOf(b.cluster.PIDs)
		results := r.round(round, measured)
		if spare > 0 && job.CompilingOf(b.cluster.PIDs)-compiled > time.Since(began)/10 {
			spare-- // the brokers were still warming up, so the round counts for nobody
			continue
		}
		for name, result := range results {
			measured[name].add(result)
		}
		round++
	}
	return measured
}

// round runs each client once, and notes in measured those that fail.
func (r *row) round(first int, measured rowResults) map[string]job.Result {
	results := map[string]job.Result{}
	for i := range r.cells {
		c := r.cells[(i+first)%len(r.cells)]
		if measured[c.name()].Error != "" {
			continue
		}
		if result, err := r.run(c, true); err != nil {
			measured[c.name()].fail(err)
		} else {
			results[c.name()] = result
		}
	}
	return results
}

// row is a workload in progress.
type row struct {
	*bench
	workload
	data    *job.Data
	jvms    map[string]*process
	written int // bytes in job.Out
}

func (b *bench) begin(w workload) *row {
	r := &row{bench: b, workload: w, jvms: map[string]*process{}}
	j := &r.job
	j.Limit, j.Count = time.Duration(float64(j.Limit)*b.scale), max(min(j.Count, 120), int(float64(j.Count)*b.scale))
	if j.Kind == job.Restore {
		j.Count -= j.Count % j.Partitions
		j.Keys = j.Count
	}
	pool := j.Pool()
	r.data, j.DataFile = job.NewData(j.Shape, pool), filepath.Join(b.dir, "data")
	require.NoError(b.t, os.WriteFile(j.DataFile, pool, 0o644))
	j.Brokers, j.BrokerPIDs = b.cluster.Addrs, b.cluster.PIDs
	if w.secure {
		j.Brokers, j.CA = b.cluster.Secure, b.cluster.CA
	} else if j.RoundTrip > 0 {
		j.Brokers = b.cluster.Delayed[j.RoundTrip]
	}
	for _, c := range w.cells {
		b.build(programNamed(c.program), b.cluster.ClassPath)
	}
	if j.Kind != job.Produce && !w.paced {
		j.In = r.sharedInput()
	}
	return r
}

func (r *row) end() {
	for _, jvm := range r.jvms {
		jvm.kill()
	}
	r.deleteTopics(r.job.Out...)
}

// warm makes the runs that are not counted: one by the first client, for the brokers' sake, and by a
// JVM as many as its compiler needs.
func (r *row) warm(c cell, place int) error {
	runs := 0
	if programNamed(c.program).onJVM() {
		runs = 1 + int(4*min(r.scale, 1))
	} else if place == 0 && r.scale >= 0.1 && r.job.Kind != job.Idle {
		runs = 1
	}
	for range runs {
		result, err := r.run(c, false)
		if err != nil || result.Compiling < result.Wall/10 {
			return err
		}
	}
	return nil
}

// prepare returns a cell's job for one run, and where its output topics end.
func (r *row) prepare(c cell) (j job.Job, from kadm.ListedOffsets) {
	id := "bench-" + rand.Text()
	if r.job.Kind != job.Consume && r.job.Kind != job.Restore {
		// New topics take long to make if they are large or replicated, so only bulk is thrown away.
		if r.job.Out == nil || r.written > 100<<20 && r.topics*r.job.Partitions < 100 {
			r.deleteTopics(r.job.Out...)
			r.job.Out, r.written = r.topicNames(id), 0
			r.createTopics(r.job.Out, nil)
		}
		from = r.ends(r.job.Out)
	}
	if j = r.job; j.ID == "" {
		j.ID = id
	}
	if r.paced || j.Kind == job.Restore {
		j.In = r.topicNames(id + "-in")
		r.createTopics(j.In, nil)
	}
	if j.Kind == job.Restore {
		r.fill(j.In, j.Partitions)
	}
	if c.adjust != nil {
		c.adjust(&j)
	}
	if r.profiles != "" {
		j.Profile = filepath.Join(r.profiles, strings.NewReplacer("/", "-", " ", "-").Replace(r.name+" "+c.name())+".pprof")
	}
	return j, from
}

func (r *row) run(c cell, verify bool) (result job.Result, err error) {
	j, from := r.prepare(c)
	if !slices.Equal(j.In, r.job.In) {
		defer r.deleteTopics(j.In...)
	}
	if j.Totals {
		defer r.deleteTopics(j.ID + "-" + job.Store + "-changelog")
	}
	p, program := r.jvms[c.name()], programNamed(c.program)
	if p == nil {
		p, err = startProcess(r.build(program, r.cluster.ClassPath))
		require.NoError(r.t, err)
	}
	if program.onJVM() {
		r.jvms[c.name()] = p
	} else {
		defer p.kill()
	}
	r.settle()
	if r.paced {
		result, err = r.runPaced(p, j, from)
	} else {
		result, err = p.run(j)
	}
	if err == nil && verify {
		err = r.verify(j, from, &result)
	}
	r.written += j.Size * result.Timed
	return result, err
}

func (r *row) runPaced(p *process, j job.Job, from kadm.ListedOffsets) (job.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), kafka.Patience)
	defer cancel()
	var latencies []time.Duration
	fed := make(chan error)
	go func() {
		var err error
		latencies, err = r.feed(ctx, j, from)
		fed <- err
	}()
	result, err := p.run(j)
	if err != nil {
		cancel()
	}
	err = errors.Join(err, <-fed)
	result.SetLatencies(latencies)
	return result, err
}
