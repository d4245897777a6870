package kafka

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/read"
	"github.com/semel/semel/protocol"
)

// Metadata is one broker's view of the cluster.
type Metadata struct {
	Brokers           []BrokerMetadata
	Topics            map[string]TopicMetadata
	OriginatingBroker BrokerMetadata
}

// BrokerMetadata is a broker's ID and address.
type BrokerMetadata struct {
	ID   int32
	Host string
	Port int
}

// TopicMetadata describes a topic, if Error.Code() is ErrNoError.
type TopicMetadata struct {
	Topic      string
	Partitions []PartitionMetadata
	Error      Error
}

// PartitionMetadata says which brokers hold a partition.
type PartitionMetadata struct {
	ID       int32
	Error    Error
	Leader   int32
	Replicas []int32
	Isrs     []int32
}

// GetMetadata describes one topic or, if that is nil, all of them or those that the client uses.
func (h *handle) GetMetadata(topic *string, allTopics bool, timeoutMs int) (*Metadata, error) {
	if h.IsClosed() {
		return nil, errClosed
	}
	req := &protocol.MetadataRequest{AllowAutoTopicCreation: h.client.Config.AutoCreateTopics}
	if topic != nil && !allTopics {
		if len(*topic) > cluster.MaxNameLength {
			return nil, invalid("the topic's name is too long")
		}
		req.Topics = []protocol.MetadataRequestTopic{{Name: *topic}}
	} else if !allTopics {
		req.Topics = []protocol.MetadataRequestTopic{}
		for _, t := range h.client.Topics() {
			req.Topics = append(req.Topics, protocol.MetadataRequestTopic{Name: t.Name})
		}
	}
	ctx, cancel := within(timeoutMs)
	defer cancel()
	var m *Metadata
	err := h.client.Retry(ctx, func() error {
		resp, err := h.client.Metadata(ctx, []string{})
		if err != nil {
			return err
		}
		origin := resp.Brokers[rand.N(len(resp.Brokers))] // by name, since the result says who answered
		if resp, err = cluster.Call(ctx, h.client.Broker(origin.NodeID), req); err == nil {
			m = metadataOf(resp, origin)
		}
		return err
	})
	return m, translated(err)
}

func metadataOf(resp *protocol.MetadataResponse, origin protocol.MetadataResponseBroker) *Metadata {
	m := &Metadata{Topics: map[string]TopicMetadata{}, OriginatingBroker: BrokerMetadata{origin.NodeID, origin.Host, int(origin.Port)}}
	for _, b := range resp.Brokers {
		m.Brokers = append(m.Brokers, BrokerMetadata{b.NodeID, b.Host, int(b.Port)})
	}
	for _, t := range resp.Topics {
		partitions := make([]PartitionMetadata, len(t.Partitions))
		for i, p := range t.Partitions {
			partitions[i] = PartitionMetadata{p.PartitionIndex, Error{code: ErrorCode(p.ErrorCode)}, p.LeaderID, p.ReplicaNodes, p.IsrNodes}
		}
		slices.SortFunc(partitions, func(a, b PartitionMetadata) int { return cmp.Compare(a.ID, b.ID) })
		m.Topics[t.Name] = TopicMetadata{t.Name, partitions, Error{code: ErrorCode(t.ErrorCode)}}
	}
	return m
}

// partitionClient is a Producer or a Consumer.
type partitionClient struct{ handle }

// QueryWatermarkOffsets asks a partition's leader for its first offset and its end.
func (h *partitionClient) QueryWatermarkOffsets(topic string, partition int32, timeoutMs int) (low, high int64, err error) {
	if h.IsClosed() {
		return 0, 0, errClosed
	}
	ctx, cancel := within(timeoutMs)
	defer cancel()
	if low, high, err = h.watermarks(ctx, semel.TopicPartition{Topic: topic, Partition: partition}); err != nil {
		return 0, 0, lookupError(err)
	}
	return low, high, nil
}

func (h *partitionClient) watermarks(ctx context.Context, tp semel.TopicPartition) (low, high int64, err error) {
	var bounds [2]int64
	for i, start := range []read.Start{read.Oldest, read.Newest} {
		found, err := read.ListOffsets(ctx, h.client, map[semel.TopicPartition]read.Start{tp: start}, h.settings.Consumer.ReadUncommitted)
		if err != nil {
			return 0, 0, err
		}
		bounds[i] = found[tp].Offset
	}
	return bounds[0], bounds[1], nil
}

// OffsetsForTimes takes times, in Unix milliseconds, in the Offset fields. It returns the
// offset of each partition's first message from then on, or OffsetEnd if there is none.
func (h *partitionClient) OffsetsForTimes(times []TopicPartition, timeoutMs int) (offsets []TopicPartition, err error) {
	if h.IsClosed() {
		return nil, errClosed
	}
	wanted := map[semel.TopicPartition]read.Start{}
	for _, p := range times {
		if wanted[p.key()] = read.Start(p.Offset); p.Offset == OffsetBeginning {
			wanted[p.key()] = read.Oldest
		} else if p.Offset < OffsetEnd {
			return nil, invalid(p.String() + " has no time in its Offset")
		}
	}
	if len(times) == 0 {
		return nil, Error{code: ErrInvalidArg}
	}
	ctx, cancel := within(timeoutMs)
	defer cancel()
	found, err := read.ListOffsets(ctx, h.client, wanted, h.settings.Consumer.ReadUncommitted)
	if err != nil {
		return nil, lookupError(err)
	}
	for _, tp := range keysOf(times) {
		offsets = append(offsets, at(tp, semel.Position{Offset: found[tp].Offset}))
	}
	return offsets, nil
}

func lookupError(err error) Error {
	if cluster.Code(err) == protocol.ErrUnknownTopicOrPartition {
		return Error{code: ErrUnknownPartition, text: ErrUnknownPartition.String() + ": " + err.Error()}
	}
	return translate(err)
}
