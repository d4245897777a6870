package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/protocol"
)

// partitionsPerRequest keeps a question about a whole cluster from holding up a broker's thread.
const partitionsPerRequest = 500

// A question asks one broker about sorted partitions, and passes on each answer with its error code.
type question[T any] func(to cluster.Target, about []semel.TopicPartition, answer func(topic string, partition int32, value T, code protocol.Error)) error

// askLeaders has each partition's leader answer ask, or else the given replica, and follows leaders that move.
// operation is the ACL that the question needs on a topic. With an error it returns the answers that it has.
func askLeaders[T any](ctx context.Context, c *Client, partitions []semel.TopicPartition, replica *int32, operation string, ask question[T]) (map[semel.TopicPartition]T, error) {
	answers := map[semel.TopicPartition]T{}
	pending := map[semel.TopicPartition]error{} // with the reason why
	for _, tp := range partitions {
		pending[tp] = nil
	}
	answer := func(topic string, partition int32, value T, code protocol.Error) {
		tp := semel.TopicPartition{Topic: topic, Partition: partition}
		switch _, asked := pending[tp]; {
		case asked && code != 0:
			pending[tp] = cluster.TopicError(topic, operation, code)
		case asked:
			answers[tp] = value
			delete(pending, tp)
		}
	}
	err := c.kafka.Retry(ctx, func() error {
		routes, err := c.route(ctx, pending, replica)
		if err != nil {
			return err
		}
		for broker, led := range routes {
			for about := range slices.Chunk(led, partitionsPerRequest) {
				if err := ask(c.kafka.Broker(broker), about, answer); err != nil {
					for _, tp := range about {
						pending[tp] = err
					}
				}
			}
		}
		return worst(pending)
	})
	return answers, err
}

// route groups the pending partitions by the broker to ask, and notes which cannot be asked now.
func (c *Client) route(ctx context.Context, pending map[semel.TopicPartition]error, replica *int32) (map[int32][]semel.TopicPartition, error) {
	partitions := group.Sorted(pending)
	found, err := c.locate(ctx, topicsOf(partitions), partitions...)
	if err != nil {
		return nil, err
	}
	routes := map[int32][]semel.TopicPartition{}
	for _, tp := range partitions {
		broker := found[tp].Leader
		switch {
		case replica != nil && !slices.Contains(found[tp].Replicas, *replica):
			return nil, fmt.Errorf("broker %d has no replica of %v; brokers %v do", *replica, tp, found[tp].Replicas)
		case replica != nil:
			broker = *replica
		case broker < 0:
			pending[tp] = protocol.ErrLeaderNotAvailable
			continue
		}
		pending[tp] = errLeftOut
		routes[broker] = append(routes[broker], tp)
	}
	return routes, nil
}

var errLeftOut = fmt.Errorf("%w: the broker's reply leaves it out", protocol.ErrMalformed)

// worst returns a failure that is final if there is one, else any.
func worst(failures map[semel.TopicPartition]error) (err error) {
	for _, tp := range group.Sorted(failures) {
		err = group.Graver(err, fmt.Errorf("partition %v: %w", tp, failures[tp]))
	}
	return err
}

// topicsOf returns the topics of the sorted partitions. It is never nil, which would mean every topic.
func topicsOf(partitions []semel.TopicPartition) []string {
	return append([]string{}, group.ByTopic(partitions, group.Number, func(topic string, _ []int32) string { return topic })...)
}
