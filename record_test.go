package semel_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/semel/semel"
)

func TestPositionLeaderEpoch(t *testing.T) {
	at := semel.Position{Offset: 7, Metadata: "m"}
	assert.EqualValues(t, -1, at.LeaderEpoch())
	for _, epoch := range []int32{0, 5, math.MaxInt32} {
		assert.Equal(t, epoch, at.WithLeaderEpoch(epoch).LeaderEpoch())
	}
	for _, unknown := range []int32{-1, math.MinInt32} {
		assert.Equal(t, at, at.WithLeaderEpoch(5).WithLeaderEpoch(unknown))
	}
}

func TestPlacementTellsPartitionZeroFromNone(t *testing.T) {
	_, pinned := semel.Placement{}.Pinned()
	assert.False(t, pinned)
	partition, pinned := semel.At(0).Pinned()
	assert.True(t, pinned)
	assert.Zero(t, partition)
}

func TestCloneSharesNothingAndKeepsNullApartFromEmpty(t *testing.T) {
	record := func() semel.Record {
		return semel.Record{Key: []byte("k"), Value: []byte("v"), Headers: []semel.Header{{Key: "h", Value: []byte("x")}, {Value: []byte{}}, {}}}
	}
	original := record()
	clone := original.Clone()
	original.Key[0], original.Value[0], original.Headers[0].Value[0], original.Headers[0].Key = 0, 0, 0, ""
	assert.Equal(t, record(), clone)
	assert.Equal(t, semel.Record{Value: []byte{}}, semel.Record{Value: []byte{}}.Clone())
}

func TestTopicPartitionsSortByTopicThenNumber(t *testing.T) {
	parts := []semel.TopicPartition{{Topic: "b", Partition: 0}, {Topic: "a", Partition: 10}, {Topic: "a", Partition: 9}}
	slices.SortFunc(parts, semel.TopicPartition.Compare)
	assert.Equal(t, []semel.TopicPartition{{Topic: "a", Partition: 9}, {Topic: "a", Partition: 10}, {Topic: "b", Partition: 0}}, parts)
	assert.Equal(t, "a-10", parts[1].String())
}
