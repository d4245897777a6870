package txn

import (
	"context"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/process"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/producer"
)

// ProcessorConfig sets up a Processor. ID, Group and Topics are required.
type ProcessorConfig struct {
	// ID is the transactional ID and the static group instance ID: one for each instance,
	// and the same after a restart, which then resumes at once.
	ID string
	// Group is shared by all instances, and keeps their offsets.
	Group string
	// Topics are the input.
	Topics []string

	// Workers is how many partitions are handled side by side, each in order. Default 1.
	Workers int
	// CommitInterval is the longest that finished work waits to be committed. It is committed
	// sooner when the input runs dry, or about 8 MiB have gathered. Default 100 ms.
	CommitInterval time.Duration
	// TransactionTimeout bounds one transaction, and so how long a crash can hold up
	// read_committed consumers. Time spent in handlers does not count. By default the writes
	// have 10 s, and the commit 20 s more, as for [Config.Timeout].
	TransactionTimeout time.Duration
	// StopGrace is how long handlers in progress may go on after Run's context has ended,
	// before theirs does. Default 5 s.
	StopGrace time.Duration

	// DeadLetterTopic takes the records that the handler rejects. It must exist.
	DeadLetterTopic string

	// Stores names the handler's state. Each has a compacted changelog topic,
	// <Group>-<store>-changelog, which is created if it is missing. With Stores, all Topics
	// must have the same number of partitions.
	Stores []string
	// Backend holds the stores' contents. Default: memory.
	Backend Backend
	// OnRestore is told how restoring goes: at first, about once a second, and when done.
	// It may be called for several partitions at once.
	OnRestore func(Restore)

	// OnEnd is told of each finished transaction, in order, on a goroutine of its own.
	OnEnd func(Result)
	// Producer tunes the output. A transaction takes at most a quarter of its BufferBytes,
	// which defaults to 256 MiB here and is approached only if brokers are far.
	Producer producer.Config
	// Consumer tunes the input. Settings that contradict the Processor are refused.
	Consumer consumer.Config
}

// Handler processes one record. What it does through out takes effect exactly once, if it
// returns nil. It may be called more than once for a record, after a crash or a rebalance, so
// key any other effect by the record's topic, partition and offset. It must not change in's bytes.
//
// An error from [Reject] dead-letters the record. Any other error, or a panic, stops Run with
// everything before the record committed and nothing of it.
type Handler func(ctx context.Context, in semel.Record, out *Output) error

// BatchHandler is a Handler for consecutive records of one partition: at most
// Consumer.MaxPollRecords, by default 1,000. They succeed or fail together, but after
// [Reject] it is called again for each record alone.
type BatchHandler func(ctx context.Context, in []semel.Record, out *Output) error

// Processor consumes, transforms and produces, exactly once.
type Processor process.Processor

// NewProcessor checks the settings. It does no I/O.
func NewProcessor(cluster semel.Cluster, config ProcessorConfig, handler Handler) (*Processor, error) {
	var h process.Handler
	if handler != nil {
		h.Record = func(ctx context.Context, in semel.Record, out *process.Output) error {
			return handler(ctx, in, (*Output)(out))
		}
	}
	return newProcessor(cluster, config, h)
}

// NewBatchProcessor is NewProcessor for work that is cheaper in bulk.
func NewBatchProcessor(cluster semel.Cluster, config ProcessorConfig, handler BatchHandler) (*Processor, error) {
	var h process.Handler
	if handler != nil {
		h.Batch = func(ctx context.Context, in []semel.Record, out *process.Output) error {
			return handler(ctx, in, (*Output)(out))
		}
	}
	return newProcessor(cluster, config, h)
}

func newProcessor(cluster semel.Cluster, c ProcessorConfig, handler process.Handler) (*Processor, error) {
	config := process.Config{
		Group: c.Group, Topics: c.Topics, Workers: c.Workers, CommitInterval: c.CommitInterval, StopGrace: c.StopGrace,
		DeadLetterTopic: c.DeadLetterTopic, Stores: c.Stores, Backend: c.Backend, Consumer: read.Config(c.Consumer),
		Session: Config{ID: c.ID, Timeout: c.TransactionTimeout, Producer: c.Producer, OnEnd: c.OnEnd}.session(),
	}
	if c.OnRestore != nil {
		config.OnRestore = func(r process.Restore) { c.OnRestore(Restore(r)) }
	}
	p, err := process.New(cluster, config, handler)
	return (*Processor)(p), err
}

func (p *Processor) engine() *process.Processor { return (*process.Processor)(p) }

// Run processes until ctx ends, then commits what is finished, leaves the group and returns
// nil. It waits out outages and rebalances. It returns an error if the cluster cannot be reached
// at the start, if the handler fails, if Kafka refuses an output, or with [semel.ErrFenced] if
// another instance has taken the ID. With Consumer.StopAtEnd it returns nil at the input's end.
func (p *Processor) Run(ctx context.Context) error { return p.engine().Run(ctx) }

// Ping returns nil if the Processor is running and a broker answers.
func (p *Processor) Ping(ctx context.Context) error { return p.engine().Ping(ctx) }

// Stats returns the current counts.
func (p *Processor) Stats() ProcessorStats {
	s := p.engine().Stats()
	return ProcessorStats{
		Processed: s.Processed, Rejected: s.Rejected, Restoring: s.Restoring,
		Transactions: statsOf(s.Transactions), Consumer: s.Consumer,
	}
}
