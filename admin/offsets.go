package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// A Place is a point in a partition's log whose offset can be looked up.
type Place int64

// The places that every partition has.
const (
	HighWatermark Place = -1 // the end, for read_uncommitted
	Oldest        Place = -2
	LastStable    Place = -100 // the end, for read_committed: the start of the oldest open transaction
)

// AtTime is the place of the first record from t on. Its offset is -1 if there is none.
func AtTime(t time.Time) Place { return Place(max(t.UnixMilli(), 0)) }

// ListOffsets returns the offset of a place in each partition.
func (c *Client) ListOffsets(ctx context.Context, place Place, partitions ...semel.TopicPartition) (map[semel.TopicPartition]int64, error) {
	var isolation int8
	if place == LastStable {
		place, isolation = HighWatermark, readCommitted
	}
	return askLeaders(ctx, c, partitions, nil, "Describe", func(to cluster.Target, about []semel.TopicPartition, answer func(string, int32, int64, protocol.Error)) error {
		req := &protocol.ListOffsetsRequest{IsolationLevel: isolation}
		for name, numbers := range byTopic(about) {
			topic := protocol.ListOffsetsRequestListOffsetsTopic{Name: name}
			for _, n := range numbers {
				topic.Partitions = append(topic.Partitions, protocol.ListOffsetsRequestListOffsetsPartition{PartitionIndex: n, CurrentLeaderEpoch: -1, Timestamp: int64(place)})
			}
			req.Topics = append(req.Topics, topic)
		}
		resp, err := cluster.Call(ctx, to, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				answer(t.Name, p.PartitionIndex, p.Offset, p.ErrorCode)
			}
		}
		return nil
	})
}

const readCommitted = 1

// Committed returns a group's offsets in the given partitions, or in all. Partitions without one are left out.
// It waits for any transaction that is committing offsets there.
func (c *Client) Committed(ctx context.Context, group string, partitions ...semel.TopicPartition) (semel.Offsets, error) {
	return c.committed(ctx, group, true, partitions)
}

func (c *Client) committed(ctx context.Context, group string, stable bool, partitions []semel.TopicPartition) (offsets semel.Offsets, err error) {
	if group == "" {
		return nil, errors.New("the group's name is empty")
	}
	req := &protocol.OffsetFetchRequest{GroupID: group, RequireStable: stable}
	for name, numbers := range byTopic(slices.SortedFunc(slices.Values(partitions), semel.TopicPartition.Compare)) {
		req.Topics = append(req.Topics, protocol.OffsetFetchRequestTopic{Name: name, PartitionIndexes: numbers})
	}
	coordinator := c.kafka.GroupCoordinator(group)
	err = coordinator.Retry(ctx, func() error {
		// Later versions only add other ways to name the same things.
		resp, err := cluster.CallWith(ctx, coordinator, req, cluster.Options{MaxVersion: 7})
		if err != nil {
			return err
		}
		offsets, err = semel.Offsets{}, resp.ErrorCode.Err()
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 {
					err = cmp.Or(err, cluster.TopicError(t.Name, "Describe", p.ErrorCode))
				} else if p.CommittedOffset >= 0 {
					position := semel.Position{Offset: p.CommittedOffset, Metadata: p.Metadata}
					offsets[semel.TopicPartition{Topic: t.Name, Partition: p.PartitionIndex}] = position.WithLeaderEpoch(p.CommittedLeaderEpoch)
				}
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", group, err)
	}
	return offsets, nil
}
