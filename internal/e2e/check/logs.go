package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel"
)

// Record is a record that read_committed can see.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Key, Value string
	Writer     string // its producer ID and epoch, which show whether two copies shared a transaction
}

// ID returns the value up to its first space.
func (r Record) ID() string { return idOf(r.Value) }

func (r Record) String() string {
	return fmt.Sprintf("%q at %s/%d@%d%s", r.Value, r.Topic, r.Partition, r.Offset, r.Writer)
}

func idOf(value string) string {
	id, _, _ := strings.Cut(value, " ")
	return id
}

// Log is one partition at the end of a run.
type Log struct {
	Records     []Record
	Stable, End int64 // the last stable offset and the high watermark
}

// Group holds a group's committed offsets.
type Group struct {
	Committed map[semel.TopicPartition]int64
	Pending   []semel.TopicPartition // those with offsets in an open transaction
}

// Logs is the cluster at the end of a run.
type Logs struct {
	Partitions map[semel.TopicPartition]Log
	Groups     map[string]Group
}

// of returns the partitions of the given topics, in order.
func (l Logs) of(topics ...string) []semel.TopicPartition {
	return slices.DeleteFunc(l.all(), func(tp semel.TopicPartition) bool { return !slices.Contains(topics, tp.Topic) })
}

func (l Logs) all() []semel.TopicPartition {
	return slices.SortedFunc(maps.Keys(l.Partitions), func(a, b semel.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

// AnyBroker asks Brokers for whichever broker it likes.
const AnyBroker = -1

// Brokers sends requests to a broker by ID, choosing their versions.
type Brokers func(node int32) kmsg.Requestor

// Through reaches brokers with a franz-go client.
func Through(client *kgo.Client) Brokers {
	return func(node int32) kmsg.Requestor {
		if node == AnyBroker {
			return client
		}
		return client.Broker(int(node))
	}
}

// ReadLogs reads topics in full, and the offsets that groups hold for them. Call it when
// nothing writes any more. It does not retry: on a cluster that is still recovering, call it again.
func ReadLogs(ctx context.Context, brokers Brokers, topics, groups []string) (Logs, error) {
	logs := Logs{make(map[semel.TopicPartition]Log), make(map[string]Group)}
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	metadata, err := req.RequestWith(ctx, brokers(AnyBroker))
	if err != nil {
		return logs, err
	}
	for _, t := range metadata.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return logs, fmt.Errorf("topic %s: %w", *t.Topic, err)
		}
		for _, p := range t.Partitions {
			tp := semel.TopicPartition{Topic: *t.Topic, Partition: p.Partition}
			if logs.Partitions[tp], err = readLog(ctx, brokers(p.Leader), tp, t.TopicID); err != nil {
				return logs, fmt.Errorf("reading %v: %w", tp, err)
			}
		}
	}
	for _, group := range groups {
		if logs.Groups[group], err = readGroup(ctx, brokers, group, metadata.Topics); err != nil {
			return logs, fmt.Errorf("offsets of group %s: %w", group, err)
		}
	}
	return logs, nil
}

// decompressor is franz-go's, without its pool of zstd decoders: one made in a synctest
// bubble would kill the process when it is collected outside.
type decompressor struct{}

var pooled = kgo.DefaultDecompressor()

func (decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec != kgo.CodecZstd {
		return pooled.Decompress(src, codec)
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(src, nil)
}

func readLog(ctx context.Context, leader kmsg.Requestor, tp semel.TopicPartition, id [16]byte) (Log, error) {
	var log Log
	for offset := int64(0); ; {
		p, err := fetch(ctx, leader, tp, id, offset)
		if err != nil {
			return log, err
		}
		opts := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: tp.Topic, Partition: tp.Partition}
		got, next := kgo.ProcessFetchPartition(opts, p, decompressor{}, nil)
		if got.Err != nil {
			return log, got.Err
		}
		for _, r := range got.Records {
			log.Records = append(log.Records, Record{tp.Topic, tp.Partition, r.Offset, string(r.Key), string(r.Value), fmt.Sprintf(" by %d/%d", r.ProducerID, r.ProducerEpoch)})
		}
		if log.Stable, log.End = p.LastStableOffset, p.HighWatermark; next >= log.Stable {
			return log, nil
		}
		if next == offset {
			return log, fmt.Errorf("no data at offset %d, below the stable offset %d", offset, log.Stable)
		}
		offset = next
	}
}

func fetch(ctx context.Context, leader kmsg.Requestor, tp semel.TopicPartition, id [16]byte, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = tp.Partition, offset, 16<<20
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.SessionEpoch = 1, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: tp.Topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, fmt.Errorf("a fetch reply without the partition, error code %d", resp.ErrorCode)
	}
	return &resp.Topics[0].Partitions[0], nil
}

func readGroup(ctx context.Context, brokers Brokers, name string, topics []kmsg.MetadataResponseTopic) (Group, error) {
	asked := kmsg.NewOffsetFetchRequestGroup()
	asked.Group = name
	names := make(map[[16]byte]string)
	for _, t := range topics {
		names[t.TopicID] = *t.Topic
		topic := kmsg.OffsetFetchRequestGroupTopic{Topic: *t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, p.Partition)
		}
		asked.Topics = append(asked.Topics, topic)
	}
	group := Group{Committed: make(map[semel.TopicPartition]int64)}
	req := &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{asked}}
	resp, err := req.RequestWith(ctx, brokers(AnyBroker))
	if err != nil {
		return group, err
	}
	for _, t := range resp.Groups[0].Topics {
		for _, p := range t.Partitions {
			tp := semel.TopicPartition{Topic: cmp.Or(t.Topic, names[t.TopicID]), Partition: p.Partition}
			switch {
			case p.ErrorCode == kerr.UnstableOffsetCommit.Code:
				group.Pending = append(group.Pending, tp)
			case p.ErrorCode != 0:
				return group, kerr.ErrorForCode(p.ErrorCode)
			case p.Offset >= 0:
				group.Committed[tp] = p.Offset
			}
		}
	}
	return group, kerr.ErrorForCode(resp.Groups[0].ErrorCode)
}
