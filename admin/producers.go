package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// A Producer is what one partition knows of an idempotent or transactional producer.
type Producer struct {
	Topic            string    `json:"topic"`
	Partition        int32     `json:"partition"`
	ProducerID       int64     `json:"producerId"`
	ProducerEpoch    int16     `json:"producerEpoch"`
	CoordinatorEpoch int32     `json:"coordinatorEpoch"` // of its last marker here, or -1
	LastSequence     int32     `json:"lastSequence"`
	LastWrite        time.Time `json:"lastWrite,omitzero"` // the time in its last record, which the producer may choose
	StartOffset      int64     `json:"startOffset"`        // of its open transaction, or -1
}

func (p Producer) place() semel.TopicPartition {
	return semel.TopicPartition{Topic: p.Topic, Partition: p.Partition}
}

// A Scope chooses partitions. The zero value is all of them, as their leaders see them.
type Scope struct {
	Topics    []string // empty: every topic
	Partition *int32   // only this partition of each topic
	Broker    *int32   // only the partitions with a replica on this broker, as that replica sees them
}

func (c *Client) resolve(ctx context.Context, scope Scope) ([]semel.TopicPartition, error) {
	if scope.Partition != nil {
		if len(scope.Topics) == 0 {
			return nil, fmt.Errorf("partition %d of which topic? None is named", *scope.Partition)
		}
		var partitions []semel.TopicPartition
		for _, topic := range scope.Topics {
			partitions = append(partitions, semel.TopicPartition{Topic: topic, Partition: *scope.Partition})
		}
		return partitions, nil
	}
	if len(scope.Topics) == 0 {
		scope.Topics = nil // to Kafka, an empty list is no topic
	}
	found, err := c.locate(ctx, scope.Topics)
	if err == nil && scope.Broker != nil {
		maps.DeleteFunc(found, func(_ semel.TopicPartition, p Partition) bool { return !slices.Contains(p.Replicas, *scope.Broker) })
		if len(found) == 0 {
			err = fmt.Errorf("broker %d has no replica of these topics", *scope.Broker)
		}
	}
	return group.Sorted(found), err
}

// Producers returns the producers that the partitions know, by partition and producer ID.
func (c *Client) Producers(ctx context.Context, scope Scope) ([]Producer, error) {
	partitions, err := c.resolve(ctx, scope)
	if err != nil {
		return nil, err
	}
	return c.producers(ctx, partitions, scope.Broker)
}

func (c *Client) producers(ctx context.Context, partitions []semel.TopicPartition, replica *int32) (all []Producer, err error) {
	type states = []protocol.DescribeProducersResponseProducerState
	found, err := askLeaders(ctx, c, partitions, replica, "Read", func(to cluster.Target, about []semel.TopicPartition, answer func(string, int32, states, protocol.Error)) error {
		req := &protocol.DescribeProducersRequest{Topics: group.ByTopic(about, group.Number, func(topic string, numbers []int32) protocol.DescribeProducersRequestTopicRequest {
			return protocol.DescribeProducersRequestTopicRequest{Name: topic, PartitionIndexes: numbers}
		})}
		resp, err := cluster.Call(ctx, to, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				answer(t.Name, p.PartitionIndex, p.ActiveProducers, p.ErrorCode)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("describing producers: %w", explainVersion(err))
	}
	for tp, active := range found {
		for _, s := range active {
			all = append(all, Producer{
				tp.Topic, tp.Partition, s.ProducerID, int16(s.ProducerEpoch), s.CoordinatorEpoch,
				s.LastSequence, timeOrZero(s.LastTimestamp), s.CurrentTxnStartOffset,
			})
		}
	}
	slices.SortFunc(all, func(a, b Producer) int {
		return cmp.Or(a.place().Compare(b.place()), cmp.Compare(a.ProducerID, b.ProducerID))
	})
	return all, nil
}
