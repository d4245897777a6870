package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic creates a topic with a fresh name. Each setting has the form "cleanup.policy=compact".
func (c *Cluster) Topic(t T, partitions int32, settings ...string) string {
	t.Helper()
	name := Name(t)
	c.CreateTopic(t, name, partitions, settings...)
	return name
}

// CreateTopic creates a topic, and waits until every broker knows it and its leaders serve it.
func (c *Cluster) CreateTopic(t T, name string, partitions int32, settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_, err := c.Admin().CreateTopic(ctx, partitions, int16(c.config.replicas()), configs, name)
	require.NoError(t, err)
	Await(t, "topic "+name, func(ctx context.Context) error {
		return c.checkPartitions(ctx, []string{name}, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader > 0 })
	})
	c.HighWatermarks(t, name)
}

// Leader returns the node ID of a partition's leader, waiting for one if there is none.
func (c *Cluster) Leader(t T, topic string, partition int32) (node int32) {
	t.Helper()
	Await(t, "a leader", func(ctx context.Context) (err error) {
		_, node, err = c.locate(ctx, topic, partition)
		return err
	})
	return node
}

func (c *Cluster) locate(ctx context.Context, topic string, partition int32) (id [16]byte, leader int32, err error) {
	view, err := c.metadata(ctx, c.informant(), []string{topic})
	if err != nil {
		return id, 0, err
	}
	for _, p := range view.Topics[0].Partitions {
		if p.Partition == partition && p.Leader > 0 {
			return view.Topics[0].TopicID, p.Leader, nil
		}
	}
	return id, 0, fmt.Errorf("%s-%d has no leader", topic, partition)
}

// Write writes records with franz-go, outside any transaction, each to the partition that it names.
func (c *Cluster) Write(t T, records ...*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(append(c.clientOptions(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	require.NoError(t, client.ProduceSync(ctx, records...).FirstErr())
}

// HighWatermarks returns where each partition of a topic ends.
func (c *Cluster) HighWatermarks(t T, topic string) map[int32]int64 {
	t.Helper()
	return listOffsets(t, topic, c.Admin().ListEndOffsets)
}

// StableOffsets returns each partition's last stable offset, which an open transaction holds back.
func (c *Cluster) StableOffsets(t T, topic string) map[int32]int64 {
	t.Helper()
	return listOffsets(t, topic, c.Admin().ListCommittedOffsets)
}

func listOffsets(t T, topic string, list func(context.Context, ...string) (kadm.ListedOffsets, error)) map[int32]int64 {
	t.Helper()
	offsets := map[int32]int64{}
	Await(t, "the offsets of "+topic, func(ctx context.Context) error {
		listed, err := list(ctx, topic)
		if err = errors.Join(err, listed.Error()); err != nil {
			return err
		}
		listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
		if len(offsets) == 0 {
			return kerr.UnknownTopicOrPartition
		}
		return nil
	})
	return offsets
}

// AwaitStable waits until every transaction that has written to the topic so far has ended there.
func (c *Cluster) AwaitStable(t T, topic string) {
	t.Helper()
	ends := c.HighWatermarks(t, topic)
	Await(t, "transactions on "+topic+" to end", func(context.Context) error {
		for partition, stable := range c.StableOffsets(t, topic) {
			if stable < ends[partition] {
				return fmt.Errorf("one is open at offset %d of partition %d", stable, partition)
			}
		}
		return nil
	})
}

// CommittedOffsets returns a group's offsets on a topic, once no transaction has any pending.
// Partitions without one are left out.
func (c *Cluster) CommittedOffsets(t T, group, topic string) map[int32]int64 {
	t.Helper()
	offsets := map[int32]int64{}
	Await(t, "the offsets of group "+group, func(ctx context.Context) error {
		view, err := c.metadata(ctx, c.informant(), []string{topic})
		if err != nil {
			return err
		}
		// Only a request that names a partition is told that its first offset is still pending.
		wanted := kmsg.OffsetFetchRequestGroupTopic{Topic: topic, TopicID: view.Topics[0].TopicID}
		for _, p := range view.Topics[0].Partitions {
			wanted.Partitions = append(wanted.Partitions, p.Partition)
		}
		asked := kmsg.NewOffsetFetchRequestGroup()
		asked.Group, asked.Topics = group, []kmsg.OffsetFetchRequestGroupTopic{wanted}
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Groups, request.RequireStable = []kmsg.OffsetFetchRequestGroup{asked}, true
		reply, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		err = errors.Join(kerr.ErrorForCode(view.Topics[0].ErrorCode), kerr.ErrorForCode(reply.Groups[0].ErrorCode))
		for _, answered := range reply.Groups[0].Topics {
			for _, p := range answered.Partitions {
				if err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode)); p.Offset >= 0 {
					offsets[p.Partition] = p.Offset
				}
			}
		}
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	return offsets
}
