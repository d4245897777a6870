package admin

import (
	"context"
	"errors"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/group"
	"github.com/semel/semel/internal/read"
)

// A Place is a point in a partition's log whose offset can be looked up.
type Place int64

// The places that every partition has.
const (
	Oldest        = Place(read.Oldest)
	HighWatermark = Place(read.Newest) // the end, for read_uncommitted
	LastStable    = HighWatermark - 1  // the end, for read_committed: the start of the oldest open transaction
)

// AtTime is the place of the first record from t on. Its offset is -1 if there is none.
func AtTime(t time.Time) Place { return Place(max(t.UnixMilli(), 1)) }

// ListOffsets returns the offset of a place in each partition.
func (c *Client) ListOffsets(ctx context.Context, place Place, partitions ...semel.TopicPartition) (map[semel.TopicPartition]int64, error) {
	offsets, wanted := map[semel.TopicPartition]int64{}, map[semel.TopicPartition]read.Start{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	for _, tp := range partitions {
		wanted[tp] = read.Start(max(place, HighWatermark))
	}
	listed, err := read.ListOffsets(ctx, c.kafka, wanted, place != LastStable)
	for tp, l := range listed {
		offsets[tp] = l.Offset
	}
	return offsets, err
}

// Committed returns a group's offsets in the given partitions, or in all. Partitions without one are left out.
// It waits for any transaction that is committing offsets there.
func (c *Client) Committed(ctx context.Context, group string, partitions ...semel.TopicPartition) (semel.Offsets, error) {
	return c.committed(ctx, group, true, partitions)
}

func (c *Client) committed(ctx context.Context, name string, stable bool, partitions []semel.TopicPartition) (semel.Offsets, error) {
	if name == "" {
		return nil, errors.New("the group's name is empty")
	}
	return group.Committed(ctx, c.kafka.GroupCoordinator(name), name, partitions, stable)
}
