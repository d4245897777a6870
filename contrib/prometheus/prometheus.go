// Package prometheus exports the statistics of semel's clients to Prometheus.
//
// A collector reads its client's Stats when it is scraped, so it costs nothing per record.
// Every metric has the label "client", whose value you choose. The file alerts.yml in this
// module has alert rules for these metrics.
package prometheus

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/semel/semel/consumer"
	"github.com/semel/semel/producer"
	"github.com/semel/semel/txn"
)

// Source is a client with statistics of type S.
type Source[S any] interface{ Stats() S }

// Producer returns a collector for a [producer.Producer].
func Producer(client string, p Source[producer.Stats]) prometheus.Collector {
	return collector{client, func(s sheet) { s.producer(p.Stats()) }}
}

// Consumer returns a collector for a [consumer.Consumer].
func Consumer(client string, c Source[consumer.Stats]) prometheus.Collector {
	return collector{client, func(s sheet) { s.consumer(c.Stats()) }}
}

// Transactions returns a collector for a [txn.Producer] or a [txn.Pool].
func Transactions(client string, p Source[txn.Stats]) prometheus.Collector {
	return collector{client, func(s sheet) { s.transactions(p.Stats()) }}
}

// Processor returns a collector for a [txn.Processor]. It has the metrics of the other three too.
func Processor(client string, p Source[txn.ProcessorStats]) prometheus.Collector {
	return collector{client, func(s sheet) { s.processor(p.Stats()) }}
}

type collector struct {
	client string
	fill   func(sheet)
}

// Describe has a sheet describe even what is absent for now, as partitions come and go.
func (c collector) Describe(out chan<- *prometheus.Desc) { c.fill(sheet{client: c.client, descs: out}) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	c.fill(sheet{client: c.client, metrics: out})
}

// sheet takes either descriptions or metrics.
type sheet struct {
	client  string
	descs   chan<- *prometheus.Desc
	metrics chan<- prometheus.Metric
}

// family describes a metric, and returns the function that reports its values.
func (s sheet) family(kind prometheus.ValueType, name, help string, labels ...string) func(float64, ...string) {
	desc := prometheus.NewDesc("semel_"+name, help, labels, prometheus.Labels{"client": s.client})
	if s.descs != nil {
		s.descs <- desc
		return func(float64, ...string) {}
	}
	return func(value float64, labels ...string) {
		s.metrics <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (s sheet) counter(name, help string, value int64) {
	s.family(prometheus.CounterValue, name+"_total", help)(float64(value))
}

func (s sheet) gauge(name, help string, value float64) {
	s.family(prometheus.GaugeValue, name, help)(value)
}

func (s sheet) producer(p producer.Stats) {
	s.counter("producer_records", "Records that brokers acknowledged.", p.Records)
	s.counter("producer_bytes", "Bytes of the acknowledged batches, as sent.", p.Bytes)
	s.counter("producer_batches", "Batches that brokers acknowledged.", p.Batches)
	s.counter("producer_failed_records", "Records that failed after Send had taken them.", p.Failed)
	s.counter("producer_retries", "Batches that were sent again.", p.Retries)
	s.gauge("producer_buffered_bytes", "Memory in use for unfinished records.", float64(p.BufferedBytes))
}

// causes are reported from the start, so that rate sees the first abort.
var causes = []txn.Cause{txn.CauseRequested, txn.CauseTimeout, txn.CauseRebalance, txn.CauseFenced, txn.CauseError, txn.CauseUnknown}

func (s sheet) transactions(t txn.Stats) {
	s.counter("transaction_commits", "Transactions that committed.", t.Commits)
	aborts := s.family(prometheus.CounterValue, "transaction_aborts_total", "Transactions that did not commit.", "cause")
	for _, cause := range causes {
		aborts(float64(t.Aborts[cause]), string(cause))
	}
	s.family(prometheus.CounterValue, "transaction_seconds_total", "The durations of all finished transactions together.")(t.Duration.Seconds())
	s.gauge("transaction_open_seconds", "The age of the oldest open transaction, or 0.", t.Open.Seconds())
	s.producer(t.Producer)
}

func (s sheet) consumer(c consumer.Stats) {
	s.counter("consumer_records", "Records delivered.", c.Records)
	s.counter("consumer_fetched_bytes", "Bytes of fetch responses.", c.FetchedBytes)
	s.counter("consumer_commits", "Offset commits outside transactions.", c.Commits)
	s.counter("consumer_rebalances", "Generations, or member epochs, joined.", c.Rebalances)
	s.counter("consumer_losses", "Times that partitions were lost rather than revoked.", c.Losses)
	s.gauge("consumer_buffered_bytes", "Memory in use for records yet to be delivered.", float64(c.BufferedBytes))

	each := func(name, help string, of func(consumer.PartitionStats) int64) {
		report := s.family(prometheus.GaugeValue, "consumer_"+name, help, "topic", "partition")
		for _, p := range c.Partitions {
			if value := of(p); value >= 0 { // or else it is unknown
				report(float64(value), p.Topic, strconv.Itoa(int(p.Partition)))
			}
		}
	}
	type stats = consumer.PartitionStats
	each("lag", "Offsets from the position to the end that may be read.", func(p stats) int64 { return p.Lag })
	each("last_stable_offset", "Where the oldest open transaction begins.", func(p stats) int64 { return p.LastStable })
	each("unstable_offsets", "Offsets that open transactions hold back.", func(p stats) int64 { return p.Unstable })
	each("paused", "1 if the partition is paused, which leaves its other gauges stale.", func(p stats) int64 {
		if p.Paused {
			return 1
		}
		return 0
	})
}

func (s sheet) processor(p txn.ProcessorStats) {
	s.counter("processor_processed_records", "Input records whose outputs are committed.", p.Processed)
	s.counter("processor_rejected_records", "Input records committed to the dead-letter topic.", p.Rejected)
	s.gauge("processor_restoring_partitions", "Partition numbers whose state is being restored.", float64(p.Restoring))
	s.transactions(p.Transactions)
	s.consumer(p.Consumer)
}
