package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
)

// workload is a row of the table: one job, run by several clients.
type workload struct {
	name, title string
	brokers     int
	job         job.Job
	topics      int
	secure      bool
	aborts      bool // a tenth of the input was aborted
	tinyBatches bool // each input record is a batch
	paced       bool // the input is written during the run
	cells       []cell
	targets     []target
}

// cell is a client in a workload, perhaps with a setting of its own.
type cell struct {
	program, variant string
	adjust           func(*job.Job)
}

func (c cell) name() string {
	if c.variant == "" {
		return c.program
	}
	return c.program + " " + c.variant
}

func cells(names ...string) (cells []cell) {
	for _, name := range names {
		cells = append(cells, cell{program: name})
	}
	return cells
}

const (
	million = 1_000_000
	ms      = time.Millisecond
	pace    = 10_000 // records a second, in a paced workload
)

// workloads returns all rows, with their defaults filled in.
func workloads() []workload {
	all := slices.Concat(mainTable(), features(), wideProduce(), wideConsume(), wideOthers())
	for i, w := range all {
		all[i] = filled(w)
	}
	return all
}

func filled(w workload) workload {
	j := &w.job
	w.brokers, w.topics = cmp.Or(w.brokers, 1), cmp.Or(w.topics, 1)
	j.Size, j.Keys, j.Span = cmp.Or(j.Size, 100), cmp.Or(j.Keys, 12_000), cmp.Or(j.Span, 256<<10)
	j.Partitions, j.Goroutines = cmp.Or(j.Partitions, 12), cmp.Or(j.Goroutines, 1)
	return w
}

func mainTable() []workload {
	all := func(more ...string) []cell {
		return cells(append([]string{semel, franzGo, binding, sarama, java}, more...)...)
	}
	lean := target{metric: memory, against: goPeers, factor: 1}
	tenRecords := job.Job{Kind: job.Produce, PerTxn: 10, Count: million, Limit: time.Second}
	backlog := job.Job{Kind: job.Pipe, Count: 4 * million, Limit: time.Second, Interval: 100 * ms}
	totals := backlog
	totals.Totals = true
	reuse := cell{semel, "ReuseBuffers", func(j *job.Job) { j.Reuse = true }}
	return []workload{{
		name: "produce", title: "Idempotent produce", cells: all(),
		job:     job.Job{Kind: job.Produce, Count: 3 * million, Limit: time.Second},
		targets: []target{{metric: cpu, against: franzGo, factor: 3}, {metric: rate, against: peers, factor: 2}, lean},
	}, {
		name: "consume", title: "read_committed consume, a tenth aborted", aborts: true, cells: slices.Insert(all(compat), 1, reuse),
		job: job.Job{Kind: job.Consume, Count: 6 * million, Limit: time.Second},
		targets: []target{{metric: cpu, against: franzGo, factor: 2}, {of: reuse.name(), metric: cpu, against: franzGo, factor: 3},
			{metric: rate, against: peers, factor: 2}, lean, {of: compat, metric: rate, against: binding, factor: 3}},
	}, {
		name: "transactions-3", title: "Ten-record transactions, three brokers", brokers: 3, job: tenRecords, cells: all(compat),
		targets: []target{{metric: rate, against: franzGo, factor: 7}, {metric: rate, against: peers, factor: 3}, lean,
			{of: compat, metric: rate, against: binding, factor: 3}},
	}, {
		name: "transactions-1", title: "Ten-record transactions, one broker", job: tenRecords, cells: all(),
		targets: []target{{metric: rate, against: franzGo, factor: 5}, {metric: rate, against: peers, factor: 1}, lean},
	}, {
		name: "processor", title: "Processor on a backlog", job: backlog, cells: all(streams),
		targets: []target{{metric: rate, against: peers, factor: 2}, {metric: cpu, against: peers, factor: 2}, lean},
	}, {
		name: "totals", title: "Running totals in a store", job: totals, cells: cells(semel, streams),
		targets: []target{{metric: rate, against: streams, factor: 2}},
	}, {
		name: "loop", title: "The loop, 1,000 records a transaction, three brokers", brokers: 3, cells: all(),
		job:     job.Job{Kind: job.Pipe, PerTxn: 1000, Count: 600_000, Limit: time.Second},
		targets: []target{{metric: rate, against: peers, factor: 5}, lean},
	},
		latency("latency", ms, all(streams), lean),
		latency("latency-10ms", 10*ms, all(streams), lean),
		latency("latency-50ms", 50*ms, all(streams), lean),
		{
			name: "one-record", title: "One record, waited for", cells: all(),
			job:     job.Job{Kind: job.Produce, Call: job.SendSync, Count: 20_000, Limit: 700 * ms},
			targets: []target{{metric: p50, against: peers, factor: 1}, {metric: p99, against: peers, factor: 1}, lean},
		}, {
			name: "idle", title: "An idle Processor", cells: cells(semel),
			job:     job.Job{Kind: job.Idle, Count: 12, Limit: 10 * time.Second},
			targets: []target{{metric: core, factor: 0.1}},
		}}
}

// latency's loops cannot fall behind for committing too often: a slow commit makes the next one larger.
func latency(name string, interval time.Duration, cells []cell, lean target) workload {
	return workload{
		name: name, title: fmt.Sprintf("Input to visible output at 10,000 records/s, three brokers, commit interval %v", interval),
		brokers: 3, paced: true, cells: cells, job: job.Job{Kind: job.Pipe, Count: 1.5 * pace, Interval: interval},
		targets: []target{{metric: p99, against: peers, factor: 2}, lean},
	}
}

func features() []workload {
	one, many := cell{semel, "1 worker", nil}, cell{semel, "48 workers", func(j *job.Job) { j.Workers = 48 }}
	single, eight := cell{semel, "1 member", nil}, cell{semel, "8 members", func(j *job.Job) { j.Members = 8 }}
	return []workload{{
		name: "reports", title: "Produce with delivery reports", cells: cells(compat, binding),
		job: job.Job{Kind: job.Produce, Call: job.OnDone, Count: 2 * million, Limit: time.Second},
		targets: []target{{of: compat, metric: rate, against: binding, factor: 2,
			or: &target{of: compat, metric: cpu, against: binding, factor: 2}}},
	}, {
		name: "workers", title: "A 5 ms handler on 48 partitions", cells: []cell{many, one},
		job:     job.Job{Kind: job.Pipe, Partitions: 48, Sleep: 5 * ms, Count: 48_000, Limit: time.Second},
		targets: []target{{of: many.name(), metric: rate, against: one.name(), factor: 40}},
	}, {
		name: "restore", title: "Restoring distinct keys into memory", cells: cells(semel),
		job:     job.Job{Kind: job.Restore, Workers: 12, Cold: true, Count: 2_400_000},
		targets: []target{{metric: rate, factor: 2 * million}},
	}, {
		name: "pool", title: "A Pool with eight callers, 5 ms round trip", cells: []cell{eight, single},
		job:     job.Job{Kind: job.Produce, PerTxn: 10, Members: 1, Goroutines: 8, RoundTrip: 5 * ms, Count: million, Limit: time.Second},
		targets: []target{{of: eight.name(), metric: rate, against: single.name(), factor: 6}},
	}}
}
