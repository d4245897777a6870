package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Isolation says which records [Cluster.Read] returns.
type Isolation int

const (
	// Committed waits for open transactions to end, as markers land after a commit is acknowledged,
	// and then reads committed records.
	Committed Isolation = iota
	// CommittedSoFar reads committed records up to the first open transaction.
	CommittedSoFar
	// Uncommitted reads every record, aborted and undecided ones too.
	Uncommitted
)

// Read returns a topic's records as franz-go decodes them, by partition and then by offset.
func (c *Cluster) Read(t T, topic string, isolation Isolation) []*kgo.Record {
	t.Helper()
	if isolation == Committed {
		c.AwaitStable(t, topic)
	}
	starts, ends := listOffsets(t, topic, c.Admin().ListStartOffsets), c.StableOffsets(t, topic)
	if isolation == Uncommitted {
		ends = c.HighWatermarks(t, topic)
	}
	var records []*kgo.Record
	for partition := range int32(len(ends)) {
		for offset := starts[partition]; offset < ends[partition]; {
			Await(t, "records of "+topic, func(ctx context.Context) error {
				more, next, err := c.fetch(ctx, topic, partition, offset, isolation)
				if err == nil {
					records, offset = append(records, more...), next
				}
				return err
			})
		}
	}
	return records
}

// fetch asks the leader directly, because a consumer cannot tell when it has passed a log's last aborted batch.
func (c *Cluster) fetch(ctx context.Context, topic string, partition int32, offset int64, isolation Isolation) ([]*kgo.Record, int64, error) {
	id, leader, err := c.locate(ctx, topic, partition)
	if err != nil {
		return nil, 0, err
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, 8<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	options := kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: offset}
	if isolation != Uncommitted {
		request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
	}
	reply, err := request.RequestWith(ctx, c.ask(leader))
	if err != nil {
		return nil, 0, err
	}
	if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
		return nil, 0, err
	}
	fetched, next := kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err == nil && next == offset {
		return nil, 0, fmt.Errorf("partition %d has nothing at offset %d", partition, offset)
	}
	return fetched.Records, next, fetched.Err
}

// Values returns the records' values as strings.
func Values(records []*kgo.Record) []string {
	values := make([]string, len(records))
	for i, r := range records {
		values[i] = string(r.Value)
	}
	return values
}
