package consuming

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel"
	"github.com/semel/semel/consumer"
	"github.com/semel/semel/internal/e2e/kafka"
	"github.com/semel/semel/protocol"
)

func TestBasicsOnEveryRelease(t *testing.T) {
	for _, version := range []string{kafka.V4_4, kafka.V3_9, kafka.V2_5} {
		t.Run(version, func(t *testing.T) {
			c := kafka.Shared(t, kafka.Config{})
			if version != kafka.V4_4 {
				c = kafka.Start(t, kafka.Config{Version: version})
				_, err := consumer.New(patient(t), reach(c), consumer.Config{Group: "g", Topics: []string{c.Topic(t, 1)}, Protocol: consumer.KIP848})
				require.ErrorIs(t, err, protocol.ErrUnsupportedVersion)
				require.ErrorContains(t, err, "KIP848")
			}
			t.Run("D1_OnlyCommittedRecordsInEveryCodec", func(t *testing.T) { onlyCommittedRecords(t, c) })
			t.Run("a group shares its partitions", func(t *testing.T) { groupShares(t, c, consumer.Config{}) })
			t.Run("E5_StaticMembers", func(t *testing.T) { staticMembers(t, c, consumer.Classic) })
			t.Run("deleted records", func(t *testing.T) { deletedRecords(t, c) })
		})
	}
}

// Aborted records and markers must stay hidden whatever the codec, and however producers interleave.
func onlyCommittedRecords(t *testing.T, c *kafka.Cluster) {
	topic := c.Topic(t, 1)
	var committed, all []string
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		options := []kgo.Opt{manual, kgo.ProducerBatchCompression(codec)}
		good := c.Client(t, append(options, kgo.TransactionalID(kafka.Name(t)))...)
		bad := c.Client(t, append(options, kgo.TransactionalID(kafka.Name(t)))...)
		values := numbers(1000*i+100_000, 1000*i+100_400)
		begin(t, bad, records(topic, 0, values[:100]...)...)
		begin(t, good, records(topic, 0, values[100:200]...)...)
		produce(t, c.Client(t, options...), records(topic, 0, values[200:300]...)...)
		produce(t, bad, records(topic, 0, values[300:]...)...)
		end(t, good, true)
		end(t, bad, false)
		committed, all = append(committed, values[100:300]...), append(all, values...)
	}
	c.AwaitStable(t, topic)
	for _, config := range []consumer.Config{{}, {MaxPollRecords: 7, ReuseBuffers: true}, {FetchMaxBytes: 1}} {
		config.Topics, config.StopAtEnd = []string{topic}, true
		require.Equal(t, committed, drain(t, open(t, reach(c), config)))
		config.ReadUncommitted = true
		require.Equal(t, all, drain(t, open(t, reach(c), config)))
	}
}

func deletedRecords(t *testing.T, c *kafka.Cluster) {
	topic := c.Topic(t, 1)
	c.Write(t, records(topic, 0, numbers(0, 10)...)...)
	config := consumer.Config{Group: kafka.Name(t), Partitions: []semel.TopicPartition{tp(topic, 0)}, StopAtEnd: true}
	first := open(t, reach(c), config)
	require.NoError(t, first.CommitOffsets(patient(t), at(topic, 0, 2)))
	require.NoError(t, first.Close(patient(t)))
	deleteBefore(t, c, topic, 6)

	strict := open(t, reach(c), config)
	for range 2 { // it must not go away by itself
		values, err := untilError(t, strict)
		require.Empty(t, values)
		require.Equal(t, consumer.LostError{TopicPartition: tp(topic, 0), Loss: consumer.Deleted, Position: 2, Resume: 6}, lostError(t, err))
		require.ErrorContains(t, err, topic+"-0: offsets 2 to 5 were deleted")
	}
	config.SkipLost = true
	require.Equal(t, numbers(6, 10), drain(t, open(t, reach(c), config)))

	require.NoError(t, strict.Seek(at(topic, 0, 6)))
	require.Equal(t, numbers(6, 10), drain(t, strict))
}
