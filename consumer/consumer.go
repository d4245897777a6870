// Package consumer reads from Kafka, alone or as a member of a group.
//
// By default it delivers only committed records, starts at the oldest, commits only what you
// have finished with, and returns an error rather than skip records that are gone. For
// exactly-once processing, see package txn.
package consumer

import (
	"context"
	"regexp"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
)

// Consumer reads records. Its methods are safe for concurrent use and may be called from
// callbacks, except that only one Poll may run at a time.
type Consumer read.Consumer

// New connects, checks that the topics exist, and starts to join the group or to fetch.
// ctx bounds only the call. Close the consumer when done.
func New(ctx context.Context, cluster semel.Cluster, config Config) (*Consumer, error) {
	c, err := read.New(ctx, cluster, read.Config(config), read.Options{})
	return (*Consumer)(c), err
}

func (c *Consumer) engine() *read.Consumer { return (*read.Consumer)(c) }

// Poll waits for the next batch, and runs the callbacks of any rebalance meanwhile. A batch
// may hold no records and still move the offsets, past markers and aborted data.
//
// Outages and rebalances are waited out. After [semel.ErrClosed] and [semel.ErrFenced] the
// consumer is finished. After any other error it can be polled again and reads what it can;
// an error whose cause lasts is repeated about once a second.
func (c *Consumer) Poll(ctx context.Context) (*Batch, error) {
	b, err := c.engine().Poll(ctx)
	return (*Batch)(b), err
}

// Commit commits all that Poll has delivered, the batch in hand included. It waits for a
// rebalance to end, and gives up after a minute. If some partitions were lost first, it commits
// the others and returns [ErrStale].
func (c *Consumer) Commit(ctx context.Context) error { return c.engine().Commit(ctx) }

// CommitOffsets commits the next offsets to read, with their Metadata. A member of a group
// may name only partitions that it has.
func (c *Consumer) CommitOffsets(ctx context.Context, offsets semel.Offsets) error {
	return c.engine().CommitOffsets(ctx, offsets)
}

// Committed returns the group's offsets for the partitions, or with none for the assignment.
// It waits for transactions that have some pending, and leaves out partitions without one.
func (c *Consumer) Committed(ctx context.Context, partitions ...semel.TopicPartition) (semel.Offsets, error) {
	return c.engine().Committed(ctx, partitions...)
}

// Assignment returns the partitions being read, in order.
func (c *Consumer) Assignment() []semel.TopicPartition { return c.engine().Assignment() }

// Positions returns the next offset to deliver, for each partition where it is known by now.
func (c *Consumer) Positions() semel.Offsets { return c.engine().Positions() }

// Seek sets the next offsets to deliver. If a partition is not assigned, it moves none and
// returns [ErrNotAssigned].
func (c *Consumer) Seek(offsets semel.Offsets) error { return c.engine().Seek(offsets) }

// SeekTo is Seek to a place that the broker has to look up.
func (c *Consumer) SeekTo(start Start, partitions ...semel.TopicPartition) error {
	return c.engine().SeekTo(start, partitions...)
}

// Pause stops the delivery of partitions until Resume, or until they are revoked.
// It ignores those that are not assigned. Keep calling Poll.
func (c *Consumer) Pause(partitions ...semel.TopicPartition) { c.engine().Pause(partitions...) }

// Resume undoes Pause.
func (c *Consumer) Resume(partitions ...semel.TopicPartition) { c.engine().Resume(partitions...) }

// Subscribe replaces Config's Topics and Pattern, either of which may be nil. Partitions that
// no longer belong are revoked in a later Poll, which also reports a topic that does not exist.
func (c *Consumer) Subscribe(topics []string, pattern *regexp.Regexp) error {
	return c.engine().Subscribe(topics, pattern)
}

// Ping returns nil if a broker answers and the consumer is neither closed nor fenced.
func (c *Consumer) Ping(ctx context.Context) error { return c.engine().Ping(ctx) }

// Stats returns a snapshot of the consumer, without I/O.
func (c *Consumer) Stats() Stats { return c.engine().Stats() }

// Close ends a Poll in progress, calls OnRevoked, commits what Auto has seen finished (never
// the batch in hand), and leaves the group. If ctx ends first, it still releases everything.
func (c *Consumer) Close(ctx context.Context) error { return c.engine().Close(ctx) }

// Stats is a snapshot of a consumer: the counts Records, FetchedBytes, Commits, Rebalances and
// Losses since its start, BufferedBytes now, and Partitions.
type Stats = read.Stats

// PartitionStats describes an assigned partition as of its last fetch: its Position, LastStable
// and HighWatermark; Lag, up to the end that this consumer may read; Unstable, the offsets that
// open transactions hold back; and Paused. What is unknown is -1.
type PartitionStats = read.PartitionStats
