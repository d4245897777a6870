package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/semel/semel/internal/e2e/bench/job"
)

// wide makes a row of the matrix in which semel must never be slower than franz-go.
func wide(kind job.Kind, variant string, w workload) workload {
	w.name, w.title, w.job.Kind = fmt.Sprintf("wide/%s/%s", kind, variant), fmt.Sprintf("%s, %s", kind, variant), kind
	w.cells, w.targets = cells(semel, franzGo), []target{{metric: rate, against: franzGo, factor: 1}}
	w.job.Count = cmp.Or(w.job.Count, min(1_500_000, 240*million/cmp.Or(w.job.Size, 100)))
	w.job.Limit = cmp.Or(w.job.Limit, 500*ms)
	if kind == job.Consume { // a first fetch can hold much of the input, so it has to be on the clock
		w.job.Cold, w.job.Limit = true, 0
	}
	return w
}

// bothWays returns the variants that are both written and read.
func bothWays(kind job.Kind) (rows []workload) {
	add := func(variant string, w workload) { rows = append(rows, wide(kind, variant, w)) }
	shaped := func(s job.Shape) workload { return workload{job: job.Job{Shape: s}} }
	for _, size := range []int{10, 1000, 100_000, million} {
		add(fmt.Sprintf("%d-bytes", size), shaped(job.Shape{Size: size}))
	}
	add("4-headers", shaped(job.Shape{Headers: 4}))
	add("no-keys", shaped(job.Shape{NoKeys: true}))
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		const span = 16 << 20 // so that no batch repeats itself
		add(codec+"-text", workload{job: job.Job{Codec: codec, Count: 900_000, Shape: job.Shape{Text: true, Span: span}}})
		add(codec+"-random", workload{job: job.Job{Codec: codec, Count: 900_000, Shape: job.Shape{Span: span}}})
	}
	add("1-partition", workload{job: job.Job{Partitions: 1}})
	add("2000-partitions", workload{job: job.Job{Partitions: 2000}})
	add("200-topics", workload{topics: 200, job: job.Job{Partitions: 1}})
	add("tls-scram", workload{secure: true})
	for _, delay := range []time.Duration{2 * ms, 50 * ms} {
		add(fmt.Sprintf("%v-round-trip", delay), workload{job: job.Job{RoundTrip: delay, Limit: time.Second}})
	}
	add("first-record", workload{job: job.Job{Cold: true, Count: 1}})
	return rows
}

func wideProduce() []workload {
	rows := bothWays(job.Produce)
	add := func(variant string, j job.Job) { rows = append(rows, wide(job.Produce, variant, workload{job: j})) }
	for _, call := range []job.Call{job.OnDone, job.Wait, job.SendSync} {
		add(string(call), job.Job{Call: call})
	}
	for _, n := range []int{4, 32, 256} {
		add(fmt.Sprintf("%d-goroutines", n), job.Job{Goroutines: n})
		add(fmt.Sprintf("%d-goroutines-SendSync", n), job.Job{Goroutines: n, Call: job.SendSync})
	}
	return rows
}

func wideConsume() []workload {
	return append(bothWays(job.Consume), wide(job.Consume, "one-record-batches", workload{tinyBatches: true, job: job.Job{Count: 120_000}}))
}

func wideOthers() []workload {
	rows := []workload{
		wide(job.Pipe, "10000-bytes", workload{job: job.Job{Interval: 100 * ms, Shape: job.Shape{Size: 10_000}}}),
		wide(job.Pipe, "50ms-round-trip", workload{job: job.Job{Interval: 100 * ms, RoundTrip: 50 * ms, Limit: time.Second}}),
		wide(job.Produce, "50ms-round-trip-transactions", workload{job: job.Job{PerTxn: 10, RoundTrip: 50 * ms, Limit: time.Second}}),
	}
	small := cell{semel, "a tenth", func(j *job.Job) { j.Count /= 10 }}
	for _, kind := range []job.Kind{job.Produce, job.Consume, job.Pipe} {
		rows = append(rows, workload{
			name: fmt.Sprintf("wide/%s/growth", kind), title: fmt.Sprintf("%s, against a tenth of the job", kind),
			job: job.Job{Kind: kind, Count: 3 * million}, cells: append(cells(semel), small),
			targets: []target{{metric: rate, against: small.name(), factor: 0.9}, {metric: memory, against: small.name(), factor: 0.1}},
		})
	}
	return rows
}
