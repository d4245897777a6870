package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/admin"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// changelog is a store's topic.
type changelog struct {
	topic string
	// tombstoneLife is how long the record of a delete is sure to be kept.
	tombstoneLife time.Duration
}

// checkTopics makes sure of the topics that the Config names, and creates missing changelogs.
func (r *run) checkTopics(ctx context.Context) ([]changelog, error) {
	config := &r.config
	if dlq := config.DeadLetterTopic; dlq != "" {
		if _, err := r.client.AwaitTopics(ctx, dlq); err != nil {
			return nil, fmt.Errorf("ProcessorConfig.DeadLetterTopic: %w", err)
		}
		r.client.Untrack(dlq)
	}
	inputs, err := r.client.AwaitTopics(ctx, config.Topics...)
	if err != nil {
		return nil, fmt.Errorf("ProcessorConfig.Topics: %w", err)
	}
	defer r.client.Untrack(config.Topics...)
	if len(config.Stores) == 0 {
		return nil, nil
	}
	if err := coPartitioned(inputs); err != nil {
		return nil, err
	}
	topics, err := admin.Open(r.cluster)
	if err != nil {
		return nil, err
	}
	defer topics.Close()
	changelogs := make([]changelog, len(config.Stores))
	for i, store := range config.Stores {
		err := r.client.Retry(ctx, func() (err error) {
			changelogs[i], err = ensureChangelog(ctx, topics, config.changelog(store), inputs[0])
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("the changelog of store %q: %w", store, err)
		}
	}
	return changelogs, nil
}

// currentChangelogs returns the changelogs' metadata, if they and the inputs are still co-partitioned.
func (r *run) currentChangelogs(ctx context.Context) ([]*cluster.Topic, error) {
	names := slices.Clone(r.config.Topics)
	for _, c := range r.changelogs {
		names = append(names, c.topic)
	}
	topics, err := r.client.AwaitTopics(ctx, names...)
	if err != nil {
		return nil, err
	}
	r.client.Untrack(names...)
	return topics[len(r.config.Topics):], coPartitioned(topics)
}

func coPartitioned(topics []*cluster.Topic) error {
	for _, t := range topics {
		if first := topics[0]; len(t.Partitions) != len(first.Partitions) {
			return fmt.Errorf("with Stores, the inputs and changelogs must be co-partitioned, but topic %q has %d partitions and %q has %d; "+
				"state belongs to a partition number, so a new count needs a new Group", first.Name, len(first.Partitions), t.Name, len(t.Partitions))
		}
	}
	return nil
}

// ensureChangelog gives a new changelog the replication of its input, which is safer than the broker's default of one.
func ensureChangelog(ctx context.Context, topics *admin.Client, name string, input *cluster.Topic) (changelog, error) {
	metadata, err := topics.Metadata(ctx, name)
	if err == nil && len(metadata.Topics) == 1 && errors.Is(metadata.Topics[0].Err, protocol.ErrUnknownTopicOrPartition) {
		err = topics.CreateTopics(ctx, admin.TopicSpec{
			Name: name, Partitions: int32(len(input.Partitions)), ReplicationFactor: int16(len(input.Partitions[0].Replicas)),
			Configs: map[string]string{"cleanup.policy": "compact"},
		})
	}
	switch {
	case errors.Is(err, semel.ErrUnknownOutcome): // the next attempt will see whether it exists
		return changelog{}, cluster.Transient(errors.New(err.Error()))
	case err != nil && !errors.Is(err, protocol.ErrTopicAlreadyExists):
		return changelog{}, err
	}
	settings, err := topics.TopicSettings(ctx, name)
	if err != nil {
		return changelog{}, err
	}
	if policy := settings["cleanup.policy"]; policy != "compact" {
		return changelog{}, fmt.Errorf("topic %q has cleanup.policy=%s, so retention would delete state: set it to compact", name, policy)
	}
	millis, _ := strconv.ParseInt(settings["delete.retention.ms"], 10, 64) // if it is hidden, no checkpoint is trusted
	return changelog{topic: name, tombstoneLife: time.Duration(min(millis, 1<<42)) * time.Millisecond}, nil
}
