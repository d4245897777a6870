package send

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// Config is producer.Config, which documents it. The fields are the same, so that one converts to the other.
type Config struct {
	Guarantee        Guarantee
	Compression      protocol.Compression
	CompressionLevel int
	Partitioner      Partitioner
	Linger           time.Duration
	BatchBytes       int
	BufferBytes      int
	DeliveryTimeout  time.Duration
}

// Guarantee is what an acknowledgement means.
type Guarantee int8

// The guarantees, strongest first; package producer documents them.
const (
	Idempotent Guarantee = iota
	AtLeastOnce
	LeaderAck
	NoAck
)

func (g Guarantee) String() string {
	if g < Idempotent || g > NoAck {
		return fmt.Sprintf("Guarantee(%d)", int8(g))
	}
	return [...]string{"Idempotent", "AtLeastOnce", "LeaderAck", "NoAck"}[g]
}

func (g Guarantee) acks() int16 { return [...]int16{-1, -1, 1, 0}[g] }

// WithDefaults fills in and checks the settings.
func (c Config) WithDefaults() (Config, error) {
	err := errors.Join(
		cluster.Default(&c.Linger, "Linger", 0),
		cluster.Default(&c.BufferBytes, "BufferBytes", 32<<20),
		cluster.Default(&c.BatchBytes, "BatchBytes", min(512<<10, c.BufferBytes)),
		cluster.Default(&c.DeliveryTimeout, "DeliveryTimeout", 2*time.Minute),
	)
	switch {
	case err != nil:
	case c.Guarantee < Idempotent || c.Guarantee > NoAck:
		err = fmt.Errorf("%v is unknown: leave it zero, or use a constant of package producer", c.Guarantee)
	case c.Compression < protocol.NoCompression || c.Compression > protocol.Zstd:
		err = fmt.Errorf("the Compression %d is unknown: use Gzip, Snappy, LZ4 or Zstd", c.Compression)
	case c.BufferBytes < minBufferSize:
		err = fmt.Errorf("BufferBytes is %d: it must be at least %d", c.BufferBytes, minBufferSize)
	case c.BatchBytes > min(c.BufferBytes, maxBatchSize):
		err = fmt.Errorf("BatchBytes (%d) is above BufferBytes (%d) or the limit of %d: lower it", c.BatchBytes, c.BufferBytes, maxBatchSize)
	case c.Linger >= c.DeliveryTimeout:
		err = fmt.Errorf("a Linger of %v leaves no time within DeliveryTimeout (%v): lower one or raise the other", c.Linger, c.DeliveryTimeout)
	default:
		if err = c.Compression.CheckLevel(c.CompressionLevel); err != nil {
			err = fmt.Errorf("CompressionLevel: %w", err)
		}
	}
	if err != nil {
		return c, fmt.Errorf("producer.Config: %w", err)
	}
	return c, nil
}

// LogAttrs returns the settings for the log line at start.
func (c Config) LogAttrs() []slog.Attr {
	return []slog.Attr{
		slog.String("guarantee", c.Guarantee.String()), slog.String("compression", c.Compression.String()),
		slog.Duration("linger", c.Linger), slog.Int("batch_bytes", c.BatchBytes),
		slog.Int("buffer_bytes", c.BufferBytes), slog.Duration("delivery_timeout", c.DeliveryTimeout),
	}
}

// Options are for the packages built on the pipeline.
type Options struct {
	// TransactionalID makes the pipeline take records only between Begin and Seal.
	TransactionalID string
	// Budget, if set, is shared with other pipelines in place of BufferBytes.
	Budget *Budget
	// MaxInFlight lowers the number of requests in flight to each broker.
	MaxInFlight int
	// BatchRecords closes a batch once it has so many records; zero leaves that to BatchBytes.
	BatchRecords int
	// MaxAttempts limits how often a batch is sent; zero leaves that to DeliveryTimeout.
	MaxAttempts int
	// OutlastRefusals retries a refused connection, as for a wrong password, until
	// DeliveryTimeout, for callers whose credentials may be replaced meanwhile.
	OutlastRefusals bool
	// AckTimeout is how long a leader may wait for its replicas. Default: the cluster's RequestTimeout.
	AckTimeout time.Duration

	hold   time.Duration // how long a batch waits for more records
	window int           // batches in flight per partition
}

const (
	// maxInFlight is how many batches a broker remembers per producer and partition, to recognise a retry.
	maxInFlight = 5
	// maxBatchSize stays clear of the wire's 31-bit lengths.
	maxBatchSize = 1 << 30
	// transactionHold lets a short transaction register all its partitions in one request.
	// Committing and waiting for a record cut it short.
	transactionHold = 5 * time.Millisecond
)

func (o Options) withDefaults(c Config) Options {
	if o.Budget == nil {
		o.Budget = NewBudget(c.BufferBytes)
	}
	o.MaxInFlight = min(cmp.Or(o.MaxInFlight, maxInFlight), maxInFlight)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, math.MaxInt)
	if o.window = o.MaxInFlight; c.Guarantee == AtLeastOnce || c.Guarantee == LeaderAck {
		o.window = 1 // without sequence numbers, only this keeps the order through a retry
	}
	if o.hold = c.Linger; o.hold == 0 && o.TransactionalID != "" {
		o.hold = transactionHold
	}
	return o
}
