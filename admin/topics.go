package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// changeTimeout is how long the controller may take over a change to a topic.
const changeTimeout = 30 * time.Second

// A TopicSpec describes a topic to create.
type TopicSpec struct {
	Name              string
	Partitions        int32     // zero: the broker's default
	ReplicationFactor int16     // zero: the broker's default
	Replicas          [][]int32 // the brokers of each partition, in place of the two above
	Configs           map[string]string
	ValidateOnly      bool // have the broker check the request, and create nothing
}

// CreateTopics creates the topics and waits until their leaders serve them. One failure does not stop the
// others; the error joins all. A topic that exists gives [protocol.ErrTopicAlreadyExists].
func (c *Client) CreateTopics(ctx context.Context, topics ...TopicSpec) error {
	var failures []error
	var created []string
	for _, spec := range topics {
		if err := c.createTopic(ctx, spec); err != nil {
			failures = append(failures, fmt.Errorf("creating topic %q: %w", spec.Name, err))
		} else if !spec.ValidateOnly {
			created = append(created, spec.Name)
		}
	}
	if created != nil {
		if err := c.awaitServed(ctx, created); err != nil {
			failures = append(failures, fmt.Errorf("topics %q were created, but are not served yet: %w", created, cluster.Permanent(err)))
		}
	}
	return errors.Join(failures...)
}

// awaitServed allows more than TopicTimeout, which is for topics that may not exist.
func (c *Client) awaitServed(ctx context.Context, topics []string) error {
	deadline := time.Now().Add(changeTimeout)
	return c.kafka.Retry(ctx, func() error {
		partitions, err := c.Partitions(ctx, topics...)
		if err == nil {
			_, err = c.ListOffsets(ctx, HighWatermark, partitions...)
		}
		if errors.Is(err, protocol.ErrUnknownTopicOrPartition) && time.Now().Before(deadline) {
			return cluster.Transient(err)
		}
		return err
	})
}

func (c *Client) createTopic(ctx context.Context, spec TopicSpec) error {
	topic := protocol.CreateTopicsRequestCreatableTopic{
		Name: spec.Name, NumPartitions: cmp.Or(spec.Partitions, -1), ReplicationFactor: cmp.Or(spec.ReplicationFactor, -1),
	}
	for i, brokers := range spec.Replicas {
		topic.Assignments = append(topic.Assignments, protocol.CreateTopicsRequestCreatableReplicaAssignment{PartitionIndex: int32(i), BrokerIDs: brokers})
	}
	for name, value := range spec.Configs {
		topic.Configs = append(topic.Configs, protocol.CreateTopicsRequestCreatableTopicConfig{Name: name, Value: value})
	}
	req := &protocol.CreateTopicsRequest{
		Topics: []protocol.CreateTopicsRequestCreatableTopic{topic}, TimeoutMs: int32(changeTimeout.Milliseconds()), ValidateOnly: spec.ValidateOnly,
	}
	return change(ctx, c, "Create", spec.Name, req, func(resp *protocol.CreateTopicsResponse) error {
		result, err := sole(resp.Topics)
		return cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
	})
}

// DeleteTopics deletes the topics and their records. One failure does not stop the others; the error joins all.
func (c *Client) DeleteTopics(ctx context.Context, topics ...string) error {
	var failures []error
	for _, name := range topics {
		req := &protocol.DeleteTopicsRequest{
			Topics: []protocol.DeleteTopicsRequestDeleteTopicState{{Name: name}}, TopicNames: []string{name}, TimeoutMs: int32(changeTimeout.Milliseconds()),
		}
		err := change(ctx, c, "Delete", name, req, func(resp *protocol.DeleteTopicsResponse) error {
			result, err := sole(resp.Responses)
			return cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
		})
		if err != nil {
			failures = append(failures, fmt.Errorf("deleting topic %q: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// change has the controller change a topic. It sends req again only when it is sure to have had no effect:
// a second delete could remove a topic that someone has made since.
func change[R protocol.Response](ctx context.Context, c *Client, operation, topic string, req protocol.RequestFor[R], outcome func(R) error) error {
	if err := cluster.CheckTopic(topic); err != nil {
		return err
	}
	return c.kafka.Retry(ctx, func() error {
		m, err := c.brokers(ctx)
		if err != nil {
			return err
		}
		resp, err := cluster.CallWith(ctx, c.kafka.Broker(m.Controller), req, cluster.Options{Wait: changeTimeout})
		if err != nil {
			return inDoubt(err)
		}
		switch err = outcome(resp); cluster.Code(err) {
		case protocol.ErrTopicAuthorizationFailed:
			return cluster.TopicError(topic, operation, protocol.ErrTopicAuthorizationFailed)
		case protocol.ErrRequestTimedOut:
			return inDoubt(err)
		case protocol.ErrUnknownTopicOrPartition:
			return cluster.Permanent(err)
		}
		return err
	})
}

// inDoubt marks the failure of a request that may have taken effect.
func inDoubt(err error) error {
	if errors.Is(err, cluster.ErrNotSent) {
		return err
	}
	return fmt.Errorf("%w: %w", semel.ErrUnknownOutcome, err)
}

// refusal is a broker's error code with its explanation, or nil.
func refusal(code protocol.Error, message string) error {
	if code == 0 || message == "" {
		return code.Err()
	}
	return fmt.Errorf("%w (the broker says %q)", code, message)
}
