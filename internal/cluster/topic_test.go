package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/semel/semel/protocol"
)

type lead struct{ broker, epoch int32 }

func described(id byte, leads ...lead) *protocol.MetadataResponseTopic {
	reply := &protocol.MetadataResponseTopic{Name: "t", TopicID: protocol.UUID{id}}
	for i, l := range leads {
		reply.Partitions = append(reply.Partitions, protocol.MetadataResponsePartition{PartitionIndex: int32(i), LeaderID: l.broker, LeaderEpoch: l.epoch})
	}
	return reply
}

func leads(t *Topic) (all []lead) {
	for _, p := range t.Partitions {
		all = append(all, lead{p.Leader, p.LeaderEpoch})
	}
	return all
}

func TestMerge(t *testing.T) {
	known := []lead{{1, 5}, {2, 5}}
	misnumbered := described(1, lead{3, 6}, lead{3, 6})
	misnumbered.Partitions[1].PartitionIndex = 1 << 30
	for name, test := range map[string]struct {
		reply *protocol.MetadataResponseTopic
		want  []lead
		err   protocol.Error
	}{
		"a newer epoch wins":          {reply: described(1, lead{3, 6}, lead{2, 5}), want: []lead{{3, 6}, {2, 5}}},
		"so does the same, or none":   {reply: described(1, lead{3, 5}, lead{3, -1}), want: []lead{{3, 5}, {3, -1}}},
		"an older epoch is ignored":   {reply: described(1, lead{3, 4}, lead{3, 6}), want: []lead{{1, 5}, {3, 6}}},
		"no leader keeps the last":    {reply: described(1, lead{-1, 6}, lead{2, 5}), want: known},
		"it grows":                    {reply: described(1, lead{1, 5}, lead{2, 5}, lead{-1, 0}), want: []lead{{1, 5}, {2, 5}, {-1, -1}}},
		"it does not shrink":          {reply: described(1, lead{1, 5}), want: known},
		"unless it was made again":    {reply: described(2, lead{3, 0}), want: []lead{{3, 0}}},
		"no ID is not a new ID":       {reply: described(0, lead{3, 0}), want: known},
		"an error erases nothing":     {&protocol.MetadataResponseTopic{ErrorCode: protocol.ErrUnknownTopicOrPartition}, known, protocol.ErrUnknownTopicOrPartition},
		"no partitions is no answer":  {described(1), known, protocol.ErrLeaderNotAvailable},
		"nor is a gap in the numbers": {misnumbered, known, protocol.ErrLeaderNotAvailable},
	} {
		old := merge(nil, described(1, known...), time.Time{})
		merged := merge(old, test.reply, time.Time{})
		assert.Equal(t, test.want, leads(merged), name)
		assert.Equal(t, test.err, merged.Err, name)
		assert.Equal(t, known, leads(old), "%s: readers may still hold the old value", name)
	}
}

func TestMergeWithoutNewsKeepsThePointer(t *testing.T) {
	old := merge(nil, described(1, lead{1, 5}), time.Time{})
	require.Same(t, old, merge(old, described(1, lead{1, 5}), time.Now()))
}

// Before topic IDs, a topic that was made again looks just like a broker that lags.
func TestOlderRepliesAreBelievedInTheEnd(t *testing.T) {
	topic := merge(nil, described(0, lead{1, 5}, lead{1, 5}), time.Time{})
	for range maxStaleReplies {
		topic = merge(topic, described(0, lead{2, 0}), time.Time{})
		require.Len(t, topic.Partitions, 2)
	}
	require.Equal(t, []lead{{2, 0}}, leads(merge(topic, described(0, lead{2, 0}), time.Time{})))
}

func TestTopicIsGoneOnlyOnceRepliesHaveDeniedItForTopicTimeout(t *testing.T) {
	c := new(Client)
	c.Config.TopicTimeout = time.Second
	c.meta.init()
	c.Track("t")
	longAgo := time.Now().Add(-time.Hour)
	goneAfter := func(elapsed time.Duration, topics ...protocol.MetadataResponseTopic) bool {
		c.meta.answeredAt = longAgo.Add(elapsed)
		c.meta.absorb(&protocol.MetadataResponse{Topics: topics}, []string{"t"}, c.meta.answeredAt)
		return c.Gone(c.Topic("t"))
	}
	require.False(t, goneAfter(0))
	require.False(t, goneAfter(900*time.Millisecond, *described(1, lead{1, 0})))
	require.False(t, goneAfter(time.Second))
	require.True(t, goneAfter(2*time.Second))
}
